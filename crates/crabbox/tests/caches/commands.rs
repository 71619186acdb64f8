//! `cache stats`, `cache warm` and `cache purge`.

use crabbox_testbed::{Checkout, Testbed};
use serde_json::{Value, json};

use crate::fixture::{Mode, USER_CONFIG, json, tests};
use crate::{app, caches};

tests!([local, ssh]: warm_fills_and_stats_shows_and_purge_empties, docker_is_pruned_only_by_name);

fn entry(checkout: &Checkout, flags: &[&str], kind: &str) -> Value {
    let stats = json(checkout, &[&["cache", "list"], flags].concat());
    stats.as_array().unwrap().iter().find(|entry| entry["kind"] == kind).unwrap().clone()
}

fn files(bed: &Testbed) -> String {
    caches(bed).sh("find . -type f | sort | xargs")
}

fn warm_fills_and_stats_shows_and_purge_empties(mode: Mode) {
    let (bed, app) = app(mode);
    app.crabbox(&["warmup", "--slug", "demo"]).succeeds();
    let path = caches(&bed).path().join("go");
    assert_eq!(entry(&app, &["--id", "demo"], "go"), json!({"kind": "go", "path": path, "bytes": 0}));

    // Go makes its modules read-only.
    let fill =
        "cp a.txt $UV_CACHE_DIR; cd $GOMODCACHE; mkdir m; head -c 100000 /dev/urandom >m/f; chmod -R a-w m; exit 3";
    app.crabbox(&["cache", "warm", "--id", "demo", "--", fill]).exits(3);
    assert!(entry(&app, &["--id", "demo"], "go")["bytes"].as_u64().unwrap() >= 100_000);
    assert!(app.sh("crabbox cache stats --id demo | grep ^go").contains(&*path.to_string_lossy()));

    app.crabbox(&["cache", "purge", "--id", "demo", "--kind", "go"]).fails(2, &["--force"]);
    assert_eq!(files(&bed), "./go/mod/m/f ./uv/a.txt\n");
    assert!(app.sh("crabbox cache purge --id demo --kind Go --force").starts_with("purged go "));
    assert_eq!(files(&bed), "./uv/a.txt\n");
    app.run(&["--id", "demo"], "touch $GOMODCACHE/again").succeeds();
    app.crabbox(&["cache", "purge", "--id", "demo", "--force"]).succeeds();
    assert_eq!(caches(&bed).sh("ls -A"), "");
}

fn docker_is_pruned_only_by_name(mode: Mode) {
    let (bed, app) = app(mode);
    app.crabbox(&["cache", "purge", "--kind", "all", "--force"]).succeeds().omits("docker");
    assert!(!bed.box_home().path().join("docker.log").exists());
    app.crabbox(&["cache", "purge", "--kind", "docker", "--force"]).succeeds();
    assert_eq!(bed.box_home().sh("cat docker.log"), "image prune --all --force\nbuilder prune --all --force\n");
    assert_eq!(entry(&app, &[], "docker"), json!({"kind": "docker", "note": "Images 1.5GB"}));

    bed.box_home().write("docker.down", "");
    app.crabbox(&["cache", "purge", "--kind", "docker", "--force"]).fails(7, &["cannot connect"]);
    assert!(entry(&app, &[], "docker")["note"].as_str().unwrap().contains("Cannot connect"));
}

#[test]
fn purge_removes_nothing_of_the_users_even_with_their_home_as_the_work_root() {
    let (bed, app) = app(Mode::Ssh);
    let (home, app) = (bed.box_home(), app.with_env("CRABBOX_STATIC_WORK_ROOT", "~"));
    home.sh("put .cache/pip/theirs .cache/git/theirs .npm/theirs linked/theirs");
    app.output("ln -s ~/linked $PIP_CACHE_DIR/link; rmdir $npm_config_cache; ln -s ~/linked $npm_config_cache");
    app.crabbox(&["cache", "purge", "--force"]).succeeds();
    assert_eq!(home.sh("find . -name theirs | wc -l; ls -A .crabbox-cache"), "4\n");
}

#[test]
fn a_kind_that_is_turned_off_is_left_alone() {
    let (bed, app) = app(Mode::Local);
    app.output("touch $npm_config_cache/f $PIP_CACHE_DIR/f");
    app.write(".crabbox.yaml", "cache:\n  npm: false\n");
    app.crabbox(&["cache", "purge", "--kind", "npm", "--force"]).fails(2, &["cache.npm"]);
    app.crabbox(&["cache", "purge", "--force"]).succeeds();
    assert_eq!(files(&bed), "./npm/f\n");
    assert_eq!(entry(&app, &[], "npm"), json!({"kind": "npm", "note": "turned off in the config"}));
}

#[test]
fn purge_on_release_empties_the_caches_at_stop() {
    let (bed, app) = app(Mode::Local);
    for (purges, left) in [("false", "./pip/f\n"), ("true", "\n")] {
        app.run(&["--keep", "--slug", "demo"], "touch $PIP_CACHE_DIR/f").succeeds();
        app.with_env("CRABBOX_CACHE_PURGE_ON_RELEASE", purges).crabbox(&["stop", "demo"]).succeeds();
        assert_eq!(files(&bed), left);
    }
}

#[test]
fn stats_warns_above_the_limit() {
    let (bed, app) = app(Mode::Local);
    // Blocks are what counts, and these are reserved without being written.
    app.output("fallocate --length 1010MB $PIP_CACHE_DIR/large");
    let stats = |limit| {
        app.write(".crabbox.yaml", format!("cache:\n  maxGB: {limit}\n"));
        app.crabbox(&["cache", "stats"]).succeeds()
    };
    stats(1).says("over cache.maxGB (1)");
    stats(2).omits("maxGB");
    // The user's own limit must not show through.
    bed.home().write(USER_CONFIG, "cache:\n  maxGB: 1\n");
    stats(0).omits("maxGB");
}

#[test]
fn volumes_are_warned_of_by_name() {
    let (_bed, app) = app(Mode::Local);
    app.with_env("CRABBOX_CACHE_VOLUMES", "a:/b")
        .run(&[], "true")
        .succeeds()
        .says("CRABBOX_CACHE_VOLUMES has no effect");
    app.run(&["--cache-volume", "a:/b"], "true").fails(2, &["--cache-volume"]);
    app.write(".crabbox.yaml", "cache:\n  volumes:\n    - {key: a, path: /b}\n");
    app.run(&[], "true").succeeds().says(".crabbox.yaml:2: cache.volumes has no effect");
    app.write(".crabbox.yaml", "cache:\n  volumes: []\n");
    app.run(&[], "true").succeeds().omits("warning");
}

#[test]
fn bad_requests_are_refused() {
    let (_bed, app) = app(Mode::Local);
    app.crabbox(&["cache", "stats", "--id", "swift-crab"]).fails(4, &["swift-crab"]);
    app.crabbox(&["cache", "purge", "--kind", "../work", "--force"]).fails(2, &["pnpm, npm"]);
    app.crabbox(&["cache", "warm"]).fails(2, &["COMMAND"]);
    app.crabbox(&["cache", "stats", "--provider", "hetzner"]).fails(2, &["--id"]);
}

#[test]
fn a_purged_tool_cache_is_filled_again_by_the_next_run() {
    let (_bed, app) = app(Mode::Local);
    let step = "echo kept >$RUNNER_TOOL_CACHE/tool; echo TOOL=$RUNNER_TOOL_CACHE/tool >>$GITHUB_ENV";
    let workflow =
        format!("on: push\njobs:\n  hydrate:\n    runs-on: ubuntu-latest\n    steps:\n      - run: {step}\n");
    app.write(".github/workflows/ci.yml", workflow);
    app.write(".crabbox.yaml", "actions:\n  workflow: ci.yml\n");
    app.crabbox(&["trust"]).succeeds();
    let tool = app.output("echo $TOOL");
    app.crabbox(&["cache", "purge", "--kind", "actions", "--force"]).succeeds();
    assert!(!std::path::Path::new(tool.trim()).exists());
    assert_eq!(app.output("cat $TOOL"), "kept\n");
}
