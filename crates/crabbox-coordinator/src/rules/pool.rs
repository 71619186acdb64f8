//! Who may borrow which box, and what a loan does to it.

use crabbox_api::{
    Borrow, Claim, Counters, Counts, Desired, Entry, EntryState, LeaseState, Loan, Reconcile, Reconciled, Register,
    ReturnAs,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Caller, Held, after};
use crate::{Refusal, Result, text};

/// Seconds of silence that lose a box, for a borrower who promised heartbeats.
const LOAN: u64 = 120;
/// Seconds for making and hydrating a box.
const FILL_CLAIM: u64 = 45 * 60;
const MOST_READY: u64 = 200;

/// What is stored for a pool. Its boxes are found through their leases.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub shared: bool,
    pub counters: Counters,
    claims: Vec<Filler>,
}

/// Somebody who is adding a box.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Filler {
    owner: String,
    org: String,
    wanted: Borrow,
    claim: Claim,
}

impl Pool {
    /// Only a box that joined a shared pool, and only while it is shared, goes to anyone but its owner.
    pub fn offers(&self, held: &Held, caller: &Caller) -> bool {
        let is_open = |entry: &Entry| entry.shared && self.shared && entry.org == caller.org;
        held.entry.as_ref().is_some_and(|entry| entry.owner == caller.owner || is_open(entry))
    }

    /// The ready box with the most time left.
    pub fn choose(&self, boxes: Vec<Held>, caller: &Caller, wanted: &Borrow) -> Option<Held> {
        let is_fit = |held: &Held| self.offers(held, caller) && held.state_if_suits(wanted) == Some(EntryState::Ready);
        boxes.into_iter().filter(is_fit).max_by_key(Held::ttl_ends_at)
    }

    /// A claim, if one is asked for and given, gets `token`.
    pub fn reconcile(
        &mut self,
        boxes: &[Held],
        caller: &Caller,
        asked: &Reconcile,
        token: String,
        now: Timestamp,
    ) -> Result<Reconciled> {
        let min_ready = asked.min_ready;
        let max_ready = if asked.max_ready == 0 { min_ready } else { asked.max_ready };
        if min_ready > max_ready || max_ready > MOST_READY {
            return Err(Refusal::invalid(format!("minReady must be at most maxReady, and that at most {MOST_READY}")));
        }
        self.claims.retain(|filler| filler.claim.expires_at > now);
        let mut counts = Counts::default();
        for state in
            boxes.iter().filter(|held| self.offers(held, caller)).filter_map(|held| held.state_if_suits(&asked.borrow))
        {
            *match state {
                EntryState::Ready => &mut counts.ready,
                EntryState::Busy => &mut counts.busy,
                EntryState::Draining => &mut counts.draining,
                EntryState::Quarantined => &mut counts.quarantined,
                EntryState::Stale => &mut counts.stale,
            } += 1;
        }
        let helps = |filler: &&Filler| {
            (filler.owner == caller.owner || self.shared && filler.org == caller.org)
                && suits(&filler.wanted, &asked.borrow)
        };
        counts.claims = self.claims.iter().filter(helps).count() as u64;
        let is_short = counts.ready + counts.claims < min_ready;
        let claim = (asked.claim && is_short).then(|| Claim { token, expires_at: after(now, FILL_CLAIM) });
        if let Some(claim) = claim.clone() {
            let (owner, org, wanted) = (caller.owner.clone(), caller.org.clone(), asked.borrow.clone());
            self.claims.push(Filler { owner, org, wanted, claim });
            counts.claims += 1;
        }
        Ok(Reconciled {
            desired: Desired { min_ready, max_ready },
            satisfied: counts.ready >= min_ready,
            reconciling: counts.claims > 0,
            capped: counts.ready + counts.claims >= max_ready,
            counts,
            claim,
            counters: self.counters.clone(),
        })
    }

    pub fn release_claim(&mut self, caller: &Caller, token: &str) {
        self.claims.retain(|filler| filler.claim.token != token || !caller.owns(&filler.owner));
    }
}

impl Held {
    pub fn join(&mut self, key: &str, pool: &Pool, asked: Register, now: Timestamp) -> Result<()> {
        self.check_active()?;
        if let Some(Entry { state, key, .. }) = self.entry.as_ref().filter(|entry| entry.state != EntryState::Ready) {
            let message = format!("lease {} is {} in the pool {key}", self.lease.id, state.name());
            return Err(Refusal::conflict("lease_in_use", message));
        }
        self.touch(now);
        let (lease, or) =
            (&self.lease, |given: String, own: &String| if given.is_empty() { own.clone() } else { given });
        self.entry = Some(Entry {
            key: key.into(),
            lease_id: lease.id.clone(),
            owner: lease.owner.clone(),
            org: lease.org.clone(),
            preparation: asked.preparation,
            image: asked.image,
            provider: lease.provider.clone(),
            class: lease.class.clone(),
            server_type: lease.server_type.clone(),
            ssh_host: or(asked.ssh_host, &lease.host),
            ssh_user: or(asked.ssh_user, &lease.ssh_user),
            ssh_port: or(asked.ssh_port, &lease.ssh_port),
            work_root: or(asked.work_root, &lease.work_root),
            shared: pool.shared,
            created_at: now,
            updated_at: now,
            ..Entry::default()
        });
        Ok(())
    }

    pub fn lend(&mut self, caller: &Caller, token: &str, has_heartbeat: bool, now: Timestamp) {
        self.touch(now);
        if let Some(entry) = self.set_entry(EntryState::Busy, now) {
            (entry.borrowed_by, entry.borrow_token) = (caller.owner.clone(), text::hash(token));
            entry.borrow_expires_at = has_heartbeat.then(|| after(now, LOAN));
        }
    }

    pub fn check_loan(&self, key: &str, caller: &Caller, loan: &Loan) -> Result<()> {
        let is_theirs = |entry: &Entry| entry.key == key && text::has_hash(&loan.borrow_token, &entry.borrow_token);
        match self.borrower().is_some_and(|borrower| caller.owns(borrower))
            && self.entry.as_ref().is_some_and(is_theirs)
        {
            true => Ok(()),
            false => Err(not_borrowed(loan)),
        }
    }

    pub fn take_back(&mut self, loan: Loan, now: Timestamp) {
        let is_ready = loan.result == ReturnAs::Ready;
        if let Some(entry) = self.set_entry(if is_ready { EntryState::Ready } else { EntryState::Draining }, now) {
            entry.reason = text::clipped(&loan.reason, 1024).into();
        }
        if is_ready { self.touch(now) } else { self.end(LeaseState::Released, now, now) }
    }

    pub fn borrower(&self) -> Option<&String> {
        self.entry.as_ref().filter(|entry| entry.state == EntryState::Busy).map(|entry| &entry.borrowed_by)
    }

    pub fn extend_loan(&mut self, now: Timestamp) {
        if let Some(end) = self.entry.as_mut().and_then(|entry| entry.borrow_expires_at.as_mut()) {
            *end = after(now, LOAN);
        }
    }

    /// As callers see it.
    pub fn shown_entry(&self) -> Entry {
        Entry {
            borrow_token: String::new(),
            expires_at: self.lease.expires_at,
            ..self.entry.clone().unwrap_or_default()
        }
    }

    pub(super) fn loan_ends_at(&self) -> Option<Timestamp> {
        self.entry.as_ref()?.borrow_expires_at
    }

    /// Any change of state ends the loan that there was.
    pub(super) fn set_entry(&mut self, state: EntryState, now: Timestamp) -> Option<&mut Entry> {
        let entry = self.entry.as_mut()?;
        (entry.state, entry.updated_at, entry.borrow_expires_at) = (state, now, None);
        (entry.borrowed_by, entry.borrow_token) = Default::default();
        Some(entry)
    }

    fn state_if_suits(&self, wanted: &Borrow) -> Option<EntryState> {
        let Entry { preparation, provider, state, .. } = self.entry.clone()?;
        suits(&Borrow { preparation, provider, target: self.lease.target.clone(), heartbeat: false }, wanted)
            .then_some(state)
    }
}

pub fn not_borrowed(loan: &Loan) -> Refusal {
    let lease = text::clipped(&loan.lease_id, 80);
    Refusal::conflict("not_borrowed", format!("lease {lease:?} is not on loan to you from this pool, with that token"))
}

fn suits(offered: &Borrow, wanted: &Borrow) -> bool {
    fn fields(Borrow { preparation: of, provider, target, .. }: &Borrow) -> [&String; 7] {
        [&of.repo, &of.git_ref, &of.commit, &of.fingerprint, &of.compatibility_key, provider, target]
    }
    fields(offered).into_iter().zip(fields(wanted)).all(|(offered, wanted)| wanted.is_empty() || offered == wanted)
}
