//! Reads folders in parallel, and finds the files that belong.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crabbox_tree::{Context, Digest, Kind, RelPath, Root, Stamp, Stat, Watcher, names_in, open_folder, sys};
use rayon::prelude::*;
use rustix::fs::AtFlags;
use rustix::io::Errno;

use crate::listing::Listed;
use crate::repo::Repo;
use crate::rules::{Rules, Verdict};
use crate::scope::{Ignores, Scope};
use crate::tracked::Tracked;
use crate::{Error, GitEnvironment, Location, Result, spelling};

pub const GITIGNORE: &[u8] = b".gitignore";
pub const DOT_GIT: &[u8] = b".git";

/// A folder that was read. Any of them may gain a file that belongs, so all are watched.
pub struct Folder {
    pub scope: Arc<Scope>,
    pub stat: Stat,
    pub settled: bool,
    pub gitignore: Option<Stamp>,
    pub has_dot_git: bool,
    /// Where names are respelled, one name says nothing by itself, so a change of any means reading the folder again.
    pub names_id: Option<Digest>,
}

pub type Files = Vec<(RelPath, Listed)>;

/// What a walk finds besides files.
#[derive(Default)]
pub struct Finds {
    pub folders: Vec<(RelPath, Folder)>,
    pub repos: Vec<(RelPath, Arc<Repo>)>,
    /// Folders whose `.git` is no repository yet. No event will tell when it becomes one.
    pub half_made: Vec<RelPath>,
}

pub struct Walk<'a> {
    pub root: &'a Root,
    pub rules: &'a Rules,
    pub watcher: &'a Watcher,
    pub repos: &'a BTreeMap<RelPath, Arc<Repo>>,
    pub environment: &'a GitEnvironment,
    pub finds: Mutex<Finds>,
}

/// The folder whose children are being visited.
#[derive(Clone, Copy)]
struct Parent<'a> {
    handle: BorrowedFd<'a>,
    scope: &'a Arc<Scope>,
    repo: &'a Repo,
    tracked: Tracked<'a>,
}

impl Walk<'_> {
    /// The files at `top` and below it, in order. `above` is the scope of its folder, unless it is the root.
    pub fn subtree(&self, top: &RelPath, above: Option<&Arc<Scope>>) -> Result<Files> {
        let mut files = Vec::new();
        let Some(scope) = above else {
            let repo = self.repos[top].clone();
            sys::locked(&self.finds).repos.push((top.clone(), repo.clone()));
            return self.read(self.root.as_fd(), top, Verdict::default(), None, &repo, repo.tracked());
        };
        if let Some(handle) = self.root.cursor().enter(scope.path.as_bytes())? {
            let repo = &self.repos[&scope.repo_root];
            let tracked = repo.tracked().below(scope.repo_root.strip_from(scope.path.as_bytes()).unwrap_or_default());
            self.visit(Parent { handle, scope, repo, tracked }, top.name(), None, &mut files)?;
        }
        Ok(files)
    }

    fn visit(&self, parent: Parent, name: &[u8], is_folder: Option<bool>, files: &mut Files) -> Result<()> {
        let path = parent.scope.path.join(name)?;
        let look = || match rustix::fs::statat(parent.handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => stat.map(|stat| Some(Stat::from(stat))).context("read", &path),
        };
        let early = if is_folder.is_none() { look()? } else { None };
        if is_folder.unwrap_or(early.is_some_and(|stat| stat.kind == Kind::Folder)) {
            files.append(&mut self.enter(parent, &path)?);
            return Ok(());
        }
        let entry = parent.tracked.get(name);
        let verdict = self.rules.step(parent.scope.verdict, &path, false);
        let in_repo = parent.scope.repo_root.strip_from(path.as_bytes()).unwrap_or_default();
        let is_ignored = || parent.scope.ignores(&path, false, parent.repo) || spelling::is_alias(in_repo, parent.repo);
        let Some(admission) = self.rules.admit(verdict, entry.is_some(), is_ignored) else { return Ok(()) };
        let stat = if is_folder.is_none() { early } else { look()? };
        if let Some(stat) = stat.filter(|stat| stat.kind.has_content()) {
            let content = || self.root.cursor().content(&path, stat.kind).ok().flatten();
            let is_as_indexed = entry.is_some_and(|entry| !parent.repo.is_modified(entry, &stat, content));
            let dirty = parent.repo.location.is_some() && (!is_as_indexed || parent.repo.is_staged(in_repo));
            files.push((path, Listed { stat, dirty, is_as_indexed, admission }));
        }
        Ok(())
    }

    fn enter(&self, parent: Parent, path: &RelPath) -> Result<Files> {
        let (name, verdict) = (path.name(), self.rules.step(parent.scope.verdict, path, true));
        let tracked = parent.tracked.below(name);
        let is_submodule = parent.tracked.get(name).is_some_and(|entry| entry.mode.is_submodule());
        let is_ignored = || parent.scope.ignores(path, true, parent.repo);
        if !self.rules.enters(verdict, path, is_submodule || !tracked.is_empty(), is_ignored) {
            return Ok(Files::new());
        }
        let Some(handle) = open_folder(parent.handle, name).context("read", path)? else { return Ok(Files::new()) };
        let may_be_repo =
            is_submodule || (tracked.is_empty() && self.rules.built_in_exclude(verdict).is_none() && !is_ignored());
        let has_dot_git = || rustix::fs::statat(&handle, DOT_GIT, AtFlags::SYMLINK_NOFOLLOW).is_ok();
        // Watching first means that a `.git` which appears just now is either seen here or reported.
        if may_be_repo {
            self.watcher.watch(path, handle.as_fd());
        }
        match (may_be_repo && has_dot_git()).then(|| self.nested_repo(path, parent.repo)).transpose()?.flatten() {
            Some(repo) => self.read(handle.as_fd(), path, verdict, None, &repo, repo.tracked()),
            None => self.read(handle.as_fd(), path, verdict, Some(parent.scope.clone()), parent.repo, tracked),
        }
    }

    fn nested_repo(&self, path: &RelPath, outer: &Repo) -> Result<Option<Arc<Repo>>> {
        let Some(location) = Location::at(&self.root.path_of(path)) else {
            sys::locked(&self.finds).half_made.push(path.clone());
            return Ok(None);
        };
        if outer.location.is_none() {
            return Err(Error::NestedRepository(path.clone()));
        }
        let known = self.repos.get(path).filter(|repo| repo.location.as_ref() == Some(&location) && repo.is_current());
        self.watcher.wake_on(&location.git_dir);
        let repo = known.cloned().map_or_else(|| Repo::load(location, self.environment).map(Arc::new), Ok)?;
        sys::locked(&self.finds).repos.push((path.clone(), repo.clone()));
        Ok(Some(repo))
    }

    fn read(
        &self,
        handle: BorrowedFd,
        path: &RelPath,
        verdict: Verdict,
        outer: Option<Arc<Scope>>,
        repo: &Repo,
        tracked: Tracked,
    ) -> Result<Files> {
        self.watcher.watch(path, handle);
        let (stat, settled, mut names) = list(handle, path)?;
        let names_id = repo.respells.then(|| spelling::names_id(&names));
        if repo.respells {
            spelling::respell(&mut names, handle, tracked, repo);
        }
        // Git's order, in which a folder sorts as its name and a slash.
        names.sort_unstable_by(|a, b| {
            let shared = a.0.count_bytes().min(b.0.count_bytes());
            let key = |(name, is_folder): &(CString, Option<bool>)| {
                name.as_bytes().get(shared).copied().or((*is_folder == Some(true)).then_some(b'/'))
            };
            a.0.as_bytes()[..shared].cmp(&b.0.as_bytes()[..shared]).then_with(|| key(a).cmp(&key(b)))
        });
        let has = |wanted: &[u8]| names.iter().any(|(name, _)| name.as_bytes() == wanted);
        let (gitignore, ignores) = if has(GITIGNORE) { self.gitignore(path)? } else { Default::default() };
        let scope = Arc::new(Scope::new(path.clone(), verdict, outer, ignores));
        let folder = Folder { scope: scope.clone(), stat, settled, gitignore, has_dot_git: has(DOT_GIT), names_id };
        sys::locked(&self.finds).folders.push((path.clone(), folder));

        let parent = Parent { handle, scope: &scope, repo, tracked };
        let visit = |mut files: Files, (name, is_folder): &(CString, Option<bool>)| {
            self.visit(parent, name.as_bytes(), *is_folder, &mut files).map(|()| files)
        };
        if names.len() < 512 && names.iter().all(|(_, is_folder)| *is_folder == Some(false)) {
            return names.iter().try_fold(Files::with_capacity(names.len()), visit);
        }
        names.par_iter().try_fold(Files::new, visit).try_reduce(Files::new, |mut left, mut right| {
            left.append(&mut right);
            Ok(left)
        })
    }

    fn gitignore(&self, folder: &RelPath) -> Result<(Option<Stamp>, Ignores)> {
        let path = folder.join(GITIGNORE)?;
        let stamp = Stamp::take(&self.root.path_of(&path));
        let mut ignores = Ignores::default();
        // Like Git, this does not follow a symlink.
        if stamp.stat().is_some_and(|stat| stat.kind.is_file()) {
            ignores.extend(&self.root.cursor().read(&path)?.unwrap_or_default());
        }
        Ok((Some(stamp), ignores))
    }
}

pub type Names = Vec<(CString, Option<bool>)>;

/// A folder's stat data, whether any later change to its names will show in that, and its names.
pub fn list(handle: BorrowedFd, path: &RelPath) -> Result<(Stat, bool, Names)> {
    let now = SystemTime::now();
    let stat = Stat::from(rustix::fs::fstat(handle).context("read", path)?);
    Ok((stat, stat.is_settled(now), names_in(handle).context("read", path)?))
}
