//! The caches that all workspaces under a work root share.

use std::path::{Path, PathBuf};

use crabbox_wire::Cache;

/// The name is ours alone, since a work root may be a home directory, whose `.cache` is the user's.
pub fn folder(work_root: &Path, cache: Cache) -> PathBuf {
    work_root.join(".crabbox-cache").join(cache.name())
}
