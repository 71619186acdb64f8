//! A disk that folds case or Unicode forms takes two names for one file.

use std::collections::HashMap;
use std::io;

use crabbox_tree::{Context, Entry, Index, Kind, RelPath, Result, Root};

/// Whether a disk folds at all, which is asked of the workspace's own marker.
pub fn folds(state: &Root) -> bool {
    RelPath::new(b"WORKSPACE").is_some_and(|marker| state.cursor().stat(&marker).is_ok_and(|stat| stat.is_some()))
}

/// Finds the synced path that a file found under another name really is.
#[derive(Default)]
pub struct Aliases<'a>(Option<HashMap<u64, &'a RelPath>>);

impl<'a> Aliases<'a> {
    pub fn of(&mut self, found: &Entry, index: &'a Index, root: &Root) -> Option<&'a RelPath> {
        (!found.stat.linked && found.stat.kind != Kind::Folder).then_some(())?;
        let by_inode = self
            .0
            .get_or_insert_with(|| index.entries().iter().map(|(path, entry)| (entry.stat.inode, path)).collect());
        // A command may have renamed the file instead, and then it is no longer there.
        by_inode
            .get(&found.stat.inode)
            .copied()
            .filter(|path| root.cursor().stat(path).ok().flatten() == Some(found.stat))
    }
}

pub fn collision<T>(path: &RelPath, other: &RelPath) -> Result<T> {
    let cause =
        io::Error::new(io::ErrorKind::InvalidFilename, format!("this disk takes it for the same file as {other}"));
    Err(cause).context("write", path)
}
