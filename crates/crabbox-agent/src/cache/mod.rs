//! The caches that all workspaces under a work root share.

mod docker;
mod tools;
mod turn;

use std::path::{Path, PathBuf};

use crabbox_tree::remove_all;
use crabbox_wire::{Cache, CacheUse, Failure, FailureKind, Result, Variables};

pub use self::tools::point_tools;
pub use self::turn::Turn;
use crate::{inventory, setup};

/// The name is ours alone, since a work root may be a home directory, whose `.cache` is the user's.
pub fn folder(work_root: &Path, cache: Cache) -> PathBuf {
    work_root.join(".crabbox-cache").join(cache.name())
}

pub fn describe(work_root: &Path, cache: Cache, variables: &Variables) -> CacheUse {
    if cache == Cache::Docker {
        return docker::describe(variables);
    }
    let path = folder(work_root, cache);
    CacheUse { cache, bytes: Some(inventory::size(&path)), path: Some(path.into()), note: None }
}

/// Returns what it held.
pub fn purge(work_root: &Path, cache: Cache, variables: &Variables) -> Result<CacheUse> {
    if cache == Cache::Docker {
        return docker::prune(variables);
    }
    let (held, path) = (describe(work_root, cache, variables), folder(work_root, cache));
    // A tool can make a missing cache again, but may trust half of one. So it goes from its place in one step.
    let aside = path.with_extension("purged");
    let remove = || {
        if cache == Cache::Actions {
            // The toolchains that set-ups put on `PATH` are in there.
            inventory::marked(work_root).try_for_each(|(layout, _)| setup::write(&layout, None))?;
        }
        remove_all(&aside)?;
        remove_all(if std::fs::rename(&path, &aside).is_ok() { &aside } else { &path })
    };
    remove().map(|()| held).map_err(|error| Failure::from(error).of_kind(FailureKind::Remote))
}
