//! Messages between the client and a running command.

use std::ffi::OsString;
use std::fmt;

use crabbox_tree::RelPath;
use serde::{Deserialize, Serialize};

/// How much stdin may be on its way. A signal waits behind at most this much.
pub const STDIN_WINDOW: usize = 1 << 20;

pub type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(u64);

impl RunId {
    pub fn mint() -> Self {
        Self(fastrand::u64(..1 << 48))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "run_{:012x}", self.0)
    }
}

/// What others may know of a run. The box writes it down, so it holds no argument and no variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub lease: String,
    pub program: String,
    /// The process on the client whose end also ends the run.
    pub client_pid: u32,
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({}, pid {})", self.id, self.program, self.client_pid)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    Words(Vec<OsString>),
    Shell(OsString),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub program: Program,
    /// Set on top of the box's own.
    pub variables: Variables,
    pub folder: RelPath,
    /// Without it the command reads end-of-file at once, not a round trip later.
    pub has_stdin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    /// Empty at the end of stdin.
    Stdin(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Hangup, interrupt, quit or terminate, whose numbers are the same everywhere.
    Signal(i32),
    /// Nobody reads this stream any more.
    Close(Stream),
    /// Answers [`Output::Exit`], and gives the pipe back to the agent.
    Finish,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Output {
    Data(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The command has taken this many more bytes of stdin.
    Taken(usize),
    /// As a shell reports it: 128 plus the signal, if one ended the command.
    Exit(u8),
}
