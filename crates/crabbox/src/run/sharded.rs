//! Where a run differs when it is one of several shards.

use crabbox_client::{Forwards, Interrupts, Loan, Snapshot, SyncJob};
use crabbox_records::Results;
use crabbox_wire::{Result, RunId, Then, Verify};

use super::{Plan, Prepared, Status, Timing, Turn, Witness, take_and_release, turn};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::Held;

/// How a run ended. A failure has been printed.
pub struct Outcome {
    pub ended: Result<u8>,
    pub code: u8,
    pub timing: Timing,
    pub results: Option<Results>,
}

/// The one scan that all the shards sync.
pub fn snapshot(app: &App, args: &RunArgs) -> Result<Snapshot> {
    let (verify, limits) = turn::scan_terms(app, args);
    Snapshot::take(app.around.program.clone(), app.source()?, verify, &limits)
}

/// Leases, takes a turn and releases, as `run` does.
pub fn as_shard(app: App, args: &RunArgs, plan: Plan, interrupts: &Interrupts) -> Outcome {
    let (id, mut timing, mut witness) = (RunId::mint(), Timing::start(), None);
    let label = app.shard.as_ref().map(|shard| format!("shard {}", shard.number)).unwrap_or_default();
    let ended = Status::new(&app, args).and_then(|status| {
        let witness = witness.insert(Witness::new(&app, &plan, id, &label)?);
        let run = Prepared { id, plan, status, forwards: Forwards::default(), interrupts: interrupts.clone() };
        take_and_release(Held::for_flags(app, None, &args.lease)?, args, run, &mut timing, witness)
    });
    if timing.known("runId").is_none() {
        // It had no turn.
        timing.note(serde_json::json!({ "runId": id.to_string() }));
    }
    let results = witness.as_ref().and_then(|witness| witness.recorder.run.results.clone());
    let code = super::conclude(&ended, &mut timing, witness, args);
    Outcome { ended, code, timing, results }
}

/// Fills the placeholders that had to wait for the lease.
pub(super) fn name_lease(held: &Held, plan: &mut Plan, witness: &mut Witness) {
    if held.app.shard.is_some() {
        plan.fill(&[("lease", held.lease.id.clone()), ("slug", held.lease.slug.clone())]);
        plan.invocation.iter().for_each(|invocation| witness.recorder.run.command.clone_from(&invocation.words));
    }
}

/// Does all of the job but starting the command, until every shard's box holds the same tree.
pub(super) fn line_up(turn: &Turn, job: &mut SyncJob, sync: &mut impl FnMut(SyncJob) -> Result<Loan>) -> Result<()> {
    let Some(shard) = &turn.held.app.shard else { return Ok(()) };
    shard.line_up(turn.interrupts, || {
        let loan = sync(SyncJob { then: Then::Nothing, ..job.clone() })?;
        let synced = loan.synced()?.clone();
        loan.give_back();
        super::status::report_drift(&synced.applied);
        (job.wipe, job.verify) = (false, Verify::Events);
        Ok(synced.tree)
    })
}
