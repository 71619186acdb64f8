//! The commits that the box needs: those from which Git can tell `HEAD`, its base and the nearest tag apart.

use std::collections::{HashMap, HashSet};

use crabbox_wire::Oid;

/// The most commits that are read, and so sent.
pub const MAX_COMMITS: usize = 10_000;

/// Which anchors reach a commit, one bit each.
pub type Marks = u8;
pub const FROM_HEAD: Marks = 1;
pub const FROM_BASE: Marks = 2;
pub const FROM_UPSTREAM: Marks = 4;
pub const FROM_MERGE: Marks = 8;
const FROM_TAG: Marks = 16;

#[derive(Clone)]
pub struct Commit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

#[derive(Default)]
pub struct Window {
    /// Newest first.
    pub commits: Vec<Commit>,
    /// The limit ended it before the anchors met.
    pub is_cut: bool,
    /// It was cut while still looking for a tag.
    pub lacks_tag: bool,
    marks: HashMap<Oid, Marks>,
    positions: HashMap<Oid, usize>,
}

impl Window {
    /// Reads `log`, which is newest first, only until every line of history has reached what all anchors share.
    pub fn of(anchors: &[(Oid, Marks)], tagged: &HashSet<Oid>, log: impl IntoIterator<Item = Commit>) -> Self {
        let (mut window, mut seeks_tag) = (Self::default(), !tagged.is_empty());
        let mut all = anchors.iter().fold(0, |all, (_, marks)| all | marks);
        let mut needed: HashSet<_> = anchors.iter().map(|(id, _)| *id).collect();
        anchors.iter().for_each(|&(id, marks)| window.mark(id, marks));
        for commit in log.into_iter().take(MAX_COMMITS) {
            let mut marks = window.marks(commit.id);
            if seeks_tag && marks & FROM_HEAD != 0 && tagged.contains(&commit.id) {
                (seeks_tag, all, marks) = (false, all | FROM_TAG, marks | FROM_TAG);
            }
            needed.remove(&commit.id);
            if marks != all || seeks_tag {
                needed.extend(commit.parents.iter().filter(|parent| !window.contains(**parent)));
            }
            window.marks.insert(commit.id, marks);
            commit.parents.iter().for_each(|&parent| window.mark(parent, marks));
            window.positions.insert(commit.id, window.commits.len());
            window.commits.push(commit);
            if needed.is_empty() {
                break;
            }
        }
        Self { is_cut: !needed.is_empty(), lacks_tag: seeks_tag, ..window }
    }

    pub fn marks(&self, id: Oid) -> Marks {
        self.marks.get(&id).copied().unwrap_or(0)
    }

    pub fn contains(&self, id: Oid) -> bool {
        self.positions.contains_key(&id)
    }

    pub fn get(&self, id: Oid) -> Option<&Commit> {
        self.positions.get(&id).map(|&at| &self.commits[at])
    }

    /// The commits to send besides these, and the commits whose parents the box must not look for. Git hides all
    /// parents of such a commit, so one that has some of them here is given the rest.
    pub fn edge(&self) -> (Vec<Oid>, Vec<Oid>) {
        let (mut extra, mut shallow) = (Vec::new(), Vec::new());
        for commit in &self.commits {
            let absent: Vec<_> = commit.parents.iter().copied().filter(|parent| !self.contains(*parent)).collect();
            if absent.len() < commit.parents.len() {
                extra.extend(absent);
            } else if !absent.is_empty() {
                shallow.push(commit.id);
            }
        }
        shallow.extend(&extra);
        (extra, shallow)
    }

    /// A commit with a wrong clock can come before its child, so marks are passed on to those already read.
    fn mark(&mut self, id: Oid, marks: Marks) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let had = self.marks(id);
            if had | marks != had {
                self.marks.insert(id, had | marks);
                pending.extend(self.get(id).iter().flat_map(|commit| &commit.parents));
            }
        }
    }
}
