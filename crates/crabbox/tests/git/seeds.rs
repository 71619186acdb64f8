//! Filling an empty box from origin, or with the whole history.

use crabbox_testbed::{Checkout, Outcome, Testbed, noise, wait_until};

use crate::answers::{HISTORY, QUESTIONS, assert_git_agrees, assert_same, has_run, places_holding, project};
use crate::fixture::{MIB, Mode, USER_CONFIG, assert_syncs, json, paused_run};
use crate::forge::{CREDENTIALS, Forge};

const SIZE: usize = 32 * MIB;
const LOCAL: [&str; 2] = ["--git-seed-source", "local"];

/// A large pushed tree and a little unpushed work, on a box that has its agent and is behind a slow uplink.
fn pushed_project() -> (Testbed, Checkout, Forge) {
    let bed = Mode::Ssh.bed();
    bed.repo("other", "").sync();
    for part in 0..32 {
        bed.root().write(format!("app/data/{part}"), noise(part << 32, SIZE / 32));
    }
    let app = bed.repo("app", "git config core.compression 0; put a.txt; echo hunter2 >key");
    let forge = Forge::hosting(&bed, &app);
    app.sh("git checkout -qb topic; echo two >a.txt; git commit -qam unpushed; put untracked; rm data/0");
    bed.link().set_rate(Some(8 * MIB as u64));
    bed.link().take_traffic();
    forge.take_sent();
    (bed, app, forge)
}

#[track_caller]
fn assert_seeds(bed: &Testbed, app: &Checkout) {
    // The upload starts beside a fetch that is slow, as it is on a busy machine.
    bed.link().set_rate(Some(MIB as u64 / 2));
    let first = assert_git_agrees(app);
    assert!(has_run(&first, "git_seed"), "{first:?}");
}

#[track_caller]
fn assert_unseeded(bed: &Testbed, outcome: &Outcome) {
    assert!(bed.link().take_traffic().up as usize > SIZE * 9 / 10, "{outcome:?}");
}

#[test]
fn an_origin_that_the_box_can_reach_spares_the_uplink() {
    let (bed, app, forge) = pushed_project();
    assert_seeds(&bed, &app);
    let sent = bed.link().take_traffic().up as usize;
    assert!(sent < SIZE / 2, "{sent} bytes went up");
    assert!(forge.take_sent() >= SIZE);
    assert_syncs(&app);
    assert!(!has_run(&assert_git_agrees(&app), "git_seed"));

    assert_same(&app, &["--full-resync"], QUESTIONS);
    let again = forge.take_sent() + bed.link().take_traffic().up as usize;
    assert!(again < SIZE / 2, "{again} bytes travelled although the cache has the seed");
}

#[test]
fn an_origin_that_asks_for_a_password_falls_back() {
    let (bed, app, forge) = pushed_project();
    forge.make_private();
    bed.box_home().sh("
        printf '#!/bin/sh\\ntouch ~/asked; sleep 600\\n' >ask; chmod +x ask
        echo 'export GIT_ASKPASS=~/ask SSH_ASKPASS=~/ask' | tee .profile >.bashrc
    ");
    assert_unseeded(&bed, &assert_git_agrees(&app).omits("error"));
    assert!(!bed.box_home().path().join("asked").exists());
}

#[test]
fn an_origin_that_has_gone_falls_back() {
    let (bed, app, forge) = pushed_project();
    forge.repo.sh("rm -rf \"$PWD\"");
    assert_unseeded(&bed, &assert_git_agrees(&app));
    assert_syncs(&app);
}

#[test]
fn credentials_in_origins_url_are_not_lent_to_the_box() {
    let (bed, app, forge) = pushed_project();
    forge.make_private();
    app.sh(&format!("git remote set-url origin http://{CREDENTIALS}@{}/acme/app.git", forge.address));
    assert_unseeded(&bed, &assert_git_agrees(&app).omits(CREDENTIALS));
    assert_eq!(places_holding(&bed, CREDENTIALS), "");
}

#[test]
fn there_is_no_seed_when_it_is_off_or_a_tracked_path_is_excluded() {
    for settings in ["{gitSeed: false}", "{git: false}", "{exclude: [key]}", "{include: [data, a.txt]}"] {
        let (bed, app, forge) = pushed_project();
        bed.home().write(USER_CONFIG, format!("sync: {settings}"));
        assert!(!has_run(&app.run(&["--timing-json"], "true").succeeds(), "git_seed"), "{settings}");
        assert_eq!(forge.take_sent(), 0, "{settings}");
    }
}

#[test]
fn a_seed_is_purged_when_the_excludes_grow() {
    let (bed, app, _forge) = pushed_project();
    assert_seeds(&bed, &app);
    bed.link().set_rate(None);
    app.write(".crabboxignore", "key\n");
    assert_same(&app, &[], "git rev-parse HEAD; git status --short");
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn a_seed_brings_no_excluded_file_that_only_origin_still_tracks() {
    let (bed, app, _forge) = pushed_project();
    app.sh("git rm -q key; git commit -qm removed; echo key >.crabboxignore");
    app.sync();
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn a_local_seed_sends_the_whole_history() {
    for format in ["sha1", "sha256"] {
        let mut bed = Mode::Ssh.bed();
        bed.set_env("GIT_DEFAULT_HASH", format);
        let app = bed.repo("app", "put a.txt key");
        app.sh(&format!("{}\necho key >.crabboxignore; echo edited >a.txt", HISTORY));
        let script = format!("{QUESTIONS} ask log -p; ask log -p origin/main; ask show v1:key; ask fsck --no-dangling");
        assert_same(&app, &LOCAL, &script);
        assert_eq!(app.run(&LOCAL, "git rev-parse --is-shallow-repository; ls key").stdout, "false\n");
        app.sh("git commit -qam later");
        assert_same(&app, &LOCAL, &script);
    }
}

#[test]
fn a_local_seed_holds_for_shards_and_for_every_sync_of_a_session() {
    let (_bed, app) = Mode::Local.app();
    app.sh("git commit -q --allow-empty -m second");
    let script = r#"echo "$(cat seen) shallow=$(git rev-parse --is-shallow-repository)""#;
    let start = |command: &[&str]| app.spawn(&[command, &LOCAL, &["--", script]].concat());
    app.write("seen", "one");
    assert_eq!(app.output(script), "one shallow=true\n");
    start(&["shard", "--count", "1"]).finish().succeeds().prints("[1/1] one shallow=false\n");

    let watch = start(&["watch"]);
    watch.await_output("one shallow=false");
    app.write("seen", "two");
    watch.await_output("two shallow=false");
    watch.interrupt();
    watch.wait().succeeds();

    let workspace = app.sync();
    let live = paused_run(&app, &[&["--live"], &LOCAL[..]].concat(), "", script);
    // The second edit shows that the first one's sync has ended.
    for text in ["three", "four"] {
        app.write("seen", text);
        wait_until("the edit arrives", || workspace.sh("cat seen") == text);
    }
    live.finish().succeeds().prints("four shallow=false\n");
}

#[test]
fn the_plan_reports_a_local_seed() {
    let (bed, app) = project(Mode::Local);
    app.sh("echo edited >a.txt");
    assert!(json(&app, &["sync-plan"]).get("localGitSeed").is_none());
    let before = app.at(".git").tree();
    let plan = json(&app, &[&["sync-plan"], &LOCAL[..]].concat());
    assert_eq!(app.at(".git").tree(), before);

    let (seed, [head, base]) =
        (&plan["localGitSeed"], ["HEAD", "origin/main"].map(|name| app.sh(&format!("git rev-parse {name}"))));
    let sizes = app.sh(
        "git rev-list --objects --no-object-names HEAD origin/main v1 | git cat-file --batch-check='%(objectsize)'",
    );
    let (objects, bytes) = (sizes.lines().count(), sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum::<u64>());
    let expected = serde_json::json!({
        "source": "local", "head": head.trim(), "base": base.trim(), "objectFormat": "sha1", "objects": objects,
        "objectBytes": bytes, "historyIncludesExcludedPaths": true,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&seed[field], value, "{field} in {seed}");
    }
    assert!(seed["baseRef"].as_str().unwrap().ends_with("main"));
    assert_eq!(seed["sha256"].as_str().unwrap().len(), 64);
    assert!(seed["seedBytes"].as_u64().unwrap() > 0);
    assert_eq!(plan["guardrail"]["scope"], "candidate_and_git_objects");
    assert_eq!(plan["guardrail"]["bytes"], plan["candidate"]["bytes"].as_u64().unwrap() + bytes);

    bed.home().write(USER_CONFIG, "sync: {gitSeedSource: local}");
    let line = format!(
        "Git seed source=local head={} base={} objects={objects} object_bytes={bytes} ",
        head.trim(),
        base.trim()
    );
    let text = app.sh("crabbox sync-plan");
    assert!(text.starts_with(&line), "{text}");
    assert!(json(&app, &["sync-plan", "--git-seed-source", "origin"]).get("localGitSeed").is_none());
}

#[test]
fn history_counts_towards_the_guardrails_of_a_local_seed() {
    let (bed, app) = Mode::Ssh.app();
    app.write("large.bin", noise(1, MIB));
    app.sh("git add -A; git commit -qm large; git rm -q large.bin; git commit -qm small; echo edited >a.txt");
    let app = app.with_env("CRABBOX_SYNC_FAIL_BYTES", "500000");
    app.run(&LOCAL, "echo ran").fails(6, &["failBytes"]).prints("");
    assert_eq!(bed.link().take_traffic().connections, 0);
    app.run(&[], "true").succeeds();
}

#[test]
fn a_local_seed_needs_history_that_is_whole() {
    let (bed, app) = project(Mode::Local);
    bed.root().sh("git clone -q --depth 1 file://$PWD/app shallow");
    app.sh("rm -f .git/objects/$(git rev-parse v1:a.txt | sed 's,..,&/,')");
    for checkout in [bed.root().at("shallow"), app] {
        checkout.run(&LOCAL, "echo ran").fails(6, &["history"]).prints("");
        checkout.crabbox(&[&["sync-plan"], &LOCAL[..]].concat()).fails(6, &["history"]);
    }
}

#[test]
fn a_local_seed_conflicts_with_settings_that_rule_it_out() {
    let (bed, app) = project(Mode::Local);
    app.run(&["--git-seed-source", "elsewhere"], "true").fails(2, &["origin", "local"]);
    app.run(&[&LOCAL[..], &["--fresh-pr", "7"]].concat(), "true").fails(2, &["--fresh-pr"]);
    let conflicts = [
        ("{gitSeed: false}", "gitSeed"),
        ("{git: false}", "sync.git"),
        ("{source: directory, include: [src]}", "directory"),
    ];
    for (settings, word) in conflicts {
        bed.home().write(USER_CONFIG, format!("sync: {settings}"));
        app.run(&LOCAL, "true").fails(2, &[word]);
        app.crabbox(&[&["sync-plan"], &LOCAL[..]].concat()).fails(2, &[word]);
    }
}
