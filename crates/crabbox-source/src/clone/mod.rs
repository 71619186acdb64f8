//! What Git needs on the box: the state of each repository, and the objects that the box lacks for it.

mod history;
mod moves;
mod objects;
mod parcel;
mod refs;
mod state;
mod whole;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use crabbox_tree::{Digest, RelPath};
use crabbox_wire::{Oid, RepoState};
use serde::{Deserialize, Serialize};

use self::history::History;
use self::moves::Moves;
pub use self::objects::Objects;
pub use self::parcel::Parcel;
pub use self::whole::{WholeHistory, WholePack};
use crate::git::Git;
use crate::repo::Repo;
use crate::{Checkout, GitEnvironment, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CloneSettings {
    /// The ref that history goes back to.
    pub base: Option<String>,
    pub seed: Seed,
}

/// How an empty box is filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seed {
    None,
    /// It may fetch files from the origin.
    Origin,
    /// It is sent the whole history, excluded paths included.
    Local,
}

/// Git's state in a checkout, as the box should have it.
#[derive(Default)]
pub struct Snapshot {
    parts: BTreeMap<RelPath, Part>,
    /// The trees that `HEAD` has had lately, one of which a box is likely to hold.
    recent_trees: Vec<Oid>,
    /// The root's history, if it was just read.
    read_ahead: Option<History>,
    /// Ignored paths whose old content a box may have got before they were ignored.
    ignored_leavers: Vec<RelPath>,
}

struct Part {
    repo: Arc<Repo>,
    history: Arc<History>,
    moves: Arc<Moves>,
    hides_renames: bool,
    /// Less `unstaged`, which changes with the files.
    state: RepoState,
    id: Digest,
}

impl Part {
    fn git<'a>(&'a self, environment: &'a GitEnvironment) -> Git<'a> {
        self.repo.git(environment).expect("only repositories have parts")
    }
}

impl Checkout {
    /// Refreshes the listing, and meanwhile reads the history if that has changed.
    pub fn refresh_with_git(&mut self) -> Result<Option<Digest>> {
        let stale = self.snapshot.parts.get(&RelPath::root()).filter(|part| !part.history.is_current());
        let reading = stale.zip(self.settings.clone_as.clone()).map(|(part, settings)| {
            let (repo, environment) = (part.repo.clone(), self.settings.git.clone());
            std::thread::spawn(move || {
                let git = repo.git(&environment).expect("only repositories have parts");
                History::read(git, &repo.config.files, settings.base.as_deref(), settings.seed == Seed::Local)
            })
        });
        self.refresh()?;
        self.snapshot.read_ahead = reading.and_then(|reading| reading.join().ok()?.ok());
        self.git_state()
    }

    /// Brings the snapshot up to date with the last refresh, and returns its id; none if the box gets no repository.
    pub fn git_state(&mut self) -> Result<Option<Digest>> {
        let Some(settings) = self.settings.clone_as.as_ref().filter(|_| !self.settings.directory) else {
            return Ok(None);
        };
        let mut old = std::mem::take(&mut self.snapshot.parts);
        let is_sha256 = self.repos.get(&RelPath::root()).map(|repo| repo.is_sha256());
        // All share one object store on the box.
        for (path, repo) in self.repos.iter().filter(|(_, repo)| Some(repo.is_sha256()) == is_sha256) {
            let Some(git) = repo.git(&self.settings.git) else { continue };
            let earlier = old.remove(path);
            let history = match earlier.as_ref().filter(|part| part.history.is_current()) {
                Some(part) => part.history.clone(),
                None => {
                    let base = settings.base.as_deref().filter(|_| path.is_root());
                    let is_whole = path.is_root() && settings.seed == Seed::Local;
                    let ahead = self.snapshot.read_ahead.take().filter(|_| path.is_root());
                    Arc::new(ahead.map_or_else(|| History::read(git, &repo.config.files, base, is_whole), Ok)?)
                }
            };
            let known = earlier.as_ref().map(|part| part.moves.clone()).unwrap_or_default();
            let same = earlier.filter(|part| Arc::ptr_eq(&part.repo, repo) && Arc::ptr_eq(&part.history, &history));
            let moves =
                if same.is_some() { known } else { Arc::new(Moves::find(git, path, repo, &history, &known.diffs)) };
            // A `.gitignore` decides this too, and may change while Git's own files do not.
            let hides_renames = self.withholds_renamable(&moves);
            let part = same.filter(|part| part.hides_renames == hides_renames).unwrap_or_else(|| {
                let state = state::describe(path, repo, &history, &self.listing, hides_renames);
                let id = Digest::of(&postcard::to_stdvec(&state).expect("a state serializes"));
                Part { repo: repo.clone(), history, moves, hides_renames, state, id }
            });
            self.snapshot.parts.insert(path.clone(), part);
        }
        self.snapshot.ignored_leavers =
            self.snapshot.parts.values().flat_map(|part| self.ignored_leavers(&part.moves)).collect();
        let head_tree = self.snapshot.parts.values().next().and_then(|part| part.state.head_tree);
        let recent = &mut self.snapshot.recent_trees;
        recent.extend(head_tree.filter(|tree| recent.last() != Some(tree)));
        recent.drain(..recent.len().saturating_sub(16));
        let ids: Vec<u8> =
            self.snapshot.parts.values().map(|part| part.id).chain([self.git_scope()]).flat_map(|id| id.0).collect();
        Ok(Some(Digest::of(&ids)))
    }

    /// Names the rules that decide which objects a box may have.
    pub fn git_scope(&self) -> Digest {
        let texts = |lines: &[crate::Line]| lines.iter().map(|line| line.text.clone()).collect::<Vec<_>>();
        let is_whole = self.settings.clone_as.as_ref().is_some_and(|settings| settings.seed == Seed::Local);
        let is_sha256 = self.snapshot.parts.values().next().map(|part| part.repo.is_sha256());
        let rules = (texts(&self.settings.exclude), texts(&self.settings.include), &self.ignore_file.1);
        let scope = (rules, is_whole, is_sha256, &self.snapshot.ignored_leavers);
        Digest::of(&postcard::to_stdvec(&scope).expect("rules serialize"))
    }

    /// Where the box's history ends, in a few words.
    pub fn git_summary(&self) -> Option<String> {
        self.snapshot.parts.get(&RelPath::root()).map(|part| part.history.to_string())
    }

    /// Why the base that the user named cannot be used.
    pub fn git_warning(&self) -> Option<String> {
        self.snapshot.parts.get(&RelPath::root())?.history.warning.clone()
    }

    /// All that `--git-seed-source local` would send, if that is the setting.
    pub fn whole_history(&self) -> Option<&WholeHistory> {
        self.snapshot.parts.get(&RelPath::root())?.history.whole.as_ref()
    }
}
