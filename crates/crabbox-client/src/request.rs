//! What the CLI asks of the keeper, and what it hears back. A request brings everything that it depends on, so a
//! change of config or environment takes effect at once.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crabbox_providers::Pipe;
use crabbox_source::{Limits, Settings, Summary};
use crabbox_tree::{Digest, RelPath, TreeId};
use crabbox_wire::{Applied, Run, RunId, Terms, Then, Variables, Verify, Viewer};
use serde::{Deserialize, Serialize};

use crate::SetupInputs;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub target: Target,
    pub job: Job,
}

/// A box, and the circumstances in which to connect to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub pipe: Pipe,
    /// They go with every sync, so the box always has the newest.
    pub terms: Option<Terms>,
    pub variables: Variables,
    /// Where ssh's prompts go, and the process that waits there.
    pub terminal: Option<(OsString, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    Connect,
    Sync(Box<SyncJob>),
    Survey(Box<Source>),
    /// Only a run's owner gives its source.
    Attach(Viewer, Option<Box<Source>>),
}

impl Job {
    pub(crate) fn source_mut(&mut self) -> Option<&mut Source> {
        match self {
            Self::Sync(job) => Some(&mut job.source),
            Self::Survey(source) | Self::Attach(_, Some(source)) => Some(source),
            Self::Connect | Self::Attach(_, None) => None,
        }
    }
}

/// What a checkout holds now, compared with an earlier tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree {
    pub id: TreeId,
    pub changes: usize,
    /// Of the files that are new or changed.
    pub bytes: u64,
    /// The kernel setting that keeps it from being watched, once.
    pub advice: Option<String>,
}

/// A checkout, and the name of its workspace on any box.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub root: OsString,
    pub settings: Settings,
    pub client: String,
    pub key: String,
    /// Where its index is saved between keepers.
    pub index_file: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncJob {
    pub source: Source,
    pub run: RunId,
    pub then: Then,
    /// Their key takes the place of any that `then` requires.
    pub setup: Option<SetupInputs>,
    /// Without it the workspace is used as it is.
    pub sync: bool,
    pub verify: Verify,
    pub delete: bool,
    pub wipe: bool,
    pub limits: Limits,
    pub timeout: Duration,
    /// How long to keep reconnecting after a lost link.
    pub grace: Duration,
    pub wait_timeout: Option<Duration>,
    /// The box is leased already, so connecting need not wait for the guardrails.
    pub is_leased: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The working folder on the box, and what is to be there.
    Opened(OsString, Option<Summary>),
    Warning(String),
    /// A line from the program that connects, while it is slow to.
    Connecting(String),
    /// These runs, or another sync if there are none, are in the way.
    Waiting(Vec<Run>),
    /// Bytes of content sent so far, and in all.
    Progress(u64, u64),
    /// One step of the sync, for `--debug`.
    Step(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Done {
    Connected,
    Synced(Synced),
    Surveyed(Survey),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synced {
    pub workdir: OsString,
    /// None without a sync.
    pub tree: Option<TreeId>,
    /// The key of the job's set-up inputs in that tree.
    pub setup_key: Option<Digest>,
    /// Where the box's history ends, if it has a repository.
    pub git: Option<String>,
    pub applied: Box<Applied>,
    pub phases: Phases,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Phases {
    pub connect: Duration,
    pub list: Duration,
    pub digest: Duration,
    /// Working out what Git needs.
    pub git: Duration,
    pub wait: Duration,
    pub transfer: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub workdir: OsString,
    pub local: TreeId,
    pub remote: TreeId,
    pub differences: Vec<(RelPath, Change)>,
}

/// What the next sync will do to a path on the box.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Modified,
    Removed,
}
