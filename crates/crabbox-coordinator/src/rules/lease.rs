//! The life of a lease.

use std::collections::BTreeMap;

use crabbox_api::{Entry, EntryState, Heartbeat, Lease, LeaseRequest, LeaseState, MAX_TELEMETRY_BYTES, Telemetry};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Caller, after};
use crate::{Refusal, Result};

/// In seconds, as are the next two.
pub const LONGEST_LEASE: u64 = 86_400;
/// A replica that is making or deleting a machine renews its claim well within this, unless it has died.
pub const CLAIM: u64 = 20;
const LONGEST_RETRY: u64 = 300;

/// All that is stored for a lease. A field that is added later needs a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Held {
    pub lease: Lease,
    /// None if it is only registered.
    pub order: Option<Order>,
    /// Its place in a pool, with the hash of the borrower's token in place of the token.
    pub entry: Option<Entry>,
    /// In millionths of a dollar.
    pub reserved: u64,
    /// Until then, the machine is left to whoever is making or deleting it, or rests after a failure.
    pub busy_until: Option<Timestamp>,
    pub delete_at: Option<Timestamp>,
    pub failed_deletions: u32,
}

/// What was asked of a provider, and what it made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub request: LeaseRequest,
    pub made: crabbox_providers::Lease,
    /// With the admin's token, it gives the box's certificate authority.
    pub salt: String,
    /// Where each user last connected from.
    pub sources: BTreeMap<String, Vec<String>>,
}

impl Held {
    pub fn is_shared_with(&self, caller: &Caller) -> bool {
        let Lease { share, org, .. } = &self.lease;
        share.users.contains(&caller.owner) || share.org && *org == caller.org
    }

    pub fn admits(&self, caller: &Caller) -> bool {
        caller.owns(&self.lease.owner) || self.is_shared_with(caller) || self.borrower() == Some(&caller.owner)
    }

    pub fn check_owner(&self, caller: &Caller) -> Result<()> {
        let Lease { id, owner, .. } = &self.lease;
        caller.owns(owner).then_some(()).ok_or_else(|| Refusal::forbidden(format!("only {owner} may do that to {id}")))
    }

    pub fn check_provider(&self, expected: &str) -> Result<()> {
        let Lease { id, provider, .. } = &self.lease;
        let mismatch = || Refusal::conflict("provider_mismatch", format!("lease {id} is from {provider}"));
        (expected.is_empty() || expected.eq_ignore_ascii_case(provider)).then_some(()).ok_or_else(mismatch)
    }

    pub fn check_live(&self) -> Result<()> {
        let Lease { id, state, .. } = &self.lease;
        let ended = || Refusal::conflict("lease_ended", format!("lease {id} is {}", state.name()));
        state.is_live().then_some(()).ok_or_else(ended)
    }

    pub fn check_active(&self) -> Result<()> {
        self.check_live()?;
        let early = || Refusal::conflict("lease_not_ready", format!("lease {} is still provisioning", self.lease.id));
        (self.lease.state == LeaseState::Active).then_some(()).ok_or_else(early)
    }

    pub fn ttl_ends_at(&self) -> Timestamp {
        let start = self.lease.created_at.filter(|_| self.lease.ttl_seconds > 0);
        start.map_or(Timestamp::MAX, |start| after(start, self.lease.ttl_seconds))
    }

    pub fn touch(&mut self, now: Timestamp) {
        self.lease.expires_at = self.ttl_ends_at().min(after(now, self.lease.idle_timeout_seconds));
        (self.lease.last_touched_at, self.lease.updated_at) = (Some(now), Some(now));
    }

    pub fn heartbeat(&mut self, caller: &Caller, heartbeat: Heartbeat, now: Timestamp) -> Result<()> {
        self.check_provider(&heartbeat.expected_provider)?;
        self.check_live()?;
        check_telemetry(heartbeat.telemetry.as_ref())?;
        if heartbeat.idle_timeout_seconds > 0 && caller.owns(&self.lease.owner) {
            self.lease.idle_timeout_seconds = heartbeat.idle_timeout_seconds.min(LONGEST_LEASE);
        }
        self.lease.telemetry = heartbeat.telemetry.or(self.lease.telemetry.take());
        if self.borrower() == Some(&caller.owner) {
            self.extend_loan(now);
        }
        self.touch(now);
        Ok(())
    }

    /// Ends it if it is live, and has its machine deleted by `delete_at` at the latest.
    pub fn end(&mut self, state: LeaseState, delete_at: Timestamp, now: Timestamp) {
        if self.lease.state.is_live() {
            (self.lease.state, self.lease.updated_at) = (state, Some(now));
            self.lease.deleted_at = self.order.is_none().then_some(now);
            if self.entry.as_ref().is_some_and(|entry| entry.state != EntryState::Draining) {
                self.set_entry(EntryState::Stale, now);
            }
        }
        self.delete_at = Some(self.delete_at.map_or(delete_at, |earlier| earlier.min(delete_at)));
    }

    pub fn fail(&mut self, reason: &str, now: Timestamp) {
        if self.lease.state.is_live() {
            self.lease.failure_error = reason.into();
        }
        self.end(LeaseState::Failed, now, now);
    }

    /// Puts off the deadlines that a heartbeat would have moved, had there been anyone to take it.
    pub fn reprieve(&mut self, until: Timestamp, now: Timestamp) {
        self.lease.expires_at = self.lease.expires_at.max(until.min(self.ttl_ends_at()));
        self.extend_loan(now);
    }

    /// Applies the deadlines that have passed.
    pub fn advance(&mut self, now: Timestamp) {
        let is_unclaimed = self.busy_until.is_none_or(|end| end <= now);
        match self.lease.state {
            LeaseState::Provisioning if is_unclaimed => self.fail("the coordinator stopped while making the box", now),
            // Nobody can use a box that is being made, so it cannot idle out.
            LeaseState::Provisioning if self.ttl_ends_at() <= now => self.end(LeaseState::Expired, now, now),
            LeaseState::Active if self.lease.expires_at <= now => self.end(LeaseState::Expired, now, now),
            LeaseState::Active if self.loan_ends_at().is_some_and(|end| end <= now) => {
                self.set_entry(EntryState::Quarantined, now);
            }
            _ => {}
        }
    }

    /// When [`Self::advance`] or [`Self::claim_deletion`] next has something to do.
    pub fn due(&self) -> Option<Timestamp> {
        match self.lease.state {
            LeaseState::Provisioning => Some(self.busy_until.unwrap_or(Timestamp::MIN).min(self.ttl_ends_at())),
            LeaseState::Active => self.loan_ends_at().into_iter().chain([self.lease.expires_at]).min(),
            _ if self.lease.deleted_at.is_some() => None,
            _ => self.delete_at.max(self.busy_until),
        }
    }

    /// Says whether the caller is now the one to delete the machine.
    pub fn claim_deletion(&mut self, now: Timestamp) -> bool {
        let is_due = !self.lease.state.is_live() && self.due().is_some_and(|due| due <= now);
        if is_due {
            self.busy_until = Some(after(now, CLAIM));
        }
        is_due
    }

    /// Its machine should have gone, and no attempt to delete it has failed.
    pub fn awaits_deletion(&self, now: Timestamp) -> bool {
        self.lease.deleted_at.is_none() && self.failed_deletions == 0 && self.delete_at.is_some_and(|time| time <= now)
    }

    pub fn note_deletion(&mut self, outcome: Result<(), String>, now: Timestamp) {
        (self.lease.updated_at, self.lease.deleted_at) = (Some(now), outcome.is_ok().then_some(now));
        self.busy_until = outcome.is_err().then(|| after(now, LONGEST_RETRY.min(2 << self.failed_deletions.min(16))));
        self.failed_deletions += u32::from(outcome.is_err());
        self.lease.cleanup_error = outcome.err().unwrap_or_default();
    }
}

pub fn check_telemetry(telemetry: Option<&Telemetry>) -> Result<()> {
    let fits = telemetry.is_none_or(|telemetry| telemetry.to_string().len() <= MAX_TELEMETRY_BYTES);
    fits.then_some(()).ok_or_else(|| Refusal::too_large("telemetry", MAX_TELEMETRY_BYTES))
}
