//! `run --detach`, `attach` and `cancel`.

use crabbox_testbed::{Role, noise, wait_until};

use crate::fixture::{MIB, Mode, detached_run, paused_run, sleepers, tests, until_file};

tests!([local, local_without_keeper, ssh, ssh_without_keeper]: attach_replays_follows_and_exits_with_the_runs_code);
tests!([local, ssh]: cancel_ends_a_run, another_clients_run_can_be_followed_and_replayed);

fn attach_replays_follows_and_exits_with_the_runs_code(mode: Mode) {
    let (bed, app) = mode.app();
    let run = detached_run(&app, &format!("cat; cat a.txt; echo early >&2; {}; echo late; exit 9", until_file("go")));
    bed.kill(Role::Keeper);
    let [leaving, staying] = [(); 2].map(|()| app.spawn(&["attach", &run]));
    leaving.await_output("early");
    leaving.interrupt();
    leaving.wait();
    staying.await_output("early");
    bed.box_home().write("go", "");
    staying.wait().exits(9).prints("one\nlate\n");

    wait_until("the run is over", || bed.processes(Role::Supervisor).is_empty());
    bed.root().crabbox(&["attach", "--id", &run]).exits(9).prints("one\nlate\n").says("early");
    app.crabbox(&["cancel", &run]).fails(4, &["not running", &format!("crabbox attach {run}")]);
}

fn cancel_ends_a_run(mode: Mode) {
    let (bed, app) = mode.app();
    let run = detached_run(&app, "(trap '' TERM; exec sleep 600) & sleep 600");
    wait_until("the command starts", || sleepers(&bed) == 2);
    app.write("a.txt", "two");
    app.run(&["--wait-timeout", "100ms"], "true").fails(7, &[&run]);
    app.crabbox(&["cancel", &run]).succeeds().says("canceled");
    assert_eq!(sleepers(&bed), 0);
    app.crabbox(&["attach", &run]).exits(143);
    assert_eq!(app.output("cat a.txt"), "two");
}

fn another_clients_run_can_be_followed_and_replayed(mode: Mode) {
    let (bed, app) = mode.app();
    let owner = paused_run(&app, &[], "printf $CRABBOX_RUN_ID >~/id; echo first", "echo last; exit 9");
    let run = bed.box_home().sh("cat id");
    let viewer = app.spawn(&["attach", &run]);
    viewer.await_output("first");
    owner.finish().exits(9);
    for outcome in [viewer.wait(), app.crabbox(&["attach", &run])] {
        outcome.exits(9).prints("first\nlast\n").says("paused");
    }
}

#[test]
fn attach_outlives_its_link() {
    let (bed, app) = Mode::Ssh.app();
    let run = detached_run(&app, &format!("echo early; {}; echo late", until_file("go")));
    let viewer = app.spawn(&["attach", &run]);
    viewer.await_output("early");
    bed.link().cut();
    bed.box_home().write("go", "");
    viewer.wait().succeeds().prints("early\nlate\n").says("reconnected");
}

#[test]
fn a_full_spool_drops_a_detached_commands_oldest_output() {
    let ((bed, app), block) = (Mode::Local.app(), noise(1, MIB));
    bed.home().write("block", &block);
    let run = detached_run(&app, "for n in $(seq 70); do cat ~/block; done");
    wait_until("the command ends unheard", || bed.processes(Role::Supervisor).is_empty());
    let kept = app.crabbox(&["attach", &run]).succeeds().says("of earlier output was dropped").bytes;
    assert!((63 * MIB..65 * MIB).contains(&kept.len()) && block.repeat(70).ends_with(&kept));
}

#[test]
fn detach_is_refused_in_a_sandbox_that_ends_with_its_caller() {
    let (_bed, app) = Mode::LocalWithoutKeeper.app();
    let script = "printf bwrap >/proc/1/comm; crabbox run --detach -- true; exit $?";
    let sandboxed = app.with_env("SCRIPT", script).spawn_sh("unshare -rpf --mount-proc sh -c \"$SCRIPT\"");
    sandboxed.finish().fails(2, &["sandbox", "run outside"]).prints("");
}

#[test]
fn attach_names_what_it_cannot_do() {
    let (_bed, app) = Mode::Local.app();
    app.crabbox(&["attach", "run_000000000000"]).fails(4, &["run_000000000000"]);
    app.crabbox(&["attach", "nonsense"]).fails(2, &["nonsense"]);
    for flag in ["--after", "--poll"] {
        app.crabbox(&["attach", flag, "1", "run_000000000000"]).fails(2, &[flag]);
    }
}

#[test]
fn a_replay_from_the_history_keeps_every_byte() {
    let (_bed, app) = Mode::Local.app();
    let owner = app.run(&[], r"printf '\377a\303'; printf $CRABBOX_RUN_ID").succeeds();
    let run = str::from_utf8(&owner.bytes[3..]).unwrap();
    assert_eq!(app.crabbox(&["attach", run]).succeeds().bytes, owner.bytes);
}
