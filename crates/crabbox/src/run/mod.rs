//! `crabbox run`: lease, take a turn, release.

mod command;
mod live;
mod pull;
mod status;
mod timing;
mod turn;

use crabbox_client::{Forwards, Interrupts};
use crabbox_wire::{FailureKind, Result, RunId};

pub use self::live::sync_aside;
use self::status::Status;
pub use self::status::notice;
pub use self::timing::Timing;
pub use self::turn::{Turn, Watching};
use crate::app::App;
use crate::args::{RunArgs, StopAfter};
use crate::lease::Held;
use crate::output;

/// Returns the exit code: the command's, or that of whatever kept it from running.
pub fn run(load: impl FnOnce() -> Result<App>, args: &RunArgs) -> u8 {
    let mut timing = Timing::start();
    let ended = load().and_then(|app| lease_and_run(app, args, &mut timing));
    timing.finish(ended, args.timing_json)
}

/// Refuses what no turn could run, before there is a lease.
pub fn check(app: &App, args: &RunArgs) -> Result<()> {
    command::build(app, args).and_then(|_| app.source()).map(drop)
}

/// One turn of `watch`, reported as a run is. A failure is printed too.
pub fn rerun(turn: &Turn) -> Result<u8> {
    let mut timing = Timing::start();
    let mut take = || {
        let (command, mut status) =
            (command::build(&turn.held.app, turn.args)?, Status::new(&turn.held.app, turn.args)?);
        timing.leased(turn.held, Some(turn.id));
        turn.take(command, &mut status, &mut timing).inspect(|code| status.finish(turn.held, &timing, *code))
    };
    let ended = take();
    timing.interrupted_by = turn.interrupts.first();
    timing.finish(ended.clone(), turn.args.timing_json);
    ended
}

fn lease_and_run(app: App, args: &RunArgs, timing: &mut Timing) -> Result<u8> {
    let app = App { is_lasting: args.live, ..crate::fresh_pr::apply(app, &args.fresh_pr)? };
    let (command, mut status) = (command::build(&app, args)?, Status::new(&app, args)?);
    let forwards = Forwards::listen(&args.forward)?;
    let interrupts = Interrupts::catch().map_err(|error| FailureKind::Other.because(error))?;
    let mut held = Held::for_flags(app, args.id.as_deref(), &args.lease)?;
    let (was_leased, id) = (held.is_recorded, RunId::mint());
    let policy = match args.stop_after {
        Some(policy) => policy,
        None if was_leased || args.keep || args.detach => StopAfter::Never,
        None if args.keep_on_failure => StopAfter::Success,
        None => StopAfter::Always,
    };
    if policy == StopAfter::Never && !was_leased {
        held.record()?;
    }
    timing.leased(&held, Some(id));

    let turn = Turn { id, held: &held, args, interrupts: &interrupts, forwards: &forwards, watching: None };
    let ended = turn.take(command, &mut status, timing);
    timing.interrupted_by = interrupts.first();

    let has_failed = !matches!(ended, Ok(0));
    let stops =
        policy == StopAfter::Always || policy == if has_failed { StopAfter::Failure } else { StopAfter::Success };
    if !was_leased && ended.is_err() && timing.steps.is_empty() {
        // The box was never ready, so there is nothing on it to keep.
        held.is_recorded = false;
        timing.released(held.release(false).and_then(|()| held.app.store().remove(&held.lease)).err());
        return ended;
    }
    if stops {
        let released =
            held.release(false).inspect_err(|failure| output::warn(format!("the lease was kept: {failure}")));
        timing.released(released.err());
    } else if !held.is_recorded {
        held.record()?;
    }
    if let Ok(code) = ended {
        status.finish(&held, timing, code);
    }
    if args.stop_after.is_some() || !(stops || was_leased) {
        status.lease_cleanup(&held, args, timing.is_stopped());
    }
    ended
}
