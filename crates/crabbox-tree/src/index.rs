use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::{Blob, BucketSet, Buckets, Entry, RelPath, TreeId};

/// Every path of a tree, as it was last seen.
#[derive(Debug, Default)]
pub struct Index {
    entries: BTreeMap<RelPath, Entry>,
    id: TreeId,
    doubtful: BTreeSet<RelPath>,
}

impl Index {
    pub fn id(&self) -> TreeId {
        self.id
    }

    pub fn entries(&self) -> &BTreeMap<RelPath, Entry> {
        &self.entries
    }

    pub fn get(&self, path: &RelPath) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn blob(&self, path: &RelPath) -> Option<Blob> {
        self.get(path)?.blob()
    }

    pub fn blobs(&self) -> impl Iterator<Item = (&RelPath, Blob)> {
        self.entries.iter().filter_map(|(path, entry)| Some((path, entry.blob()?)))
    }

    pub fn blobs_in<'a>(&'a self, buckets: &'a BucketSet) -> impl Iterator<Item = (&'a RelPath, Blob)> {
        self.blobs().filter(|(path, _)| buckets.contains(path))
    }

    pub fn buckets(&self) -> Buckets {
        Buckets::of(self.blobs())
    }

    /// The paths that need a look before every run, because neither events nor stat data vouch for them.
    pub fn doubtful(&self) -> &BTreeSet<RelPath> {
        &self.doubtful
    }

    /// Makes the next look at `path` read it, whatever its stat data says.
    pub fn distrust(&mut self, path: &RelPath) {
        if let Some(entry) = self.entries.get_mut(path) {
            entry.settled = false;
            self.doubtful.insert(path.clone());
        }
    }

    pub fn distrust_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.settled = false);
        self.doubtful = self.entries.keys().cloned().collect();
    }

    pub fn set(&mut self, path: RelPath, entry: Option<Entry>) {
        self.id = self.id.changed(&path, self.blob(&path), entry.and_then(|entry| entry.blob()));
        if entry.as_ref().is_some_and(is_doubtful) {
            self.doubtful.insert(path.clone());
        } else {
            self.doubtful.remove(&path);
        }
        match entry {
            Some(entry) => self.entries.insert(path, entry),
            None => self.entries.remove(&path),
        };
    }

    pub fn set_all(&mut self, updates: Vec<(RelPath, Option<Entry>)>) {
        if !self.entries.is_empty() {
            return updates.into_iter().for_each(|(path, entry)| self.set(path, entry));
        }
        // Built in one go, the map takes half the memory and a fraction of the time.
        self.entries = updates.into_iter().filter_map(|(path, entry)| Some((path, entry?))).collect();
        self.doubtful =
            self.entries.iter().filter(|(_, entry)| is_doubtful(entry)).map(|(path, _)| path.clone()).collect();
        self.id = (self.entries.par_iter())
            .map(|(path, entry)| TreeId::of(path, entry.blob()))
            .reduce(TreeId::default, TreeId::with);
    }
}

fn is_doubtful(entry: &Entry) -> bool {
    !entry.settled || entry.stat.linked
}
