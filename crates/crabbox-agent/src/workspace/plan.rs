//! What must happen on disk for the workspace to hold a tree.

use std::io::ErrorKind;

use crabbox_tree::{Blob, Draft, Entry, Error, Index, Kind, RelPath, Result, Root, observe_all};
use crabbox_wire::Drift;

use super::folding::{Aliases, collision};

#[derive(Default)]
pub struct Plan {
    /// Changes to the index alone: the disk is already right.
    pub adopted: Vec<(RelPath, Option<Entry>)>,
    pub steps: Vec<Step>,
}

/// A path where the disk is wrong.
pub struct Step {
    pub path: RelPath,
    pub wanted: Option<Blob>,
    pub found: Option<Entry>,
    /// What was found is the box's doing.
    pub drift: Option<Drift>,
}

impl Step {
    pub fn changes_only_the_run_bit(&self) -> bool {
        // A file with another name is replaced instead, since that name may lie outside the workspace.
        self.found.zip(self.wanted).is_some_and(|(found, wanted)| {
            found.digest == Some(wanted.digest)
                && found.stat.kind.is_file()
                && wanted.kind.is_file()
                && !found.stat.linked
        })
    }

    pub fn content(&self) -> Option<Blob> {
        self.wanted.filter(|_| !self.changes_only_the_run_bit())
    }
}

impl Plan {
    pub fn make(root: &Root, index: &Index, draft: &Draft, paths: Vec<RelPath>, delete: bool) -> Result<Self> {
        let (mut plan, mut aliases) = (Self::default(), Aliases::default());
        for (seen, path) in observe_all(root, index, &paths).into_iter().zip(paths) {
            let found = match seen {
                // A file that the box has made unreadable, or keeps writing, is as good as edited.
                Err(error)
                    if matches!(error, Error::Unstable(_)) || error.io_kind() == Some(ErrorKind::PermissionDenied) =>
                {
                    root.cursor().stat(&path)?.map(|stat| Entry { stat, ..Entry::default() })
                }
                seen => seen?,
            };
            let alias = found.filter(|_| index.get(&path).is_none()).and_then(|found| aliases.of(&found, index, root));
            let found = match alias {
                Some(other) if draft.wanted(index, other).is_some() => return collision(&path, other),
                // The other spelling is removed first.
                Some(_) => None,
                None => found,
            };
            plan.decide(index.get(&path).copied(), draft.wanted(index, &path), found, path, delete);
        }
        Ok(plan)
    }

    pub fn content(&self) -> impl Iterator<Item = (&RelPath, Blob)> {
        self.steps.iter().filter_map(|step| Some((&step.path, step.content()?)))
    }

    fn decide(
        &mut self,
        placed: Option<Entry>,
        wanted: Option<Blob>,
        found: Option<Entry>,
        path: RelPath,
        delete: bool,
    ) {
        let found_blob = found.and_then(|found| found.blob());
        let adopted = match (wanted, found) {
            (Some(_), _) if found_blob == wanted => Some(found),
            (Some(_), _) => None,
            (None, found) if placed.is_some() && found.is_none_or(|found| found.stat.kind != Kind::Folder) => {
                // A path that is not deleted stays ours, so that a later sync can delete it and prune its folders.
                (!delete).then_some(Some(Entry::default()))
            }
            (None, _) => Some(None),
        };
        match adopted {
            Some(entry) if entry == placed => {}
            Some(entry) => self.adopted.push((path, entry)),
            None => {
                let drift = match (placed.map(|placed| placed.blob()), found) {
                    (None, Some(_)) => Some(Drift::InTheWay),
                    (Some(Some(_)), None) => Some(Drift::Deleted),
                    (Some(Some(placed)), Some(_)) if found_blob != Some(placed) => Some(Drift::Edited),
                    _ => None,
                };
                self.steps.push(Step { path, wanted, found, drift });
            }
        }
    }
}
