//! Syncs that go on beside a command, on a connection of their own.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crabbox_client::{Job, Loan, SyncJob};
use crabbox_tree::TreeId;
use crabbox_wire::{Result, RunId, Then, Verify};

use super::turn::sync_job;
use crate::args::RunArgs;
use crate::lease::Held;
use crate::output;

/// An editor's save is several steps, and the box should see only the last.
const SETTLE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

/// Returns what does one such sync, and then `then`, each time it is called.
pub fn sync_aside(held: &Held, args: &RunArgs, then: Then) -> Result<impl Fn() -> Result<()> + Send + use<>> {
    let (job, held) = (sync_job(held, args, RunId::mint(), then)?, held.clone());
    Ok(move || {
        let job = SyncJob { run: RunId::mint(), wipe: false, verify: Verify::Events, ..job.clone() };
        held.borrow(Job::Sync(Box::new(job))).map(Loan::give_back)
    })
}

/// `--live`: keeps the workspace at the newest tree until the sender of `ended` is dropped.
pub fn keep_syncing(held: &Held, args: &RunArgs, mut synced: TreeId, ended: Receiver<()>) -> Result<()> {
    let (sync, access, source) = (sync_aside(held, args, Then::Nothing)?, held.app.access()?, held.app.source()?);
    std::thread::spawn(move || {
        let goes_on = |pause| ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let mut last_problem = None;
        loop {
            let step = access.next_tree(&source, synced, synced, crate::watch::PATIENCE).and_then(|tree| {
                if tree.id != synced && goes_on(SETTLE) {
                    // A later tree than this one may be what is synced, and is then synced once more.
                    sync()?;
                    synced = tree.id;
                }
                Ok(())
            });
            let problem = step.err().map(|failure| failure.message);
            problem
                .iter()
                .filter(|_| problem != last_problem)
                .for_each(|problem| output::warn(format!("--live: {problem}")));
            last_problem = problem;
            if !goes_on(if last_problem.is_some() { RETRY } else { Duration::ZERO }) {
                return;
            }
        }
    });
    Ok(())
}
