//! The process that owns one command's process tree, and that outlives the connection.
//!
//! It is a subreaper, so nothing that the command starts can slip away from it. It speaks to each client directly, on
//! a pipe that an agent lends it. After a normal exit it stays for as long as the command's daemons do, and
//! it ends them and the command when the lease expires.

mod client;
mod control;
mod expiry;
mod life;
mod meter;
mod packer;
mod processes;
mod pump;
mod spool;
mod start;
mod terminal;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use crabbox_wire::{Command, Run, Terms, Variables, frame};
use serde::{Deserialize, Serialize};

pub(crate) use self::control::{Chosen, attach, probe, reach, stop};
pub(crate) use self::life::supervise;
use crate::Launcher;

// What a supervisor tells whoever lent it a pipe, one byte each.
const JOINED: u8 = b'j';
const EXIT_SENT: u8 = b'e';
const GIVEN_BACK: u8 = b'g';
const LOST: u8 = b'l';

/// Everything that a supervisor is told. It arrives on a socket, so no secret is on a command line.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub run: Run,
    pub command: Command,
    /// The environment that the command's own variables are added to.
    pub base: Variables,
    pub workdir: OsString,
    /// The client itself is the parent.
    pub is_direct: bool,
}

/// A supervisor, as the lender of a pipe sees it. It becomes readable when it has news.
pub struct Supervisor {
    process: Option<Child>,
    control: File,
}

/// How far a lent pipe has come back.
#[derive(PartialEq, Eq)]
pub enum Progress {
    Lent,
    /// The lender may write again, and may not read yet.
    ExitSent,
    GivenBack,
}

impl Supervisor {
    pub fn spawn(
        launcher: Launcher,
        launch: &Launch,
        terms: Option<&Terms>,
        [input, output]: [File; 2],
    ) -> io::Result<Self> {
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
        frame::write(&mut control, &(launch, terms))?;
        Ok(Self { process: Some(process), control })
    }

    /// Waits for the next news. It is an error if the pipe will not come back in good order.
    pub fn progress(&mut self) -> io::Result<Progress> {
        match self.news() {
            Some(JOINED) => return Ok(Progress::Lent),
            Some(EXIT_SENT) => return Ok(Progress::ExitSent),
            Some(GIVEN_BACK) => return Ok(Progress::GivenBack),
            Some(_) => {}
            None => self.process.iter().for_each(|dead| processes::kill_session(dead.id())),
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    pub fn finish(mut self) -> io::Result<()> {
        while self.progress()? != Progress::GivenBack {}
        Ok(())
    }

    fn news(&mut self) -> Option<u8> {
        let mut news = [0];
        self.control.read_exact(&mut news).ok().map(|()| news[0])
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            std::thread::spawn(move || process.wait());
        }
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}
