//! A borrowed pipe to an agent.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use crabbox_agent::supervisor::{Launch, Supervisor};
use crabbox_wire::{Failure, FailureKind, Reply, Request, Result, Run, WorkspaceUse, frame};

use crate::connect::Connection;
use crate::keeper::socket::Return;
use crate::{Done, Exit, Interrupts, Program, session};

pub(crate) enum Lender {
    Keeper(UnixStream),
    /// With the thread that is still saving the index.
    Here(#[expect(dead_code, reason = "dropping it closes it")] Box<Connection>, JoinHandle<()>),
}

/// If it is dropped instead of given back, the connection closes, which ends any command on it.
pub struct Loan {
    pub done: Done,
    to_box: File,
    from_box: File,
    lender: Lender,
}

impl Loan {
    pub(crate) fn new(done: Done, [to_box, from_box]: [File; 2], lender: Lender) -> Self {
        Self { done, to_box, from_box, lender }
    }

    /// Stands in for the command that the job started, and returns its exit code.
    pub fn follow(&mut self, has_stdin: bool, interrupts: &Interrupts) -> Result<Exit> {
        session::relay(self.to_box.try_clone().map_err(lost)?, &mut self.from_box, has_stdin, interrupts)
    }

    /// Runs a command in the workspace that the job holds, as a descendant of this process and so inside its sandbox.
    pub fn run_here(&mut self, program: &Program, launch: &Launch, interrupts: &Interrupts) -> Result<Exit> {
        let start = || {
            let ((input, to_command), (from_command, output)) = (io::pipe()?, io::pipe()?);
            let supervisor = Supervisor::spawn(&program.agent_launcher(), launch, input.into(), output.into())?;
            io::Result::Ok((
                supervisor,
                [to_command.into(), from_command.into()].map(|end: std::os::fd::OwnedFd| File::from(end)),
            ))
        };
        let (supervisor, [to_command, mut from_command]) =
            start().map_err(|error| FailureKind::Remote.because(format!("cannot start the command: {error}")))?;
        let code = session::relay(to_command, &mut from_command, launch.command.has_stdin, interrupts);
        // The exit code is known by now, whatever has become of the supervisor and the agent.
        let _ = supervisor.finish();
        let _ = self.ask(&Request::Release);
        code
    }

    pub fn workspaces(&mut self) -> Result<Vec<WorkspaceUse>> {
        match self.ask(&Request::Inventory)? {
            Reply::Workspaces(workspaces) => Ok(workspaces),
            _ => Err(lost(io::ErrorKind::InvalidData.into())),
        }
    }

    /// Makes a request that runs may stand in the way of, and returns those runs if they did.
    pub fn unless_busy(&mut self, request: &Request) -> Result<Option<Vec<Run>>> {
        Ok(match self.ask(request)? {
            Reply::Busy(runs) => Some(runs),
            _ => None,
        })
    }

    pub fn give_back(self) {
        self.end(Return::Keep);
    }

    /// Closes this connection and the keeper's others to the same box.
    pub fn close(self) {
        self.end(Return::CloseAll);
    }

    fn end(self, order: Return) {
        match self.lender {
            // Waiting for the answer means that the next command finds the connection free.
            Lender::Keeper(mut stream) => drop(frame::write(&mut stream, &order).and_then(|()| stream.read(&mut [0]))),
            Lender::Here(_, saving) => drop(saving.join()),
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Reply> {
        frame::write(&mut self.to_box, request).map_err(lost)?;
        match frame::read(&mut self.from_box).map_err(lost)? {
            Reply::Failed(failure) => Err(failure),
            reply => Ok(reply),
        }
    }
}

fn lost(_: io::Error) -> Failure {
    FailureKind::Unreachable.because("lost the link to the box").hint("try again")
}
