//! Whatever goes wrong, and at whichever step, nothing is made twice and nothing is left.

use std::collections::BTreeSet;

use crabbox_testbed::{Mishap, Signal, wait_until};

use crate::account::Account;

crate::on_both!(
    a_lost_reply_at_every_step_changes_nothing,
    a_crash_at_any_step_leaves_nothing_after_a_stop,
    a_crash_at_any_step_is_finished_by_a_repeat,
    a_crash_during_a_stop_is_finished_by_a_repeat,
    a_launch_that_is_never_answered_is_removed,
    an_interrupt_during_the_launch_removes_the_machine,
    a_rate_limit_at_every_step_is_waited_out,
    cleanup_finds_every_page_and_spares_live_leases,
);

const ID: &str = "cbx_0123456789ab";

/// The calls that change something while a lease is made.
fn making(account: &Account) -> &'static [&'static str] {
    account.either(
        &["POST /ssh_keys", "POST /firewalls", "POST /servers"],
        &["CreateSecurityGroup", "AuthorizeSecurityGroupIngress", "RunInstances"],
    )
}

/// Every distinct call meets the mishap once, and is then let through.
fn befall_every_call(account: &Account, mishap: Mishap) {
    let mut seen = BTreeSet::new();
    account.cloud.intercept(move |call| {
        seen.insert((call.action.clone(), call.path.clone(), call.body.clone())).then_some(mishap)
    });
}

/// Kills the client just after a call has had its effect.
fn crash_after(account: &Account, action: &str, words: &[&str]) {
    account.cloud.reset();
    account.befall(action, 1, Mishap::Hang);
    let client = account.app.spawn(words);
    wait_until("the client gets that far", || !account.calls(action).is_empty());
    client.kill();
    account.cloud.reset();
}

fn a_lost_reply_at_every_step_changes_nothing(account: Account) {
    befall_every_call(&account, Mishap::LoseReply);
    let lease = account.warmup("");
    assert_eq!((account.launches().len(), account.cloud.machines().len(), account.cloud.leftovers().len()), (2, 1, 3));
    assert_eq!(account.on(&lease, "cat a.txt"), "one\n");
    account.crabbox(&format!("stop {}", lease.id)).succeeds();
    account.assert_clean("after lost replies");
}

fn a_crash_at_any_step_leaves_nothing_after_a_stop(account: Account) {
    for step in making(&account) {
        crash_after(&account, step, &["warmup", "--slug", "mine"]);
        assert!(!account.cloud.leftovers().is_empty());
        account.crabbox("stop mine").succeeds();
        account.assert_clean(step);
    }
}

fn a_crash_at_any_step_is_finished_by_a_repeat(account: Account) {
    for step in making(&account) {
        crash_after(&account, step, &["warmup", "--lease-id", ID]);
    }
    let lease = account.warmup(&format!("--lease-id {ID}"));
    assert_eq!((account.launches().len(), account.cloud.machines().len(), account.cloud.leftovers().len()), (0, 1, 3));
    assert_eq!(account.on(&lease, "cat a.txt"), "one\n");

    // Once it is stopped, the id is free for another box.
    account.crabbox(&format!("stop {ID}")).succeeds();
    let second = account.warmup(&format!("--lease-id {ID}"));
    assert_ne!(second.address, lease.address);
    assert_eq!(account.on(&second, "cat a.txt"), "one\n");
}

fn a_crash_during_a_stop_is_finished_by_a_repeat(account: Account) {
    let lease = account.warmup("");
    let steps: &[_] = account.either(
        &["DELETE /servers/{id}", "DELETE /firewalls/{id}", "DELETE /ssh_keys/{id}"],
        &["TerminateInstances", "DeleteSecurityGroup"],
    );
    steps.iter().for_each(|step| crash_after(&account, step, &["stop", &lease.id]));
    account.crabbox(&format!("stop {}", lease.id)).succeeds();
    account.assert_clean("after crashes");
}

fn a_launch_that_is_never_answered_is_removed(account: Account) {
    // On Hetzner the server would be found by its labels, so the next look is not answered either.
    let (mut has_launched, mut looks) = (false, 0..account.either(5, 0));
    account.cloud.intercept(move |call| {
        has_launched |= call.launches().is_some();
        (call.launches().is_some() || has_launched && looks.next().is_some()).then_some(Mishap::LoseReply)
    });
    account.crabbox("warmup").fails(5, &["no answer"]);
    assert_eq!(BTreeSet::from_iter(account.types_tried().split(' ')).len(), 1);
    account.assert_clean("after silence");
}

fn an_interrupt_during_the_launch_removes_the_machine(account: Account) {
    account.cloud.set_booting(true);
    let client = account.app.spawn(&["warmup"]);
    wait_until("a machine exists", || !account.launches().is_empty());
    client.signal(Signal::INT);
    assert_ne!(client.finish().code, Some(0));
    account.assert_clean("after an interrupt");
}

fn a_rate_limit_at_every_step_is_waited_out(account: Account) {
    befall_every_call(&account, Mishap::Refuse(account.either("rate_limit_exceeded", "RequestLimitExceeded")));
    account.app.run(&[], "cat a.txt").succeeds().prints("one\n").omits("refused");
    account.assert_clean("after rate limits");
}

fn cleanup_finds_every_page_and_spares_live_leases(account: Account) {
    let live = account.warmup("");
    let ended = [(); 3].map(|()| account.warmup(""));
    for lease in &ended {
        account.cloud.power_off(&lease.address);
    }
    wait_until("three boxes are off", || account.cloud.running() == 1);
    account.forget_leases();

    let before = account.cloud.leftovers();
    let planned = account.crabbox("cleanup --dry-run").succeeds();
    assert!(ended.iter().all(|lease| format!("{planned:?}").contains(&lease.id)), "{planned:?}");
    assert_eq!(account.cloud.leftovers(), before);
    account.crabbox("cleanup").succeeds();
    assert_eq!((account.cloud.running(), account.cloud.leftovers().len()), (1, 3));
    account.crabbox(&format!("stop --force {}", live.id)).succeeds();
    account.assert_clean("after a cleanup");
}
