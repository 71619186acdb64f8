use std::collections::BTreeMap;

use crabbox_tree::{RelPath, Stat, subtree};
use serde::{Deserialize, Serialize};

use crate::rules::Admission;
use crate::{Error, Result};

/// A file that belongs on the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listed {
    pub stat: Stat,
    /// It is untracked, or differs from `HEAD`.
    pub dirty: bool,
    /// It is tracked, and has the content that the index says.
    pub(crate) is_as_indexed: bool,
    pub(crate) admission: Admission,
}

/// Why a tracked path that would belong is not on disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Deleted,
    Hidden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// All that the box will hold.
    pub candidate: Amount,
    /// What is changed, untracked or deleted.
    pub dirty: Amount,
    pub deleted: u64,
}

/// The file set. Its totals follow each change, so that a run need not add them up.
#[derive(Default)]
pub struct Listing {
    files: BTreeMap<RelPath, Listed>,
    absent: BTreeMap<RelPath, Absence>,
    summary: Summary,
}

impl Listing {
    pub fn files(&self) -> &BTreeMap<RelPath, Listed> {
        &self.files
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// The tracked files that a built-in exclude matches, each with that pattern.
    pub fn protected(&self) -> impl Iterator<Item = (&RelPath, &'static str)> {
        self.files.iter().filter_map(|(path, listed)| Some((path, listed.admission.protected_from()?)))
    }

    pub(crate) fn deleted(&self) -> impl Iterator<Item = &RelPath> {
        self.absent.iter().filter(|(_, absence)| **absence == Absence::Deleted).map(|(path, _)| path)
    }

    pub(crate) fn check_nothing_is_hidden(&self) -> Result<()> {
        let hidden = self.absent.iter().filter(|(_, absence)| **absence == Absence::Hidden);
        match self.absent.len() - self.summary.deleted as usize {
            0 => Ok(()),
            count => Err(Error::Hidden { count, first: hidden.take(10).map(|(path, _)| path.clone()).collect() }),
        }
    }

    /// Replaces all that is known at `top` and below it, and says whether any file was or is there.
    pub(crate) fn replace(
        &mut self,
        top: &RelPath,
        files: Vec<(RelPath, Listed)>,
        absent: Vec<(RelPath, Absence)>,
    ) -> bool {
        let mut concerns_files = !files.is_empty();
        if top.is_root() {
            (*self, concerns_files) = (Self::default(), true);
        }
        for listed in remove_subtree(&mut self.files, top) {
            self.count_file(&listed, -1);
            concerns_files = true;
        }
        remove_subtree(&mut self.absent, top).into_iter().for_each(|absence| self.count_absent(absence, -1));
        files.iter().for_each(|(_, listed)| self.count_file(listed, 1));
        absent.iter().for_each(|(_, absence)| self.count_absent(*absence, 1));
        insert_all(&mut self.files, files);
        insert_all(&mut self.absent, absent);
        concerns_files
    }

    fn count_file(&mut self, listed: &Listed, sign: i64) {
        for amount in
            [Some(&mut self.summary.candidate), listed.dirty.then_some(&mut self.summary.dirty)].into_iter().flatten()
        {
            amount.files = amount.files.wrapping_add_signed(sign);
            amount.bytes = amount.bytes.wrapping_add_signed(sign * listed.stat.size as i64);
        }
    }

    fn count_absent(&mut self, absence: Absence, sign: i64) {
        if absence == Absence::Deleted {
            self.summary.deleted = self.summary.deleted.wrapping_add_signed(sign);
            self.summary.dirty.files = self.summary.dirty.files.wrapping_add_signed(sign);
        }
    }
}

pub fn remove_subtree<V>(map: &mut BTreeMap<RelPath, V>, top: &RelPath) -> Vec<V> {
    let paths: Vec<_> = subtree(map, top).map(|(path, _)| path.clone()).collect();
    paths.iter().filter_map(|path| map.remove(path)).collect()
}

/// A map built in one go takes half the memory and a fraction of the time.
pub fn insert_all<V>(map: &mut BTreeMap<RelPath, V>, entries: Vec<(RelPath, V)>) {
    if map.is_empty() { *map = entries.into_iter().collect() } else { map.extend(entries) }
}
