//! `crabbox watch`: a run for each change, on one lease.

mod detect;
mod schedule;

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope};
use std::time::{Duration, Instant};

use clap::Args;
use crabbox_client::{Forwards, Interrupts, Tree};
use crabbox_config::{format_duration, keys, parse_duration};
use crabbox_tree::{TreeId, sys};
use crabbox_wire::{Cause, Failure, FailureKind, Result, RunId, Then};

use self::schedule::{Due, Schedule};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::Held;
use crate::output;
use crate::run::{self, Turn, Watching};

/// How long one wait for a change lasts. The config is read again after each.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// Less than this travels with the run itself, at no cost in time.
const WORTH_STAGING: u64 = 32 << 10;
const RECONNECT: Duration = Duration::from_secs(1);
const SIGINT: i32 = 2;

/// The flags of `run` that make no sense in a session.
pub const REJECTED: &str = "pool pool-return sync-only no-sync apply-local-patch fresh-pr script script-stdin stop-after \
    lease-output keep-on-failure capture-stdout capture-stderr download emit-proof proof-template label detach live";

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

enum Wake {
    Changed(Tree),
    RanOn(TreeId),
    Ended(Result<u8>),
    Signal(i32),
}

struct Loop<'a> {
    args: &'a WatchArgs,
    held: &'a Held,
    forwards: &'a Forwards,
    wakes: Sender<Wake>,
    schedule: Schedule,
    /// The tree of the last run. The search for changes begins once there is one.
    base: Option<Arc<Mutex<TreeId>>>,
    changes: usize,
    runs: usize,
    running: Option<Interrupts>,
    staging: Option<JoinHandle<()>>,
    unreachable_since: Option<Instant>,
    is_quiet: bool,
}

/// Returns the exit code, which is 0 after Ctrl-C and after the idle time.
pub fn watch(app: App, args: &WatchArgs) -> Result<u8> {
    let app = App { is_lasting: true, ..app };
    run::check(&app, &args.run)?;
    let (forwards, (wakes, inbox)) = (Forwards::listen(&args.run.forward)?, mpsc::channel());
    let is_quiet = args.run.quiet || app.around.switch("CRABBOX_QUIET")?;
    let signals = wakes.clone();
    let interrupts = Interrupts::catch().map_err(|error| FailureKind::Other.because(error))?;
    interrupts.listen(move |signal| drop(signals.send(Wake::Signal(signal))));

    let mut held = Held::for_flags(app, args.run.id.as_deref(), &args.run.lease)?;
    let (idle_timeout, is_new) = (held.lease.idle_timeout(), !held.is_recorded);
    let idle_exit = args.idle_exit.unwrap_or(idle_timeout);
    let [timeout_text, exit_text] = [idle_timeout, idle_exit].map(format_duration);
    if idle_exit > idle_timeout || idle_exit.is_zero() {
        let message = format!(
            "--idle-exit {exit_text} must be above zero, and not exceed the lease's idle timeout of {timeout_text}"
        );
        return Err(FailureKind::Usage.because(message).hint("raise --idle-timeout as well"));
    }
    if is_new {
        held.record()?;
        let (lease, provider) = (&held.lease, held.provider.name());
        let _ = output::print_lines([format!(
            "leased {} slug={} provider={provider} idle_timeout={timeout_text} idle_exit={exit_text}",
            lease.id, lease.slug
        )]);
    }
    let in_use = held.app.store().mark_in_use(&held.lease);
    let mut session = Loop {
        args,
        held: &held,
        forwards: &forwards,
        wakes,
        schedule: Schedule::new(args.debounce, idle_exit, Instant::now()),
        base: None,
        changes: 0,
        runs: 0,
        running: None,
        staging: None,
        unreachable_since: None,
        is_quiet,
    };
    session.say(format!(
        "watch root={} debounce={} idle_exit={exit_text}",
        held.app.root()?.display(),
        format_duration(args.debounce)
    ));
    let code = thread::scope(|threads| session.run(threads, &inbox, &exit_text));
    drop(in_use);
    if is_new && !args.run.keep {
        // A box that could not be reached is not waited for again.
        held.is_recorded = session.unreachable_since.is_none();
        held.release(false)
            .and_then(|()| held.app.store().remove(&held.lease))
            .unwrap_or_else(|failure| output::warn(format!("the lease was kept: {failure}")));
    }
    Ok(code)
}

impl<'a> Loop<'a> {
    fn run<'s>(&mut self, threads: &'s Scope<'s, '_>, inbox: &Receiver<Wake>, idle_exit: &str) -> u8
    where
        'a: 's,
    {
        self.start(threads);
        let mut is_leaving = false;
        loop {
            let due = self.schedule.due();
            let deadline = match (&due, &self.running) {
                (Due::Run(at) | Due::Exit(at), None) => Some(*at),
                (Due::Run(at), Some(running)) if self.args.restart && running.first().is_none() => Some(*at),
                _ => None,
            };
            let wake = deadline.map_or_else(
                || inbox.recv().ok(),
                |at| inbox.recv_timeout(at.saturating_duration_since(Instant::now())).ok(),
            );
            match (wake, &self.running) {
                (Some(Wake::Changed(tree)), _) => self.changed(&tree),
                (Some(Wake::RanOn(tree)), _) => self.ran_on(tree),
                (Some(Wake::Signal(_)), None) => return 0,
                (Some(Wake::Signal(signal)), Some(running)) => {
                    is_leaving = true;
                    running.raise(signal);
                }
                (Some(Wake::Ended(_)), _) if is_leaving => return 0,
                (Some(Wake::Ended(ended)), _) => {
                    if let Err(failure) = self.ended(ended) {
                        return failure.kind as u8;
                    }
                }
                (None, Some(running)) => running.raise(SIGINT),
                (None, None) if matches!(due, Due::Run(_)) => self.start(threads),
                (None, None) => {
                    self.say(format!("watch idle_exit={idle_exit} runs={}", self.runs));
                    return 0;
                }
            }
        }
    }

    fn start<'s>(&mut self, threads: &'s Scope<'s, '_>)
    where
        'a: 's,
    {
        self.runs += 1;
        if self.args.clear && std::io::stderr().is_terminal() {
            let _ = crabbox_client::write_stream(crabbox_wire::Stream::Stderr, b"\x1b[H\x1b[2J\x1b[3J");
        }
        if self.runs > 1 {
            self.say(format!("watch run={} changes={}", self.runs, self.changes));
        }
        self.schedule.started();
        let interrupts = self.running.insert(Interrupts::default()).clone();
        let (args, held, forwards, number) = (&self.args.run, self.held, self.forwards, self.runs);
        let (wakes, staging) = (self.wakes.clone(), self.staging.take());
        threads.spawn(move || {
            let _ = staging.map(JoinHandle::join);
            let on_tree = |tree| drop(wakes.send(Wake::RanOn(tree)));
            let ended = current(held, args).inspect_err(|failure| _ = output::error(failure)).and_then(|held| {
                let watching = Some(Watching { number, on_tree: &on_tree });
                run::rerun(&Turn { id: RunId::mint(), held: &held, args, interrupts: &interrupts, forwards, watching })
            });
            wakes.send(Wake::Ended(ended))
        });
    }

    fn changed(&mut self, tree: &Tree) {
        self.changes = tree.changes;
        self.schedule.changed(tree.id, Instant::now());
        if tree.bytes >= WORTH_STAGING && self.staging.as_ref().is_none_or(JoinHandle::is_finished) {
            // It only saves time, and the run will meet whatever goes wrong here.
            let stage =
                current(self.held, &self.args.run).and_then(|held| run::sync_aside(&held, &self.args.run, Then::Stage));
            self.staging = stage.ok().map(|stage| thread::spawn(move || drop(stage())));
        }
    }

    fn ran_on(&mut self, tree: TreeId) {
        self.schedule.ran_on(tree);
        self.unreachable_since = None;
        match &self.base {
            Some(base) => *sys::locked(base) = tree,
            None => {
                let (base, app) = (self.base.insert(Arc::new(tree.into())).clone(), self.held.app.clone());
                detect::start(move || app.reload(), base, self.wakes.clone());
            }
        }
    }

    /// An error ends the loop. It has been printed.
    fn ended(&mut self, ended: Result<u8>) -> Result<(), Failure> {
        let (now, was_interrupted) =
            (Instant::now(), self.running.take().is_some_and(|running| running.first().is_some()));
        self.schedule.ended(now);
        let Err(failure) = ended else { return Ok(()) };
        let has_run = self.base.is_some();
        match (failure.cause, failure.kind) {
            _ if was_interrupted => {}
            (Cause::Unstable, _) if !has_run => self.ran_on(TreeId::EMPTY),
            (Cause::Unstable, _) | (_, FailureKind::Usage) if has_run => {}
            (Cause::Link, FailureKind::Unreachable | FailureKind::Sync) => {
                let since = *self.unreachable_since.get_or_insert(now);
                if !has_run || now - since >= self.held.app.config.get(&keys::RUN_LINK_GRACE) {
                    return Err(failure);
                }
                self.schedule.changed(TreeId::EMPTY, now + RECONNECT);
            }
            _ => return Err(failure),
        }
        self.schedule.could_not_start();
        Ok(())
    }

    fn say(&self, line: String) {
        if !self.is_quiet {
            output::say(line);
        }
    }
}

/// The lease under the config as it is now.
fn current(held: &Held, args: &RunArgs) -> Result<Held> {
    let mut app = held.app.reload()?;
    args.lease.apply(&mut app.config)?;
    Held::find(app, &held.lease.id, None)?.alive()
}
