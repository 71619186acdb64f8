//! The runs that wait for one coordinator, from one user.
//!
//! ```text
//! <state>/outbox/<digest of the URL>/<digest of the credentials>/
//!     journals/<run>, logs/<run>   written by the run; the folder is locked by whoever is sending
//!     cursors/<run>                how far a coordinator that numbers events itself has got
//!     uploader                     locked while the background uploader lives
//!     refused                      the credentials do not work, so others for this URL may send these runs
//!     dropped                      why a run was last given up
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crabbox_api::Run;
use crabbox_records::{Entry, Queue};
use crabbox_tree::{Digest, sys};

use crate::Credentials;
use crate::plain::Cursor;

const MAX_RUNS: usize = 1000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, PartialEq)]
pub struct Outbox(PathBuf);

impl Outbox {
    pub fn of(state: &Path, Credentials { url, token, headers, .. }: &Credentials) -> Self {
        let who = serde_json::to_vec(&(token, headers)).expect("credentials serialize");
        Self(state.join("outbox").join(Digest::of(url.as_bytes()).short()).join(Digest::of(&who).short()))
    }

    /// For any coordinator, from any user.
    pub fn all(state: &Path) -> impl Iterator<Item = Self> + use<> {
        children(&state.join("outbox")).flat_map(|coordinator| children(&coordinator)).map(Self)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn queue(&self) -> Queue {
        Queue::new(self.0.clone())
    }

    /// Each run that has not been sent in full, with the coordinator's own id for it if it gave one.
    pub fn waiting(&self) -> Vec<(Run, Option<String>)> {
        let of = |outbox: Self| {
            let (queue, alias) = (outbox.queue(), |id: &str| Cursor::read(&outbox.cursor(id)).map(|it| it.remote_id));
            let run = |Entry { id, .. }| Some((queue.get(&id)?.record.run, alias(&id)));
            queue.entries().into_iter().filter_map(run).collect::<Vec<_>>()
        };
        self.with_adopted().into_iter().flat_map(of).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.with_adopted().iter().all(|outbox| outbox.queue().entries().is_empty())
    }

    /// The place of the background uploader, unless there is one. It is taken for as long as the file stays open.
    pub fn vacancy(&self) -> std::io::Result<Option<File>> {
        let file = sys::append_private(&self.0.join("uploader")).map_err(std::io::Error::other)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            locked => Ok(locked.map(|()| Some(file))?),
        }
    }

    /// Ends the uploader, which forgets its token. The runs wait for the next login.
    pub fn retire(&self) {
        if fs::remove_file(self.0.join("uploader")).is_ok() || !self.queue().entries().is_empty() {
            self.set_refused(true);
        }
    }

    pub fn is_refused(&self) -> bool {
        self.0.join("refused").exists()
    }

    pub fn set_refused(&self, is_refused: bool) {
        let path = self.0.join("refused");
        let _ = if is_refused { fs::write(path, "") } else { fs::remove_file(path) };
    }

    /// Why a run was last given up, if that was lately.
    pub fn last_drop(&self) -> Option<String> {
        let path = self.0.join("dropped");
        (path.metadata().ok()?.modified().ok()?.elapsed().ok()? < MAX_AGE).then(|| fs::read_to_string(path).ok())?
    }

    /// Gives up the oldest runs until the rest are within the limits, and returns the rest.
    pub fn prune(&self) -> Vec<Entry> {
        let (queue, mut entries) = (self.queue(), self.queue().entries());
        let (mut runs, mut bytes) = (entries.len(), entries.iter().map(|entry| entry.bytes).sum::<u64>());
        entries.retain(|entry| {
            let is_old = entry.written_at.elapsed().is_ok_and(|age| age > MAX_AGE);
            let goes = (is_old || runs > MAX_RUNS || bytes > MAX_BYTES)
                && queue.get(&entry.id).is_none_or(|queued| !queued.is_live);
            if goes {
                (runs, bytes) = (runs - 1, bytes - entry.bytes);
                self.give_up(&entry.id, "at most 1,000 runs and 256 MiB wait, for at most 7 days");
            }
            !goes
        });
        entries
    }

    /// This, and those of the same coordinator whose own credentials do not work.
    pub(crate) fn with_adopted(&self) -> Vec<Self> {
        let siblings = self.0.parent().into_iter().flat_map(children).map(Self);
        siblings.filter(|other| other != self && other.is_refused()).chain([self.clone()]).collect()
    }

    /// None while another process is sending.
    pub(crate) fn take_turn(&self) -> Option<File> {
        File::open(self.0.join("journals")).ok().filter(|folder| folder.try_lock().is_ok())
    }

    pub(crate) fn cursor(&self, run: &str) -> PathBuf {
        self.0.join("cursors").join(run)
    }

    pub(crate) fn remove(&self, run: &str) {
        self.queue().remove(run);
        let _ = fs::remove_file(self.cursor(run));
    }

    pub(crate) fn give_up(&self, run: &str, why: &str) {
        let _ = fs::write(self.0.join("dropped"), format!("{run} was not sent: {why}"));
        self.remove(run);
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
