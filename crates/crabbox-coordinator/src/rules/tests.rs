use std::time::{Duration, Instant};

use crabbox_api::{Borrow, EntryState, Heartbeat, Lease, LeaseState, Loan, Register};
use crabbox_providers::{Machine, labels};

use super::*;

fn at(second: u64) -> Timestamp {
    after(Timestamp::UNIX_EPOCH, second)
}

fn alice() -> Caller {
    Caller { owner: "alice".into(), ..Caller::default() }
}

fn brokered(ttl_seconds: u64, idle_timeout_seconds: u64) -> Held {
    let described = [("lease", "cbx_0123456789ab"), ("created_at", "0"), ("idle_timeout_secs", "1")];
    let described = labels::OURS.iter().chain(&described).map(|(name, value)| (name.to_string(), value.to_string()));
    let made = labels::lease("hetzner", &described.collect()).unwrap();
    let order = Order { request: Default::default(), made, salt: String::new(), sources: Default::default() };
    let (owner, state, created_at) = (alice().owner, LeaseState::Active, Some(at(0)));
    let lease = Lease { owner, state, created_at, ttl_seconds, idle_timeout_seconds, ..Lease::default() };
    let mut held = Held { lease, order: Some(order), ..Held::default() };
    held.touch(at(0));
    held
}

#[test]
fn whatever_happens_a_lease_ends_on_time_and_its_machine_goes() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..500 {
        let (ttl, idle) = (random.u64(1..300), random.u64(1..60));
        let (mut held, mut touched, mut is_released, mut claimed) = (brokered(ttl, idle), 0, false, None);
        for second in 1.. {
            let now = at(second);
            // The sweep looks only when it is told to.
            if held.due().expect("a machine that may exist is never forgotten") <= now {
                held.advance(now);
            }
            assert_eq!(held.lease.state.is_live(), !is_released && second < ttl.min(touched + idle));
            match random.u8(..100) {
                0 if held.lease.state.is_live() => {
                    held.end(LeaseState::Released, if random.bool() { now } else { held.lease.expires_at }, now);
                    is_released = true;
                }
                1..10 if held.heartbeat(&alice(), Heartbeat::default(), now).is_ok() => touched = second,
                _ => {}
            }
            if held.claim_deletion(now) {
                assert!(claimed.is_none_or(|since| second >= since + CLAIM), "two are deleting at once");
                claimed = None;
                match random.u8(..3) {
                    0 => claimed = Some(second),
                    1 => held.note_deletion(Err("refused".into()), now),
                    _ => {
                        held.note_deletion(Ok(()), now);
                        break;
                    }
                }
            }
        }
        assert!(held.due().is_none() && !held.lease.state.is_live() && held.lease.cleanup_error.is_empty());
    }
}

#[test]
fn a_box_that_is_being_made_fails_only_when_its_maker_falls_silent() {
    let mut held = brokered(3600, 1);
    (held.lease.state, held.busy_until) = (LeaseState::Provisioning, Some(at(CLAIM)));
    held.advance(at(CLAIM - 1));
    assert_eq!((held.lease.state, held.due()), (LeaseState::Provisioning, Some(at(CLAIM))));
    held.advance(at(CLAIM));
    assert!(held.lease.state == LeaseState::Failed && held.claim_deletion(at(CLAIM)));
}

#[test]
fn a_silent_borrower_loses_the_box_and_nobody_else_gets_it() {
    let (mut held, pool) = (brokered(3600, 3600), Pool::default());
    held.join("ci", &pool, Register::default(), at(0)).unwrap();
    held.lend(&alice(), "token", true, at(0));
    held.heartbeat(&alice(), Heartbeat::default(), at(100)).unwrap();
    let loan = Loan { borrow_token: "token".into(), ..Loan::default() };
    held.advance(at(219));
    assert!(held.check_loan("ci", &alice(), &loan).is_ok() && held.due() == Some(at(220)));
    held.advance(at(220));
    assert_eq!(held.shown_entry().state, EntryState::Quarantined);
    assert!(held.check_loan("ci", &alice(), &loan).is_err());
    assert!(held.join("ci", &pool, Register::default(), at(221)).is_err());
    assert!(pool.choose(vec![held], &alice(), &Borrow::default()).is_none());
}

#[test]
fn a_rate_comes_from_the_operator_the_provider_a_table_or_a_guess() {
    let prices = Prices { rates: [("hetzner:ccx13".into(), 9.0)].into(), eur_to_usd: 2.0 };
    let rate = |provider, server_type: &str, euros: &str| {
        let details = [("hourlyEUR".into(), euros.into())].into();
        prices.hourly(provider, &Machine { server_type: server_type.into(), details, ..Machine::default() })
    };
    assert_eq!(
        [rate("hetzner", "ccx13", "1"), rate("hetzner", "cx23", "1"), rate("hetzner", "cx23", "NaN")],
        [9.0, 2.0, 0.5]
    );
    assert_eq!([rate("aws", "c7a.48xlarge", ""), rate("aws", "p5.48xlarge", "")], [192.0 * 0.055, 3.0]);
}

#[test]
fn a_caller_gets_a_burst_and_then_a_steady_rate() {
    let (mut throttle, start) = (Throttle::new(10), Instant::now());
    let mut admitted =
        |caller, second| (0..100).filter(|_| throttle.admits(caller, start + Duration::from_secs(second))).count();
    assert_eq!([admitted("a", 0), admitted("a", 1), admitted("b", 1), admitted("a", 100)], [40, 10, 40, 40]);
}

#[test]
fn a_reprieve_waits_for_a_heartbeat_but_not_past_the_ttl() {
    let is_live_at = |ttl, second| {
        let mut held = brokered(ttl, 60);
        held.reprieve(at(110), at(100));
        held.advance(at(second));
        held.lease.state.is_live()
    };
    assert_eq!([is_live_at(300, 109), is_live_at(300, 110), is_live_at(105, 105)], [true, false, false]);
}
