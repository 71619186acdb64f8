//! `attach` and `cancel`: a run that another process started.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use crabbox_client::{Follow, Forwards, Interrupts, Job, write_stream};
use crabbox_config::keys;
use crabbox_providers::Lease;
use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Result, RunId, Stdin, Viewer};

use crate::app::App;
use crate::lease::Held;
use crate::output;

/// As long as a box keeps a detached run's output.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Args)]
pub struct RunName {
    /// The run's id, as `run --detach` printed it
    #[arg(value_name = "RUN", required_unless_present = "id")]
    name: Option<RunId>,
    /// The same, as a flag
    #[arg(long, value_name = "RUN", conflicts_with = "name")]
    id: Option<RunId>,
}

/// A note of the box that a run is on. It is removed when dropped, unless it is kept.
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
        for note in folder.into_iter().flatten().flatten() {
            if note
                .metadata()
                .and_then(|data| data.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
            {
                drop(Self(Some(note.path())));
            }
        }
    }
}

impl Drop for Whereabouts {
    fn drop(&mut self) {
        let _ = self.0.take().map(std::fs::remove_file);
    }
}

/// Returns the run's exit code. Ctrl-C leaves the run alone.
pub fn attach(app: App, name: &RunName) -> Result<u8> {
    let (run, held) = find(app, name)?;
    let (_in_use, viewer) = (held.app.store().mark_in_use(&held.lease), Viewer { run, seen: 0, is_owner: false });
    let mut loan = held.borrow(Job::Attach(viewer, None))?;
    let exit = loan.follow(Follow {
        viewer,
        stdin: Stdin::Empty,
        grace: held.app.config.get(&keys::RUN_LINK_GRACE),
        forwards: &Forwards::default(),
        interrupts: &Interrupts::default(),
        sink: &mut |stream, bytes| match write_stream(stream, bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
            written => written,
        },
        notify: &mut |notice| crate::run::notice(&held, notice),
    })?;
    loan.give_back();
    Ok(exit.code)
}

pub fn cancel(app: App, name: &RunName) -> Result<()> {
    let (run, held) = find(app, name)?;
    let mut loan = held.borrow(Job::Connect)?;
    let canceled = loan.cancel(run);
    loan.give_back();
    canceled.map(|()| output::say(format_args!("canceled {run}")))
}

fn find(app: App, name: &RunName) -> Result<(RunId, Held)> {
    let run = name.name.or(name.id).expect("clap requires one of them");
    let lease = std::fs::read(path(&app, run)).ok().and_then(|json| serde_json::from_slice::<Lease>(&json).ok());
    let missing = || {
        FailureKind::NotFound
            .because(format!("{run} is not running"))
            .hint(format!("`crabbox logs {run}` shows a run that has ended"))
    };
    Ok((run, Held::of(app, lease.ok_or_else(missing)?)?))
}

fn path(app: &App, run: RunId) -> PathBuf {
    app.around.places.state.join("whereabouts").join(format!("{run}.json"))
}
