//! Messages that read a workspace after its command has ended. The client distrusts every path in them.

use crabbox_tree::{Blob, Kind, RelPath};
use serde::{Deserialize, Serialize};

use crate::RunId;

/// The most paths in one answer. What is beyond is left out.
pub const MAX_PATHS: usize = 100_000;

/// How the working folder differs from the tree that was synced to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changed {
    pub synced: Vec<Edit>,
    /// New names in folders that hold synced files.
    pub new: Vec<(RelPath, Kind)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelPath,
    pub was: Option<Blob>,
    pub is_deleted: bool,
}

/// A search for regular files. It follows no symlink, and does not enter `.git`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Search {
    /// From the working folder. `*` and `?` stay within a name, and `**` crosses folders.
    pub globs: Vec<String>,
    /// Names of folders not to enter.
    pub skip: Vec<String>,
    /// Only files written since this run was let in.
    pub since: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: RelPath,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub mtime: i64,
    /// The positions of the globs that match it.
    pub globs: Vec<usize>,
}
