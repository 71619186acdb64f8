//! `crabbox watch`: a run for each change, on one lease.

mod detect;
mod rounds;
mod schedule;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use crabbox_client::{Forwards, Interrupts};
use crabbox_config::{format_duration, parse_duration};
use crabbox_wire::{FailureKind, Result};

use self::rounds::{End, Rounds, Wake};
use self::schedule::Schedule;
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::{Held, Owner};
use crate::{output, run};

/// How long one wait for a change lasts. The config is read again after each.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// The flags of `run` that make no sense in a session.
pub const REJECTED: &str = "pool pool-return pool-compatibility-key \
    sync-only no-sync apply-local-patch fresh-pr script script-stdin stop-after \
    lease-output keep-on-failure capture-stdout capture-stderr download emit-proof proof-template \
    attest attest-key label detach live";

#[derive(Args)]
pub struct WatchArgs {
    /// How long changes must pause before a rerun
    #[arg(long, value_name = "DURATION", default_value = "250ms", value_parser = parse_duration)]
    debounce: Duration,
    /// Exit after this long without a change [default: the lease's idle timeout]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_exit: Option<Duration>,
    /// Interrupt a running command when something changes
    #[arg(long)]
    restart: bool,
    /// Clear the terminal before each run
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    run: RunArgs,
}

/// What stays the same from one run to the next.
struct Session<'a> {
    args: &'a WatchArgs,
    held: Held,
    forwards: Forwards,
    is_quiet: bool,
}

/// Returns the exit code, which is 0 after Ctrl-C and after the idle time.
pub fn watch(app: App, args: &WatchArgs) -> Result<u8> {
    let mut app = App { is_lasting: true, ..app };
    args.run.seed.apply(&mut app.config)?;
    run::check(&app, &args.run)?;
    let (forwards, (wakes, inbox)) = (Forwards::listen(&args.run.forward)?, mpsc::channel());
    let (root, is_quiet) = (app.root()?.to_owned(), app.is_quiet(&args.run)?);
    let held = Held::for_flags(app, args.run.id.as_deref(), &args.run.lease)?;
    crate::providers::require(held.provider, crate::providers::SYNC)?;
    let mut session = Session { args, held, forwards, is_quiet };
    let idle_exit = session.idle_exit()?;
    run::check_size(&session.held, &args.run)?;

    let (interrupts, signals) = (Interrupts::catch()?, wakes.clone());
    let _owner = match session.begin(idle_exit, &interrupts) {
        Err(_) if interrupts.first().is_some() => return Ok(0),
        begun => begun?,
    };
    interrupts.listen(move |signal| drop(signals.send(Wake::Signal(signal))));
    let [debounce, idle] = [args.debounce, idle_exit].map(format_duration);
    session.say(format!("watch root={} debounce={debounce} idle_exit={idle}", root.display()));

    let in_use = session.held.app.store().mark_in_use(&session.held.lease);
    let mut rounds = Rounds::new(&session, Schedule::new(args.debounce, idle_exit, Instant::now()), wakes);
    let end = std::thread::scope(|threads| rounds.run(threads, &inbox));
    if let End::Idle { runs } = end {
        session.say(format!("watch idle_exit={idle} runs={runs}"));
    }
    let is_reachable = rounds.is_reachable();
    drop(in_use);
    session.end(is_reachable);
    Ok(if let End::Failed(kind) = end { kind as u8 } else { 0 })
}

impl Session<'_> {
    /// How long the session may be idle.
    fn idle_exit(&self) -> Result<Duration> {
        let idle_timeout = self.held.lease.idle_timeout();
        let idle_exit = self.args.idle_exit.unwrap_or(idle_timeout);
        let [timeout, exit] = [idle_timeout, idle_exit].map(format_duration);
        if idle_exit > idle_timeout || idle_exit.is_zero() {
            let message =
                format!("--idle-exit {exit} must be above zero, and not exceed the lease's idle timeout of {timeout}");
            return Err(FailureKind::Usage.because(message).hint("raise --idle-timeout as well"));
        }
        Ok(idle_exit)
    }

    /// Brings up a new lease, and returns its owner unless it is kept.
    fn begin(&mut self, idle_exit: Duration, interrupts: &Interrupts) -> Result<Option<Owner>> {
        if !self.held.is_new {
            return Ok(None);
        }
        let owner = self.held.provision(self.args.run.keep, interrupts)?;
        if !self.held.is_recorded {
            self.held.record()?;
        }
        let (lease, provider) = (&self.held.lease, self.held.provider.name());
        let [timeout, exit] = [lease.idle_timeout(), idle_exit].map(format_duration);
        let _ = output::print_lines([format!(
            "leased {} slug={} provider={provider} idle_timeout={timeout} idle_exit={exit}",
            lease.id, lease.slug
        )]);
        if self.args.run.keep {
            owner.keep();
            return Ok(None);
        }
        Ok(Some(owner))
    }

    fn end(self, is_reachable: bool) {
        let held = self.held;
        if held.is_new && !self.args.run.keep {
            // A box that could not be reached is not waited for again.
            let released = if is_reachable { held.release(false) } else { held.discard() };
            released.unwrap_or_else(|failure| held.warn_of_release(&failure));
        }
    }

    /// The lease under the config as it is now.
    fn current(&self) -> Result<Held> {
        let mut app = self.held.app.reload()?;
        self.args.run.lease.apply(&mut app.config)?;
        // A static host has one lease for all who use it, and whoever made that may have ended it.
        if !self.held.is_new && self.args.run.id.is_none() {
            return Held::of(app, self.held.lease.clone());
        }
        Held::find(app, &self.held.lease.id, None)?.alive()
    }

    fn say(&self, line: String) {
        if !self.is_quiet {
            output::say(line);
        }
    }
}
