//! A checkout's file set, kept current by looking only where something may have changed.

mod admits;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use crabbox_tree::{Context, RelPath, Root, Stamp, Watcher, subtree};
use gix_index::entry::Flags;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::clone::Snapshot;
use crate::listing::{Absence, insert_all, remove_subtree};
use crate::repo::Repo;
use crate::rules::{IGNORE_FILE, Rules};
use crate::walk::{Files, Finds, Folder, Walk};
use crate::{CloneSettings, Error, GitEnvironment, Line, Listing, Location, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The root is a plain directory, not a Git checkout.
    pub directory: bool,
    pub exclude: Vec<Line>,
    pub include: Vec<Line>,
    pub extra: Vec<Line>,
    pub git: GitEnvironment,
    /// None gives the box no repository.
    pub clone_as: Option<CloneSettings>,
    /// Follow file events. Otherwise each refresh compares every file's stat data.
    pub watch: bool,
}

pub struct Checkout {
    pub(crate) root: Root,
    pub(crate) settings: Settings,
    pub(crate) rules: Rules,
    /// The root's `.crabboxignore` as it was read.
    pub(crate) ignore_file: (Stamp, Vec<u8>),
    watcher: Watcher,
    pub(crate) repos: BTreeMap<RelPath, Arc<Repo>>,
    pub(crate) folders: BTreeMap<RelPath, Folder>,
    pub(crate) listing: Listing,
    /// Where the next refresh must look. A folder stands for everything in it.
    suspects: BTreeSet<RelPath>,
    must_sweep: bool,
    pub(crate) snapshot: Snapshot,
    changed: BTreeSet<RelPath>,
    written: BTreeSet<RelPath>,
}

impl Checkout {
    /// The listing is empty until the first [`refresh`](Self::refresh).
    pub fn open(root: &Path, settings: Settings) -> Result<Self> {
        if root.join(".jj").is_dir() && !root.join(".git").exists() {
            return Err(Error::Jujutsu);
        }
        let ignore_file = read_ignore_file(root)?;
        Ok(Self {
            root: Root::open(root)?,
            rules: Rules::new(&settings, &ignore_file.1)?,
            watcher: if settings.watch { Watcher::new(root) } else { Watcher::off() },
            settings,
            ignore_file,
            repos: BTreeMap::new(),
            folders: BTreeMap::new(),
            listing: Listing::default(),
            suspects: [RelPath::root()].into(),
            must_sweep: false,
            snapshot: Snapshot::default(),
            changed: BTreeSet::new(),
            written: BTreeSet::new(),
        })
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    /// A name for the working folder on the box: the origin's, else the root's.
    pub fn name(&mut self) -> Result<OsString> {
        self.reload_repos()?;
        let names = [self.repos[&RelPath::root()].origin_name(), self.root.path().file_name()];
        let is_plain =
            |name: &&std::ffi::OsStr| !name.is_empty() && ![".", "..", ".crabbox"].iter().any(|bad| name == bad);
        Ok(names.into_iter().flatten().find(is_plain).unwrap_or("checkout".as_ref()).to_owned())
    }

    /// Polls as readable when a refresh has something to do.
    pub fn readiness(&self) -> Option<Arc<OwnedFd>> {
        self.watcher.readiness()
    }

    /// Whether events tell of every change.
    pub fn is_watched(&self) -> bool {
        self.watcher.is_whole()
    }

    /// The kernel setting that kept folders from being watched, once.
    pub fn take_advice(&mut self) -> Option<&'static str> {
        self.watcher.take_advice()
    }

    /// Makes the next refresh look at these paths, whether or not an event names them.
    pub fn suspect(&mut self, paths: impl IntoIterator<Item = RelPath>) {
        self.suspects.extend(paths);
    }

    /// Makes the next refresh compare every file's stat data.
    pub fn suspect_everything(&mut self) {
        self.must_sweep = true;
    }

    /// Where the listing may have changed since this was last called, and which files were written meanwhile.
    pub fn take_changes(&mut self) -> (BTreeSet<RelPath>, BTreeSet<RelPath>) {
        (std::mem::take(&mut self.changed), std::mem::take(&mut self.written))
    }

    /// Brings the listing up to this moment. After an error, the next call tries the same places again.
    pub fn refresh(&mut self) -> Result<()> {
        self.take_events();
        self.reload_rules()?;
        self.reload_repos()?;
        if std::mem::take(&mut self.must_sweep) && !self.suspects.contains(&RelPath::root()) {
            self.sweep(|| false);
        }
        let tops = self.tops();
        let walked: Vec<_> = tops.par_iter().with_min_len(8).map(|top| self.walk(top)).collect::<Result<_>>()?;
        self.suspects.clear();
        let mut lost_folders = false;
        for (top, (files, finds)) in tops.into_iter().zip(walked) {
            lost_folders |= !remove_subtree(&mut self.folders, &top).is_empty();
            insert_all(&mut self.folders, finds.folders);
            remove_subtree(&mut self.repos, &top);
            self.repos.extend(finds.repos);
            self.suspects.extend(finds.half_made);
            let absent = self.absent(&top, &files);
            if self.listing.replace(&top, files, absent) {
                self.changed.insert(top);
            }
        }
        if lost_folders {
            self.watcher.retain(|folder| self.folders.contains_key(folder));
        }
        self.listing.check_nothing_is_hidden()
    }

    fn walk(&self, top: &RelPath) -> Result<(Files, Finds)> {
        let Self { root, rules, watcher, repos, .. } = self;
        let walk = Walk { root, rules, watcher, repos, environment: &self.settings.git, finds: Default::default() };
        let mut files = walk.subtree(top, top.parent().map(|folder| &self.folders[&folder].scope))?;
        // Where a file system does not say which names are folders, the walk cannot sort them.
        files.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok((files, walk.finds.into_inner().expect("a walk does not panic")))
    }

    /// The paths at or below `top` that Git has, that the rules admit, and that are not among `files`.
    fn absent(&self, top: &RelPath, files: &Files) -> Vec<(RelPath, Absence)> {
        let outer = top.ancestors().find_map(|folder| self.repos.get_key_value(&folder));
        let mut absent = Vec::new();
        for (repo_root, repo) in outer.into_iter().chain(subtree(&self.repos, top)) {
            let inside = repo_root.strip_from(top.as_bytes()).unwrap_or_default();
            let is_inside =
                |path: &[u8]| inside.is_empty() || matches!(path.strip_prefix(inside), Some([] | [b'/', ..]));
            let exact = repo.tracked().get(inside).map(|entry| (inside, entry));
            let tracked = exact.into_iter().chain(repo.tracked().below(inside).iter());
            let tracked = tracked.filter(|(_, entry)| !entry.mode.is_submodule());
            let tracked = tracked.map(|(path, entry)| (path, entry.flags.contains(Flags::SKIP_WORKTREE)));
            let staged = repo
                .staged
                .iter()
                .flat_map(|staged| staged.range(inside.to_vec()..).take_while(|path| path.starts_with(inside)));
            let removed = staged
                .filter(|path| is_inside(path) && repo.tracked().get(path).is_none())
                .map(|path| (&path[..], false));
            let present = files.iter().filter_map(|(path, _)| repo_root.strip_from(path.as_bytes()));
            let known = tracked.merge(removed).dedup().merge_join_by(present, |(known, _), present| known.cmp(present));
            absent.extend(known.filter_map(|pair| {
                let (path, skipped) = pair.just_left()?;
                // A sparse index has one entry for a whole hidden folder.
                let (path, is_folder) = path.strip_suffix(b"/").map_or((path, false), |folder| (folder, true));
                let path = repo_root.join_checked(path)?;
                let verdict = self.rules.judge(&path, is_folder);
                let belongs = match is_folder {
                    true => self.rules.enters(verdict, &path, true, || false),
                    false => self.rules.admit(verdict, true, || false).is_some(),
                };
                belongs.then_some((path, if skipped { Absence::Hidden } else { Absence::Deleted }))
            }));
        }
        absent.sort_by(|(a, _), (b, _)| a.cmp(b));
        absent.dedup_by(|(a, _), (b, _)| a == b);
        absent
    }

    fn reload_rules(&mut self) -> Result<()> {
        if !self.ignore_file.0.is_proven_fresh() {
            let (stamp, text) = read_ignore_file(self.root.path())?;
            if text != self.ignore_file.1 {
                self.rules = Rules::new(&self.settings, &text)?;
                self.suspects.insert(RelPath::root());
            }
            self.ignore_file = (stamp, text);
        }
        Ok(())
    }

    fn reload_repos(&mut self) -> Result<()> {
        let stale = self.repos.iter().filter(|(_, repo)| !repo.is_current()).map(|(path, _)| path.clone());
        for path in stale.chain(self.repos.is_empty().then(RelPath::root)).collect_vec() {
            let folder = self.root.path_of(&path);
            let repo = match Location::at(&folder) {
                _ if self.settings.directory => Repo::none(),
                Some(location) => {
                    self.watcher.wake_on(&location.git_dir);
                    Repo::load(location, &self.settings.git)?
                }
                None if path.is_root() => return Err(Error::NoCheckout(folder)),
                None => {
                    self.suspects.insert(path);
                    continue;
                }
            };
            match self.repos.get(&path).and_then(|old| old.changes_in(&repo)) {
                Some(changed) => {
                    let paths = changed.into_iter().map(|name| name.strip_suffix(b"/").unwrap_or(name));
                    self.suspects.extend(paths.filter_map(|name| path.join_checked(name)));
                }
                None => drop(self.suspects.insert(path.clone())),
            }
            self.repos.insert(path, Arc::new(repo));
        }
        Ok(())
    }
}

fn read_ignore_file(root: &Path) -> Result<(Stamp, Vec<u8>)> {
    let path = root.join(IGNORE_FILE);
    let stamp = Stamp::take(&path);
    match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((stamp, Vec::new())),
        text => Ok((stamp, text.context("read", IGNORE_FILE)?)),
    }
}
