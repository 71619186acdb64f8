use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Where a checkout and its repository are. Finding that out starts no process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub root: PathBuf,
    /// This worktree's own `HEAD` and index.
    pub git_dir: PathBuf,
    /// What all worktrees of the repository share.
    pub common_dir: PathBuf,
}

impl Location {
    /// The checkout around a folder, whose path must be absolute and free of symlinks.
    pub fn find(folder: &Path) -> Result<Self> {
        folder.ancestors().find_map(Self::at).ok_or_else(|| Error::NoCheckout(folder.to_owned()))
    }

    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_dir = if dot_git.is_dir() { dot_git } else { follow(&dot_git, b"gitdir:")? };
        git_dir.join("HEAD").symlink_metadata().ok()?;
        let common_dir = follow(&git_dir.join("commondir"), b"").unwrap_or_else(|| git_dir.clone());
        common_dir.join("objects").is_dir().then(|| Self { root: root.to_owned(), git_dir, common_dir })
    }
}

/// The folder that one of Git's pointer files names.
fn follow(pointer: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = pointer.is_file().then(|| std::fs::read(pointer).ok())??;
    pointer.parent()?.join(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii())).canonicalize().ok()
}
