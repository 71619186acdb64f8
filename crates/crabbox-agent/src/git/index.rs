//! Git's index (gitformat-index), written with the box's own stat data so that `git status` need read no file.

use std::collections::HashSet;
use std::io::{self, Write};

use crabbox_tree::{Entry, Index, RelPath, Stat, subtree};
use crabbox_wire::{IndexEntry, RepoState};

use super::entries::Entries;
use super::hash::{Hasher, id_length};

const EXTENDED: u32 = 0x4000;
const STAT_BYTES: usize = 40;
/// The index is written in parts of this size, since fresh memory for all of it would cost more than the writing.
const PART: usize = 128 << 10;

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

pub struct Judge<'a> {
    repo: &'a RelPath,
    unstaged: HashSet<&'a [u8]>,
}

impl<'a> Judge<'a> {
    pub fn new(repo: &'a RepoState) -> Self {
        Self { repo: &repo.path, unstaged: repo.unstaged.iter().map(RelPath::as_bytes).collect() }
    }

    /// `file` is what was synced at the entry's path.
    pub fn working(&self, path: &[u8], entry: &IndexEntry, file: Option<&Entry>) -> Working {
        let is_unstaged = !self.unstaged.is_empty() && self.unstaged.contains(self.name(path));
        match file.filter(|file| file.digest.is_some()) {
            _ if is_unstaged || entry.mode == IndexEntry::SUBMODULE => Working::Changed,
            Some(file) => Working::Same(file.stat),
            None => Working::Excluded,
        }
    }

    fn name<'p>(&self, path: &'p [u8]) -> &'p [u8] {
        self.repo.strip_from(path).unwrap_or_default()
    }
}

pub fn write(
    repo: &RepoState,
    entries: &Entries,
    files: &Index,
    owner: [u32; 2],
    is_sha256: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (judge, mut files, mut hasher) =
        (Judge::new(repo), subtree(files.entries(), &repo.path).peekable(), Hasher::new(is_sha256));
    let mut bytes = Vec::with_capacity(2 * PART);
    bytes.extend(b"DIRC\0\0\0\x03");
    bytes.extend((entries.iter().len() as u32).to_be_bytes());
    for (path, entry, _) in entries.iter() {
        let file = loop {
            match files.peek().map(|(synced, file)| (synced.as_bytes().cmp(path), *file)) {
                Some((std::cmp::Ordering::Less, _)) => files.next(),
                found => break found.filter(|(order, _)| order.is_eq()).map(|(_, file)| file),
            };
        };
        put_entry(&mut bytes, judge.name(path), entry, judge.working(path, entry, file), owner);
        if bytes.len() >= PART {
            hasher.update(&bytes);
            out.write_all(&bytes)?;
            bytes.clear();
        }
    }
    let checksum = hasher.with(&bytes).finish();
    out.write_all(&[&bytes, checksum.as_bytes()].concat())
}

fn put_entry(bytes: &mut Vec<u8>, name: &[u8], entry: &IndexEntry, working: Working, [user, group]: [u32; 2]) {
    let start = bytes.len();
    // With no stat data, Git compares the content.
    let stat = if let Working::Same(stat) = working { stat } else { Stat::default() };
    let [ctime, mtime] =
        [stat.ctime, stat.mtime].map(|time| [(time / 1_000_000_000) as u32, (time % 1_000_000_000) as u32]);
    let words =
        [ctime[0], ctime[1], mtime[0], mtime[1], 0, stat.inode as u32, entry.mode, user, group, stat.size as u32];
    bytes.extend_from_slice(words.map(u32::to_be_bytes).as_flattened());
    bytes.extend_from_slice(entry.id.as_bytes());
    let flags = entry.flags | if matches!(working, Working::Excluded) { IndexEntry::SKIP_WORKTREE } else { 0 };
    let (basic, extended) = ((flags | name.len().min(0xFFF) as u32) as u16, (flags >> 16) as u16);
    if extended == 0 {
        bytes.extend(basic.to_be_bytes());
    } else {
        bytes.extend([basic | EXTENDED as u16, extended].map(u16::to_be_bytes).as_flattened());
    }
    bytes.extend_from_slice(name);
    bytes.resize(start + (bytes.len() - start + 8) / 8 * 8, 0);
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
