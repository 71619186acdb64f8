//! Whatever is edited on either side, and whatever crashes, the next run starts on the local tree.

use crabbox_testbed::{Checkout, Fault, Node, Role, Testbed, noise, wait_until};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::edit::{Edit, edit};
use crate::fixture::{Mode, seeded};

const NAMES: &[&str] = &["a", "b", "c", "src"];
/// Every disturbed sync carries a new file of this size, so that the crash can fall anywhere in it.
const BULK: usize = 100_000;

#[derive(Clone, Copy, Debug)]
enum Crash {
    Client,
    Process(Role),
    Link,
}

#[derive(Clone, Debug)]
struct Round {
    on_box: Vec<Edit>,
    local: Vec<Edit>,
    /// A crash once so many bytes of a sync have gone up.
    mid_sync: Option<(Crash, usize)>,
    afterwards: Vec<Edit>,
    while_idle: Option<Crash>,
}

fn round() -> impl Strategy<Value = Round> {
    let edits = |most: usize| vec(edit(NAMES), 0..=most);
    let [keeper, ssh, agent] = [Role::Keeper, Role::Ssh, Role::Agent].map(Crash::Process);
    let mid_sync = option::weighted(0.6, (select(vec![Crash::Client, Crash::Link, keeper, ssh, agent]), 0..BULK));
    let while_idle = option::weighted(0.3, select(vec![Crash::Link, keeper, ssh, agent]));
    (edits(4), edits(8), mid_sync, edits(3), while_idle).prop_map(
        |(on_box, local, mid_sync, afterwards, while_idle)| Round { on_box, local, mid_sync, afterwards, while_idle },
    )
}

fn strike(bed: &Testbed, mode: Mode, crash: Crash) {
    match crash {
        Crash::Process(role) => drop(bed.kill(role)),
        Crash::Link if mode.is_ssh() => bed.link().cut(),
        Crash::Link | Crash::Client => {}
    }
}

fn disturbed_sync(bed: &Testbed, app: &Checkout, mode: Mode, crash: Crash, bytes: usize) {
    if mode.is_ssh() {
        bed.link().fail_after(bytes, Fault::Silence);
    }
    // If the link goes too before the box hears of the killed client, its command holds the workspace for the grace.
    let grace = if matches!(crash, Crash::Client) { "2s" } else { "5m" };
    let mut running = app.with_env("CRABBOX_LINK_GRACE", grace).spawn_run(&[], "cat - bulk | cksum");
    wait_until("the sync is under way", || match mode.is_ssh() {
        true => !bed.link().is_armed(),
        false => running.has_exited() || !bed.processes(Role::Agent).is_empty(),
    });
    strike(bed, mode, crash);
    let survivor = (!matches!(crash, Crash::Client)).then_some(running);
    if mode.is_ssh() {
        bed.link().restore();
    }
    match survivor.map(|running| running.finish()) {
        Some(outcome) if outcome.code == Some(0) => drop(outcome.prints(&app.sh("cksum <bulk"))),
        Some(outcome) => assert!(matches!(outcome.code, Some(5..=7)), "{outcome:?}"),
        None => {}
    }
}

fn converges(mode: Mode, rounds: &[Round]) {
    let (bed, app) = mode.app();
    let workspace = app.sync();
    for (seed, round) in (0..).zip(rounds) {
        round.on_box.iter().for_each(|edit| edit.apply(workspace.path()));
        let (mut strays, synced) = (workspace.tree(), app.git_tree());
        strays.0.retain(|path, _| !synced.0.contains_key(path));

        round.local.iter().for_each(|edit| edit.apply(app.path()));
        if let Some((crash, bytes)) = round.mid_sync {
            app.write("bulk", noise(seed, BULK));
            disturbed_sync(&bed, &app, mode, crash, bytes);
        }
        round.afterwards.iter().for_each(|edit| edit.apply(app.path()));
        if let Some(crash) = round.while_idle {
            strike(&bed, mode, crash);
            // A request sent into a connection that is already dying would have an unknown outcome.
            let is_connected = |role| !bed.processes(role).is_empty();
            wait_until("both ends notice", || !mode.is_ssh() || is_connected(Role::Ssh) == is_connected(Role::Agent));
        }

        // Only what the box made itself may be there besides.
        let (mut found, expected) = (app.sync().tree(), app.git_tree());
        found.0.retain(|path, node| {
            expected.0.contains_key(path) || *node != Node::EmptyFolder && strays.0.get(path) != Some(node)
        });
        found.assert_equals(&expected);
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn local(rounds in vec(round(), 1..10)) {
        converges(Mode::Local, &rounds);
    }

    #[test]
    fn ssh(rounds in vec(round(), 1..20)) {
        converges(Mode::Ssh, &rounds);
    }

    #[test]
    fn ssh_without_keeper(rounds in vec(round(), 1..10)) {
        converges(Mode::SshWithoutKeeper, &rounds);
    }

    #[test]
    fn ssh_scanning(rounds in vec(round(), 1..10)) {
        converges(Mode::SshScanning, &rounds);
    }
}
