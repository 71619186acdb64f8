//! `--fresh-pr` and `--apply-local-patch`.

use std::fs;

use crabbox_testbed::{Checkout, Terminal, Testbed, Tree, noise};

use crate::fixture::{MIB, Mode, paused_run, tests, timing};
use crate::forge::{CREDENTIALS, Forge};

tests!([local, ssh]: a_pull_request_runs_in_a_workspace_of_its_own, the_local_patch_goes_on_top);

const PULL: [&str; 2] = ["--fresh-pr", "acme/app#7"];
const PATCHED: [&str; 3] = ["--fresh-pr", "acme/app#7", "--apply-local-patch"];
const HEAD: &str = "refs/pull/7/head";

/// Pull request 7 changes `a.txt` and adds `pr.txt`.
fn project(mode: Mode) -> (Testbed, Checkout, Forge) {
    let (bed, app) = mode.app();
    let forge = Forge::hosting(&bed, &app);
    forge.push("main", "echo theirs >a.txt; put pr.txt", HEAD);
    (bed, app, forge)
}

/// Every file of the checkout and of its repository.
fn everything(app: &Checkout) -> [Tree; 2] {
    [app.tree(), app.at(".git").tree()]
}

fn private_checkouts(bed: &Testbed) -> Vec<Checkout> {
    let entries = fs::read_dir(bed.home().path().join(".config/crabbox/state/pulls")).unwrap().flatten();
    entries.filter(|entry| entry.path().is_dir()).map(|entry| bed.root().at(entry.path())).collect()
}

fn a_pull_request_runs_in_a_workspace_of_its_own(mode: Mode) {
    let (_bed, app, forge) = project(mode);
    app.sh("echo mine >a.txt; put untracked");
    let (own, before) = (app.sync(), everything(&app));
    let url = format!("http://{}/acme/app/pull/7/files", forge.address);
    for (number, name) in ["acme/app#7", "7", &url].into_iter().enumerate() {
        let outcome = app.run(&["--fresh-pr", name, "--timing-json"], "cat a.txt; ls").succeeds();
        let timing = timing(&outcome.prints("theirs\na.txt\npr.txt\nsrc\n"));
        assert_eq!(timing["syncSkipped"], number > 0, "every spelling shares one workspace");
        assert_ne!(timing["workdir"], own.path().to_str().unwrap());
    }
    app.at("src").run(&PULL, "cat lib.rs ../pr.txt").succeeds().prints("src/lib.rs\npr.txt\n");
    assert_eq!(everything(&app), before);
    own.tree().assert_equals(&app.git_tree());
}

fn the_local_patch_goes_on_top(mode: Mode) {
    let (_bed, app, _forge) = project(mode);
    app.sh("
        put committed; echo secrets >.crabboxignore; git add -A; git commit -qm local
        put staged; git add staged; echo more >>staged; echo edited >src/lib.rs; chmod +x src/lib.rs
        rm -r src/deep; ln -s nowhere src/deep; : >./-empty
        put ignored.log node_modules/junk secrets/key
    ");
    app.write("new folder/bin\nary", noise(1, 5000));
    let before = everything(&app);
    let outcome = app.run(&[&PATCHED[..], &["--timing-json"]].concat(), "cat a.txt pr.txt").succeeds();
    let mut found = app.at(timing(&outcome.prints("theirs\npr.txt\n"))["workdir"].as_str().unwrap()).tree();
    found.0.retain(|path, _| !["a.txt", "pr.txt"].iter().any(|theirs| path == *theirs));
    let patched = [".gitignore", "new folder/bin\nary", "staged", "src/lib.rs", "src/deep", "-empty"];
    found.assert_equals(&Tree::of(app.path(), patched.map(Into::into)));
    assert_eq!(everything(&app), before);

    app.run(&[&PATCHED[..], &["--timing-json"]].concat(), "true").succeeds().says(r#""syncSkipped":true"#);
    app.run(&PULL, "ls; cat src/lib.rs src/deep/*").prints("a.txt\npr.txt\nsrc\nsrc/lib.rs\nsrc/deep/mod.rs\n");
}

#[test]
fn a_patch_that_does_not_apply_names_the_files_and_runs_nothing() {
    let (bed, app, _forge) = project(Mode::Ssh);
    app.sh("echo mine >a.txt; echo mine >pr.txt; echo fine >src/lib.rs");
    app.run(&PATCHED, "echo ran").fails(6, &["pull request 7: a.txt, pr.txt\n"]).prints("");
    assert_eq!(bed.link().take_traffic().connections, 0);
    app.sh("git checkout -q a.txt; rm pr.txt");
    app.run(&PATCHED, "cat a.txt src/lib.rs").succeeds().prints("theirs\nfine\n");
}

#[test]
fn the_patch_does_not_carry_the_signing_key() {
    let (_bed, app, _forge) = project(Mode::Local);
    let flags = [&PATCHED[..], &["--attest", "../receipt", "--attest-key", "key.pem"]].concat();
    app.sh("openssl genpkey -algorithm ed25519 >key.pem");
    app.run(&flags, "echo ran").fails(2, &["key.pem", "would be synced"]).prints("");
    app.write(".crabboxignore", "key.pem\n");
    app.run(&flags, "test ! -e key.pem").succeeds();
}

#[test]
fn each_run_has_the_newest_head_and_base() {
    let (bed, app, forge) = project(Mode::Local);
    app.sh("git branch private; git tag private-tag");
    app.run(&PULL, "cat a.txt").succeeds().prints("theirs\n");
    let base = forge.push("main", "put later", "refs/heads/main");
    let head = forge.push("main", "echo rewritten >a.txt", HEAD);
    app.run(&PULL, "cat a.txt; ls").succeeds().prints("rewritten\na.txt\nlater\nsrc\n");
    let [private] = &private_checkouts(&bed)[..] else { panic!("there is one private checkout") };
    assert_eq!(
        private.sh("git rev-parse HEAD origin/HEAD; git diff --name-only origin/main..."),
        head + &base + "a.txt\n"
    );
    assert_eq!(private.sh("git branch --format '%(refname:short)'; git tag"), "pr-7\n");

    let release = forge.push("main", "put release", "refs/heads/release");
    app.with_env("CRABBOX_SYNC_BASE_REF", "origin/release").run(&PULL, "true").succeeds();
    assert_eq!(private.sh("git rev-parse origin/release"), release);
}

#[test]
fn local_objects_are_borrowed_and_outlive_their_owner() {
    let bed = Mode::Local.bed();
    bed.root().write("app/large.bin", noise(1, MIB));
    let app = bed.repo("app", "");
    let forge = Forge::hosting(&bed, &app);
    forge.push("main", "put pr.txt", HEAD);
    forge.take_sent();
    app.with_env("CRABBOX_SYNC_GIT_SEED", "false").run(&PULL, "cat pr.txt").succeeds();
    assert!(forge.take_sent() < MIB / 10);
    bed.root().sh("rm -rf app");
    private_checkouts(&bed)[0].sh("git fsck --full");
}

#[test]
fn it_works_from_partial_clones_and_from_no_checkout() {
    let (bed, _app, forge) = project(Mode::Local);
    forge.repo.sh("git config uploadpack.allowFilter true");
    forge.push("main", "echo later >src/lib.rs", "refs/heads/main");
    for (name, how) in [("shallow", "--depth 1"), ("partial", "--filter=blob:none"), ("sparse", "--sparse")] {
        bed.root().sh(&format!("rm -rf home/.config; git clone -q {how} {} {name}; echo mine >{name}/new", forge.url));
        bed.root().at(name).run(&PATCHED, "cat src/lib.rs new").succeeds().prints("src/lib.rs\nmine\n");
    }
    bed.root().sh("rm -rf home/.config");
    let url = format!("http://{}/acme/app/pull/7", forge.address);
    bed.root().run(&["--fresh-pr", &url], "cat a.txt").succeeds().prints("theirs\n");
    bed.root().run(&["--fresh-pr", &url, "--apply-local-patch"], "true").fails(2, &["not in a Git checkout"]);
    bed.root().run(&["--fresh-pr", "7"], "true").fails(2, &["origin", "owner/repo#7"]);
}

#[test]
fn a_private_repository_takes_the_users_credentials_and_stores_none() {
    let (bed, app, forge) = project(Mode::Ssh);
    forge.make_private();
    app.with_env("GIT_TERMINAL_PROMPT", "0").run(&PULL, "echo ran").fails(6, &[&forge.url, "ls-remote"]).prints("");
    let (user, password) = CREDENTIALS.split_once(':').unwrap();
    let ways = [
        format!("git config credential.helper '!printf \"username={user}\\npassword={password}\\n\" #'"),
        format!(
            "git config --unset credential.helper; git remote set-url origin http://{CREDENTIALS}@{}/acme/app",
            forge.address
        ),
    ];
    for way in ways {
        app.sh(&way);
        app.run(&PULL, "cat a.txt").succeeds().prints("theirs\n").omits(password);
        assert_eq!(bed.root().sh(&format!("grep -rl {password} home box || true")), "");
    }
}

#[test]
fn a_pull_request_changes_no_setting_and_runs_nothing_here() {
    let (bed, app, forge) = project(Mode::Ssh);
    let hook = "printf '#!/bin/sh\\n: >~/hooked\\n' >hooks/$hook; chmod +x hooks/$hook";
    let change = format!(
        "printf 'env:\\n  allow: [SECRET]\\nsync:\\n  exclude: [a.txt]\\n' >.crabbox.yaml; put key.log; git add -f key.log
        mkdir hooks; for hook in post-checkout post-index-change reference-transaction; do {hook}; done"
    );
    forge.push(HEAD, &change, HEAD);
    app.sh("git config --global core.hooksPath hooks; cp -p ../etc/client key.log; sed -i '/IdentityFile/d' ../etc/ssh_config");
    let app = app.with_env("SECRET", "leaked").with_env("CRABBOX_SSH_KEY", "key.log");
    app.run(&PULL, "cat a.txt; echo ${SECRET-unset}").succeeds().prints("theirs\nunset\n");
    assert!(!bed.home().path().join("hooked").exists());
}

#[test]
fn overlapping_runs_each_see_their_own_patch() {
    let (_bed, app, _forge) = project(Mode::Ssh);
    app.write("mine", "first\n");
    let first = paused_run(&app, &PATCHED, "", "cat mine");
    app.write("mine", "second\n");
    for running in [(); 3].map(|()| app.spawn_run(&PATCHED, "cat mine")) {
        running.finish().succeeds().prints("second\n");
    }
    first.finish().succeeds().prints("first\n");
}

#[test]
fn only_submodules_that_the_user_has_are_fetched() {
    let bed = Mode::Local.bed();
    let [known, strange] = ["known", "strange"].map(|name| bed.repo(name, "put file").path().display().to_string());
    let app = bed.repo("app", &format!("git submodule -q add {known} known"));
    let forge = Forge::hosting(&bed, &app);
    forge.push("main", &format!("git submodule -q add {strange} strange"), HEAD);
    app.run(&PULL, "ls */file").succeeds().prints("known/file\n");
}

#[test]
fn large_files_come_from_the_users_own_store() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "git lfs install --skip-repo; git lfs track '*.bin'; echo old >old.bin");
    let forge = Forge::hosting(&bed, &app);
    forge.repo.sh(&format!("git update-ref {HEAD} main"));
    app.write("new.bin", "new\n");
    app.run(&PATCHED, "cat old.bin new.bin").succeeds().prints("old\nnew\n");
}

#[test]
fn a_checkout_unused_for_a_month_is_removed() {
    let (bed, app, forge) = project(Mode::Local);
    forge.push("main", "put other", "refs/pull/8/head");
    app.run(&["--fresh-pr", "8"], "true").succeeds();
    bed.home().sh("touch -d '31 days ago' .config/crabbox/state/pulls/*.lock");
    app.run(&PULL, "true").succeeds();
    assert_eq!(
        private_checkouts(&bed).iter().map(|kept| kept.sh("git branch --show-current")).collect::<String>(),
        "pr-7\n"
    );
}

#[test]
fn bad_requests_say_what_is_wrong() {
    let (_bed, app, _forge) = project(Mode::Local);
    for flag in ["--no-sync", "--sync-only", "--full-resync", "--pull"] {
        app.run(&[&PULL[..], &[flag]].concat(), "true").fails(2, &["--fresh-pr", flag]);
    }
    app.run(&["--apply-local-patch"], "true").fails(2, &["--fresh-pr"]);
    app.run(&["--fresh-pr", "app"], "true").fails(2, &["owner/repo#123"]);
    app.run(&["--fresh-pr", "8"], "true").fails(6, &["no pull request 8"]);
    app.with_env("CRABBOX_SYNC_SOURCE", "directory").run(&PULL, "true").fails(2, &["--fresh-pr", "sync.source"]);
    app.with_env("CRABBOX_SYNC_GIT_SEED_SOURCE", "local").run(&PULL, "true").fails(2, &["--fresh-pr", "local"]);
    app.sh("put only/here");
    app.at("only").run(&PULL, "true").fails(2, &["no folder only"]);
}

#[test]
fn quiet_says_nothing_of_the_first_fetch() {
    let ((_bed, app, _forge), terminal) = (project(Mode::Local), Terminal::default());
    let screen = terminal.spawn_sh(&app, "exec crabbox run --quiet --fresh-pr 7 -- cat a.txt").wait().succeeds().stdout;
    assert_eq!(screen.trim_end(), "theirs");
}
