//! All recorded runs: those in the database, and those still in journals.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use crabbox_tree::{Context, sys};

use crate::database::Database;
use crate::folder::{self, Folder};
use crate::journal::Journal;
use crate::{Error, Filter, Limits, Log, Record, Result, Run};

/// How long a reader, and a run that has just ended, wait for a locked database.
const READER_PATIENCE: Duration = Duration::from_secs(2);
const RUN_PATIENCE: Duration = Duration::from_millis(250);
/// While the database cannot be written, only this many journals wait for it.
const MAX_JOURNALS: usize = 256;
/// What a small log takes on disk.
const BLOCK: u64 = 4096;

/// Trouble with the database hides only the runs that are in it.
pub struct Store {
    folder: Folder,
    database: Option<Database>,
    /// Oldest first.
    journals: Vec<Journal>,
    trouble: Option<Error>,
}

impl Store {
    pub fn open(folder: &Path) -> Self {
        Self::with_limits(folder, Limits::default())
    }

    pub fn with_limits(folder: &Path, limits: Limits) -> Self {
        Self::load(Folder(folder.into()), limits, READER_PATIENCE)
    }

    pub(crate) fn fold_after_a_run(folder: Folder) -> Result<()> {
        Self::load(folder, Limits::default(), RUN_PATIENCE).trouble.map_or(Ok(()), Err)
    }

    /// The first thing that has gone wrong, if any has.
    pub fn trouble(&self) -> Option<&Error> {
        self.trouble.as_ref()
    }

    /// Newest first.
    pub fn history(&mut self, filter: &Filter, limit: usize) -> Vec<Run> {
        let enough = limit.saturating_add(self.journals.len());
        let mut runs = self.ask(|database| database.runs(filter, enough));
        let in_journals = self.journals.iter().map(|journal| &journal.record.run);
        runs.retain(|run| in_journals.clone().all(|newer| newer.id != run.id));
        runs.extend(in_journals.filter(|run| filter.admits(run)).cloned());
        runs.sort_by_key(|run| Reverse(run.started_at));
        runs.truncate(limit);
        runs
    }

    pub fn record(&mut self, id: &str) -> Option<Record> {
        let in_journal = self.journals.iter().find(|journal| journal.record.run.id == id);
        in_journal.map(|journal| journal.record.clone()).or_else(|| self.ask(|database| database.record(id)))
    }

    /// Empty if it has made room for newer ones.
    pub fn log(&self, run: &Run) -> Result<Log> {
        let path = self.folder.log(&run.id);
        Ok(Log(folder::or_absent(fs::read(&path)).context("read", path.display())?))
    }

    fn load(folder: Folder, limits: Limits, patience: Duration) -> Self {
        let mut store = Self { folder, database: None, journals: Vec::new(), trouble: None };
        // Whoever holds this lock is folding already.
        let turn = File::open(&store.folder.0).ok().filter(|folder| folder.try_lock().is_ok());
        let attempt = |store: &mut Self| store.read_and_fold(turn.is_some(), limits, patience);
        if let Err(error) = attempt(&mut store)
            && (!store.note(error) || attempt(&mut store).is_err())
            && turn.is_some()
        {
            store.shed_journals();
        }
        store
    }

    fn read_and_fold(&mut self, may_fold: bool, limits: Limits, patience: Duration) -> Result<()> {
        // Journals are read first: one that is folded meanwhile is then found in the database.
        self.journals = folder::list(&self.folder.journals())?.into_iter().filter_map(Journal::read).collect();
        self.journals.sort_by_key(|journal| journal.record.run.started_at);
        let path = self.folder.database();
        if !path.exists() {
            if !may_fold {
                return Ok(());
            }
            sys::append_private(&path)?;
        }
        let database = self.database.insert(Database::open(&path, patience)?);
        let log_bytes =
            |run: &Run| fs::metadata(self.folder.log(&run.id)).map_or(0, |log| log.len().next_multiple_of(BLOCK));
        let ended = self.journals.iter().filter(|journal| may_fold && !journal.is_live);
        let records: Vec<_> = ended.map(|Journal { record, .. }| (record, log_bytes(&record.run) as u32)).collect();
        if !records.is_empty() {
            let spare_logs = database.add(&records, limits)?.into_iter().map(|run| self.folder.log(&run));
            let folded = self.journals.extract_if(.., |journal| !journal.is_live).map(|journal| journal.path);
            folded.chain(spare_logs).for_each(|path| drop(fs::remove_file(path)));
        }
        Ok(())
    }

    fn ask<T: Default>(&mut self, question: impl FnOnce(&mut Database) -> Result<T>) -> T {
        let answer = self.database.as_mut().map_or_else(|| Ok(T::default()), question);
        answer.map_err(|error| self.note(error)).unwrap_or_default()
    }

    /// Says whether the database was damaged, and has been moved out of the way.
    fn note(&mut self, error: Error) -> bool {
        let aside = self.folder.database().with_extension("damaged");
        let is_set_aside = error.is_damage() && fs::rename(self.folder.database(), &aside).is_ok();
        if is_set_aside {
            self.database = None;
            // Nothing would ever remove the logs of the runs that were in it.
            let is_known = |log: &Path| log.file_name().is_some_and(|name| self.folder.journals().join(name).exists());
            let logs = folder::list(&self.folder.logs()).unwrap_or_default();
            logs.into_iter().filter(|log| !is_known(log)).for_each(|log| drop(fs::remove_file(log)));
        }
        self.trouble.get_or_insert(if is_set_aside { Error::SetAside(aside) } else { error });
        is_set_aside
    }

    fn shed_journals(&mut self) {
        let spare = self.journals.len().saturating_sub(MAX_JOURNALS);
        for journal in self.journals.extract_if(..spare, |journal| !journal.is_live) {
            let _ = (fs::remove_file(self.folder.log(&journal.record.run.id)), fs::remove_file(journal.path));
        }
    }
}
