//! Where a refresh must look: what events name, or else what a sweep of stat data finds.

use std::collections::BTreeSet;

use crabbox_tree::{Coverage, RelPath, sweep};

use super::Checkout;
use crate::spelling::names_id;
use crate::walk::{DOT_GIT, GITIGNORE, list};

/// Past this many suspects, one walk of everything is faster than one for each.
const MANY: usize = 2000;

impl Checkout {
    /// Empties the event queue, which must be done often so that it does not overflow.
    pub fn take_events(&mut self) {
        let coverage = self.watcher.drain(|event| {
            if event.written && self.listing.files().contains_key(&event.path) {
                self.written.insert(event.path.clone());
            }
            // These two decide about everything in their folder.
            let governs = [GITIGNORE, DOT_GIT].contains(&event.path.name());
            let is_respelled =
                |folder: &RelPath| self.folders.get(folder).is_some_and(|folder| folder.names_id.is_some());
            let governed = event.path.parent().filter(|folder| governs || is_respelled(folder));
            self.suspects.insert(governed.unwrap_or(event.path));
        });
        self.must_sweep |= coverage == Coverage::Lost;
        if self.suspects.len() > MANY + self.listing.files().len() / 4 {
            self.suspects = [RelPath::root()].into();
        }
    }

    /// Makes the next refresh look wherever stat data has changed, as far as it gets before `must_stop` holds.
    pub fn sweep(&mut self, must_stop: impl Fn() -> bool + Sync) {
        let files = self.listing.files().iter().map(|(path, listed)| (path, &listed.stat));
        let folders = self.folders.iter().map(|(path, folder)| (path, &folder.stat));
        let (files, mut folders) =
            rayon::join(|| sweep(&self.root, files, &must_stop), || sweep(&self.root, folders, &must_stop));
        self.suspects.extend(files);
        for (path, folder) in &self.folders {
            if folder.gitignore.as_ref().is_some_and(|stamp| !stamp.is_proven_fresh()) {
                self.suspects.insert(path.clone());
            } else if !folder.settled {
                folders.push(path.clone());
            }
        }
        for path in folders {
            match self.new_children(&path) {
                Some(children) => self.suspects.extend(children),
                None => drop(self.suspects.insert(path)),
            }
        }
    }

    /// The names in a changed folder that are not listed; none if the folder must be read afresh.
    fn new_children(&mut self, path: &RelPath) -> Option<Vec<RelPath>> {
        let (stat, settled, names) = list(self.root.cursor().enter(path.as_bytes()).ok()??, path).ok()?;
        let has = |wanted: &[u8]| names.iter().any(|(name, _)| name.as_bytes() == wanted);
        let folder = self.folders.get_mut(path)?;
        if (stat.inode, has(GITIGNORE), has(DOT_GIT))
            != (folder.stat.inode, folder.gitignore.is_some(), folder.has_dot_git)
        {
            return None;
        }
        if folder.names_id.is_some_and(|id| id != names_id(&names)) {
            return None;
        }
        // A folder that was removed and made again may have the same inode, but has lost its watch.
        self.watcher.watch(path, self.root.cursor().enter(path.as_bytes()).ok()??);
        (folder.stat, folder.settled) = (stat, settled);
        if folder.names_id.is_some() {
            return Some(Vec::new());
        }
        let children: Vec<_> = names.iter().map(|(name, _)| path.join(name.as_bytes()).ok()).collect::<Option<_>>()?;
        let is_new = |child: &RelPath| !self.listing.files().contains_key(child) && !self.folders.contains_key(child);
        Some(children.into_iter().filter(is_new).collect())
    }

    /// The fewest subtrees that cover the suspects, each in a folder that has been read.
    pub(super) fn tops(&self) -> Vec<RelPath> {
        let in_known_folder = |path: &RelPath| path.is_root() || self.folders.contains_key(path.split().0);
        let climb = |path: &RelPath| std::iter::once(path.clone()).chain(path.ancestors()).find(in_known_folder);
        let tops: BTreeSet<_> = self.suspects.iter().filter_map(climb).collect();
        if tops.len() > MANY + self.listing.files().len() / 4 {
            return vec![RelPath::root()];
        }
        tops.iter().filter(|top| !top.ancestors().any(|folder| tops.contains(&folder))).cloned().collect()
    }
}
