//! Asking a coordinator for a box, over a link that may fail at any moment.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use crabbox_api::{Lease, LeaseReply, LeaseRequest, LeaseState};
use crabbox_broker::{Client, Result};
use crabbox_config::keys;
use crabbox_providers::Context;
use crabbox_wire::{Cause, FailureKind};

use super::managed::BRISK;

/// How long a coordinator may be away while it makes a box.
const OUTAGE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_secs(1);

/// The request names its lease, so it can be repeated. Its answer may be lost in silence, so the lease is polled too.
pub fn await_lease(context: Context, client: &Client, request: &LeaseRequest) -> Result<Lease> {
    let (patience, started) = (context.config.get(&keys::READY_TIMEOUT), Instant::now());
    let (sender, answers): (_, mpsc::Receiver<(bool, Result<LeaseReply>)>) = mpsc::channel();
    let ask = |is_create: bool| {
        let (client, request, sender) = (client.clone(), request.clone(), sender.clone());
        std::thread::spawn(move || {
            let route = ["leases", &request.lease_id];
            let answer = if is_create {
                client.within(patience).put(&route, &request)
            } else {
                client.within(BRISK).get(&route, &())
            };
            sender.send((is_create, answer)).is_ok()
        });
    };
    ask(true);
    let (mut asked_at, mut heard_at, mut is_lost, mut is_polling) = (started, started, false, false);
    while started.elapsed() < patience {
        context.pause(Duration::ZERO)?;
        if asked_at.elapsed() >= POLL && (is_lost || !is_polling) {
            is_polling |= !is_lost;
            ask(std::mem::take(&mut is_lost));
            asked_at = Instant::now();
        }
        let Ok((is_create, answer)) = answers.recv_timeout(Duration::from_millis(20)) else { continue };
        is_polling &= is_create;
        match answer {
            Ok(LeaseReply { lease }) if lease.state != LeaseState::Provisioning && is_create => return Ok(lease),
            // Only the answer to the request shows that the lease is the one that it asked for.
            Ok(LeaseReply { lease }) => {
                (heard_at, is_lost) = (Instant::now(), is_lost || lease.state != LeaseState::Provisioning)
            }
            Err(error) if error.is_unreachable() && heard_at.elapsed() < OUTAGE => is_lost |= is_create,
            Err(error) if is_create || error.is_unreachable() => return Err(error),
            Err(_) => heard_at = Instant::now(),
        }
    }
    let late = FailureKind::Unreachable.because("the coordinator did not make the box within lease.readyTimeout");
    Err(late.caused_by(Cause::Timeout).into())
}
