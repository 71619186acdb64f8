//! Messages between the client and a running command.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crabbox_tree::RelPath;
use serde::{Deserialize, Serialize};

use crate::{Cache, SetupUse};

/// How much stdin may be on its way. A signal waits behind at most this much.
pub const STDIN_WINDOW: u64 = 1 << 20;

/// Each end speaks this often, and takes the link for lost after this much silence.
pub const HEARTBEAT: Duration = Duration::from_secs(3);
pub const SILENCE: Duration = Duration::from_secs(13);

/// The last bytes on a pipe whose client has gone for good, which a lost link cannot fake. They are no frame, so that
/// they can follow one that was cut short.
pub const FAREWELL: &[u8] = b"\xff\xff\xff\xff\xfffarewell";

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

impl FromStr for RunId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("run_").filter(|digits| digits.len() == 12);
        digits
            .and_then(|digits| u64::from_str_radix(digits, 16).ok())
            .map(Self)
            .ok_or("a run id is `run_` and 12 hex digits")
    }
}

/// What others may know of a run. The box writes it down, so it holds no argument and no variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub lease: String,
    pub program: String,
    pub sharing: Sharing,
}

/// Whom a run lets into its workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sharing {
    /// Runs of the same tree.
    SameTree,
    /// Nobody, because what changes there is taken for its doing.
    Nobody,
    /// Anybody, because it follows the newest tree.
    Anybody,
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.id, self.program)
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
    pub stdin: Stdin,
    pub files: Vec<HelperFile>,
    /// How long the command outlives a lost link. None detaches it: it needs no client at all.
    pub grace: Option<Duration>,
    pub setup: SetupUse,
    /// The tools of these are pointed at our folders, unless the user has chosen others.
    pub caches: Vec<Cache>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stdin {
    /// The command reads end-of-file at once, not a round trip later.
    Empty,
    Piped,
    /// A terminal for stdin and stdout, and perhaps stderr.
    Terminal {
        size: Size,
        with_stderr: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

/// A file that is put in the working folder before the command starts, for its owner alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HelperFile {
    pub path: RelPath,
    pub is_executable: bool,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A client's place in a run's output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Viewer {
    pub run: RunId,
    /// How many bytes of both streams it has had.
    pub seen: u64,
    /// It started the run. It gives the stdin, loses no output, and the run ends with it.
    pub is_owner: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    /// The bytes at this offset, which are sent again after a lost link. None at all end stdin.
    Stdin(u64, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Hangup, interrupt, quit or terminate, whose numbers are the same everywhere.
    Signal(i32),
    Resize(Size),
    /// Nobody reads this stream any more.
    Close(Stream),
    /// The output up to here need not be kept. It is also the heartbeat.
    Seen(u64),
    Tunnel(u32, Packet),
    /// Answers [`Output::Exit`], and gives the pipe back to the agent.
    Finish,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Output<'a> {
    Data(Stream, #[serde(with = "serde_bytes")] &'a [u8]),
    /// The spool has dropped the output up to here.
    Skipped(u64),
    /// The command has taken stdin up to here. It is also the heartbeat.
    Taken(u64),
    Tunnel(u32, Packet),
    /// As a shell reports it: 128 plus the signal, if one ended the command.
    Exit(u8),
    /// Comes just before the exit code. Saved output holds these messages, so new ones go last.
    Ending(Ending),
}

/// What the box knows of a command's end, besides its code.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub usage: Usage,
    /// The lease's TTL ended it.
    pub has_expired: bool,
}

/// What a command and all its descendants used, and what they had. Memory is in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory: u64,
    pub cores: u32,
    pub memory: Option<u64>,
    /// The kernel killed it, or a part of it, for lack of memory.
    pub ran_out_of_memory: bool,
}

/// Part of one forwarded connection.
#[derive(Debug, Serialize, Deserialize)]
pub enum Packet {
    /// Connect to this port on the box's loopback.
    Open(u16),
    /// None at all end this direction.
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    /// One more [`Packet::Data`] may be sent.
    Credit,
    Reset,
}
