use std::collections::BTreeMap;

use crate::{Blob, BucketSet, Index, RelPath, TreeId};

/// A path and what it must hold, if anything.
pub type Change = (RelPath, Option<Blob>);

/// The tree that a box is asked for, as changes to the one in its index.
#[derive(Debug, Default)]
pub struct Draft(BTreeMap<RelPath, Option<Blob>>);

impl Draft {
    pub fn extend(&mut self, changes: Vec<Change>) {
        self.0.extend(changes);
    }

    /// Empties these buckets, so that the changes which follow can list them afresh.
    pub fn empty(&mut self, index: &Index, buckets: &BucketSet) {
        self.0.extend(index.blobs_in(buckets).map(|(path, _)| (path.clone(), None)));
    }

    /// Where it differs from the index.
    pub fn paths<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a RelPath> {
        self.0.iter().filter(|(path, blob)| index.blob(path) != **blob).map(|(path, _)| path)
    }

    pub fn wanted(&self, index: &Index, path: &RelPath) -> Option<Blob> {
        self.0.get(path).copied().unwrap_or_else(|| index.blob(path))
    }

    pub fn id(&self, index: &Index) -> TreeId {
        self.0.iter().fold(index.id(), |id, (path, &blob)| id.changed(path, index.blob(path), blob))
    }
}
