//! From a draft to a box that answers.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use crabbox_client::{Interrupts, Job};
use crabbox_config::{format_duration, keys};
use crabbox_providers::{Context, Ending};
use crabbox_wire::{Cause, FailureKind, Result};

use super::Held;
use super::release::Owner;
use crate::output::{self, DIM};

/// The pause between attempts to connect grows with the wait, within these bounds.
const RETRY: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(400)];
/// The same for questions to the provider, which has a rate limit.
const ASK: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(5)];
/// A wait that is over sooner needs no words.
const LONG: Duration = Duration::from_secs(3);

impl Held {
    /// Makes a new lease's box, and waits until it answers. Whatever fails, here or later, its owner releases it.
    pub fn provision(&mut self, is_kept: bool, interrupts: &Interrupts) -> Result<Owner> {
        if !(self.is_new && self.is_made()) {
            return Ok(Owner::default());
        }
        (self.lease.is_kept, self.lease.repository) = (is_kept, self.repository());
        // With a record, a later command finds whatever a crash leaves behind.
        self.save()?;
        let owner = self.own();
        self.bring_up(interrupts).map(|()| owner)
    }

    /// Makes a recorded lease's box unless it exists, and waits until it answers.
    pub fn bring_up(&mut self, interrupts: &Interrupts) -> Result<()> {
        let _in_use = self.app.store().mark_in_use(&self.lease);
        let is_canceled = || interrupts.first().is_some();
        let created =
            self.provider.create(Context { is_canceled: &is_canceled, ..self.app.context() }, &mut self.lease);
        // What was noted before a failure may be needed for the release.
        self.update_owned();
        let saved = self.save();
        created.and(saved)?;
        crate::team::mirror(self);
        self.update_owned();
        let _in_use = self.app.store().mark_in_use(&self.lease);
        if self.lease.ending == Ending::Lingers {
            output::say(format_args!(
                "note: this box cannot delete itself, and may be billed until it is deleted: by `{}`, or by any \
                crabbox command on this machine after the lease expires",
                self.stop_command()
            ));
        }
        let started = Instant::now();
        let answered = self.await_box(self.app.config.get(&keys::READY_TIMEOUT), interrupts);
        self.boot = started.elapsed();
        answered
    }

    pub(super) fn await_box(&self, patience: Duration, interrupts: &Interrupts) -> Result<()> {
        let is_canceled = || interrupts.first().is_some();
        let (context, host) = (Context { is_canceled: &is_canceled, ..self.app.context() }, &self.lease.address.host);
        let (started, mut ask_after, mut is_silent) = (Instant::now(), Duration::ZERO, true);
        loop {
            let failure = match self.borrow_once(Job::Connect, interrupts, &mut |_| {}).and_then(super::link::touch) {
                Err(failure) if failure.cause == Cause::Link => failure,
                answered => return answered,
            };
            let waited = started.elapsed();
            if waited >= ask_after {
                // A provider that cannot be reached just now says nothing about the box.
                let restored = self.provider.restore(context, &self.lease);
                restored.err().filter(|failure| failure.cause != Cause::Link).map_or(Ok(()), Err)?;
                ask_after = waited + waited.clamp(ASK[0], ASK[1]);
            }
            if waited >= patience || self.lease.is_past_ttl() {
                let late = format!("the box did not answer within {}: {failure}", format_duration(waited));
                let hint = "if it needs longer, raise lease.readyTimeout and lease.ttl";
                return Err(FailureKind::Unreachable.because(late).caused_by(Cause::Timeout).hint(hint));
            }
            if waited >= LONG && std::mem::take(&mut is_silent) && std::io::stderr().is_terminal() {
                output::say(format_args!("{DIM}waiting for {host} to start ({failure}){DIM:#}"));
            }
            context.pause((waited / 20).clamp(RETRY[0], RETRY[1]))?;
        }
    }
}
