//! Git on the box answers as it does here.

use crabbox_testbed::{BoxSpec, Direction, Role, wait_until};

use crate::answers::{
    HISTORY, IDENTITY, QUESTIONS, assert_answers_match, assert_git_agrees, assert_same, has_run, phase, places_holding,
    project,
};
use crate::fixture::{Mode, USER_CONFIG, assert_syncs, paused_run, ssh_bed, tests, with_app};
use crate::forge::{CREDENTIALS, Forge};

tests!(all: git_follows_a_days_work);
tests!([local, ssh]: git_works_after_a_command_edits_files, the_next_run_undoes_what_git_did_there);

/// Each step starts from the one before.
const DAYS_WORK: [&str; 16] = [
    "echo edited >a.txt; put untracked; rm src/lib.rs",
    "git add a.txt; echo again >a.txt",
    "git add -N untracked",
    "git add -A; git commit -qm work",
    "git commit -q --amend -m reworded",
    "chmod +x a.txt; ln -s a.txt link; git mv moved.txt src/; git add -A; git commit -q --amend --no-edit",
    "git tag v2",
    "git tag -d v2",
    "git rebase -q origin/main",
    "git reset -q --soft HEAD~",
    "git stash -q",
    "git checkout -q main",
    "git checkout -q --detach v1",
    "git checkout -qb other topic; git stash pop -q",
    "git commit -qam other; git update-ref refs/remotes/origin/main topic",
    "git pack-refs --all; git gc -q; git branch -m renamed",
];

fn git_follows_a_days_work(mode: Mode) {
    let (_bed, app) = project(mode);
    assert!(!assert_git_agrees(&app).stdout.contains("exit "));
    for step in DAYS_WORK {
        println!("{step}");
        app.sh(step);
        assert_git_agrees(&app);
    }
    assert_syncs(&app);
}

#[test]
fn each_step_takes_one_round_trip() {
    let (bed, app) = project(Mode::Ssh);
    app.sync();
    let started = bed.box_home().path().join("started");
    for step in DAYS_WORK {
        app.sh(step);
        bed.link().only(Direction::Up);
        let running = app.spawn_run(&[], &format!("touch ~/started; {QUESTIONS}"));
        println!("{step}");
        wait_until("the command starts with no answer from the box", || std::fs::remove_file(&started).is_ok());
        bed.link().restore();
        assert_answers_match(&app, &running.finish().succeeds(), QUESTIONS);
    }
}

#[test]
fn git_is_right_after_the_keeper_or_the_boxs_repository_has_gone() {
    let (bed, app) = project(Mode::Ssh);
    let workspace = app.sync();
    bed.kill(Role::Keeper);
    app.sh("echo four >a.txt; git commit -qam later");
    assert_git_agrees(&app);
    for damage in ["rm -rf .git", "echo junk >.git/index", ": >.git/index.lock; git tag -d v1"] {
        println!("{damage}");
        // The index is then as a sync left it, whether or not Git has replaced it since.
        app.sync();
        workspace.sh(damage);
        assert_git_agrees(&app);
    }
    assert_same(&app, &["--full-resync"], QUESTIONS);
}

#[test]
fn objects_that_a_command_has_deleted_come_back() {
    let (_bed, app) = project(Mode::Ssh);
    app.output("rm -rf .git/objects/*");
    assert_git_agrees(&app);
}

#[test]
fn a_private_origin_and_a_missing_one_both_work() {
    let (bed, app) = Mode::Ssh.app();
    assert_git_agrees(&app);
    let forge = Forge::hosting(&bed, &app);
    forge.make_private();
    app.sh("git checkout -qb topic; echo two >a.txt; git commit -qam unpushed; git tag v1");
    assert!(!assert_git_agrees(&app).stdout.contains("exit "));
    assert_git_agrees(&app.at("src"));
}

#[test]
fn a_merge_from_the_base_keeps_the_log_right() {
    let (_bed, app) = project(Mode::Ssh);
    app.sync();
    app.sh("git merge -q --no-edit origin/main; echo four >a.txt; git commit -qam after");
    assert_git_agrees(&app);
    assert_same(&app, &["--full-resync"], &format!("{QUESTIONS} ask log -p origin/main.."));
}

#[test]
fn history_that_nobody_asked_for_stays_home() {
    let (_bed, app) = Mode::Ssh.app();
    app.sh(
        "for n in $(seq 30); do echo $n >a.txt; git commit -qam $n; done; git update-ref refs/remotes/origin/main @~",
    );
    app.sh("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main");
    assert_git_agrees(&app).says("shallow");
    let commits = app.output("git cat-file --batch-all-objects --batch-check | grep -c commit; git log --oneline >&2");
    assert!(commits.trim().parse::<u32>().unwrap() <= 3, "{commits} commits are on the box");
}

#[test]
fn the_configured_base_is_sent_once() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("git update-ref refs/remotes/origin/release v1^{}");
    bed.home().write(USER_CONFIG, "sync: {baseRef: release}");
    let script = "git rev-parse origin/release; git diff origin/release...; git log origin/release..";
    assert!(has_run(&assert_same(&app, &[], script), "git_hydrate"));

    app.sh("echo edited >a.txt");
    let second = assert_same(&app, &[], script);
    let hydrate = phase(&second, "git_hydrate");
    assert_eq!(hydrate["skipped"], true);
    let reason = hydrate["reason"].as_str().expect("a skipped phase has a reason");
    let mut status_lines = second.stderr.lines().filter(|line| !line.starts_with('{'));
    assert!(status_lines.any(|line| line.contains(reason)), "{reason:?} is in no status line of {second:?}");

    app.sh("git update-ref refs/remotes/origin/release main");
    assert!(has_run(&assert_same(&app, &[], script), "git_hydrate"));
}

#[test]
fn a_base_that_does_not_exist_is_named() {
    let (_bed, app) = project(Mode::Local);
    app.with_env("CRABBOX_SYNC_BASE_REF", "nonesuch").run(&[], "true").says("nonesuch");
}

fn git_works_after_a_command_edits_files(mode: Mode) {
    let (_bed, app) = project(mode);
    app.sh("echo staged >src/deep/mod.rs; git add -A; echo unstaged >src/deep/mod.rs");
    let edit = "echo box >>src/lib.rs; rm a.txt; git diff; git checkout -- a.txt src; cat a.txt src/lib.rs src/deep/*";
    assert_same(&app, &[], edit);
    let commit = format!("{IDENTITY}; echo box >a.txt; git commit -qam box && git show --format=%s && git status -s");
    assert_same(&app, &[], &commit);
}

fn the_next_run_undoes_what_git_did_there(mode: Mode) {
    let (_bed, app) = project(mode);
    app.sh("echo staged >a.txt; git add -A; echo unstaged >a.txt");
    let meddling = [
        "echo box >a.txt; git commit -qam box",
        "git add -A",
        "git rm -q --cached src/lib.rs",
        "git checkout -qb elsewhere",
        "git reset -q HEAD~",
        "git stash -q",
        "git tag closer",
        "git update-ref refs/remotes/origin/main HEAD",
        "git reset -q origin/main~; git reflog expire --expire=now --all; git gc -q --prune=now",
    ];
    for script in meddling {
        println!("{script}");
        app.output(&format!("set -e; {IDENTITY}; {script}"));
        assert_git_agrees(&app);
    }
    assert_syncs(&app);
}

#[test]
fn a_run_with_another_git_state_waits_for_the_workspace() {
    let (_bed, app) = project(Mode::Ssh);
    let before = app.sh("git rev-parse HEAD");
    let first = paused_run(&app, &[], "", "git rev-parse HEAD");
    let after = app.sh("git commit -q --allow-empty -m empty; git rev-parse HEAD");
    let second = app.spawn_run(&[], "git rev-parse HEAD");
    second.await_output("waiting");
    first.finish().succeeds().prints(&before);
    second.finish().succeeds().prints(&after);
}

#[test]
fn the_index_there_has_the_boxs_own_stat_data() {
    let (_bed, app) = project(Mode::Ssh);
    // Unlike `status`, this takes stale stat data for a change.
    assert_eq!(app.output("git diff-files --name-only"), "");
    app.sh("git checkout -q main");
    assert_eq!(app.output("git diff-files --name-only"), "");
}

#[test]
fn hooks_and_private_settings_stay_home() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("
        git config http.extraHeader 'Authorization: hunter2'; git config alias.hunter2 status
        git remote set-url origin http://me:hunter2@127.0.0.1:1/app.git; echo '# hunter2' >.git/hooks/pre-commit
    ");
    assert_git_agrees(&app).omits("hunter2");
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn a_box_without_git_gets_a_repository_all_the_same() {
    let (_bed, app) = with_app(ssh_bed(BoxSpec { busybox_only: true, ..BoxSpec::default() }));
    app.sh(HISTORY);
    assert_eq!(app.sync().sh(QUESTIONS), app.sh(QUESTIONS));
}

#[test]
fn git_on_the_box_can_be_turned_off() {
    let (bed, app) = project(Mode::Ssh);
    let plain = app.with_env("CRABBOX_SYNC_GIT", "false");
    assert!(!assert_syncs(&plain).path().join(".git").exists());
    assert!(!has_run(&plain.run(&["--timing-json"], "true").succeeds(), "git_hydrate"));
    assert_git_agrees(&app);
    bed.home().write(USER_CONFIG, "sync: {git: false}");
    assert!(!assert_syncs(&app).path().join(".git").exists(), "a stale repository would give wrong answers");
}

#[test]
fn a_pull_request_can_be_compared_with_its_base() {
    let (bed, app) = Mode::Ssh.app();
    let forge = Forge::hosting(&bed, &app);
    let head = forge.push("main", "put pr.txt", "refs/pull/7/head");
    forge.push("main", "put later", "refs/heads/main");
    forge.make_private();
    app.sh(&format!("put mine; git remote set-url origin http://{CREDENTIALS}@{}/acme/app", forge.address));
    let script = "git rev-parse HEAD; git diff --name-only origin/main...; git status --short";
    app.run(&["--fresh-pr", "7", "--apply-local-patch"], script).succeeds().prints(&format!("{head}pr.txt\nA  mine\n"));
}

#[test]
fn packs_do_not_pile_up_under_an_agent_that_is_never_idle() {
    let (_bed, app) = project(Mode::LocalWithoutKeeper);
    for number in 0..24 {
        app.sh(&format!("echo {number} >a.txt; git commit -qam {number}"));
        app.sync();
    }
    let packs: usize = app.output("ls .git/objects/pack/*.pack | wc -l").trim().parse().unwrap();
    assert!(packs <= 16, "{packs} packs");
    assert_same(&app, &[], "git log -p origin/main..");
}

#[test]
fn an_index_that_a_crash_left_unrecorded_is_not_trusted() {
    let (_bed, app) = project(Mode::LocalWithoutKeeper);
    app.write("a.txt", "edited");
    let workspace = app.sync();
    workspace.sh("cp .git/crabbox/state ../record");
    app.sh("git add a.txt");
    app.sync();
    // As if the agent had died just before its last write.
    workspace.sh("mv ../record .git/crabbox/state");
    app.sh("git reset -q");
    assert_git_agrees(&app);
}
