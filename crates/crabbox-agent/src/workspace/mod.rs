//! One workspace, and the sync that brings it to a tree: stage the content, plan, then apply.

mod apply;
mod fill;
mod folding;
mod gather;
mod layout;
mod monitor;
mod plan;
mod read;
mod stage;
mod transaction;

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use crabbox_tree::{Blob, Buckets, Draft, Index, Journal, RelPath, Result, Root, remove_all, sys};
use crabbox_wire::{self as wire, Failure, FailureKind};

pub use self::layout::{Hold, Layout};
use self::monitor::Monitor;
use self::plan::Plan;
pub use self::read::GLOBS;
pub use self::transaction::{Outcome, Transaction};
use crate::Launcher;
use crate::git::Git;

pub struct Workspace {
    pub layout: Layout,
    state: Root,
    root: Root,
    /// What syncs have placed. A path without a digest is ours, but is no part of the tree.
    index: Index,
    journal: Journal,
    monitor: Monitor,
    git: Git,
    notices: Vec<String>,
}

impl Workspace {
    pub fn open(launcher: Launcher, work_root: &Path, wanted: wire::Workspace) -> Result<Self, Failure> {
        let open = || {
            let layout = Layout::at(&work_root.join(&wanted.key));
            let workdir = layout.home.join(layout.create(wanted)?.name);
            if !workdir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_all(&workdir)?;
                crate::setup::forget(&layout)?;
            }
            sys::make_private(&workdir)?;
            let (state, root) = (Root::open(&layout.state)?, Root::open(&workdir)?);
            let (journal, monitor) = (Journal::new(&layout.journal()), Monitor::new(&root));
            Result::Ok(Self {
                layout,
                state,
                root,
                index: Index::default(),
                journal,
                monitor,
                git: Git::new(launcher),
                notices: Vec::new(),
            })
        };
        open().map_err(|error: crabbox_tree::Error| Failure::from(error).of_kind(FailureKind::Remote))
    }

    pub fn workdir(&self) -> &Path {
        self.root.path()
    }

    pub fn is_intact(&self) -> bool {
        self.state.is_in_place() && self.root.is_in_place()
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        let advice = self.monitor.take_advice();
        let advice =
            advice.map(|setting| format!("the box is scanned on every run; raise {setting} there to avoid that"));
        self.notices.drain(..).chain(advice).collect()
    }

    /// Follows file events until `other` is readable, and says whether it was in time.
    pub fn watch_until(&mut self, other: BorrowedFd, timeout: Option<Duration>) -> bool {
        self.monitor.follow_until(&mut self.index, other, timeout)
    }

    /// Learns what the workspace holds, for a run that this agent did not start. No sync changes it under that run.
    pub fn rejoin(&mut self) -> Result<()> {
        self.layout.try_lock()?.map_or(Ok(()), |_lock| self.catch_up())
    }

    /// Looks at what has changed while nobody waits, so that the next run need not.
    pub fn tidy(&mut self) {
        if self.monitor.has_backlog() {
            self.look();
        }
    }

    /// Looks at every file. It gives way as soon as `other` is readable, and says whether it finished.
    pub fn sweep(&mut self, other: BorrowedFd) -> bool {
        let must_stop = || sys::is_readable(other);
        self.monitor.sweep(&self.root, &self.index, must_stop);
        if must_stop() {
            return false;
        }
        self.layout.forget_old_runs();
        self.look();
        true
    }

    fn look(&mut self) {
        if self.is_intact()
            && let Ok(Some(_lock)) = self.layout.try_lock()
        {
            self.git.is_intact(&self.root, true);
            // The next sync meets the same error, and has someone to tell.
            let _ = self
                .catch_up()
                .and_then(|()| self.plan(&Draft::default(), false))
                .and_then(|plan| self.adopt(plan.adopted));
        }
    }

    /// Compacts Git's objects until that is done or `other` is readable.
    pub fn compact(&mut self, other: BorrowedFd) {
        let must_stop = || sys::is_readable(other);
        // The lock is let go between steps, for the sake of other agents.
        while self.is_intact()
            && self.layout.try_lock().is_ok_and(|lock| lock.is_some() && self.git.compact(&self.root, must_stop))
        {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The buckets of what is really on disk, and the content of each that differs from `theirs`.
    pub fn survey(&mut self, _lock: File, theirs: &Buckets) -> Result<(Buckets, Vec<(RelPath, Blob)>)> {
        self.catch_up()?;
        self.monitor.doubt_everything();
        let mut real: std::collections::BTreeMap<_, _> =
            self.index.blobs().map(|(path, blob)| (path.clone(), blob)).collect();
        for step in self.plan(&Draft::default(), false)?.steps {
            match step.found.and_then(|found| found.blob()) {
                Some(blob) => real.insert(step.path, blob),
                None => real.remove(&step.path),
            };
        }
        let ours = Buckets::of(real.iter().map(|(path, blob)| (path, *blob)));
        let differing = ours.differing(theirs);
        Ok((ours, real.into_iter().filter(|(path, _)| differing.contains(path)).collect()))
    }

    /// Learns what other agents have placed.
    fn catch_up(&mut self) -> Result<()> {
        match self.journal.catch_up(&mut self.index)? {
            Some(paths) => self.monitor.suspect(paths),
            None => self.monitor.doubt_everything(),
        }
        Ok(())
    }

    fn plan(&mut self, draft: &Draft, delete: bool) -> Result<Plan> {
        let suspects = self.monitor.suspects(&self.root, &mut self.index);
        let mut paths: Vec<_> =
            draft.paths(&self.index).chain(suspects).chain(self.index.doubtful()).cloned().collect();
        paths.sort();
        paths.dedup();
        let plan = Plan::make(&self.root, &self.index, draft, paths, delete)?;
        self.monitor.keep_suspecting(
            plan.steps.iter().map(|step| step.path.clone()).filter(|path| self.index.get(path).is_some()),
        );
        Ok(plan)
    }

    /// Records what is already right on disk.
    fn adopt(&mut self, updates: Vec<(RelPath, Option<crabbox_tree::Entry>)>) -> Result<()> {
        let paths: Vec<_> = updates.iter().map(|(path, _)| path.clone()).collect();
        // A path that is new to the index may lie in a folder that is not watched yet.
        self.monitor.suspect(paths.iter().filter(|path| self.index.blob(path).is_none()).cloned());
        self.index.set_all(updates);
        if paths.is_empty() { Ok(()) } else { self.journal.save(&self.index, &paths) }
    }
}
