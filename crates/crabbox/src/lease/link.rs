//! Reaching a lease's box.

use std::sync::mpsc;
use std::time::Duration;

use crabbox_client::{Event, Interrupts, Job, Loan, Request, Target, askpass};
use crabbox_wire::{Cause, Failure, FailureKind, Result};

use super::Held;
use crate::output;

/// A firewall rule that was just changed takes a moment to apply.
const AFTER_MENDING: Duration = Duration::from_secs(30);
/// How long a box that may have ended gets to answer.
const LAST_CALL: Duration = Duration::from_secs(20);

impl Held {
    pub fn target(&self) -> Result<Target> {
        crate::team::keep_alive(&self.app, &self.lease);
        let pipe = self.provider.pipe(self.app.context(), &self.lease)?;
        Ok(Target {
            pipe,
            terms: Some(self.lease.terms()),
            variables: self.app.around.variables.clone().into_iter().collect(),
            terminal: askpass::terminal(),
        })
    }

    /// Does a job that reports no progress.
    pub fn borrow(&self, job: Job) -> Result<Loan> {
        self.borrow_with(job, &Interrupts::default(), &mut report)
    }

    /// Borrows a pipe for one question.
    pub fn ask<T>(&self, question: impl FnOnce(&mut Loan) -> Result<T>) -> Result<T> {
        let mut loan = self.borrow(Job::Connect)?;
        let answer = question(&mut loan);
        loan.give_back();
        answer
    }

    /// If a box that was made cannot be reached, its provider says why, or mends the way there.
    pub fn borrow_with(&self, job: Job, interrupts: &Interrupts, listener: &mut dyn FnMut(Event)) -> Result<Loan> {
        if !self.is_made() {
            return self.borrow_once(job, interrupts, listener);
        }
        if self.lease.is_managed() && self.lease.machine.is_stopped {
            // Its address may be another's by now.
            return Err(FailureKind::NotFound.because(format!("lease {} has ended", self.lease.id)));
        }
        match self.borrow_once(job.clone(), interrupts, listener) {
            Err(failure) if failure.cause == Cause::Link && interrupts.first().is_none() => {
                if !self.restore()? {
                    return Err(failure);
                }
                self.await_box(AFTER_MENDING, interrupts)?;
                self.borrow_once(job, interrupts, listener)
            }
            borrowed => borrowed,
        }
    }

    pub(super) fn borrow_once(
        &self,
        job: Job,
        interrupts: &Interrupts,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Loan> {
        self.app.access()?.borrow(Request { target: self.target()?, job }, interrupts, listener)
    }

    /// Says whether the provider mended anything, and fails in its words if the box is gone.
    pub fn restore(&self) -> Result<bool> {
        self.provider.restore(self.app.context(), &self.lease)
    }

    /// Counts as use of the box, and tells it the lease's terms.
    pub fn touch(&self, interrupts: &Interrupts, listener: &mut dyn FnMut(Event)) -> Result<()> {
        self.borrow_with(Job::Connect, interrupts, listener).and_then(touch)
    }

    /// Talks to a box whose link may be dead, and does not wait long for it.
    pub(super) fn briefly<T: Send + 'static>(
        &self,
        talk: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((sender, answer), held) = (mpsc::channel(), self.clone());
        std::thread::spawn(move || sender.send(talk(&held)).is_ok());
        let silent = |_| Failure::of_link(format!("{} gave no answer", self.lease.address.host));
        answer.recv_timeout(LAST_CALL).map_err(silent)?
    }
}

/// Prints what the user must hear of a job.
pub fn report(event: Event) {
    match event {
        Event::Warning(warning) => output::warn(warning),
        Event::Connecting(line) => output::say(line),
        _ => {}
    }
}

pub(super) fn touch(mut loan: Loan) -> Result<()> {
    loan.touch().map(|_| loan.give_back())
}
