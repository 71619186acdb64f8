use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crabbox_tree::sys;
use crabbox_wire::frame::{self, Impatient};
use crabbox_wire::{GREETING, MARK, Reply, Request};

/// An agent whose client has vanished without a word must not keep the workspace locked.
const STALLED: Duration = Duration::from_secs(60);

/// The agent's end of the pipe.
pub struct Link {
    input: File,
    output: BufWriter<File>,
}

impl Link {
    pub fn greet() -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        sys::widen_pipe(input.as_fd());
        sys::widen_pipe(output.as_fd());
        output.write_all(format!("{MARK}{GREETING}\n").as_bytes())?;
        Ok(Self { input, output: BufWriter::new(output) })
    }

    pub fn receive(&mut self) -> io::Result<Request> {
        frame::read(&mut Impatient(&self.input, Some(STALLED)))
    }

    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        self.output.write_all(&frame::encode(reply, frame::FAST))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Both directions, for a supervisor to use in the agent's place.
    pub fn lend(&self) -> io::Result<[File; 2]> {
        Ok([self.input.try_clone()?, self.output.get_ref().try_clone()?])
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}
