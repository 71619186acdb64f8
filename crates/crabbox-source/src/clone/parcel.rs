//! Which objects a box lacks for a state. No blob of an excluded path is ever among them.

use std::collections::HashSet;

use crabbox_tree::{RelPath, subtree};
use crabbox_wire::{GitState, Holdings, IndexEntry, Oid, RepoState};
use itertools::Itertools;

use super::moves::{Change, Diffs};
use super::{Objects, Part, Seed, WholeHistory, state};
use crate::{Checkout, Result};

const EMPTY_TREES: [&str; 2] =
    ["4b825dc642cb6eb9a060e54bf8d69288fbee4904", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"];

/// A state, and what must be sent after it.
#[derive(Clone)]
pub struct Parcel {
    pub state: GitState,
    pub objects: Vec<Objects>,
    /// With the commits whose history the box has already.
    pub whole: Option<(WholeHistory, Vec<Oid>)>,
}

fn is_addition(change: &&Change) -> bool {
    change.status != b'D'
}

impl Checkout {
    /// For a box with these holdings, or with none if it must start over. `asked` comes from the box, and is honoured
    /// only for the blobs of paths in scope.
    pub fn git_parcel(&self, holdings: Option<&Holdings>, asked: &HashSet<Oid>) -> Result<Parcel> {
        let (nothing, starts_over) = (Holdings::default(), holdings.is_none());
        let held = holdings.unwrap_or(&nothing);
        let mut brings = Holdings { scope: Some(self.git_scope()), ..Holdings::default() };
        let (mut objects, mut repos) = (Vec::new(), Vec::new());
        for (path, part) in &self.snapshot.parts {
            let (ids, named) = self.lacking(path, part, held, asked)?;
            objects.push(Objects::new(part.git(&self.settings.git), ids));
            brings.objects.extend(named);
            repos.push(RepoState { unstaged: self.unstaged(path, part), ..part.state.clone() });
        }
        let whole = self.whole_history().filter(|whole| !whole.tips.iter().all(|tip| held.histories.contains(tip)));
        brings.histories.extend(whole.iter().flat_map(|whole| &whole.tips));
        let is_sha256 = self.snapshot.parts.values().any(|part| part.repo.is_sha256());
        let (origin, had_credentials) =
            self.snapshot.parts.values().next().and_then(|part| state::origin_url(&part.repo)).unzip();
        let seed = if held.objects.is_empty() && had_credentials == Some(false) { self.seed() } else { None };
        let whole = whole.map(|whole| (whole.clone(), held.histories.iter().copied().collect()));
        Ok(Parcel { state: GitState { starts_over, is_sha256, repos, brings, origin, seed }, objects, whole })
    }

    /// The objects to send for one repository, and those of them that holdings name.
    fn lacking(
        &self,
        path: &RelPath,
        part: &Part,
        held: &Holdings,
        asked: &HashSet<Oid>,
    ) -> Result<(Vec<Oid>, Vec<Oid>)> {
        let is_new = |id: &Oid| !held.objects.contains(id);
        let trees = part.history.trees.iter().copied().filter(is_new).unique().collect_vec();
        let basis = self
            .snapshot
            .recent_trees
            .iter()
            .filter(|_| path.is_root())
            .chain(&part.history.trees)
            .copied()
            .rfind(|id| !is_new(id));
        let (chain, diffs) =
            self.compare(path, part, basis, &trees).or_else(|_| self.compare(path, part, None, &trees))?;
        let inside = diffs.changes(&chain).filter(is_addition).filter(|added| match added.mode {
            IndexEntry::TREE => true,
            IndexEntry::SUBMODULE => false,
            _ => !self.is_on_the_box_as(&added.path, added.id, path, part) && self.may_send(&added.path),
        });
        let staged =
            part.state.staged.iter().flat_map(|(name, entries)| entries.iter().map(move |entry| (name, entry)));
        let staged = staged.filter(|(_, entry)| entry.mode != IndexEntry::SUBMODULE).filter_map(|(name, entry)| {
            let file = path.join(name.as_bytes()).ok()?;
            (!self.is_on_the_box_as(&file, entry.id, path, part) && self.may_send(&file)).then_some(entry.id)
        });
        let named = part.history.objects.iter().copied().chain(staged).filter(is_new).chain(trees).collect_vec();
        let wanted = part.repo.tracked().iter().filter(|_| !asked.is_empty()).filter_map(|(name, entry)| {
            Oid::new(entry.id.as_bytes())
                .filter(|id| asked.contains(id) && path.join(name).is_ok_and(|file| self.may_send(&file)))
        });
        let ids = named.iter().copied().chain(inside.map(|added| added.id)).chain(wanted).unique().collect();
        Ok((ids, named))
    }

    /// The chain of `basis` and then `trees`, with how each differs from the one before it.
    fn compare(
        &self,
        repo_root: &RelPath,
        part: &Part,
        basis: Option<Oid>,
        trees: &[Oid],
    ) -> Result<(Vec<Oid>, Diffs)> {
        let first = basis.or_else(|| Oid::from_hex(EMPTY_TREES[usize::from(part.repo.is_sha256())].as_bytes()));
        let chain = first.into_iter().chain(trees.iter().copied()).collect_vec();
        let diffs = part.moves.diffs.along(part.git(&self.settings.git), repo_root, &chain)?;
        Ok((chain, diffs))
    }

    /// Whether the box can make this blob from the synced file.
    fn is_on_the_box_as(&self, file: &RelPath, id: Oid, repo_root: &RelPath, part: &Part) -> bool {
        part.repo.entry(repo_root, file).is_some_and(|entry| entry.id.as_bytes() == id.as_bytes())
            && self.listing.files().get(file).is_some_and(|listed| listed.is_as_indexed)
    }

    /// A path's old content may go if today's rules admit it, and it is tracked or not ignored.
    pub(super) fn may_send(&self, file: &RelPath) -> bool {
        self.rules_admit(file) && !self.is_ignored(file)
    }

    pub(super) fn rules_admit(&self, file: &RelPath) -> bool {
        self.rules.admit(self.rules.judge(file, false), true, || false).is_some()
    }

    pub(super) fn is_ignored(&self, file: &RelPath) -> bool {
        let Some((folder, known)) = file.ancestors().find_map(|folder| self.folders.get_key_value(&folder)) else {
            return true;
        };
        let (scope, repo) = (&known.scope, &self.repos[&known.scope.repo_root]);
        let is_ignored = || {
            file.ancestors().take_while(|above| above != folder).any(|above| scope.ignores(&above, true, repo))
                || scope.ignores(file, false, repo)
        };
        repo.entry(&scope.repo_root, file).is_none() && is_ignored()
    }

    fn unstaged(&self, repo_root: &RelPath, part: &Part) -> Vec<RelPath> {
        let changed =
            subtree(self.listing.files(), repo_root).filter(|(_, listed)| !listed.is_as_indexed).map(|(path, _)| path);
        let names = changed.chain(self.listing.deleted()).filter_map(|path| repo_root.strip_from(path.as_bytes()));
        names.filter(|name| part.repo.tracked().get(name).is_some()).filter_map(RelPath::new).collect()
    }

    /// A fetch brings a whole tree, so it is offered only if nothing in that tree or in today's is excluded.
    fn seed(&self) -> Option<Oid> {
        let (root, part) = self.snapshot.parts.first_key_value()?;
        self.settings.clone_as.as_ref().filter(|settings| settings.seed == Seed::Origin)?;
        let (commit, tree) = part.history.on_origin?;
        let (chain, diffs) = self.compare(root, part, part.state.head_tree, &[tree]).ok()?;
        let then =
            diffs.changes(&chain).filter(is_addition).filter(|added| added.is_blob()).map(|added| added.path.clone());
        let tracked = part.repo.tracked().iter().filter(|(_, entry)| !entry.mode.is_submodule()).map(|(name, _)| name);
        let now = tracked.chain(part.repo.staged.iter().flatten().map(Vec::as_slice));
        let unlisted = now.filter(|name| !self.listing.files().contains_key(*name)).filter_map(RelPath::new);
        then.chain(unlisted).all(|path| self.may_send(&path)).then_some(commit)
    }
}
