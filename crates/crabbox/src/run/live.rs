//! Syncs that go on beside a command, on a connection of their own.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crabbox_client::{Job, Source, SyncJob, Synced};
use crabbox_tree::TreeId;
use crabbox_wire::{Result, RunId, Then, Verify};

use super::pull::listed;
use super::turn::sync_job;
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::Held;
use crate::output;

/// An editor's save is several steps, and the box should see only the last.
const SETTLE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

/// Returns what does one such sync, and then `then`, each time it is called. It follows the excludes as they are then.
pub fn sync_aside(held: &Held, args: &RunArgs, then: Then) -> Result<impl Fn() -> Result<Synced> + Send + use<>> {
    let (job, held) = (sync_job(held, args, RunId::mint(), then)?, held.clone());
    Ok(move || {
        let source = source_now(&held.app)?;
        let job = SyncJob { source, run: RunId::mint(), wipe: false, verify: Verify::Events, ..job.clone() };
        let loan = held.borrow(Job::Sync(Box::new(job)))?;
        let synced = loan.synced()?.clone();
        loan.give_back();
        Ok(synced)
    })
}

/// `--live`: keeps the workspace at the newest tree until the sender of `ended` is dropped.
pub fn keep_syncing(held: &Held, args: &RunArgs, mut synced: TreeId, ended: Receiver<()>) -> Result<()> {
    let (sync, app) = (sync_aside(held, args, Then::Nothing)?, held.app.clone());
    std::thread::spawn(move || {
        let goes_on = |pause| ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let mut step = || -> Result<()> {
            let tree = app.access()?.next_tree(&source_now(&app)?, synced, synced, crate::watch::PATIENCE)?;
            if tree.id != synced && goes_on(SETTLE) {
                let Synced { tree, applied, .. } = sync()?;
                synced = tree.unwrap_or(synced);
                if applied.drifted > 0 {
                    let paths = listed(applied.drift.iter().map(|(path, _)| path), applied.drifted);
                    let kept = applied.kept_in.map(|kept| format!("; the box's versions are in {}", kept.display()));
                    output::warn(format_args!("--live reverted {paths}{}", kept.unwrap_or_default()));
                }
            }
            Ok(())
        };
        let mut last_problem = None;
        while goes_on(if last_problem.is_some() { RETRY } else { Duration::ZERO }) {
            let problem = step().err().map(|failure| failure.message);
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                output::warn(format_args!("--live: {problem}"));
            }
            last_problem = problem;
        }
    });
    Ok(())
}

/// The checkout under the config as it is now, unless it is a pull request's, which the config does not lead to.
fn source_now(app: &App) -> Result<Source> {
    let reloaded = app.reload()?;
    if reloaded.root == app.root { reloaded.source() } else { app.source() }
}
