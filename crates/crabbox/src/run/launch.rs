//! How a command starts: the agent starts it, except on `local`, where it must stay in the caller's sandbox.

use std::ffi::OsString;

use crabbox_agent::supervisor::Launch;
use crabbox_client::{Exit, Follow, Loan};
use crabbox_wire::{Command, Result, Run, Then};

use super::invocation::local_base;
use crate::lease::Held;

impl Held {
    /// What the agent is to do once the workspace is ready.
    pub fn then_run(&self, run: &Run, command: &Command) -> Then {
        if self.is_local() { Then::Hold(run.clone(), command.setup) } else { Then::Run(run.clone(), command.clone()) }
    }

    pub fn launch(&self, run: Run, command: Command, workdir: OsString) -> Launch {
        let base = if self.is_local() { local_base(&self.app) } else { Vec::new() };
        Launch { run, command, base, workdir, is_direct: true }
    }

    /// Follows the command to its end, once the agent has done what [`Self::then_run`] asks.
    pub fn follow(&self, loan: &mut Loan, launch: &Launch, follow: Follow) -> Result<Exit> {
        if self.is_local() { loan.run_here(launch, follow) } else { loan.follow(follow) }
    }
}
