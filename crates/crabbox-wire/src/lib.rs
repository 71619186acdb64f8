//! What the client and the agent say to each other over one byte pipe.
//!
//! A pipe serves one run at a time. The client sends a whole round of [`Request`]s without waiting, and the agent
//! answers its commit. On a warm box that answer is already "ready", and the pipe carries the command's [`Input`] and
//! [`Output`] until the run ends.
//!
//! ```
//! use crabbox_wire::{Input, frame};
//!
//! let bytes = frame::encode(&Input::Finish, frame::PLAIN);
//! assert!(matches!(frame::read(&mut &bytes[..])?, Input::Finish));
//! # Ok::<(), std::io::Error>(())
//! ```

mod cat_file;
mod failure;
mod files;
pub mod frame;
mod git;
mod run;
mod setup;
mod sync;
mod terms;

pub use cat_file::CatFile;
pub use failure::{Cause, Failure, FailureKind, Result};
pub use files::{Changed, Edit, Found, MAX_PATHS, Search};
pub use git::{GitRound, GitState, Holdings, IndexEntry, ObjectKind, ObjectPiece, Oid, RepoState};
pub use run::{
    Command, Ending, FAREWELL, HEARTBEAT, HelperFile, Input, Output, Packet, Program, Run, RunId, SILENCE,
    STDIN_WINDOW, Sharing, Size, Stdin, Stream, Usage, Variables, Viewer,
};
pub use setup::{Cache, CacheUse, ParcelPiece, Setup, SetupUse, Site};
pub use sync::{
    Applied, BATCH, Begin, Commit, Drift, Part, Piece, Reply, Request, Then, Verify, Workspace, WorkspaceUse,
};
pub use terms::{LEASES, Terms};

/// Starts each line that the box means for the client, which skips whatever the box's startup files print.
pub const MARK: &str = "\u{1}crabbox:";

/// The agent's first line, after [`MARK`]. An agent is named by its content, so the number only guards against a
/// program that was replaced while it ran.
pub const GREETING: &str = "agent 1";
