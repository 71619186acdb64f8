//! `crabbox run`: lease, sync, run, release.

mod command;
mod status;
mod timing;

use std::time::Instant;

use crabbox_agent::supervisor::Launch;
use crabbox_client::{Done, Interrupts, Job, Request, SyncJob};
use crabbox_config::keys;
use crabbox_providers::Pipe;
use crabbox_source::Limits;
use crabbox_wire::{Command, FailureKind, Result, Run, RunId, Then, Verify};

use self::status::Status;
pub use self::timing::Timing;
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

fn lease_and_run(app: App, args: &RunArgs, timing: &mut Timing) -> Result<u8> {
    let app = crate::fresh_pr::apply(app, &args.fresh_pr)?;
    let command = command::build(&app, args)?;
    let (source, mut status) = (app.source()?, Status::new(&app, args)?);
    let interrupts = Interrupts::catch().map_err(|error| FailureKind::Other.because(error))?;
    let mut held = Held::for_flags(app, args.id.as_deref(), &args.lease)?;
    let (was_leased, id) = (held.is_recorded, RunId::mint());
    let policy = match args.stop_after {
        Some(policy) => policy,
        None if was_leased || args.keep => StopAfter::Never,
        None if args.keep_on_failure => StopAfter::Success,
        None => StopAfter::Always,
    };
    if policy == StopAfter::Never && !was_leased {
        held.record()?;
    }
    timing.leased(&held, Some(id));

    let config = &held.app.config;
    let verify = match args.checksum.unwrap_or(config.get(&keys::SYNC_CHECKSUM)) {
        true => Verify::Content,
        false if args.full_resync || !config.get(&keys::SYNC_FINGERPRINT) => Verify::Stat,
        false => Verify::Events,
    };
    let limits = held.app.limits();
    let job = SyncJob {
        source,
        run: id,
        then: Then::Nothing,
        sync: !args.no_sync,
        verify,
        delete: config.get(&keys::SYNC_DELETE),
        wipe: args.full_resync,
        limits: Limits { allow_large: limits.allow_large || args.force_sync_large, ..limits },
        timeout: config.get(&keys::SYNC_TIMEOUT),
        wait_timeout: args.wait_timeout,
        is_leased: was_leased,
    };
    let in_use = held.app.store().mark_in_use(&held.lease);
    let ended = sync_and_run(&held, job, command, &interrupts, &mut status, timing);
    drop(in_use);
    status.clear_progress();
    timing.interrupted_by = interrupts.first();

    let has_failed = !matches!(ended, Ok(0));
    let stops =
        policy == StopAfter::Always || policy == if has_failed { StopAfter::Failure } else { StopAfter::Success };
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

fn sync_and_run(
    held: &Held,
    mut job: SyncJob,
    command: Option<Command>,
    interrupts: &Interrupts,
    status: &mut Status,
    timing: &mut Timing,
) -> Result<u8> {
    let (target, id, syncs) = (held.target()?, job.run, job.sync);
    let is_local = matches!(target.pipe, Pipe::Local { .. });
    let planned = command.map(|mut command| {
        command::add_identity(&mut command, &held.lease, id);
        let program = command::program_name(&command);
        (Run { id, lease: held.lease.id.clone(), program, client_pid: std::process::id() }, command)
    });
    job.then = match planned.clone() {
        Some((run, _)) if is_local => Then::Hold(run),
        Some((run, command)) => Then::Run(run, command),
        None => Then::Nothing,
    };
    let request = Request { target, job: Job::Sync(Box::new(job)) };
    let mut loan = held.app.access()?.borrow(request, interrupts, &mut |event| status.event(held, id, event))?;
    let Done::Synced(synced) = &loan.done else { unreachable!("a sync ends as one") };
    timing.synced(synced, syncs);
    status.synced(held, synced, timing, planned.as_ref().map(|(_, command)| command));

    let (workdir, started) = (synced.workdir.clone(), Instant::now());
    let exit = match planned {
        Some((run, command)) if is_local => {
            let launch = Launch { run, command, base: command::local_base(&held.app), workdir };
            loan.run_here(&held.app.program, &launch, interrupts)?
        }
        Some((_, command)) => loan.follow(command.has_stdin, interrupts)?,
        None => {
            loan.give_back();
            return output::print([b"synced ", workdir.as_encoded_bytes(), b"\n"].concat()).map(|()| 0);
        }
    };
    timing.command = Some(started.elapsed());
    loan.give_back();
    if exit.left_line_open {
        status.end_line();
    }
    Ok(exit.code)
}
