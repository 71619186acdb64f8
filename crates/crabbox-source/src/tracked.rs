use gix_index::{Entry, State};
use itertools::Itertools;

/// The part of Git's index that lies below one folder.
#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    index: &'a State,
    entries: &'a [Entry],
    /// How many bytes of each path name the folder, with its slash.
    prefix: usize,
}

impl<'a> Tracked<'a> {
    pub fn all(index: &'a State) -> Self {
        Self { index, entries: index.entries(), prefix: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each entry with its path from the repository's root. A path in conflict has several.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a Entry)> {
        self.entries.iter().map(move |entry| (entry.path(self.index).as_ref(), entry))
    }

    /// The names directly in the folder.
    pub fn children(self) -> impl Iterator<Item = &'a [u8]> {
        self.entries.iter().filter_map(move |entry| self.rest(entry).split(|&byte| byte == b'/').next()).dedup()
    }

    pub fn get(&self, path: &[u8]) -> Option<&'a Entry> {
        let at = self.entries.partition_point(|entry| self.rest(entry) < path);
        self.entries.get(at).filter(|entry| self.rest(entry) == path)
    }

    pub fn below(&self, folder: &[u8]) -> Self {
        if folder.is_empty() {
            return *self;
        }
        let prefix = [folder, b"/"].concat();
        let from = &self.entries[self.entries.partition_point(|entry| self.rest(entry) < &prefix[..])..];
        let entries = &from[..from.partition_point(|entry| self.rest(entry).starts_with(&prefix))];
        Self { entries, prefix: self.prefix + prefix.len(), ..*self }
    }

    fn rest(&self, entry: &'a Entry) -> &'a [u8] {
        let path: &[u8] = entry.path(self.index).as_ref();
        path.get(self.prefix..).unwrap_or_default()
    }
}
