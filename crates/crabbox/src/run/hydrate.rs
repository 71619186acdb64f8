//! The part of a turn that hydrates a workspace which lacks its set-up.

use std::time::{Duration, Instant};

use crabbox_client::{Done, Event, Interrupts, Job, Loan, SyncJob};
use crabbox_config::format_duration;
use crabbox_wire::{Cause, FailureKind, Result, RunId, Then, Verify};
use serde_json::json;

use super::Timing;
use super::status::{Status, report_drift};
use super::turn::{Observers, Turn, sync_job};
use crate::actions::{Begun, Hydrated, Hydration};
use crate::args::RunArgs;
use crate::lease::Held;
use crate::output::DIM;

/// A hydration may be undone at once by an edit, or by a run with other settings.
const MOST_HYDRATIONS: usize = 4;
/// A run that waits to hydrate asks this often whether another has done it meanwhile.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Turn<'_> {
    /// If the first try, on `loan`, was not let in, hydrates and does the job again until it is.
    pub(super) fn hydrate(
        &self,
        hydration: &Hydration,
        mut job: SyncJob,
        mut loan: Loan,
        observers: &mut Observers,
    ) -> Result<Loan> {
        let (held, first, started, mut hydrations) = (self.held, loan.synced()?.clone(), Instant::now(), 0);
        if !first.applied.lacks_setup {
            return Ok(loan);
        }
        observers.timing.synced(&first, true);
        (job.wipe, job.verify) = (false, Verify::Events);
        let (mut checked, mut waited_for) = (None, None);
        while loan.synced()?.applied.lacks_setup {
            report_drift(&loan.synced()?.applied);
            loan.give_back();
            let mut sync = |job: SyncJob, status: &mut Status| {
                held.borrow_with(Job::Sync(job.into()), self.interrupts, &mut |event| match event {
                    Event::Opened(..) => {}
                    Event::Waiting(runs) if waited_for.replace(runs.clone()).as_ref() == Some(&runs) => {}
                    event => status.event(held, self.id, event),
                })
            };
            let ready = checked.take().map_or_else(|| hydration.check(held), Ok)?;
            let patience =
                job.wait_timeout.map(|most| most.saturating_sub(started.elapsed())).filter(|left| *left < LOOK_AGAIN);
            let brief = SyncJob { wait_timeout: patience.or(Some(LOOK_AGAIN)), ..job.clone() };
            job.setup = Some(ready.inputs.clone());
            match ready.clone().begin(held, brief, self.interrupts, &mut |job| sync(job, observers.status)) {
                Err(failure)
                    if failure.cause == Cause::Timeout && failure.kind == FailureKind::Remote && patience.is_none() =>
                {
                    checked = Some(ready)
                }
                Err(failure) => return Err(failure),
                Ok(None) => {}
                Ok(Some(_)) if hydrations == MOST_HYDRATIONS => {
                    let restless = FailureKind::Remote.because("what the set-up depends on keeps changing");
                    return Err(restless.caused_by(Cause::Unstable).hint("run again once your lock files are at rest"));
                }
                Ok(Some(mut begun)) => {
                    begun.wait_timeout = job.wait_timeout.map(|most| most.saturating_sub(started.elapsed()));
                    hydrations += 1;
                    self.report_tree(first.tree.filter(|_| hydrations == 1));
                    observed(begun, observers)?;
                }
            }
            loan = sync(job.clone(), observers.status)?;
        }
        // The run reports the sync that did the work.
        if let Done::Synced(last) = &mut loan.done {
            (last.applied.written, last.phases) = (last.applied.written + first.applied.written, first.phases);
            last.applied.removed += first.applied.removed;
            last.applied.has_set_git |= first.applied.has_set_git;
        }
        Ok(loan)
    }
}

/// `actions hydrate`.
pub fn hydrate_only(held: &Held, args: &RunArgs, hydration: &Hydration, timing: &mut Timing) -> Result<Hydrated> {
    timing.leased(held, None);
    let (_in_use, mut status) = (held.app.store().mark_in_use(&held.lease), Status::new(&held.app, args)?);
    let interrupts = Interrupts::catch()?;
    let mut hydrate = || loop {
        let mut sync = |job: SyncJob| {
            let run = job.run;
            let mut listener = |event| match event {
                Event::Opened(..) => {}
                event => status.event(held, run, event),
            };
            let loan = held.borrow_with(Job::Sync(job.into()), &interrupts, &mut listener)?;
            report_drift(&loan.synced()?.applied);
            timing.synced(loan.synced()?, true);
            Ok(loan)
        };
        let job = sync_job(held, args, RunId::mint(), Then::Nothing)?;
        if let Some(begun) = hydration.check(held)?.begin(held, job, &interrupts, &mut sync)? {
            return timed(begun, &mut status, timing);
        }
    };
    let hydrated = hydrate();
    timing.interrupted_by = interrupts.first();
    hydrated
}

fn observed(begun: Begun, Observers { status, timing, witness }: &mut Observers) -> Result<()> {
    witness.recorder.event("actions.hydrate.started", "hydrate", "");
    witness.recorder.flush();
    let ended = timed(begun, status, timing);
    match &ended {
        Ok(_) => {
            status.note(format_args!("{DIM}hydration complete in {}{DIM:#}", format_duration(timing.hydrate)));
            witness.recorder.event("actions.hydrate.finished", "hydrated", "")
        }
        Err(failure) => witness.recorder.event("actions.hydrate.failed", "hydrate", &failure.message),
    };
    ended.map(drop)
}

/// With `--quiet`, the last of the steps' output is shown only if they fail.
fn timed(begun: Begun, status: &mut Status, timing: &mut Timing) -> Result<Hydrated> {
    const KEPT_LINES: usize = 50;
    status.clear_progress();
    let (started, mut unsaid) = (Instant::now(), std::collections::VecDeque::new());
    let ended = begun.finish(&mut |line| match status.is_quiet() {
        true => {
            unsaid.drain(..unsaid.len().saturating_sub(KEPT_LINES - 1));
            unsaid.push_back(line.to_owned());
        }
        false => status.note(line),
    });
    timing.hydrate += started.elapsed();
    match &ended {
        Ok(hydrated) => timing.note(json!({ "actionsRunUrl": hydrated.url })),
        Err(_) => {
            timing.has_failed_to_hydrate = true;
            unsaid.iter().for_each(crate::output::say);
        }
    }
    ended
}
