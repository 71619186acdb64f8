//! What Git's index must list: `HEAD`'s tree with the staged changes over it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::ops::Range;

use crabbox_wire::{IndexEntry, Oid, RepoState};

use super::store::Store;

/// By path from the working folder, in Git's order. One buffer holds all the paths, as this is made on every commit.
#[derive(Default)]
pub struct Entries {
    paths: Vec<u8>,
    /// Each with whether its blob may be missing.
    items: Vec<(Range<u32>, IndexEntry, bool)>,
}

/// Trees that were read, by id.
#[derive(Default)]
pub struct Trees {
    /// Those of the state that was last written, so all their blobs are here. The next commit shares most of them.
    settled: HashMap<Oid, Vec<u8>>,
    fresh: HashMap<Oid, Vec<u8>>,
    used: HashSet<Oid>,
}

impl Trees {
    /// The state that was last listed has been written.
    pub fn settle(&mut self) {
        let Self { mut settled, fresh, used } = std::mem::take(self);
        settled.extend(fresh);
        settled.retain(|id, _| used.contains(id));
        self.settled = settled;
    }

    pub fn start_listing(&mut self) {
        self.used.clear();
    }
}

impl Entries {
    pub fn of(repo: &RepoState, store: &Store, trees: &mut Trees) -> io::Result<Self> {
        let (mut entries, mut folder) = (Self::default(), repo.path.as_bytes().to_vec());
        folder.extend((!folder.is_empty()).then_some(b'/'));
        repo.head_tree.map_or(Ok(()), |tree| entries.flatten(tree, &mut folder, store, trees))?;
        if !repo.staged.is_empty() {
            let (staged, Self { paths, items }): (HashSet<_>, _) =
                (repo.staged.iter().map(|(name, _)| name.as_bytes()).collect(), &mut entries);
            items.retain(|(range, ..)| !staged.contains(&path(paths, range)[folder.len()..]));
            for (name, stages) in &repo.staged {
                stages.iter().for_each(|entry| entries.push(&folder, name.as_bytes(), *entry, true));
            }
            entries.items.sort_by(|a, b| path(&entries.paths, &a.0).cmp(path(&entries.paths, &b.0)));
        }
        Ok(entries)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &IndexEntry, bool)> {
        self.items.iter().map(|(range, entry, is_new)| (path(&self.paths, range), entry, *is_new))
    }

    pub fn get(&self, wanted: &[u8]) -> Option<&IndexEntry> {
        self.items.binary_search_by(|(range, ..)| path(&self.paths, range).cmp(wanted)).ok().map(|at| &self.items[at].1)
    }

    fn push(&mut self, folder: &[u8], name: &[u8], entry: IndexEntry, is_new: bool) {
        let start = self.paths.len() as u32;
        self.paths.extend_from_slice(folder);
        self.paths.extend_from_slice(name);
        self.items.push((start..self.paths.len() as u32, entry, is_new));
    }

    /// `folder` ends in a slash, unless it is the root.
    fn flatten(&mut self, id: Oid, folder: &mut Vec<u8>, store: &Store, trees: &mut Trees) -> io::Result<()> {
        let read = || {
            let mut bytes = Vec::new();
            store.read(id)?.2.read_to_end(&mut bytes).map(|_| bytes)
        };
        let settled = trees.settled.remove(&id).filter(|_| store.has(id));
        let is_new = settled.is_none();
        let tree = settled.or_else(|| trees.fresh.remove(&id)).map_or_else(read, Ok)?;
        let mut rest = &tree[..];
        while !rest.is_empty() {
            let (name, entry) = next_in_tree(&mut rest, id.as_bytes().len()).ok_or(io::ErrorKind::InvalidData)?;
            if entry.mode != IndexEntry::TREE {
                self.push(folder, name, entry, is_new);
                continue;
            }
            let length = folder.len();
            folder.extend(name.iter().chain(b"/"));
            (length < crabbox_tree::RelPath::MAX_LEN).then_some(()).ok_or(io::ErrorKind::InvalidFilename)?;
            self.flatten(entry.id, folder, store, trees)?;
            folder.truncate(length);
        }
        trees.used.insert(id);
        if is_new { &mut trees.fresh } else { &mut trees.settled }.insert(id, tree);
        Ok(())
    }
}

fn path<'a>(paths: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &paths[range.start as usize..range.end as usize]
}

fn next_in_tree<'a>(rest: &mut &'a [u8], id_length: usize) -> Option<(&'a [u8], IndexEntry)> {
    let digits = rest.split_off(..=rest.iter().position(|&byte| byte == b' ')?)?;
    let name = std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
    let id = Oid::new(&rest.split_off(..name.len() + 1 + id_length)?[name.len() + 1..])?;
    let mode = match digits[..digits.len() - 1].iter().fold(0, |mode: u32, digit| mode << 3 | u32::from(digit & 7)) {
        // Old repositories have modes such as 100664, which Git reads as 100644.
        file if file >> 12 == 0o10 && file & 0o100 == 0 => 0o100_644,
        file if file >> 12 == 0o10 => 0o100_755,
        other => other,
    };
    Some((name, IndexEntry { id, mode, flags: 0 }))
}
