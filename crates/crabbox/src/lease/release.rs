//! The end of a lease, on every way out of this process.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crabbox_client::Job;
use crabbox_tree::sys;
use crabbox_wire::{Failure, FailureKind, Request, Result, Run};

use super::{Held, describe_runs};
use crate::app::workspace_key;
use crate::output;

/// The boxes that must not outlive this process, by lease id.
static OWNED: Mutex<BTreeMap<String, Held>> = Mutex::new(BTreeMap::new());

/// Releases a box when dropped, unless that was tried already or the box is kept.
#[derive(Default)]
#[must_use]
pub struct Owner(Option<String>);

impl Owner {
    pub fn keep(mut self) {
        self.0.take().inspect(|id| disown(id));
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let held = self.0.take().and_then(|id| sys::locked(&OWNED).get(&id).cloned());
        held.inspect(|held| held.discard().unwrap_or_else(|failure| held.warn_of_release(&failure)));
    }
}

/// For a process that ends without unwinding.
pub fn release_owned() {
    let ids = Vec::from_iter(sys::locked(&OWNED).keys().cloned());
    std::thread::scope(|threads| ids.into_iter().for_each(|id| drop(threads.spawn(|| drop(Owner(Some(id)))))));
}

fn disown(id: &str) {
    sys::locked(&OWNED).remove(id);
}

impl Held {
    /// A box that is the user's own needs no owner.
    pub fn own(&self) -> Owner {
        Owner(self.is_made().then(|| {
            sys::locked(&OWNED).insert(self.lease.id.clone(), self.clone());
            self.lease.id.clone()
        }))
    }

    pub(super) fn update_owned(&self) {
        sys::locked(&OWNED).entry(self.lease.id.clone()).and_modify(|owned| owned.lease = self.lease.clone());
    }

    /// Ends the lease, with its commands and daemons if it has outlived a command. The user's own host keeps its
    /// workspaces.
    pub fn release(&self, force: bool) -> Result<()> {
        let in_the_way = match (self.is_recorded, self.is_made()) {
            (false, _) => None,
            (true, true) if self.is_new || self.lease.has_expired() => None,
            // The box goes, whether or not it answers.
            (true, true) => self.briefly(move |held| held.end_processes(force)).unwrap_or_default(),
            (true, false) => self.end_processes(force).unwrap_or_else(|failure| {
                // Nothing is billed for what may still run there.
                output::warn(format!("{failure}; whatever runs there was not ended"));
                None
            }),
        };
        let Some(runs) = in_the_way else { return self.discard() };
        disown(&self.lease.id);
        Err(FailureKind::Usage
            .because(format!("another checkout is using lease {}: {}", self.lease.id, describe_runs(&runs)))
            .hint("wait for it, or end it with `crabbox stop --force`"))
    }

    /// Releases the box without a word to it. If that fails, the record stays for another try.
    pub fn discard(&self) -> Result<()> {
        let released = self.provider.release(self.app.context(), &self.lease);
        disown(&self.lease.id);
        released.map_err(|failure| match failure.kind {
            FailureKind::Credentials => failure,
            _ => failure.of_kind(FailureKind::Remote),
        })?;
        crate::team::unmirror(self);
        if self.is_recorded { self.app.store().remove(&self.lease) } else { Ok(()) }
    }

    pub fn warn_of_release(&self, failure: &Failure) {
        output::warn(format_args!("the lease was kept: {failure}; `{}` tries again", self.stop_command()));
    }

    fn end_processes(&self, force: bool) -> Result<Option<Vec<Run>>> {
        let client = self.app.client()?;
        let from = self.app.root.as_ref().map(|root| workspace_key(&client, root));
        let mut loan = self.borrow(Job::Connect)?;
        let in_the_way = loan.unless_busy(&Request::Stop { lease: self.lease.id.clone(), client, from, force })?;
        if in_the_way.is_some() {
            loan.give_back()
        } else {
            loan.close()
        }
        Ok(in_the_way)
    }
}
