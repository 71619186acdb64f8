//! Writes one run down as it happens.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crabbox_secrets::Masker;
use crabbox_tree::{Context, sys};
use jiff::Timestamp;

use crate::folder::Folder;
use crate::log::{Chunk, HALF, Tail};
use crate::{Error, Event, Log, Record, Result, Run, Secrets, Store, Stream, journal};

/// Every run that brings the journals to a multiple of this folds them, so that a reader never has many to read.
const FOLD_AT: usize = 64;
/// Each chunk becomes an event, and a coordinator limits their size.
const MAX_CHUNK: usize = 64 << 10;

/// It touches no file until [`Self::flush`] or the first output. A failure to write is kept for [`Self::finish`], and
/// the log and the events stay whole in memory regardless.
pub struct Recorder {
    /// The caller keeps secrets out of this.
    pub run: Run,
    events: Vec<Event>,
    secrets: Secrets,
    maskers: [Masker; 2],
    log: Log,
    tail: Tail,
    /// Output goes to the tail from here on.
    is_past_half: bool,
    disk: Option<Disk>,
    queued: Option<Disk>,
    trouble: Option<Error>,
}

struct Disk {
    folder: Folder,
    journal: Option<File>,
    log: Option<File>,
    events_written: usize,
    log_written: usize,
    /// Chunks after one that is half written could not be told apart.
    is_log_cut: bool,
}

impl Recorder {
    /// With no folder, nothing is written.
    pub fn new(folder: Option<PathBuf>, run: Run, secrets: Secrets) -> Self {
        Self::resume(folder, Record { run, events: Vec::new() }, secrets)
    }

    /// Takes up a run that an earlier client left. Its log starts again.
    pub fn resume(folder: Option<PathBuf>, Record { run, events }: Record, secrets: Secrets) -> Self {
        Self {
            run: Run { log_bytes: 0, ..run },
            events,
            secrets,
            maskers: Default::default(),
            log: Log::default(),
            tail: Tail::default(),
            is_past_half: false,
            disk: folder.map(Disk::new),
            queued: None,
            trouble: None,
        }
    }

    /// Also writes the run to the [`Queue`](crate::Queue) in this folder.
    pub fn queue_in(&mut self, folder: PathBuf) {
        self.queued = Some(Disk::new(folder));
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// It is whole once [`Self::end_output`] has been called.
    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn event(&mut self, kind: &str, phase: &str, message: &str) -> &mut Event {
        let (now, phase, message) = (Timestamp::now(), self.secrets.mask(phase), self.secrets.mask(message));
        self.run.phase.clone_from(&phase);
        let seq = self.next_seq(now);
        self.events.push_mut(Event { seq, kind: kind.into(), phase, message, created_at: now, ..Event::default() })
    }

    pub fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.run.log_bytes += bytes.len() as u64;
        let chunk = Chunk { stream, seq: 0, at: Timestamp::now(), bytes };
        if self.is_past_half {
            return self.tail.push(chunk);
        }
        self.mask_and_keep(chunk, false);
        self.is_past_half = self.log.0.len() >= HALF;
        self.flush();
    }

    pub fn end_output(&mut self) {
        let tail = std::mem::take(&mut self.tail);
        let (left_out, chunks) = tail.last_half();
        if let Some(first) = chunks.first().filter(|_| left_out > 0) {
            let note = format!("\n[crabbox: {left_out} bytes of output are left out here]\n");
            self.keep(Chunk { stream: Stream::Gap, bytes: note.as_bytes(), ..*first });
            self.maskers = std::array::from_fn(|_| Masker::after_gap(&self.secrets));
            self.run.log_truncated = true;
        }
        chunks.into_iter().for_each(|chunk| self.mask_and_keep(chunk, false));
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.mask_and_keep(Chunk { stream, seq: 0, at: Timestamp::now(), bytes: &[] }, true);
        }
    }

    /// Lets readers see what has happened so far.
    pub fn flush(&mut self) {
        self.write(false);
    }

    /// The run is in the history when this returns. An error is worth one warning, and no more.
    pub fn finish(mut self) -> Result<()> {
        self.end_output();
        self.write(true);
        let is_due = |folder: &Folder| std::fs::read_dir(folder.journals()).is_ok_and(|all| all.count() % FOLD_AT == 0);
        // Closing the journal unlocks it, so that it is folded with the others.
        let folder = self.disk.map(|disk| disk.folder).filter(is_due);
        let folded = folder.map_or(Ok(()), Store::fold_after_a_run);
        self.trouble.map_or(folded, Err)
    }

    fn next_seq(&mut self, at: Timestamp) -> u64 {
        self.run.last_event_at = Some(at);
        self.run.event_count += 1;
        self.run.event_count
    }

    fn mask_and_keep(&mut self, chunk: Chunk, is_last: bool) {
        let masked =
            self.maskers[usize::from(chunk.stream != Stream::Stdout)].push(&self.secrets, chunk.bytes, is_last);
        if !masked.is_empty() {
            self.keep(Chunk { bytes: &masked, ..chunk });
        }
    }

    fn keep(&mut self, chunk: Chunk) {
        for bytes in chunk.bytes.chunks(MAX_CHUNK) {
            let seq = self.next_seq(chunk.at);
            self.log.push(Chunk { seq, bytes, ..chunk });
        }
    }

    fn write(&mut self, is_last: bool) {
        for disk in self.disk.iter_mut().chain(&mut self.queued) {
            if let Err(error) = disk.write(&self.run, &self.events, &self.log, is_last) {
                self.trouble.get_or_insert(error);
            }
        }
    }
}

impl Disk {
    fn new(folder: PathBuf) -> Self {
        Self { folder: Folder(folder), journal: None, log: None, events_written: 0, log_written: 0, is_log_cut: false }
    }

    fn write(&mut self, run: &Run, events: &[Event], log: &Log, is_last: bool) -> Result<()> {
        let lines = journal::lines(&events[self.events_written..], (is_last || self.journal.is_none()).then_some(run));
        let path = |folder: &Folder| folder.journal(&run.id);
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => {
                let journal = sys::append_private(&path(&self.folder))?;
                journal.lock().context("lock", path(&self.folder).display())?;
                self.journal.insert(journal)
            }
        };
        self.events_written = events.len();
        journal.write_all(&lines).context("write", path(&self.folder).display())?;

        let new = &log.0[std::mem::replace(&mut self.log_written, log.0.len())..];
        if !new.is_empty() && !self.is_log_cut {
            self.is_log_cut = true;
            let path = self.folder.log(&run.id);
            let file = match &mut self.log {
                Some(file) => file,
                None => self.log.insert(sys::append_private(&path)?),
            };
            file.write_all(new).context("write", path.display())?;
            self.is_log_cut = false;
        }
        Ok(())
    }
}
