//! Following a command on a borrowed pipe.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use crabbox_agent::supervisor::{Launch, Supervisor};
use crabbox_wire::{Cause, FailureKind, Reply, Request, Result, Viewer};

use super::{Lender, Loan};
use crate::keeper::socket::Return;
use crate::session::{self, Link};
use crate::{Exit, Follow, Interrupts, Job};

impl Loan {
    /// Stands in for the command that the job started or attached to.
    pub fn follow(&mut self, follow: Follow) -> Result<Exit> {
        let is_owner = follow.viewer.is_owner;
        let exit = session::follow(self, follow)?;
        if is_owner {
            self.hear_changes();
        }
        Ok(exit)
    }

    /// Runs a command in the workspace that the job holds, as a descendant of this process and so inside its sandbox.
    pub fn run_here(&mut self, launch: &Launch, follow: Follow) -> Result<Exit> {
        follow.forwards.give_up_same_ports();
        let (supervisor, mut link) = self.start_here(launch)?;
        let exit = session::follow(&mut link, follow);
        drop(link);
        // The exit code is known by now, whatever has become of the supervisor and the agent.
        let _ = supervisor.finish();
        if self.tell(&Request::Changed).is_ok() {
            self.hear_changes();
        }
        exit
    }

    /// Starts a detached command in the same way.
    pub fn detach_here(&mut self, launch: &Launch) -> Result<()> {
        crabbox_agent::check_detach(std::path::Path::new(&launch.workdir).parent().unwrap_or(".".as_ref()))?;
        self.start_here(launch)?.0.finish().map_err(cannot_start)
    }

    fn start_here(&self, launch: &Launch) -> Result<(Supervisor, Direct)> {
        let pipe = || {
            io::pipe()
                .map(|(reader, writer)| [OwnedFd::from(reader), writer.into()].map(File::from))
                .map_err(cannot_start)
        };
        let ([input, to_command], [from_command, output]) = (pipe()?, pipe()?);
        crabbox_tree::sys::widen_pipe(std::os::fd::AsFd::as_fd(&output));
        let supervisor = Supervisor::spawn(
            &self.access.program.agent_launcher(),
            launch,
            self.target.terms.as_ref(),
            [input, output],
        )
        .map_err(cannot_start)?;
        Ok((supervisor, Direct([to_command, from_command])))
    }

    /// The run has its exit code by now, and a link lost at this point does not change that.
    fn hear_changes(&mut self) {
        match self.hear() {
            Ok(Reply::Changed(changed)) => self.changed = changed,
            _ => self.end(Return::Lost),
        }
    }
}

impl Link for Loan {
    fn pipe(&self) -> &[File; 2] {
        &self.pipe
    }

    fn is_kept(&self) -> bool {
        matches!(self.lender, Some(Lender::Keeper(_)))
    }

    fn is_direct(&self) -> bool {
        false
    }

    fn reconnect(&mut self, viewer: Viewer, interrupts: &Interrupts) -> Result<()> {
        self.end(Return::Lost);
        let job = Job::Attach(viewer, self.checkout().ok().filter(|_| viewer.is_owner).cloned().map(Box::new));
        let fresh = self.access.borrow(crate::Request { target: self.target.clone(), job }, interrupts, &mut |_| {});
        let fresh = fresh.map_err(|failure| match failure.cause {
            Cause::Link if self.target.is_past_ttl() => {
                FailureKind::Unreachable.because("the lease's TTL is over, and its box is out of reach")
            }
            _ => failure,
        })?;
        (self.pipe, self.lender) = (fresh.pipe, fresh.lender);
        Ok(())
    }
}

struct Direct([File; 2]);

impl Link for Direct {
    fn pipe(&self) -> &[File; 2] {
        &self.0
    }

    fn is_kept(&self) -> bool {
        false
    }

    fn is_direct(&self) -> bool {
        true
    }

    fn reconnect(&mut self, _: Viewer, _: &Interrupts) -> Result<()> {
        Err(FailureKind::Remote.because("lost the command's supervisor"))
    }
}

fn cannot_start(error: io::Error) -> crabbox_wire::Failure {
    FailureKind::Remote.because(format!("cannot start the command: {error}"))
}
