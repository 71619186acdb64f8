//! Runs that wait to be sent somewhere. A [`Recorder`](crate::Recorder) writes them as it writes the history, but
//! nothing folds or prunes them: they stay until their reader removes them.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::folder::{self, Folder};
use crate::journal::Journal;
use crate::{Event, Log, Record, Run, State};

pub struct Queue(Folder);

/// A run's files. They only grow, so a run that has changed has other `bytes`.
pub struct Entry {
    pub id: String,
    pub bytes: u64,
    pub written_at: SystemTime,
}

pub struct Queued {
    pub record: Record,
    /// A client is still writing it.
    pub is_live: bool,
}

impl Queue {
    pub fn new(folder: PathBuf) -> Self {
        Self(Folder(folder))
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        let entry = |path: PathBuf| {
            let (id, journal) = (path.file_name()?.to_str()?.to_owned(), path.metadata().ok()?);
            let bytes = journal.len() + self.0.log(&id).metadata().map_or(0, |log| log.len());
            Some(Entry { id, bytes, written_at: journal.modified().ok()? })
        };
        let mut entries: Vec<_> = folder::list(&self.0.journals()).into_iter().flatten().filter_map(entry).collect();
        entries.sort_by_key(|entry| entry.written_at);
        entries
    }

    pub fn get(&self, id: &str) -> Option<Queued> {
        Journal::read(self.0.journal(id)).map(|Journal { record, is_live, .. }| Queued { record, is_live })
    }

    pub fn log(&self, id: &str) -> Log {
        Log(fs::read(self.0.log(id)).unwrap_or_default())
    }

    /// The run so far, with its events and its output numbered from 1. A later call only adds events.
    pub fn sequence(&self, Queued { record: Record { mut run, events }, is_live }: Queued) -> (Run, Vec<Event>) {
        let mut events = self.log(&run.id).merge_with(events);
        if is_live {
            // The two files are not written in one step, so neither a gap nor the end is final yet.
            events.truncate(events.iter().zip(1..).take_while(|(event, seq)| event.seq == *seq).count());
            (run.state, run.exit_code, run.ended_at) = (State::Running, None, None);
        }
        // A full disk leaves gaps.
        events.iter_mut().zip(1..).for_each(|(event, seq)| event.seq = seq);
        (run.event_count, run.last_event_at) = (events.len() as u64, events.last().map(|event| event.created_at));
        if run.exit_code.is_none() {
            run.log_bytes = events.iter().map(|event| event.data.len() as u64).sum();
        }
        if run.state != State::Running {
            run.ended_at = run.ended_at.or(run.last_event_at);
        }
        (run, events)
    }

    pub fn remove(&self, id: &str) {
        let _ = (fs::remove_file(self.0.journal(id)), fs::remove_file(self.0.log(id)));
    }
}
