//! A note of the box that a run is on, by which another process finds it.

use std::path::PathBuf;
use std::time::Duration;

use crabbox_providers::Lease;
use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Result, RunId};

use super::Held;
use crate::app::App;
use crate::files;

/// As long as a box keeps a detached run's output.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The note is removed when dropped, unless it is kept.
pub struct Whereabouts(Option<PathBuf>);

impl Whereabouts {
    pub fn note(held: &Held, run: RunId) -> Result<Self> {
        let path = path(&held.app, run);
        sys::write_private(&path, &serde_json::to_vec(&held.lease).expect("a lease serializes"))?;
        Ok(Self(Some(path)))
    }

    /// The run may outlive this process. Notes of runs that no box remembers any more go instead.
    pub fn keep(mut self) {
        let folder = self.0.take().and_then(|path| path.parent()?.read_dir().ok());
        for note in folder.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if files::age(&note).is_some_and(|age| age > KEPT_FOR) {
                let _ = std::fs::remove_file(note);
            }
        }
    }
}

impl Drop for Whereabouts {
    fn drop(&mut self) {
        let _ = self.0.take().map(std::fs::remove_file);
    }
}

impl Held {
    pub fn of_run(app: App, run: RunId) -> Result<Self> {
        let lease = std::fs::read(path(&app, run)).ok().and_then(|json| serde_json::from_slice::<Lease>(&json).ok());
        let missing = FailureKind::NotFound.because(format!("{run} is not running"));
        Self::of(app, lease.ok_or(missing.hint("`crabbox history` lists the recorded runs"))?)
    }
}

fn path(app: &App, run: RunId) -> PathBuf {
    app.around.places.state.join("whereabouts").join(format!("{run}.json"))
}
