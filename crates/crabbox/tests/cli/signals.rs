//! How a command and its descendants end.

use crabbox_testbed::{Checkout, Running, Testbed, wait_until};

use crate::fixture::{Mode, paused_run, sleepers, tests};

tests!([local, ssh, ssh_without_keeper]:
    ctrl_c_reaches_the_command,
    a_second_ctrl_c_ends_the_whole_tree,
    a_killed_client_ends_the_whole_tree,
    daemons_outlive_a_normal_exit,
);
tests!([local, ssh]: signals_start_in_their_default_state, a_closed_stdout_ends_the_command);

fn ctrl_c_reaches_the_command(mode: Mode) {
    let (bed, app) = mode.app();
    for (trap, code, printed) in [("", 130, ""), ("trap 'echo tidied; exit 9' INT", 9, "tidied\n")] {
        let running = app.spawn_run(&[], &format!("{trap}\necho asleep; sleep 600"));
        // Until the client has heard that the command started, Ctrl-C calls the sync off instead.
        running.await_output("asleep\n");
        wait_until("the command sleeps", || sleepers(&bed) == 1);
        running.interrupt();
        running.wait().exits(code).prints(&format!("asleep\n{printed}"));
    }
}

/// A command that survives Ctrl-C, with descendants that ignore it, one of them orphaned in a session of its own.
fn stubborn_tree(bed: &Testbed, app: &Checkout) -> Running {
    let script = "(trap '' INT TERM HUP; setsid sleep 600 &); (trap '' INT TERM HUP; exec sleep 600) &
                  trap 'echo not yet' INT; echo ready; while :; do wait; done";
    let running = app.spawn_run(&["--quiet"], script);
    running.await_output("ready");
    wait_until("the descendants start", || sleepers(bed) == 2);
    running
}

fn a_second_ctrl_c_ends_the_whole_tree(mode: Mode) {
    let (bed, app) = mode.app();
    let running = stubborn_tree(&bed, &app);
    running.interrupt();
    running.await_output("not yet");
    running.interrupt();
    assert_ne!(running.wait().code, Some(0));
    wait_until("the descendants end", || sleepers(&bed) == 0);
}

fn a_killed_client_ends_the_whole_tree(mode: Mode) {
    let (bed, app) = mode.app();
    stubborn_tree(&bed, &app).kill();
    wait_until("the descendants end", || sleepers(&bed) == 0);
    app.write("a.txt", "no lock is left");
    assert_eq!(app.output("cat a.txt"), "no lock is left");
}

#[test]
fn one_ctrl_c_ends_the_whole_tree_after_a_grace() {
    let (bed, app) = Mode::Ssh.app();
    let running = stubborn_tree(&bed, &app);
    running.interrupt();
    assert_ne!(running.wait().prints("ready\nnot yet\n").code, Some(0));
    wait_until("the descendants end", || sleepers(&bed) == 0);
}

#[test]
fn a_grandchild_that_ignores_ctrl_c_does_not_outlive_its_interrupted_parent() {
    let (bed, app) = Mode::Ssh.app();
    let running = paused_run(&app, &[], "(trap '' INT TERM HUP; exec sleep 600) &", "");
    wait_until("the grandchild starts", || sleepers(&bed) == 1);
    running.interrupt();
    running.wait().exits(130);
    wait_until("the grandchild ends", || sleepers(&bed) == 0);
}

fn daemons_outlive_a_normal_exit(mode: Mode) {
    let (bed, app) = mode.app();
    // It keeps the run's stdout, and later writes more to it than a pipe holds.
    app.output("mkfifo ~/go; (read _ <~/go; head -c 1000000 /dev/zero && exec sleep 600) &");
    app.write("a.txt", "it blocks nobody");
    assert_eq!(app.output("cat a.txt; echo >~/go"), "it blocks nobody");
    wait_until("the daemon gets past its output", || sleepers(&bed) == 1);
}

fn signals_start_in_their_default_state(mode: Mode) {
    let (_bed, app) = mode.app();
    let masks = app.sh("trap '' HUP QUIT; crabbox run -- grep -E '^Sig(Blk|Ign)' /proc/self/status");
    for line in masks.lines() {
        // The C library keeps signals 32 and 33 for itself.
        assert_eq!(u64::from_str_radix(&line[8..], 16).unwrap() & !(0b11 << 31), 0, "{line}");
    }
    assert_eq!(masks.lines().count(), 2);
}

fn a_closed_stdout_ends_the_command(mode: Mode) {
    let (_bed, app) = mode.app();
    let piped = app.spawn_sh("{ crabbox run --quiet -- yes || echo $? >../status; } | head -n 1; cat ../status");
    piped.finish().succeeds().prints("y\n141\n").omits("error");
}
