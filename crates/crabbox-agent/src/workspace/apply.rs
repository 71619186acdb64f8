//! Changes the working folder. Whatever the box itself had there is kept aside, never lost.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

use crabbox_tree::{Context, Entry, Kind, RelPath, Result, Root, subtree, sys};
use crabbox_wire::{Applied, Drift};
use rustix::fs;
use rustix::io::Errno;

use super::plan::Step;
use super::stage::{Stage, set_run_bit};
use super::{Workspace, folding};

/// How many drifted paths are reported by name.
const NAMED: usize = 20;

impl Workspace {
    pub(super) fn apply(&mut self, steps: &[Step], stage: &Stage, kept: PathBuf, applied: &mut Applied) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        let (writes, removals): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.wanted.is_some());
        let mut changes = Changes { root: &self.root, kept, applied, folds: folding::folds(&self.state) };

        // What stands in the way is moved before its path is claimed, so that a crash cannot make it ours.
        for step in steps.iter().filter(|step| step.found.is_none_or(|found| found.stat.kind != Kind::Folder)) {
            match step.drift {
                Some(drift) if step.found.is_some() && !step.changes_only_the_run_bit() => {
                    changes.evict(&step.path, drift)?
                }
                Some(drift) if drift != Drift::InTheWay && step.wanted.is_some() => changes.report(&step.path, drift),
                _ => {}
            }
        }
        self.index.set_all(steps.iter().map(|step| (step.path.clone(), Some(Entry::default()))).collect());
        self.journal.save(&self.index, steps.iter().map(|step| &step.path))?;

        let mut cursor = self.root.cursor();
        for step in &removals {
            cursor.remove_file(&step.path)?;
            self.index.set(step.path.clone(), None);
        }
        let above: BTreeSet<_> = removals.iter().flat_map(|step| step.path.ancestors()).collect();
        for folder in above.iter().rev().filter(|folder| !folder.is_root()) {
            if subtree(self.index.entries(), folder).all(|(path, _)| path == folder) {
                // A folder that still holds build output stays.
                let _ = cursor.remove_folder(folder);
            }
        }

        let mut placed = changes.write(&writes, stage)?;
        let now = SystemTime::now();
        placed
            .iter_mut()
            .filter_map(|(_, entry)| entry.as_mut())
            .for_each(|entry| entry.settled = entry.stat.is_settled(now));
        self.index.set_all(placed);
        self.journal.save(&self.index, steps.iter().map(|step| &step.path))?;
        self.monitor.keep_suspecting(std::iter::empty());
        self.monitor.suspect(writes.iter().map(|step| step.path.clone()));
        changes.applied.written += writes.len();
        changes.applied.removed += removals.len();
        Ok(())
    }
}

struct Changes<'a> {
    root: &'a Root,
    kept: PathBuf,
    applied: &'a mut Applied,
    folds: bool,
}

impl Changes<'_> {
    fn write(&mut self, writes: &[&Step], stage: &Stage) -> Result<Vec<(RelPath, Option<Entry>)>> {
        let mut uses = HashMap::<_, usize>::new();
        writes.iter().filter_map(|step| step.content()).for_each(|blob| *uses.entry(blob.digest).or_default() += 1);
        let mut cursor = self.root.cursor();
        let mut placed: Vec<(RelPath, Option<Entry>)> = Vec::with_capacity(writes.len());
        for (step, blob) in writes.iter().filter_map(|step| Some((step, step.wanted?))) {
            let (path, (folder, name)) = (&step.path, step.path.split());
            if step.changes_only_the_run_bit() {
                let file = cursor.open(path)?.ok_or(Errno::NOENT).context("write", path)?;
                set_run_bit(&file, blob.kind == Kind::Executable).context("write", path)?;
            } else {
                if step.found.is_some_and(|found| found.stat.kind == Kind::Folder) {
                    self.evict(path, Drift::InTheWay)?;
                }
                let taken = if self.folds && step.found.is_none() { cursor.stat(path)? } else { None };
                let is_taken = |entry: &Entry| taken.is_some_and(|taken| taken.inode == entry.stat.inode);
                if let Some((other, _)) =
                    taken.and_then(|_| placed.iter().find(|(_, entry)| entry.as_ref().is_some_and(is_taken)))
                {
                    return folding::collision(path, other);
                }
                let folder = cursor.make(folder, |obstacle| self.evict(obstacle, Drift::InTheWay))?;
                let left = uses.entry(blob.digest).and_modify(|left| *left -= 1).or_default();
                stage.place(blob, *left > 0, folder, name).context("write", path)?;
            }
            let stat = cursor.stat(path)?.ok_or(Errno::NOENT).context("write", path)?;
            placed.push((path.clone(), Some(Entry { stat, digest: Some(blob.digest), settled: false })));
        }
        Ok(placed)
    }

    /// Moves a path, if it is there, to the same path in the kept folder.
    fn evict(&mut self, path: &RelPath, drift: Drift) -> Result<()> {
        let (mut cursor, (folder, name)) = (self.root.cursor(), path.split());
        if cursor.stat(path)?.is_none() {
            return Ok(());
        }
        sys::make_private(&self.kept)?;
        let kept = Root::open(&self.kept)?;
        let mut target = kept.cursor();
        let to = target.make(folder, |_| Ok(()))?;
        let from = cursor.enter(folder)?.ok_or(Errno::NOENT).context("move", path)?;
        match fs::renameat(from, name, to, name) {
            // Edited files from inside this folder were kept first.
            Err(Errno::NOTEMPTY | Errno::EXIST) => fs::renameat(from, name, to, [name, b".rest"].concat()),
            moved => moved,
        }
        .context("move", path)?;
        self.applied.kept_in = Some(self.kept.clone().into());
        self.report(path, drift);
        Ok(())
    }

    fn report(&mut self, path: &RelPath, drift: Drift) {
        self.applied.drifted += 1;
        if self.applied.drift.len() < NAMED {
            self.applied.drift.push((path.clone(), drift));
        }
    }
}
