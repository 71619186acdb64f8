//! Which objects a box lacks for a state. No blob of an excluded path is ever among them.

use std::collections::HashSet;
use std::io::BufRead;

use crabbox_tree::{RelPath, subtree};
use crabbox_wire::{GitState, Holdings, IndexEntry, Oid, RepoState};
use itertools::Itertools;

use super::{Objects, Part, Seed, WholeHistory, state};
use crate::{Checkout, Result};

const EMPTY_TREES: [&str; 2] =
    ["4b825dc642cb6eb9a060e54bf8d69288fbee4904", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"];
const TREE: u32 = 0o040_000;

/// A state, and what must be sent after it.
pub struct Parcel {
    pub state: GitState,
    pub objects: Vec<Objects>,
    /// With the commits whose history the box has already.
    pub whole: Option<(WholeHistory, Vec<Oid>)>,
}

/// An object that one tree has and the one before it lacks.
struct Addition {
    path: RelPath,
    mode: u32,
    id: Oid,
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
            let additions =
                self.additions(path, part, basis, &trees).or_else(|_| self.additions(path, part, None, &trees))?;
            let inside = additions.into_iter().filter(|added| match added.mode {
                TREE => true,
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

    /// What each of `trees` adds to the one before it, starting from `basis`.
    fn additions(&self, repo_root: &RelPath, part: &Part, basis: Option<Oid>, trees: &[Oid]) -> Result<Vec<Addition>> {
        if trees.is_empty() {
            return Ok(Vec::new());
        }
        let first = basis.map_or(EMPTY_TREES[usize::from(part.repo.is_sha256())].to_owned(), |id| id.to_string());
        let chain = [first].into_iter().chain(trees.iter().map(Oid::to_string));
        let pairs: String = chain.tuple_windows().map(|(from, to)| format!("{from} {to}\n")).collect();
        let git = part.git(&self.settings.git);
        git.stream(
            &["diff-tree", "--stdin", "-r", "-t", "-z", "--raw", "--no-abbrev", "--no-renames"],
            pairs.into(),
            |output| {
                let (mut fields, mut additions, mut compared) =
                    (output.split(0).map_while(std::io::Result::ok), Vec::new(), 0);
                // Each pair is echoed on a line, and each change is ":mode mode id id status", then its path.
                while let Some(field) = fields.next() {
                    compared += field.iter().filter(|&&byte| byte == b'\n').count();
                    let change = field.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
                    let (Some([_, mode, _, id, status]), Some(name)) =
                        (change.split(|&byte| byte == b' ').collect_array(), fields.next())
                    else {
                        continue;
                    };
                    let mode = u32::from_str_radix(&String::from_utf8_lossy(mode), 8).ok().filter(|_| status != b"D");
                    let path = repo_root.join(&name).ok().and_then(|path| RelPath::new(path.as_bytes()));
                    additions.extend(mode.zip(Oid::from_hex(id)).zip(path).map(|((mode, id), path)| Addition {
                        path,
                        mode,
                        id,
                    }));
                }
                if compared == trees.len() { Ok(additions) } else { Err(git.error("some of its trees are missing")) }
            },
        )
    }

    /// Whether the box can make this blob from the synced file.
    fn is_on_the_box_as(&self, file: &RelPath, id: Oid, repo_root: &RelPath, part: &Part) -> bool {
        let indexed = repo_root.strip_from(file.as_bytes()).and_then(|name| part.repo.tracked().get(name));
        indexed.is_some_and(|entry| entry.id.as_bytes() == id.as_bytes())
            && self.listing.files().get(file).is_some_and(|listed| listed.is_as_indexed)
    }

    /// A path's old content may go if today's rules admit it, and it is tracked or not ignored.
    fn may_send(&self, file: &RelPath) -> bool {
        let Some((folder, known)) = file.ancestors().find_map(|folder| self.folders.get_key_value(&folder)) else {
            return false;
        };
        let (scope, repo) = (&known.scope, &self.repos[&known.scope.repo_root]);
        let is_tracked =
            scope.repo_root.strip_from(file.as_bytes()).is_some_and(|name| repo.tracked().get(name).is_some());
        let is_ignored = || {
            file.ancestors().take_while(|above| above != folder).any(|above| scope.ignores(&above, true, repo))
                || scope.ignores(file, false, repo)
        };
        self.rules.admit(self.rules.judge(file, false), true, || false).is_some() && (is_tracked || !is_ignored())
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
        let then = self.additions(root, part, part.state.head_tree, &[tree]).ok()?;
        let then = then
            .into_iter()
            .filter(|added| ![TREE, IndexEntry::SUBMODULE].contains(&added.mode))
            .map(|added| added.path);
        let tracked = part.repo.tracked().iter().filter(|(_, entry)| !entry.mode.is_submodule()).map(|(name, _)| name);
        let now = tracked.chain(part.repo.staged.iter().flatten().map(Vec::as_slice));
        let unlisted = now.filter(|name| !self.listing.files().contains_key(*name)).filter_map(RelPath::new);
        then.chain(unlisted).all(|path| self.may_send(&path)).then_some(commit)
    }
}
