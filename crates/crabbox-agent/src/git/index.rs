//! Git's index (gitformat-index), written with the box's own stat data so that `git status` need read no file.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use crabbox_tree::{Index, RelPath, Stat, subtree};
use crabbox_wire::{IndexEntry, Oid, RepoState};

use super::hash::{Hasher, id_length};
use super::store::Store;

const EXTENDED: u32 = 0x4000;
const STAT_BYTES: usize = 40;
const TREE: u32 = 0o040_000;

/// By path from the working folder, in Git's order.
pub type Entries = Vec<(RelPath, IndexEntry)>;

/// The trees that were last flattened. The next commit shares most of them.
#[derive(Default)]
pub struct Trees {
    pub old: HashMap<Oid, Vec<u8>>,
    pub used: HashMap<Oid, Vec<u8>>,
}

/// `HEAD`'s tree with the staged changes over it.
pub fn entries(repo: &RepoState, store: &Store, trees: &mut Trees) -> io::Result<Entries> {
    let mut entries = Vec::new();
    repo.head_tree.map_or(Ok(()), |tree| flatten(tree, &repo.path, store, trees, &mut entries))?;
    if !repo.staged.is_empty() {
        let staged: HashMap<_, _> = repo
            .staged
            .iter()
            .filter_map(|(name, stages)| Some((repo.path.join(name.as_bytes()).ok()?, stages)))
            .collect();
        entries.retain(|(path, _)| !staged.contains_key(path));
        entries.extend(
            staged.into_iter().flat_map(|(path, stages)| stages.iter().map(move |entry| (path.clone(), *entry))),
        );
        entries.sort_by(|a, b| a.0.cmp(&b.0));
    }
    Ok(entries)
}

fn flatten(id: Oid, folder: &RelPath, store: &Store, trees: &mut Trees, entries: &mut Entries) -> io::Result<()> {
    let read = || {
        let mut bytes = Vec::new();
        store.read(id)?.2.read_to_end(&mut bytes).map(|_| bytes)
    };
    let tree = trees.old.remove(&id).filter(|_| store.has(id)).map_or_else(read, Ok)?;
    let mut rest = &tree[..];
    while !rest.is_empty() {
        let mut parse = || {
            let (space, end) = (rest.iter().position(|&byte| byte == b' ')?, rest.iter().position(|&byte| byte == 0)?);
            let mode = rest[..space].iter().fold(0, |mode: u32, digit| mode << 3 | u32::from(digit & 7));
            let (child, after) = rest[end + 1..].split_at_checked(id.as_bytes().len())?;
            let name = std::mem::replace(&mut rest, after).get(space + 1..end)?;
            Some((folder.join(name).ok()?, IndexEntry { id: Oid::new(child)?, mode, flags: 0 }))
        };
        match parse().ok_or(io::ErrorKind::InvalidData)? {
            (path, entry) if entry.mode == TREE => flatten(entry.id, &path, store, trees, entries)?,
            // Old repositories have modes such as 100664, which Git reads as 100644.
            (path, entry) if entry.mode >> 12 == 0o10 => entries.push((
                path,
                IndexEntry { mode: if entry.mode & 0o100 != 0 { 0o100_755 } else { 0o100_644 }, ..entry },
            )),
            other => entries.push(other),
        }
    }
    trees.used.insert(id, tree);
    Ok(())
}

/// What the working folder has for an entry.
#[derive(Clone, Copy)]
pub enum Working {
    /// A file with the entry's content.
    Same(Stat),
    /// Another file, or none.
    Changed,
    /// Its path is out of scope, so there is neither file nor blob.
    Excluded,
}

pub fn working<'a>(
    repo: &'a RepoState,
    entries: &'a Entries,
    files: &'a Index,
) -> impl Iterator<Item = (&'a RelPath, &'a IndexEntry, Working)> {
    let unstaged: HashSet<_> = repo.unstaged.iter().map(RelPath::as_bytes).collect();
    let mut files = subtree(files.entries(), &repo.path).filter(|(_, file)| file.digest.is_some()).peekable();
    entries.iter().map(move |(path, entry)| {
        while files.next_if(|(file, _)| *file < path).is_some() {}
        let is_changed = entry.mode == IndexEntry::SUBMODULE
            || repo.path.strip_from(path.as_bytes()).is_some_and(|name| unstaged.contains(name));
        let state = match files.peek().filter(|(file, _)| *file == path) {
            _ if is_changed => Working::Changed,
            Some((_, file)) => Working::Same(file.stat),
            None => Working::Excluded,
        };
        (path, entry, state)
    })
}

pub fn encode(repo: &RepoState, entries: &Entries, files: &Index, owner: [u32; 2], is_sha256: bool) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * 112 + 64);
    bytes.extend(b"DIRC\0\0\0\x03");
    bytes.extend((entries.len() as u32).to_be_bytes());
    for (path, entry, state) in working(repo, entries, files) {
        let (start, name) = (bytes.len(), repo.path.strip_from(path.as_bytes()).unwrap_or_default());
        // With no stat data, Git compares the content.
        let stat = if let Working::Same(stat) = state { stat } else { Stat::default() };
        let [ctime, mtime] =
            [stat.ctime, stat.mtime].map(|time| [(time / 1_000_000_000) as u32, (time % 1_000_000_000) as u32]);
        let words = [
            ctime[0],
            ctime[1],
            mtime[0],
            mtime[1],
            0,
            stat.inode as u32,
            entry.mode,
            owner[0],
            owner[1],
            stat.size as u32,
        ];
        words.iter().for_each(|word| bytes.extend(word.to_be_bytes()));
        bytes.extend(entry.id.as_bytes());
        let flags = entry.flags | if matches!(state, Working::Excluded) { IndexEntry::SKIP_WORKTREE } else { 0 };
        let extended = (flags >> 16) as u16;
        bytes.extend(
            ((flags | name.len().min(0xFFF) as u32 | if extended != 0 { EXTENDED } else { 0 }) as u16).to_be_bytes(),
        );
        bytes.extend(extended.to_be_bytes().into_iter().filter(|_| extended != 0));
        bytes.extend(name);
        bytes.resize(start + (bytes.len() - start + 8) / 8 * 8, 0);
    }
    let checksum = Hasher::new(is_sha256).with(&bytes).finish();
    bytes.extend(checksum.as_bytes());
    bytes
}

/// Whether two indexes differ only in stat data and extensions, as they do after `git status`.
pub fn says_the_same(ours: &[u8], theirs: &[u8], is_sha256: bool) -> bool {
    let (mut a, mut b) = (ours, theirs);
    let mut compare = || {
        let (header, other) = (a.split_off(..12)?, b.split_off(..12)?);
        (header[8..] == other[8..] && matches!(other[7], 2 | 3)).then_some(())?;
        for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
            let flags_at = STAT_BYTES + id_length(is_sha256);
            let name_at = flags_at + if u32::from(*a.get(flags_at)?) << 8 & EXTENDED != 0 { 4 } else { 2 };
            let length = (name_at + a.get(name_at..)?.iter().position(|&byte| byte == 0)? + 8) / 8 * 8;
            let (entry, other) = (a.split_off(..length)?, b.split_off(..length)?);
            (entry[24..28] == other[24..28] && entry[STAT_BYTES..] == other[STAT_BYTES..]).then_some(())?;
        }
        Some(())
    };
    compare().is_some()
}
