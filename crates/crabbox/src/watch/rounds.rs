//! The loop. One thread decides, and runs, changes and signals wake it.

use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope};
use std::time::{Duration, Instant};

use crabbox_client::{Interrupts, SIGINT, Tree, write_stream};
use crabbox_config::keys;
use crabbox_tree::{TreeId, sys};
use crabbox_wire::{Cause, Failure, FailureKind, Result, RunId, Stream, Then};

use super::schedule::{Due, Schedule};
use super::{Session, detect};
use crate::output;
use crate::run::{self, Turn, Watching};

/// Less than this travels with the run itself, at no cost in time.
const WORTH_STAGING: u64 = 32 << 10;
const RECONNECT: Duration = Duration::from_secs(1);

pub enum Wake {
    Changed(Tree),
    RanOn(TreeId),
    Ended(Result<u8>),
    Signal(i32),
}

pub enum End {
    Idle {
        runs: usize,
    },
    Interrupted,
    /// The failure has been printed.
    Failed(FailureKind),
}

pub struct Rounds<'a> {
    session: &'a Session<'a>,
    schedule: Schedule,
    wakes: Sender<Wake>,
    /// The tree of the last run. The search for changes begins once there is one.
    base: Option<Arc<Mutex<TreeId>>>,
    changes: usize,
    runs: usize,
    running: Option<Interrupts>,
    staging: Option<JoinHandle<()>>,
    unreachable_since: Option<Instant>,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(session: &'a Session<'a>, schedule: Schedule, wakes: Sender<Wake>) -> Self {
        Self {
            session,
            schedule,
            wakes,
            base: None,
            changes: 0,
            runs: 0,
            running: None,
            staging: None,
            unreachable_since: None,
        }
    }

    pub fn is_reachable(&self) -> bool {
        self.base.is_some() && self.unreachable_since.is_none()
    }

    pub fn run<'s>(&mut self, threads: &'s Scope<'s, '_>, inbox: &Receiver<Wake>) -> End
    where
        'a: 's,
    {
        threads.spawn(self.next_run());
        let mut is_leaving = false;
        loop {
            let due = self.schedule.due();
            let patience = match (&due, &self.running) {
                (Due::Run(at) | Due::Exit(at), None) => at.saturating_duration_since(Instant::now()),
                (Due::Run(at), Some(running)) if self.session.args.restart && running.first().is_none() => {
                    at.saturating_duration_since(Instant::now())
                }
                _ => Duration::MAX,
            };
            match (inbox.recv_timeout(patience).ok(), &self.running) {
                (Some(Wake::Changed(tree)), _) => self.changed(&tree),
                (Some(Wake::RanOn(tree)), _) => self.ran_on(tree),
                (Some(Wake::Signal(_)), None) => return End::Interrupted,
                (Some(Wake::Signal(signal)), Some(running)) => {
                    is_leaving = true;
                    running.raise(signal);
                }
                (Some(Wake::Ended(ended)), _) => match self.ended(ended.err()) {
                    _ if is_leaving => return End::Interrupted,
                    Some(fatal) => return End::Failed(fatal.kind),
                    None => {}
                },
                (None, Some(running)) => running.raise(SIGINT),
                (None, None) if matches!(due, Due::Run(_)) => drop(threads.spawn(self.next_run())),
                (None, None) => return End::Idle { runs: self.runs },
            }
        }
    }

    /// Announces a run, and returns its work.
    fn next_run(&mut self) -> impl FnOnce() + Send + use<'a> {
        self.runs += 1;
        let (session, number, wakes, staging) = (self.session, self.runs, self.wakes.clone(), self.staging.take());
        if session.args.clear && std::io::stderr().is_terminal() {
            let _ = write_stream(Stream::Stderr, b"\x1b[H\x1b[2J\x1b[3J");
        }
        if number > 1 {
            session.say(format!("watch run={number} changes={}", self.changes));
        }
        self.schedule.started();
        let interrupts = self.running.insert(Interrupts::default()).clone();
        move || {
            while staging.as_ref().is_some_and(|staging| !staging.is_finished()) && interrupts.first().is_none() {
                thread::sleep(Duration::from_millis(1));
            }
            let on_tree = |tree| drop(wakes.send(Wake::RanOn(tree)));
            let (args, forwards, watching) =
                (&session.args.run, &session.forwards, Some(Watching { number, on_tree: &on_tree }));
            let run = || {
                let held = &session.current().inspect_err(|failure| _ = output::error(failure))?;
                run::rerun(&Turn { id: RunId::mint(), held, args, interrupts: &interrupts, forwards, watching })
            };
            // The loop would otherwise wait for ever.
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
            let _ =
                wakes.send(Wake::Ended(ended.unwrap_or_else(|_| Err(FailureKind::Other.because("internal error")))));
        }
    }

    fn changed(&mut self, tree: &Tree) {
        self.changes = tree.changes;
        self.schedule.changed(tree.id, Instant::now());
        if tree.bytes >= WORTH_STAGING && self.staging.as_ref().is_none_or(JoinHandle::is_finished) {
            // It only saves time, and the run will meet whatever goes wrong here.
            let stage =
                self.session.current().and_then(|held| run::sync_aside(&held, &self.session.args.run, Then::Stage));
            self.staging = stage.ok().map(|stage| thread::spawn(move || drop(stage())));
        }
    }

    fn ran_on(&mut self, tree: TreeId) {
        self.schedule.ran_on(tree);
        self.unreachable_since = None;
        match &self.base {
            Some(base) => *sys::locked(base) = tree,
            None => {
                let (base, wakes) = (self.base.insert(Arc::new(tree.into())).clone(), self.wakes.clone());
                detect::start(self.session.held.app.clone(), base, move |tree| wakes.send(Wake::Changed(tree)).is_ok());
            }
        }
    }

    /// Returns the failure if it ends the loop.
    fn ended(&mut self, failure: Option<Failure>) -> Option<Failure> {
        let (now, has_run) = (Instant::now(), self.base.is_some());
        let was_interrupted = self.running.take().is_some_and(|running| running.first().is_some());
        self.schedule.ended(now, failure.is_none() && !was_interrupted);
        let failure = failure.filter(|_| !was_interrupted)?;
        let is_passing = match failure.cause {
            Cause::Unstable => {
                if !has_run {
                    self.ran_on(TreeId::EMPTY);
                }
                true
            }
            Cause::Link => {
                let down_for = now - *self.unreachable_since.get_or_insert(now);
                self.schedule.changed(TreeId::EMPTY, now + RECONNECT);
                // A command that was lost has had its grace already.
                has_run
                    && failure.kind != FailureKind::Remote
                    && down_for < self.session.held.app.config.get(&keys::RUN_LINK_GRACE)
            }
            Cause::SetUp => has_run,
            _ => has_run && failure.kind == FailureKind::Usage,
        };
        (!is_passing).then_some(failure)
    }
}
