//! The life of a box that crabbox makes, on a service whose every step a test can delay or break.

use crabbox_testbed::{Signal, wait_until};

use crate::fixture::{json, paused_run, timing};
use crate::site::{Site, exec_leasing};

/// Shell source that says where it has got to, and stays there until the file `go` is in the home folder.
const STALL: &str = "touch ~/stalled; until [ -e ~/go ]; do sleep 0.02; done";
const ID: &str = "cbx_0123456789ab";

fn await_stall(site: &Site) {
    wait_until("the service stalls", || site.bed.home().path().join("stalled").exists());
}

#[test]
fn the_guardrails_are_checked_before_a_box_is_made() {
    let site = exec_leasing();
    let app = site.app.with_env("CRABBOX_SYNC_FAIL_FILES", "1").with_env("BEFORE_CREATE", "touch ~/asked");
    app.run(&[], "true").fails(6, &["too large"]);
    app.crabbox(&["watch", "--", "true"]).fails(6, &["too large"]);
    app.crabbox(&["watch", "--idle-exit", "9h", "--", "true"]).fails(2, &["--idle-exit"]);
    assert!(app.crabbox(&["doctor"]).stdout.contains("none was made"));
    assert!(!site.bed.home().path().join("asked").exists());
}

#[test]
fn a_new_box_is_awaited_quietly_and_for_a_bounded_time() {
    let site = exec_leasing();
    let slow = "echo >>~/tries; [ $(wc -l <~/tries) -gt 5 ] || { echo still booting >&2; exit 1; }";
    let outcome = site.app.with_env("BEFORE_CONNECT", slow).run(&["--timing-json"], "echo up").succeeds();
    assert!(timing(&outcome.prints("up\n").omits("still booting").says("may be billed"))["bootstrapMs"].is_u64());

    let never = site.app.with_env("BEFORE_CONNECT", "echo still booting >&2; exit 1");
    never.with_env("CRABBOX_READY_TIMEOUT", "200ms").crabbox(&["warmup"]).fails(5, &["still booting", "readyTimeout"]);
    site.assert_released();
}

#[test]
fn ctrl_c_releases_a_box_that_is_being_made_or_awaited() {
    for (step, command, code) in
        [("AFTER_CREATE", "run true", 130), ("BEFORE_CONNECT", "warmup", 130), ("AFTER_CREATE", "watch true", 0)]
    {
        let site = exec_leasing();
        let running = site.app.with_env(step, STALL).spawn(&Vec::from_iter(command.split(' ')));
        await_stall(&site);
        running.interrupt();
        running.wait().exits(code);
        site.assert_released();
    }
}

#[test]
fn ctrl_c_does_not_stop_a_release() {
    let site = exec_leasing();
    let running = site.app.with_env("BEFORE_DESTROY", STALL).spawn_run(&[], "true");
    await_stall(&site);
    running.interrupt();
    site.bed.home().write("go", "");
    running.wait();
    site.assert_released();
}

#[test]
fn ctrl_c_during_a_download_releases_the_box() {
    let site = exec_leasing();
    // Nothing reads the pipe after its first byte, so the download cannot end.
    site.bed.home().sh("mkfifo out");
    let reader = site.bed.home().spawn_sh("exec <out; head -c 1 >/dev/null; touch stalled; exec sleep 600");
    let download = format!("big={}/out", site.bed.home().path().display());
    let running = site.app.spawn_run(&["--download", &download], "head -c 4000000 /dev/zero >big");
    await_stall(&site);
    running.interrupt();
    running.wait().exits(130);
    reader.kill();
    site.assert_released();
}

#[test]
fn a_second_ctrl_c_on_a_dead_link_releases_the_box() {
    let site = exec_leasing();
    let mut running = paused_run(&site.app, &[], "", "");
    site.bed.processes(crabbox_testbed::Role::Supervisor).iter().for_each(|supervisor| supervisor.signal(Signal::STOP));
    running.interrupt();
    // Two signals of one kind may arrive as one.
    running.signal(Signal::TERM);
    wait_until("the client gives up", || running.has_exited());
    site.assert_released();
}

#[test]
fn a_client_that_is_killed_while_it_makes_a_box_leaves_a_record() {
    let site = exec_leasing();
    let running = site.app.with_env("AFTER_CREATE", STALL).spawn(&["warmup", "--slug", "lost"]);
    await_stall(&site);
    running.kill();
    assert_eq!(json(&site.app, &["list"])[0]["status"], "provisioning");
    site.app.crabbox(&["stop", "lost"]).succeeds();
    site.assert_released();
}

#[test]
fn a_release_that_fails_keeps_the_record_for_another_try() {
    let site = exec_leasing();
    let broken = site.app.with_env("BEFORE_DESTROY", "echo service down >&2; exit 1");
    let timing = timing(&broken.run(&["--timing-json"], "true").fails(7, &["not released"]).says("service down"));
    assert_eq!(timing["leaseStopped"], false);
    let id = timing["leaseId"].as_str().unwrap();
    broken.crabbox(&["stop", id]).fails(7, &["service down"]);
    // Neither the folder nor the config that made it is needed.
    site.bed.root().without_env("CRABBOX_EXEC_DESTROY").crabbox(&["stop", id]).succeeds();
    site.assert_released();
}

#[test]
fn flags_decide_whether_a_box_is_kept() {
    let site = exec_leasing();
    site.app.run(&["--keep-on-failure"], "true").succeeds();
    site.app.crabbox(&["warmup", "--keep=false"]).succeeds();
    site.app.run(&[], "false").exits(1).says("--keep-on-failure");
    site.assert_released();
    site.app.run(&["--keep-on-failure", "--slug", "kept"], "touch mark; false").exits(1).says("keep-on-failure: kept");
    assert_eq!(json(&site.app, &["list"])[0]["labels"]["keep"], "true");
    site.app.run(&["--id", "kept", "--stop-after", "always"], "ls mark").succeeds();
    site.assert_released();
}

#[test]
fn a_chosen_lease_id_makes_one_box_however_often_it_is_asked_for() {
    let site = exec_leasing();
    let racing = [(); 3].map(|()| site.app.spawn(&["warmup", "--lease-id", ID, "--ttl", "1h"]));
    assert_eq!(racing.map(|running| running.finish().succeeds().lease()), [ID; 3]);
    for changed in [&["--ttl", "2h"][..], &["--ttl", "1h", "--slug", "other"], &["--ttl", "1h", "--provider", "local"]]
    {
        site.app.crabbox(&[&["warmup", "--lease-id", ID], changed].concat()).fails(4, &["lease_id_conflict"]);
    }
    assert_eq!(site.boxes.leftovers().len(), 1);
    site.app.crabbox(&["warmup", "--lease-id", "../x"]).fails(2, &["--lease-id"]);
    site.app.crabbox(&["warmup", "--lease-id", ID, "--provider", "ssh", "--host", "box"]).fails(2, &["--lease-id"]);
}

#[test]
fn worktrees_share_a_box_and_another_repository_must_reclaim_it() {
    let site = exec_leasing();
    let (id, other) = (site.app.warmup(&[]), site.bed.repo("other", "put b"));
    site.app.sh("git worktree add -q ../twin");
    site.app.at("../twin").run(&["--id", &id], "cat a.txt").succeeds().prints("one\n");
    other.run(&["--id", &id], "cat b").fails(2, &["claimed", "--reclaim"]);
    let running = paused_run(&other, &["--id", &id, "--reclaim"], "", "");
    site.app.run(&["--id", &id], "true").fails(2, &["other", "--reclaim"]);

    site.app.crabbox(&["stop", &id]).fails(2, &["--force"]);
    site.app.crabbox(&["stop", &id, "--force"]).succeeds();
    drop(running);
    site.assert_released();
}

#[test]
fn a_box_in_use_is_not_reaped_when_another_command_rewrites_its_record() {
    let site = exec_leasing();
    let id = site.app.warmup(&[]);
    let running = paused_run(&site.app, &["--id", &id], "", "");
    site.app.run(&["--id", &id, "--reclaim"], "true").succeeds();
    site.bed.home().sh(&format!("touch -d yesterday .config/crabbox/state/leases/{id}.json"));
    assert_eq!(json(&site.app, &["list"])[0]["status"], "active");
    running.finish().succeeds();
}

#[test]
fn cleanup_spares_a_box_that_is_used_while_it_deletes_another() {
    let site = exec_leasing();
    let [first, second] = [(); 2].map(|()| site.app.warmup(&[]));
    let records = "~/.config/crabbox/state/leases";
    site.app.sh(&format!("touch -d yesterday {records}/*.json"));
    let app = site.app.with_env("BEFORE_DESTROY", format!("touch {records}/{second}.json"));
    app.crabbox(&["cleanup"]).succeeds().omits(&second);
    site.app.run(&["--id", &first], "true").fails(4, &[&first]);
    assert_eq!(site.boxes.leftovers().len(), 1);
}

#[test]
fn an_expired_box_is_reaped_once_by_the_next_commands_anywhere() {
    let site = exec_leasing();
    let id = site.app.warmup(&[]);
    site.bed.home().sh(&format!("touch -d yesterday .config/crabbox/state/leases/{id}.json"));
    let broken = site.bed.root().with_env("BEFORE_DESTROY", "echo service down >&2; exit 1");
    broken.crabbox(&["history"]).succeeds().says("may still be billed").says("service down");

    let stranger = site.bed.repo("stranger", "echo 'static: {host: untrusted}' >.crabbox.yaml");
    let racing = [(); 3].map(|()| stranger.with_env("BEFORE_DESTROY", "echo once >>~/destroyed").spawn(&["history"]));
    let said = racing.map(|running| running.finish().succeeds().stderr).concat();
    assert_eq!(said.matches(&format!("deleted expired lease={id}")).count(), 1, "{said}");
    assert_eq!(site.bed.home().sh("cat destroyed"), "once\n");
    site.assert_released();
}
