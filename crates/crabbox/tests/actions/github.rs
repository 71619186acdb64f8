//! `--github-runner`, `actions register` and `actions dispatch`, against a fake of GitHub's REST API and its runner.

use std::sync::{Arc, Mutex};

use crabbox_testbed::http::{Reply, Request, Server};
use crabbox_testbed::{Checkout, Testbed, wait_until};
use serde_json::{Value, json};

use crate::fixture::{Mode, timing};
use crate::hydrate;

const JOB: &str = r#"
    marker=~/.crabbox/actions/$ID; mkdir -p build; echo installed >build/tool
    echo 'export DATABASE=up' >$marker.env.sh
    printf '%s\n' WORKSPACE=${ELSEWHERE:-$GITHUB_WORKSPACE} RUN_ID=$GITHUB_RUN_ID JOB=$JOB READY_AT=now >$marker.draft
    mv $marker.draft $marker.env
    until [ -e $marker.stop ]; do sleep 0.02; done
"#;

#[derive(Default)]
struct State {
    dispatches: Vec<Value>,
    /// What the job does first.
    prelude: &'static str,
    knows_job_input: bool,
    /// How many requests are still to meet a server error.
    outages: usize,
}

struct Site {
    bed: Testbed,
    app: Checkout,
    state: Arc<Mutex<State>>,
    _servers: [Server; 2],
}

fn site() -> Site {
    let ((bed, app), state) = (Mode::Ssh.app(), Arc::new(Mutex::new(State::default())));
    let (files, url) = crate::uses::web(&bed);
    let checksum = bed.root().with_env("SCRIPT", include_str!("runner.sh")).sh(r#"
        printf %s "$SCRIPT" >config.sh; chmod +x config.sh; cp config.sh run.sh
        mkdir -p www/v2.330.0 www/v2.300.1; tar czf runner config.sh run.sh; sha256sum runner
        for version in 2.330.0 2.300.1; do cp runner www/v$version/actions-runner-linux-$version.tar.gz; done
    "#);
    let file = "actions-runner-linux-2.330.0.tar.gz";
    let download = |os, arch| json!({ "os": os, "architecture": arch, "download_url": format!("{url}/v2.330.0/{file}"), "filename": file, "sha256_checksum": checksum[..64] });
    let downloads = json!([download("osx", "x64"), download("linux", "x64"), download("linux", "arm64")]);
    let (shared, home) = (state.clone(), bed.box_home());
    let api = Server::start(move |request| answer(&request, &mut shared.lock().unwrap(), &downloads, &home));
    let app = app.with_env("GITHUB_API_URL", format!("http://{}", api.address)).with_env("GH_TOKEN", "USER-TOKEN");
    app.sh("git remote add origin https://github.com/acme/app.git; crabbox init --workflow");
    Site { bed, app, state, _servers: [files, api] }
}

fn answer(request: &Request, state: &mut State, downloads: &Value, home: &Checkout) -> Reply {
    let refuse = |status, message: &str| Reply::Send(status, json!({ "message": message }).to_string());
    match (&*request.method, request.path.strip_prefix("/repos/acme/app/actions/").unwrap_or_default()) {
        _ if request.header("user-agent").is_empty() => refuse(403, "Request forbidden by administrative rules"),
        _ if request.header("authorization") != "Bearer USER-TOKEN" => refuse(401, "Bad credentials"),
        _ if state.outages > 0 => {
            state.outages -= 1;
            refuse(502, "Server Error")
        }
        ("GET", "runners/downloads") => Reply::Send(200, downloads.to_string()),
        ("POST", "runners/registration-token") => {
            Reply::Send(201, json!({ "token": "REGISTRATION-TOKEN", "expires_at": "2099-01-01T00:00:00Z" }).to_string())
        }
        ("POST", "workflows/crabbox.yml/dispatches" | "workflows/nightly.yml/dispatches") => {
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let [id, job] = ["crabbox_id", "crabbox_job"].map(|name| body["inputs"][name].as_str());
            if job.is_some() && !state.knows_job_input {
                return refuse(422, r#"Unexpected inputs provided: ["crabbox_job"]"#);
            }
            home.write("draft", format!("ID={} JOB={}\n{}\n{JOB}", id.unwrap_or(""), job.unwrap_or(""), state.prelude));
            std::fs::rename(home.path().join("draft"), home.path().join("queued")).unwrap();
            state.dispatches.push(body);
            Reply::Send(204, String::new())
        }
        _ => refuse(404, "Not Found"),
    }
}

#[test]
fn github_runs_the_workflow_in_the_workspace() {
    let Site { bed, app, state, _servers } = site();
    app.sh("crabbox warmup --slug mine");
    state.lock().unwrap().outages = 1;
    let flags = ["--id", "mine", "--github-runner", "--job", "unit", "--keep-alive-minutes", "5", "--timing-json"];
    let done = hydrate(&app, &flags).succeeds().omits("-TOKEN");
    assert!(
        done.stdout.starts_with("actions hydrated id=static_box slug=mine ") && done.stdout.contains(" run_id=4711\n")
    );
    assert_eq!(timing(&done)["actionsRunUrl"], "https://github.com/acme/app/actions/runs/4711");
    let inputs = json!({ "crabbox_id": "static_box", "crabbox_runner_label": "crabbox-static-box", "crabbox_keep_alive_minutes": "5" });
    assert_eq!(state.lock().unwrap().dispatches, [json!({ "ref": "main", "inputs": inputs })]);
    let labels = "crabbox,crabbox-static-box,crabbox-profile-default,crabbox-class-beast,crabbox-mine";
    assert_eq!(
        bed.box_home().sh("cat registration"),
        format!(
            "--unattended --replace --url https://github.com/acme/app --name crabbox-static-box --labels {labels} --work _work --ephemeral\n"
        )
    );
    assert!(bed.all_processes().iter().all(|process| !process.args.concat().contains("-TOKEN")));

    app.sh("echo two >a.txt");
    app.run(&["--id", "mine"], "echo $DATABASE; cat build/tool a.txt").succeeds().prints("up\ninstalled\ntwo\n");
    app.sh("crabbox stop mine");
    wait_until("the keep-alive is told to end", || {
        bed.box_home().path().join(".crabbox/actions/static_box.stop").exists()
    });
}

#[test]
fn a_marker_that_is_wrong_or_late_is_not_remembered() {
    let Site { app, state, bed: _bed, _servers } = site();
    state.lock().unwrap().knows_job_input = true;
    let cases: [(_, _, _, &[&str]); 4] = [
        ("JOB=other", "20m", 5, &["\"other\"", "\"unit\""]),
        ("ELSEWHERE=/", "20m", 7, &["WORKSPACE", "synced"]),
        ("echo out of disk; exit 1", "20m", 7, &["runner ended", "out of disk"]),
        ("exec sleep 600", "2s", 5, &["no ready marker", "--wait-timeout"]),
    ];
    for (prelude, patience, code, words) in cases {
        state.lock().unwrap().prelude = prelude;
        hydrate(&app, &["--github-runner", "--job", "unit", "--wait-timeout", patience]).fails(code, words);
        app.run(&["--no-hydrate"], "echo [$DATABASE]").succeeds().prints("[]\n");
    }
}

#[test]
fn a_runner_is_registered_and_a_workflow_dispatched_by_themselves() {
    let Site { bed, app, state, _servers } = site();
    let registration = || bed.box_home().sh("cat registration");
    let warmed = app.crabbox(&["warmup", "--actions-runner", "--slug", "mine"]).succeeds();
    assert!(warmed.stdout.contains("actions runner registered repo=acme/app name=crabbox-static-box"), "{warmed:?}");
    assert!(registration().ends_with("--ephemeral\n"));
    app.sh("crabbox actions register --id mine --name big --labels gpu,fast --ephemeral=false --version v2.300.1");
    assert!(registration().contains("--name big") && registration().ends_with("crabbox-mine,gpu,fast --work _work\n"));
    bed.box_home().sh("find . -name '*-2.300.1.tar.gz' | grep .");

    app.sh("crabbox cache purge --kind actions --force");
    bed.root().sh("for file in www/*/*; do echo >>$file; done");
    app.crabbox(&["actions", "register", "--id", "mine"]).fails(7, &["checksum"]);

    let dispatch = ["actions", "dispatch", "--workflow", "nightly.yml", "--ref", "v2", "-f", "suite=a=b, \"c\""];
    app.crabbox(&dispatch)
        .succeeds()
        .prints("dispatched workflow=.github/workflows/nightly.yml repo=acme/app ref=v2\n");
    assert_eq!(state.lock().unwrap().dispatches, [json!({ "ref": "v2", "inputs": { "suite": "a=b, \"c\"" } })]);
    app.with_env("GH_TOKEN", "stale").crabbox(&dispatch).fails(3, &["401", "Bad credentials"]);
    app.without_env("GH_TOKEN").crabbox(&dispatch).fails(3, &["GH_TOKEN", "gh auth login"]);
    app.crabbox(&[&dispatch[..], &["--repo", "acme/other"]].concat()).fails(3, &["404"]);
    app.crabbox(&[&dispatch[..], &["--repo", "acme/../x"]].concat()).fails(2, &["--repo"]);
    // It may have gone through, so it is not sent again.
    state.lock().unwrap().outages = 1;
    app.crabbox(&dispatch).fails(1, &["502"]);
}

#[test]
fn a_job_can_have_github_hydrate() {
    let Site { app, state, bed: _bed, _servers } = site();
    app.sh("echo 'jobs: {test: {command: printenv DATABASE, hydrate: {actions: true, keepAliveMinutes: 7}}}' >>.crabbox.yaml");
    app.crabbox(&["job", "run", "test", "--github-runner"])
        .succeeds()
        .prints("up\n")
        .says("actions=https://github.com/acme/app/actions/runs/4711");
    assert_eq!(state.lock().unwrap().dispatches[0]["inputs"]["crabbox_keep_alive_minutes"], "7");

    app.write(crate::WORKFLOW, crate::workflow("- run: 'true'"));
    hydrate(&app, &["--github-runner", "--workflow", "ci.yml"]).fails(2, &["crabbox_id", "init --workflow"]);
}
