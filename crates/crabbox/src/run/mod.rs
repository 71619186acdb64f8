//! `crabbox run`: lease, take a turn, release.

pub mod digest;
mod evidence;
mod fit;
mod hydrate;
mod invocation;
mod launch;
mod live;
mod needs;
mod plan;
mod pull;
mod sharded;
mod status;
mod timing;
mod turn;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crabbox_client::{Forwards, Interrupts, source_failure};
use crabbox_tree::RelPath;
use crabbox_wire::{FailureKind, Result, RunId};

pub use self::evidence::settle_detached;
use self::evidence::{Receipt, Witness};
pub use self::hydrate::hydrate_only;
pub use self::invocation::{add_identity, enabled_caches, entry, is_allowed, is_secret_name, words_of};
pub use self::live::sync_aside;
pub use self::needs::{planned_hydration, unmet_needs};
pub use self::plan::Plan;
pub use self::sharded::{Outcome, as_shard, snapshot};
use self::status::Status;
pub use self::status::notice;
pub use self::timing::Timing;
use self::turn::Observers;
pub use self::turn::{Turn, Watching, check_size, sync_job};
use crate::app::App;
use crate::args::{RunArgs, StopAfter};
use crate::files;
use crate::lease::{Held, Owner};

/// Returns the exit code: the command's, or that of whatever kept it from running.
pub fn run(load: impl FnOnce() -> Result<App>, args: &RunArgs) -> u8 {
    let (mut timing, mut witness) = (Timing::start(), None);
    let ended = load().and_then(|app| lease_and_run(app, args, &mut timing, &mut witness));
    conclude(&ended, &mut timing, witness, args)
}

/// Refuses what no turn could run, before there is a lease.
pub fn check(app: &App, args: &RunArgs) -> Result<()> {
    let plan = Plan::new(app, app.root()?.into(), args)?;
    app.source()?;
    match &plan.wanted.timing_record {
        Some(path) if would_sync(app, path)? => {
            let endless = format!("--timing-record {} is synced, so each run would start another", path.display());
            Err(FailureKind::Usage.because(endless).hint("add it to .crabboxignore, or use `--timing-record default`"))
        }
        _ => Ok(()),
    }
}

fn would_sync(app: &App, file: &Path) -> Result<bool> {
    let (root, file) = (app.root()?, files::identity(file));
    let below_root = file.strip_prefix(files::identity(root)).ok();
    let Some(path) = below_root.and_then(|path| RelPath::new(path.as_os_str().as_bytes())) else { return Ok(false) };
    let mut checkout = app.open_checkout(app.settings()?)?;
    match checkout.refresh() {
        // Whether a sparse checkout will do is for the sync to say.
        Ok(()) | Err(crabbox_source::Error::Hidden { .. }) => {}
        Err(error) => return Err(source_failure(error)),
    }
    Ok(checkout.would_admit(&[(path, false)], &Default::default())[0])
}

/// One turn of `watch`, reported as a run is. A failure is printed too.
pub fn rerun(turn: &Turn) -> Result<u8> {
    let (Turn { held, args, id, .. }, mut timing, mut witness) = (turn, Timing::start(), None);
    let mut take = || {
        let (plan, mut status) = (Plan::new(&held.app, held.app.root()?.into(), args)?, Status::new(&held.app, args)?);
        let label = turn.watching.as_ref().map(|watching| format!("watch #{}", watching.number));
        let witness = witness.insert(Witness::new(&held.app, &plan, *id, &label.unwrap_or_default())?);
        let code = turn.take(&plan, &mut Observers { status: &mut status, timing: &mut timing, witness })?;
        timing.interrupted_by = turn.interrupts.first();
        status.finish(&timing, code);
        status.digest(held, &plan, witness, &timing, code);
        Ok(code)
    };
    let ended = take();
    timing.interrupted_by = turn.interrupts.first();
    conclude(&ended, &mut timing, witness, args);
    ended
}

/// The run is in the history before its timing is printed.
fn conclude(ended: &Result<u8>, timing: &mut Timing, witness: Option<Witness>, args: &RunArgs) -> u8 {
    let code = timing.settle(ended);
    if let Some(witness) = witness {
        witness.finish(timing, ended.as_ref().err().or(timing.verdict.as_ref()), code);
    }
    timing.print(args.timing_json);
    code
}

fn lease_and_run(mut app: App, args: &RunArgs, timing: &mut Timing, witness: &mut Option<Witness>) -> Result<u8> {
    let home = app.context().root.to_owned();
    args.seed.apply(&mut app.config)?;
    // The patch would copy the signing key to where the plan no longer knows it.
    if let Some(path) = args.evidence.attest.clone().filter(|_| args.fresh_pr.is_patched()) {
        Receipt::new(&app, path, args.evidence.attest_key.clone())?;
    }
    let app = App { is_lasting: args.live, ..crate::fresh_pr::apply(app, args)? };
    let (plan, status, id) = (Plan::new(&app, home, args)?, Status::new(&app, args)?, RunId::mint());
    if plan.wanted.lease_output.is_some() && args.stop_policy(args.id.is_some()) != StopAfter::Never {
        return Err(FailureKind::Usage
            .because("--lease-output would name a lease that may be gone")
            .hint("add `--keep`"));
    }
    let witness = witness.insert(Witness::new(&app, &plan, id, args.evidence.label.as_deref().unwrap_or_default())?);
    let forwards = Forwards::listen(&args.forward)?;
    let (held, borrowed) = crate::team::borrow(app, args)?;
    check_size(&held, args)?;
    let interrupts = Interrupts::catch()?;
    let ended = take_and_release(held, args, Prepared { id, plan, status, forwards, interrupts }, timing, witness);
    borrowed.into_iter().for_each(|borrowed| borrowed.settle(id, matches!(ended, Ok(0))));
    ended
}

/// A run that has been checked, and whose box may not exist yet.
struct Prepared {
    id: RunId,
    plan: Plan,
    status: Status,
    forwards: Forwards,
    interrupts: Interrupts,
}

fn take_and_release(
    mut held: Held,
    args: &RunArgs,
    run: Prepared,
    timing: &mut Timing,
    witness: &mut Witness,
) -> Result<u8> {
    let Prepared { id, mut plan, mut status, forwards, interrupts } = run;
    let was_leased = !held.is_new;
    let policy = args.stop_policy(was_leased);
    // A box is not made for steps that cannot run.
    if let Some(hydration) = plan.hydration.as_ref().filter(|_| held.is_new && held.is_made()) {
        hydration.check(&held)?;
    }
    let owner = held.provision(policy == StopAfter::Never, &interrupts).inspect_err(|_| {
        timing.leased(&held, Some(id));
        timing.interrupted_by = interrupts.first();
    })?;
    if policy == StopAfter::Never && !was_leased {
        held.record()?;
    }
    owner.keep();
    // A panic or an abrupt exit counts as a failure.
    let owner = matches!(policy, StopAfter::Always | StopAfter::Failure).then(|| held.own());
    sharded::name_lease(&held, &mut plan, witness);

    let turn = Turn { id, held: &held, args, interrupts: &interrupts, forwards: &forwards, watching: None };
    let ended = witness
        .write_lease(&plan, &held, was_leased)
        .and_then(|()| turn.take(&plan, &mut Observers { status: &mut status, timing, witness }));
    timing.interrupted_by = interrupts.first();

    let has_failed = !matches!(ended, Ok(0));
    let stops =
        policy == StopAfter::Always || policy == if has_failed { StopAfter::Failure } else { StopAfter::Success };
    if !was_leased && ended.is_err() && timing.steps.is_empty() {
        // The box was never ready, so there is nothing on it to keep.
        timing.released(held.discard().inspect_err(|failure| held.warn_of_release(failure)).err());
        return ended;
    }
    if stops {
        timing.released(held.release(false).inspect_err(|failure| held.warn_of_release(failure)).err());
    } else {
        owner.into_iter().for_each(Owner::keep);
        if !was_leased && policy != StopAfter::Never {
            held.record()?;
        }
    }
    // A box that may be billed is not left behind a run that seems to have gone well.
    let is_left = stops && held.is_made() && !timing.is_stopped();
    let ended = ended.map(|code| if is_left && code == 0 { timing.fail_release(&held) } else { code });
    if let Ok(code) = ended {
        status.finish(timing, code);
    }
    if args.stop_after.is_some() || !(stops || was_leased) {
        status.lease_cleanup(&held, args, timing.is_stopped());
    }
    // Shards have one digest for all.
    if let (Ok(code), None) = (&ended, &held.app.shard) {
        status.digest(&held, &plan, witness, timing, *code);
    }
    ended
}
