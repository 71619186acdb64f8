use std::os::fd::BorrowedFd;
use std::time::Duration;

use crabbox_tree::sys;
use crabbox_wire::{Failure, Result};

use crate::Event;

/// Whoever waits for a job.
pub struct Caller<'a> {
    pub listener: &'a mut dyn FnMut(Event),
    /// Becomes readable when the caller has gone.
    pub hangup: BorrowedFd<'a>,
    /// It is this very process, so nobody is left to say farewell if it is killed.
    pub is_here: bool,
}

impl Caller<'_> {
    pub fn tell(&mut self, event: Event) {
        (self.listener)(event);
    }

    /// Says whether `awaited` became readable in time. It is an error if the caller has gone.
    pub fn wait(&self, awaited: Option<BorrowedFd>, timeout: Option<Duration>) -> Result<bool> {
        match sys::readable([Some(self.hangup), awaited], timeout) {
            [true, _] => Err(Failure::interrupted()),
            [false, is_readable] => Ok(is_readable),
        }
    }
}
