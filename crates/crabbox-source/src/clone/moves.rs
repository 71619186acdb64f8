//! The paths that have come and gone since the merge base, and which of them the box may not read.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::sync::Arc;

use crabbox_tree::RelPath;
use crabbox_wire::{IndexEntry, Oid};
use itertools::Itertools;

use super::history::History;
use crate::git::Git;
use crate::repo::Repo;
use crate::{Checkout, Result};

/// An entry that differs between two trees.
pub struct Change {
    pub path: RelPath,
    /// In the second tree, or in the first if it was deleted.
    pub mode: u32,
    pub id: Oid,
    pub status: u8,
}

impl Change {
    pub fn is_blob(&self) -> bool {
        ![IndexEntry::TREE, IndexEntry::SUBMODULE].contains(&self.mode)
    }
}

/// Comparisons of trees. The state and the parcel share them, so that a new commit costs one `diff-tree`.
#[derive(Clone, Default)]
pub struct Diffs(HashMap<(Oid, Oid), Arc<[Change]>>);

impl Diffs {
    /// Compares each tree with the next, asking Git only about the pairs that `self` lacks.
    pub fn along(&self, git: Git, repo_root: &RelPath, trees: &[Oid]) -> Result<Self> {
        let mut diffs = Self::default();
        let mut unknown = Vec::new();
        for pair in pairs(trees).unique() {
            match self.0.get(&pair) {
                Some(changes) => drop(diffs.0.insert(pair, changes.clone())),
                None => unknown.push(pair),
            }
        }
        if !unknown.is_empty() {
            let compared = compare(git, repo_root, &unknown)?;
            diffs.0.extend(unknown.into_iter().zip(compared.into_iter().map(Arc::from)));
        }
        Ok(diffs)
    }

    pub fn changes<'a>(&'a self, trees: &'a [Oid]) -> impl Iterator<Item = &'a Change> {
        pairs(trees).filter_map(|pair| self.0.get(&pair)).flat_map(|changes| changes.iter())
    }
}

fn pairs(trees: &[Oid]) -> impl Iterator<Item = (Oid, Oid)> {
    trees.iter().copied().dedup().tuple_windows()
}

fn compare(git: Git, repo_root: &RelPath, pairs: &[(Oid, Oid)]) -> Result<Vec<Vec<Change>>> {
    let input: String = pairs.iter().map(|(from, to)| format!("{from} {to}\n")).collect();
    let arguments = ["diff-tree", "--stdin", "-r", "-t", "-z", "--raw", "--no-abbrev", "--no-renames"];
    git.stream(&arguments, input.into(), |output| {
        let (mut fields, mut compared) = (output.split(0).map_while(std::io::Result::ok), Vec::new());
        // Each pair is echoed on a line, and each change is ":mode mode id id status", then its path.
        while let Some(field) = fields.next() {
            compared.extend(field.iter().filter(|&&byte| byte == b'\n').map(|_| Vec::new()));
            let change = field.rsplit(|&byte| byte == b':').next().unwrap_or_default();
            let (Some([old_mode, new_mode, _, id, &[status]]), Some(name), Some(changes)) =
                (change.split(|&byte| byte == b' ').collect_array(), fields.next(), compared.last_mut())
            else {
                continue;
            };
            let mode = if status == b'D' { old_mode } else { new_mode };
            let mode = u32::from_str_radix(&String::from_utf8_lossy(mode), 8).ok();
            let found = mode.zip(Oid::from_hex(id)).zip(repo_root.join_checked(&name));
            changes.extend(found.map(|((mode, id), path)| Change { path, mode, id, status }));
        }
        if compared.len() == pairs.len() { Ok(compared) } else { Err(git.error("some of its trees are missing")) }
    })
}

#[derive(Default)]
pub struct Moves {
    pub diffs: Diffs,
    /// Added or deleted, in the index or between the merge base and `HEAD`. Git reads these in search of renames.
    renamable: BTreeSet<RelPath>,
    /// No longer tracked, but in a tree that the box gets.
    left: BTreeSet<RelPath>,
}

impl Moves {
    pub fn find(git: Git, repo_root: &RelPath, repo: &Repo, history: &History, known: &Diffs) -> Self {
        // With the whole history, no committed blob is withheld.
        let is_whole = history.whole.is_some();
        let trees = if is_whole { &[] } else { &history.trees[..] };
        // Missing trees are the parcel's to report, if the box needs them.
        let diffs = known.along(git, repo_root, trees).unwrap_or_default();
        let is_tracked = |path: &RelPath| repo.entry(repo_root, path).is_some();

        let start = trees.iter().position(|tree| Some(*tree) == history.merge_base_tree).unwrap_or(trees.len());
        let mut renamable = BTreeSet::new();
        for change in diffs.changes(&trees[start..]).filter(|change| change.is_blob() && b"AD".contains(&change.status))
        {
            // What came and went again is in no diff from the merge base.
            if !renamable.remove(&change.path) {
                renamable.insert(change.path.clone());
            }
        }
        let staged = repo.added_or_deleted.iter().filter_map(|name| repo_root.join_checked(name));
        let staged = staged.filter(|path| !is_whole || is_tracked(path)).collect_vec();
        let deleted = diffs.changes(trees).filter(|change| change.is_blob() && change.status == b'D');
        let left =
            deleted.map(|change| &change.path).chain(&staged).filter(|path| !is_tracked(path)).cloned().collect();
        renamable.extend(staged);
        Self { diffs, renamable, left }
    }
}

impl Checkout {
    /// Whether Git on the box would fail on a withheld blob if it looked for renames.
    pub(super) fn withholds_renamable(&self, moves: &Moves) -> bool {
        let is_synced = |path: &RelPath| self.listing.files().get(path).is_some_and(|listed| listed.is_as_indexed);
        moves.renamable.iter().any(|path| !is_synced(path) && !self.may_send(path))
    }

    /// The paths whose old content only Git's ignore patterns withhold.
    pub(super) fn ignored_leavers(&self, moves: &Moves) -> Vec<RelPath> {
        moves.left.iter().filter(|path| self.is_ignored(path) && self.rules_admit(path)).cloned().collect()
    }
}
