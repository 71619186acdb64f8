//! What holds on every provider.

use std::time::{Duration, Instant};

use crabbox_testbed::{Role, wait_until};

use crate::fixture::{json, paused_run, timing};
use crate::site::{Site, conformance};

conformance!(apart:
    a_lease_syncs_runs_and_stops,
    a_run_releases_its_lease_however_the_command_ends,
    watch_reruns_and_releases,
    a_failed_lease_leaves_nothing,
    cleanup_removes_only_what_has_expired,
);

conformance!(side_by_side: only_a_running_command_holds_off_the_idle_timeout, the_ttl_ends_a_box_that_has_no_client);

fn a_lease_syncs_runs_and_stops(site: &Site) {
    let id = site.app.warmup(&["--slug", "mine"]);
    // The record leads to the box, whatever the config says by now.
    let (app, on_lease) = (site.app.without_env("CRABBOX_PROVIDER"), ["--id", "mine", "--timing-json"]);
    let status = json(&app, &["status", "mine"]);
    assert_eq!([&status["id"], &status["provider"], &status["state"]], [&id, site.provider, "active"]);
    assert_eq!(status["ready"], true);
    let listed = json(&app, &["list"]);
    assert_eq!([&listed[0]["labels"]["lease"], &listed[0]["CloudID"]], [&status["id"], &status["serverId"]]);
    assert_eq!(site.boxes.leftovers().is_empty(), !site.makes_boxes);

    let first = "cat a.txt src/lib.rs; echo $CRABBOX_LEASE_ID; echo built >build";
    app.run(&on_lease, first).succeeds().prints(&format!("one\nsrc/lib.rs\n{id}\n"));
    let warm = timing(&app.run(&on_lease, "cat build").succeeds().prints("built\n"));
    assert!(warm["syncSkipped"] == true && warm["provider"] == site.provider, "{warm}");
    app.sh("echo two >a.txt; rm -r src; put new");
    app.run(&on_lease, "cat a.txt; ls").succeeds().prints("two\na.txt\nbuild\nnew\n");

    // These hold the escape sequences of ssh and of container runtimes.
    let bytes = [&Vec::from_iter(0..=255)[..], b"\n~.\x10\x11"].concat();
    let mut running = app.spawn_run(&on_lease, "cat; echo oops >&2; exit 255");
    running.send(&bytes);
    assert_eq!(running.finish().exits(255).says("\noops\n").bytes, bytes);
    app.crabbox(&["run", "--id", &id, "--", "printf", "[%s]", "a b", "$HOME", ""]).succeeds().prints("[a b][$HOME][]");

    app.run(&on_lease, &format!("{} >/dev/null 2>&1 &", site.spinner())).succeeds();
    wait_until("the daemon starts", || site.is_spinning());
    app.crabbox(&["stop", "mine"]).succeeds().says(if site.makes_boxes { "deleted lease=" } else { "released lease=" });
    wait_until("the daemon ends", || !site.is_spinning());
    site.assert_released();
    app.run(&on_lease, "true").fails(4, &["mine"]);
}

fn a_run_releases_its_lease_however_the_command_ends(site: &Site) {
    assert_eq!(timing(&site.app.run(&["--timing-json"], "exit 3").exits(3))["leaseStopped"], true);
    let running = paused_run(&site.app, &[], "", "");
    running.interrupt();
    running.wait().exits(130);
    site.assert_released();
}

fn watch_reruns_and_releases(site: &Site) {
    let watching = site.app.spawn(&["watch", "--debounce", "10ms", "--", "sed", "s/^/saw /", "a.txt"]);
    watching.await_output("saw one");
    site.app.write("a.txt", "two\n");
    watching.await_output("saw two");
    watching.interrupt();
    watching.wait().succeeds();
    site.assert_released();
}

fn a_failed_lease_leaves_nothing(site: &Site) {
    let (app, words) = site.boxes.sabotage(site);
    let failed = app.run(&["--keep"], "echo started").says("error: ").says(words).prints("");
    assert!(matches!(failed.code, Some(1..=7)), "{failed:?}");
    site.assert_released();
}

fn only_a_running_command_holds_off_the_idle_timeout(site: &Site) {
    // On a busy machine, a short timeout may be over before its command starts.
    let outlasted = [4, 12, 30].into_iter().find_map(|seconds| {
        let id = site.app.warmup(&[]);
        site.app.run(&["--id", &id], &format!("{} >/dev/null 2>&1 &", site.spinner())).succeeds();
        wait_until("the daemon starts", || site.is_spinning());
        let flags = ["--id", &id, "--idle-timeout", &format!("{seconds}s")];
        let running = site.app.spawn_run(&flags, &format!("sleep {}; echo outlasted", 2 * seconds));
        let outcome = running.wait_within(Duration::from_secs(400));
        if outcome.code == Some(0) && outcome.stdout == "outlasted\n" {
            return Some(id);
        }
        site.app.crabbox(&["stop", &id]);
        None
    });
    let id = outlasted.expect("a command outlasts one of the timeouts");

    // The keeper still has a connection open, and the daemon still runs.
    assert!(!site.bed.processes(Role::Keeper).is_empty());
    assert_expires(site, &id);
}

fn the_ttl_ends_a_box_that_has_no_client(site: &Site) {
    // On a busy machine, a short lease may be over before its command starts.
    let started = [4, 15, 45].into_iter().find_map(|seconds| {
        let (flags, asked) = (["--detach", "--timing-json", "--ttl", &format!("{seconds}s")], Instant::now());
        // A box that ends under a connection that is being made can cost the client its whole patience.
        let outcome = site.app.spawn_run(&flags, &site.spinner()).wait_within(Duration::from_secs(400));
        let outcome = Some(outcome).filter(|outcome| outcome.code == Some(0))?;
        wait_until("the command starts", || site.is_spinning() || asked.elapsed() > Duration::from_secs(seconds));
        timing(&outcome)["leaseId"].as_str().map(String::from)
    });
    site.bed.kill(Role::Keeper);
    assert_expires(site, &started.expect("one of the leases lasts long enough"));
}

/// No crabbox command runs until the box has acted by itself.
#[track_caller]
fn assert_expires(site: &Site, id: &str) {
    wait_until("the lease's processes end", || !site.is_spinning());
    if site.boxes.lingers() {
        assert!(!site.boxes.leftovers().is_empty());
        wait_until("a later command reaps the box", || site.app.crabbox(&["history"]).stderr.contains(id));
    }
    site.await_no_leftovers();
    wait_until("the record has expired too", || {
        site.app.crabbox(&["status", id]).stdout.split(' ').all(|word| word != "state=active")
    });
    site.app.run(&["--id", id], "echo started").fails(4, &[id]).prints("");
}

fn cleanup_removes_only_what_has_expired(site: &Site) {
    let (other, cleanup) = (site.other_client(), |flags: &str| site.app.sh(&format!("crabbox cleanup {flags}")));
    let (theirs, ours) = (other.warmup(&[]), site.app.warmup(&[]));
    assert_eq!(cleanup(""), "");
    // Only a provider with labels knows of another client's box.
    if site.makes_boxes && site.provider != "exec" {
        assert!(site.app.sh("crabbox list --all").contains(&format!("lease={theirs} ")));
    }

    // The box may well expire before this command is through.
    site.app.run(&["--id", &ours, "--idle-timeout", "1s"], "true");
    wait_until("the lease expires", || cleanup("--dry-run").contains(&format!("would remove lease={ours} ")));
    assert_eq!(site.records(), 1);
    let removed = cleanup("");
    assert!(removed.starts_with(&format!("removed lease={ours} ")) && removed.lines().count() == 1, "{removed}");
    other.run(&["--id", &theirs], "echo alive").succeeds().prints("alive\n");
    other.crabbox(&["stop", &theirs]).succeeds();
    site.assert_released();
}
