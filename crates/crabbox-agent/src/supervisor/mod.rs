//! The process that owns one command's process tree.
//!
//! It is a subreaper, so nothing that the command starts can slip away from it. It speaks to the client directly, on
//! the pipe that its parent lends it. After a normal exit it stays for as long as the command's daemons do, reading
//! what they write so that they are not killed by a closed pipe.

mod control;
mod life;
mod processes;
mod pump;
mod start;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use crabbox_wire::{Command, Run, Variables, frame};
use serde::{Deserialize, Serialize};

pub(crate) use self::control::stop_all;
pub(crate) use self::life::supervise;
use crate::Launcher;

/// Everything that a supervisor is told. It arrives on a socket, so no secret is on a command line.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub run: Run,
    pub command: Command,
    /// The environment that the command's own variables are added to.
    pub base: Variables,
    pub workdir: OsString,
}

/// A supervisor, as its parent sees it. It becomes readable when the run is over.
pub struct Supervisor {
    process: Child,
    control: File,
}

impl Supervisor {
    pub fn spawn(launcher: Launcher, launch: &Launch, input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // As a file it is written with `write`, which sandboxes allow where they deny `send`.
        let mut control = File::from(OwnedFd::from(ours));
        let process = std::process::Command::new(&launcher[0])
            .args(&launcher[1..])
            .arg("supervise")
            .stdin(input)
            .stdout(output)
            .stderr(Stdio::from(OwnedFd::from(theirs)))
            .spawn()?;
        frame::write(&mut control, launch)?;
        Ok(Self { process, control })
    }

    /// Waits for the run's end. It is an error if the pipe was not given back in good order.
    pub fn finish(mut self) -> io::Result<()> {
        let mut given_back = [0];
        if self.control.read_exact(&mut given_back).is_err() {
            processes::kill_session(self.process.id());
        }
        std::thread::spawn(move || self.process.wait());
        if given_back == [1] { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}
