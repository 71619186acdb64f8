//! Messages that bring a workspace to a tree, and that look after workspaces.

use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use crabbox_tree::{Blob, BucketSet, Buckets, Change, Chunk, Digest, Kind, RelPath, TreeId};
use serde::{Deserialize, Serialize};

use crate::{
    Cache, CacheUse, Changed, Command, Failure, Found, GitRound, Holdings, ObjectPiece, Oid, ParcelPiece, Run, RunId,
    Search, Setup, SetupUse, Site, Terms, Viewer,
};

/// How many paths go in one message. At the longest path, that is half of a frame.
pub const BATCH: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Opens a round, which [`Request::Commit`] closes. Rounds add up until one is answered with anything but
    /// [`Reply::Incomplete`].
    Begin(Begin),
    Part(Part),
    Commit(Commit),
    /// Answered by [`Reply::Done`] once the workspace is free, or after this long.
    AwaitFree(Duration),
    /// The run has no more use for the workspace. There is no answer.
    Release,
    /// Lends the pipe to a run's supervisor, after [`Reply::Done`]. The run's owner names its workspace.
    Attach(Viewer, Option<Workspace>),
    /// Ends a run.
    Cancel(RunId),
    /// Answered by [`Reply::Obstacle`].
    CanDetach,
    /// Asks for the [`Reply::Changed`] that follows an exit by itself when the box has started the command.
    Changed,
    /// Asks what no sync has placed in these folders; with none, in all that hold synced files.
    Unsynced(Vec<RelPath>),
    Find(Search),
    /// Answered for each path by [`Reply::File`] and its bytes.
    Fetch(Vec<RelPath>),
    /// Asks for the [`Site`] of the workspace that was synced last.
    Site,
    /// Writes that workspace's set-up, or clears it.
    SetUp(Option<Setup>),
    /// Asks for a turn at the box's tools, for the set-up with this key. Answered by [`Reply::Done`] or [`Reply::Busy`].
    ClaimTools(Digest),
    /// Passes this pipe's hold to another run, with no sync. Answered by [`Reply::Done`] before a command starts.
    Next(Then),
    /// Part of a folder for [`Cache::Actions`]. Answered by [`Reply::Done`] if that is whole, else [`Reply::Incomplete`].
    Parcel {
        name: RelPath,
        pieces: Vec<ParcelPiece>,
        is_last: bool,
    },
    /// Counts as activity on this lease, and gives it these terms.
    Touch(Terms),
    /// Asks how long ago the last activity on the lease with this name was.
    IdleFor(String),
    /// Answered by [`Reply::Caches`].
    Caches(Vec<Cache>),
    /// Empties these, and answers with what they held.
    Purge(Vec<Cache>),
    /// Measures the link.
    Ping(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Asks what the workspace really holds, wherever that differs from these buckets.
    Survey(Workspace, Buckets),
    /// Asks for every workspace under the work root.
    Inventory,
    /// Removes the workspace with this key, unless it is in use.
    Remove(String),
    /// Ends this lease's commands and daemons. Unless forced, a command outside workspace `from` prevents it.
    Stop {
        lease: String,
        client: String,
        from: Option<String>,
        force: bool,
    },
}

/// What a round holds, in this order.
#[derive(Debug, Serialize, Deserialize)]
pub enum Part {
    /// The changes that follow list these buckets in full.
    EmptyBuckets(BucketSet),
    Changes(Vec<Change>),
    Git(Box<GitRound>),
    Objects(Vec<ObjectPiece>),
    /// The next bytes of a pack and then of its index. Each ends with its digest.
    History(#[serde(with = "serde_bytes")] Vec<u8>, Option<Digest>),
    /// Whole files, whose digests the box works out, and pieces of large ones.
    Content(Vec<serde_bytes::ByteBuf>, Vec<Piece>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Where the workspace is. Sent once for each pipe.
    Opened(OsString),
    Notice(String),
    /// The changes did not lead to the committed tree. This is what the box holds.
    Differs(Buckets),
    /// The box lacks these paths' content.
    Need(Vec<RelPath>),
    /// The chunks of an earlier version of a needed file, which pieces may refer to.
    Basis(RelPath, Vec<Chunk>),
    /// The box needs Git's state, and these blobs with it.
    NeedGit(Vec<Oid>),
    /// The client was wrong about these.
    Holdings(Holdings),
    /// A seed has come, so the rest of this round's content is better not sent.
    Enough,
    /// Ends a list of needs.
    Incomplete,
    /// These runs are in the way. None are named while another sync is.
    Busy(Vec<Run>),
    /// A startup file has changed. Nothing was done, and a new connection will see the change.
    Stale,
    Ready(Applied),
    /// This run was let in before, over a link that was then lost.
    Started,
    Changed(Changed),
    Unsynced(Vec<(RelPath, Kind)>),
    Found(Vec<Found>),
    /// None if there is no such file.
    File(Option<Kind>),
    /// None at all end the file.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    Obstacle(Option<Failure>),
    /// Part of the answer to a survey, which [`Reply::Differs`] ends.
    Holds(Vec<(RelPath, Blob)>),
    Workspaces(Vec<WorkspaceUse>),
    Site(Box<Site>),
    /// None if the box does not know the lease, or no longer. Zero while a command or a sync is under way.
    IdleFor(Option<Duration>),
    Caches(Vec<CacheUse>),
    Done,
    /// The agent's last message.
    Failed(Failure),
}

/// One checkout's place on a box.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    /// Names its folder under the work root.
    pub key: String,
    /// Names the working folder inside that.
    pub name: OsString,
    pub client: String,
    pub checkout: OsString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceUse {
    pub workspace: Workspace,
    pub workdir: OsString,
    pub bytes: u64,
    pub unused_for: Duration,
    pub runs: Vec<Run>,
}

/// How far to go in looking for changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verify {
    #[default]
    Events,
    Stat,
    Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Begin {
    pub workspace: Workspace,
    pub run: RunId,
    pub verify: Verify,
    /// Remove the paths that have left the tree.
    pub delete: bool,
    /// Empty the working folder first.
    pub wipe: bool,
    pub terms: Option<Terms>,
}

/// The next part of a file. The box keeps it only if the whole matches the digest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    pub digest: Digest,
    pub first: bool,
    pub last: bool,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// In place of bytes: this part of that path's basis.
    pub reuse: Option<(RelPath, Range<u64>)>,
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        self.first && self.last && self.reuse.is_none()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    /// None leaves the workspace as it is.
    pub tree: Option<TreeId>,
    pub then: Then,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Then {
    Nothing,
    /// Only stage the content, for a later sync to place.
    Stage,
    /// Start the command, and give it the pipe.
    Run(Run, Command),
    /// Keep the workspace for a command that the client starts itself.
    Hold(Run, SetupUse),
}

impl Then {
    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Run(run, _) | Self::Hold(run, _) => Some(run),
            Self::Nothing | Self::Stage => None,
        }
    }

    /// Gives the key to a run that requires a set-up.
    #[must_use]
    pub fn with_key(mut self, key: Option<Digest>) -> Self {
        if let Self::Run(_, Command { setup, .. }) | Self::Hold(_, setup) = &mut self
            && let (SetupUse::Require(required), Some(key)) = (setup, key)
        {
            *required = key;
        }
        self
    }

    pub fn setup(&self) -> SetupUse {
        match self {
            Self::Run(_, Command { setup, .. }) | Self::Hold(_, setup) => *setup,
            Self::Nothing | Self::Stage => SetupUse::Ignore,
        }
    }
}

/// What a commit did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    pub written: usize,
    pub removed: usize,
    /// The first few paths that the box had changed.
    pub drift: Vec<(RelPath, Drift)>,
    pub drifted: usize,
    /// Where the box's own versions went.
    pub kept_in: Option<OsString>,
    /// How many bytes came from the origin.
    pub seeded: u64,
    pub has_set_git: bool,
    pub git_time: Duration,
    /// The set-up that the run requires is missing, so it was not let in, and its id can be used again.
    pub lacks_setup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Drift {
    Edited,
    Deleted,
    /// No sync placed it, and it stood where a synced path must go.
    InTheWay,
}
