//! Actions from other repositories, and the node that JavaScript actions run on.

use std::path::PathBuf;

use crabbox_testbed::http::{Reply, Server};
use crabbox_testbed::{Testbed, noise};

use crate::fixture::Mode;
use crate::tools::{publish, publish_with_toolkit, real_node, set_node};
use crate::{hydrate, set_steps};

const ACTION: &str = "
inputs:
  tool-version: {default: '1.0.0'}
  base url: {}
  token: {default: '${{ github.token }}'}
  cache: {}
runs: {using: node20, pre: stage.mjs, main: main.mjs, post: stage.mjs, post-if: success()}";

const MAIN: &str = r#"
import * as core from '@actions/core'
import * as tools from '@actions/tool-cache'
import fs from 'node:fs'

if (core.getInput('cache')) core.setFailed('there is no cache service')
const version = core.getInput('tool-version', {required: true})
let folder = tools.find('greeter', version)
core.info(folder ? 'found in the tool cache' : 'downloading')
if (!folder) {
  const archive = await tools.downloadTool(`${core.getInput('base url')}/greeter.tar.gz`)
  folder = await tools.cacheDir(await tools.extractTar(archive), 'greeter', version)
}
core.addPath(folder)
core.exportVariable('GREETING', 'good\nday')
core.setOutput('version', version)
core.saveState('seen', core.getState('seen') + '+main')
core.setSecret('hush-hush')
await core.group('Details', async () => core.warning('50% hush-hush', {file: 'a.txt', startLine: 1}))
core.debug('unseen')
core.info('##[add-matcher]unseen.json')
const event = JSON.parse(fs.readFileSync(process.env.GITHUB_EVENT_PATH))
core.info(`${event.repository.full_name} ${process.env.GITHUB_REF} ${process.env.GITHUB_ACTION_REF} [${core.getInput('token')}]`)
await core.summary.addRaw('done').write()
"#;

const STAGE: &str = "
import * as core from '@actions/core'
core.info(`state [${core.getState('seen')}]`)
core.saveState('seen', 'pre')";

/// Serves the files in the testbed's folder `www`.
pub fn web(bed: &Testbed) -> (Server, String) {
    let folder: PathBuf = bed.root().path().join("www");
    let file = move |path: &str| std::fs::read(folder.join(path.trim_start_matches('/')));
    let server = Server::start(move |request| file(&request.path).map_or(Reply::Send(404, String::new()), Reply::File));
    let url = format!("http://{}", server.address);
    (server, url)
}

#[test]
fn an_action_built_on_githubs_toolkit_runs_as_it_is() {
    let (bed, app) = Mode::Ssh.app();
    let (_server, url) = web(&bed);
    set_node(&bed, &real_node());
    bed.root().sh(r#"mkdir www; printf '#!/bin/sh\necho "$GREETING"' >greeter; chmod +x greeter; tar czf www/greeter.tar.gz greeter"#);
    publish_with_toolkit(
        &bed,
        "actions/setup-node",
        &[("action.yml", ACTION), ("main.mjs", MAIN), ("stage.mjs", STAGE)],
    );
    app.sh("git remote add origin git@github.com:acme/app.git");
    let steps = format!(
        "- {{name: First, run: echo first}}\n- uses: actions/setup-node@v1\n  id: tool\n  \
         with: {{tool-version: 2.1.0, base url: '{url}', cache: pnpm}}\n- {{name: Last, run: 'echo last ${{{{ steps.tool.outputs.version }}}}'}}"
    );
    set_steps(&app, &steps);
    let first = app.run(&[], "greeter").succeeds().prints("good\nday\n").says("\ndownloading\n");
    let first =
        first.says("Details\nwarning: a.txt: 1: 50% ***\n").says("acme/app refs/heads/main v1 []").omits("unseen");
    let order =
        ["state []", "\nfirst\n", "downloading", "last 2.1.0", "state [pre+main]"].map(|text| first.stderr.find(text));
    assert!(order.is_sorted() && order[0].is_some(), "{first:?}");
    hydrate(&app, &[]).succeeds().says("found in the tool cache");
}

#[test]
fn a_box_without_node_gets_the_one_that_is_asked_for() {
    let (bed, app) = Mode::Ssh.app();
    let (_server, url) = web(&bed);
    set_node(&bed, "echo 18 /old/node");
    app.write("js/action.yml", "runs: {using: node24, main: main.js}");
    app.write("js/main.js", "console.log('on node', parseInt(process.version.slice(1)) >= 24)");
    set_steps(&app, "- uses: ./js");
    let app = app.with_env("CRABBOX_ACTIONS_NODE_MIRROR", &url);
    hydrate(&app, &[]).fails(7, &["node 24", "404", "actions.nodeMirror"]);

    // It is large enough to travel in pieces.
    let node = [format!("#!/bin/sh\n{}\n", real_node()).into_bytes(), noise(1, 1000).repeat(9000)].concat();
    let mirror = bed.root().at("www/latest-v24.x");
    mirror.write("node-v24/bin/node", &node);
    let name = format!(
        "node-v24.1.0-linux-{}.tar.gz",
        std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
    );
    mirror.sh(&format!("chmod +x node-v24/bin/node; tar czf good node-v24; echo bad >{name}; sha256sum good | sed s/good/{name}/ >SHASUMS256.txt"));
    hydrate(&app, &[]).fails(7, &["checksum"]);
    mirror.sh(&format!("mv good {name}"));
    hydrate(&app, &[]).succeeds().says("on node true");
    bed.box_home()
        .with_env("SENT", mirror.path().join("node-v24/bin/node"))
        .sh(r#"cmp "$SENT" "$(find . -path '*/node/24/node')""#);

    bed.root().sh("rm -r www");
    app.sh("crabbox cache purge --kind actions --force");
    hydrate(&app, &[]).succeeds().says("on node true").omits("downloading");
}

#[test]
fn a_fetched_action_is_kept_by_its_commit() {
    let (bed, app) = Mode::Local.app();
    let script = r#"
        mkdir outer inner; echo 'echo version one' >inner/tool.sh
        echo 'runs: {using: composite, steps: [{uses: acme/kit/inner@v1}]}' >outer/action.yml
        echo 'runs: {using: composite, steps: [{shell: sh, run: "sh ${{ github.action_path }}/tool.sh"}]}' >inner/action.yml"#;
    let kit = publish(&bed, "acme/kit", script);
    let first = kit.sh("git rev-parse HEAD");
    set_steps(&app, "- uses: acme/kit/outer@main");
    app.run(&[], "true").succeeds().says("step 1.1.1/1").says("version one");

    kit.sh("echo 'echo version two' >inner/tool.sh; git commit -qam two; git tag -f v1");
    app.run(&["--full-resync"], "true").succeeds().says("version one");
    hydrate(&app, &[]).succeeds().says("version two");
    set_steps(&app, &format!("- uses: acme/kit/inner@{}\n- uses: acme/kit/inner@v1", first.trim()));
    hydrate(&app, &[]).succeeds().says("version one");

    bed.root().sh("rm -rf forge");
    let offline = hydrate(&app, &[]).succeeds().says("version one").says("version two");
    assert_eq!(offline.stderr.matches("fetched earlier").count(), 1, "{offline:?}");
}

#[test]
fn well_known_actions_keep_to_the_workspace_and_the_boxs_caches() {
    let (bed, app) = Mode::Local.app();
    for (name, input) in [("pnpm/action-setup", "dest"), ("astral-sh/setup-uv", "enable-cache")] {
        let step = format!("{{shell: sh, run: 'echo {input}=${{{{ inputs.{input} }}}}'}}");
        let action = format!("inputs: {{{input}: {{default: usual}}}}\nruns: {{using: composite, steps: [{step}]}}");
        bed.root().write(format!("forge/{name}/action.yml"), action);
        publish(&bed, name, "true");
    }
    let steps = "- uses: pnpm/action-setup@v1\n- {uses: pnpm/action-setup@v1, with: {dest: mine}}\n\
        - {uses: astral-sh/setup-uv@v1, with: {enable-cache: true}}";
    set_steps(&app, steps);
    hydrate(&app, &[]).succeeds().says("\ndest=/").says("\ndest=mine\n").says("\nenable-cache=false\n");
}
