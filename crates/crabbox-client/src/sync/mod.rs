//! Brings a workspace to the local tree. A warm box takes one round; one that holds something else takes a few.

mod exchange;
mod round;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crabbox_source::{Amount, Listing, Metric, Reason, Status, Summary};
use crabbox_tree::{Error, RelPath};
use crabbox_wire::{Begin, Commit, Failure, FailureKind, Reply, Request, Result, Run, Then, Verify};
use itertools::Itertools;

use self::exchange::{Exchange, Stop};
use self::round::{Base, Round};
pub use self::survey::survey;
use crate::connect::Connection;
use crate::keeper::{Caller, Keeper};
use crate::{Event, Phases, SyncJob, Synced, Target};

/// A tree that still differs after this many rounds is changing faster than it can be sent.
const ROUNDS: usize = 10;
const CONNECTIONS: usize = 3;

struct Sync<'a, 'c> {
    keeper: &'a Arc<Keeper>,
    target: &'a Target,
    job: SyncJob,
    caller: &'a mut Caller<'c>,
    phases: Phases,
    summary: Option<Summary>,
    /// Said before any content is sent, if the box turns out to need that much.
    warning: Option<String>,
    has_announced: bool,
    waited_for: Option<Vec<Run>>,
    /// A commit that starts the command has been sent, and its answer has not come.
    may_have_started: bool,
}

pub fn sync(keeper: &Arc<Keeper>, target: &Target, job: SyncJob, caller: &mut Caller) -> Result<(Connection, Synced)> {
    let mut connection = keeper.pool.take(target);
    if connection.is_none() && job.is_leased {
        connection = Some(Connection::start(&keeper.program, target, 0)?);
    }
    let (phases, summary, warning, waited_for) = (Phases::default(), None, None, None);
    let mut sync = Sync {
        keeper,
        target,
        job,
        caller,
        phases,
        summary,
        warning,
        waited_for,
        has_announced: false,
        may_have_started: false,
    };
    match sync.prepare(&mut connection) {
        Ok(()) => sync.converge(connection),
        Err(failure) => {
            connection.filter(Connection::is_greeted).into_iter().for_each(|idle| keeper.pool.put(target, idle));
            Err(failure)
        }
    }
}

impl Sync<'_, '_> {
    /// Lists and digests the tree, and starts to connect as soon as the guardrails allow.
    fn prepare(&mut self, connection: &mut Option<Connection>) -> Result<()> {
        if !self.job.sync {
            return Ok(());
        }
        self.list(self.job.verify)?;
        if connection.is_none() {
            *connection = Some(Connection::start(&self.keeper.program, self.target, 0)?);
        }
        self.digest()
    }

    fn list(&mut self, verify: Verify) -> Result<()> {
        let started = Instant::now();
        let mut mirror = self.keeper.mirror(&self.job.source)?;
        mirror.list(verify)?;
        if let Some(setting) = mirror.checkout.take_advice() {
            self.caller
                .tell(Event::Warning(format!("this checkout is scanned on every run; raise {setting} to avoid that")));
        }
        let listing = mirror.checkout.listing();
        let guardrail = self.job.limits.judge(listing.summary());
        let describe = || too_large(listing, &guardrail.reasons, guardrail.on_dirty_delta);
        if guardrail.status() == Status::Failed {
            return Err(FailureKind::Sync
                .because(format!("the sync is too large: {}", describe()))
                .hint("exclude what does not belong (`crabbox sync-plan` shows it), or pass --force-sync-large"));
        }
        self.summary = Some(listing.summary());
        self.phases.list += started.elapsed();
        Ok(())
    }

    fn digest(&mut self) -> Result<()> {
        let started = Instant::now();
        let mut mirror = self.keeper.mirror(&self.job.source)?;
        mirror.digest()?;
        self.summary = Some(mirror.checkout.listing().summary());
        self.phases.digest += started.elapsed();
        Ok(())
    }

    fn converge(&mut self, mut connection: Option<Connection>) -> Result<(Connection, Synced)> {
        let (program, host) = (&self.keeper.program, self.target.host());
        for attempt in 1.. {
            let started = Instant::now();
            let connection = connection.take().map_or_else(|| Connection::start(program, self.target, 0), Ok);
            let connection = connection.and_then(|connection| connection.greet(program, self.target, self.caller));
            let mut connection = connection.map_err(|failure| self.in_doubt(failure))?;
            self.phases.connect += started.elapsed();
            match self.rounds(&mut connection) {
                Ok(synced) => return Ok((connection, synced)),
                Err(Stop::Failed(failure)) => return Err(failure),
                Err(Stop::Lost) if attempt == CONNECTIONS => {
                    let message = format!("lost the link to {host} during the sync: {}", connection.last_words());
                    return Err(self.in_doubt(
                        FailureKind::Sync.because(message.trim_end_matches(": ")).hint("run again to resume"),
                    ));
                }
                // The other idle connections went the same way. Repeating is safe: the box lets a run in only once.
                Err(Stop::Lost) => self.keeper.pool.close(self.target),
            }
        }
        unreachable!("the last attempt returns")
    }

    fn in_doubt(&self, failure: Failure) -> Failure {
        if !self.may_have_started {
            return failure;
        }
        let message = format!("{failure}; the command may have started, and its outcome is unknown");
        FailureKind::Remote.because(message).hint("check what it did before you run it again")
    }

    fn rounds(&mut self, connection: &mut Connection) -> Result<Synced, Stop> {
        let mut base = if self.job.wipe {
            Base::EMPTY
        } else {
            Base::Tree(self.keeper.likely_tree(self.target, &self.job.source)?)
        };
        let (mut needed, mut sent, mut rounds) = (Vec::new(), BTreeSet::<RelPath>::new(), 0);
        let mut changed = Amount::default();
        loop {
            let started = Instant::now();
            let mut mirror = self.keeper.mirror(&self.job.source)?;
            let SyncJob { run, verify, delete, wipe, .. } = self.job;
            let begin = Begin { workspace: mirror.workspace(&self.job.source)?, run, verify, delete, wipe };
            let may_guess = self.waited_for.is_none();
            let round = if self.job.sync { Round::plan(&mirror, &base, &needed, may_guess) } else { Round::default() };
            changed =
                Amount { files: changed.files.max(round.changed.files), bytes: changed.bytes.max(round.changed.bytes) };
            if !round.content.is_empty() && !self.job.limits.reached_by(changed).is_empty() && self.warning.is_none() {
                let (listing, limits) = (mirror.checkout.listing(), &self.job.limits);
                let guardrail = limits.judge(listing.summary());
                if guardrail.status() == Status::Warning {
                    let warning =
                        format!("large sync: {}", too_large(listing, &guardrail.reasons, guardrail.on_dirty_delta));
                    self.caller.tell(Event::Warning(self.warning.insert(warning).clone()));
                }
            }
            drop(mirror);
            sent.extend(round.content.iter().map(|(path, _)| path.clone()));
            let tree = round.tree;
            let reply = self.exchange(connection, begin, round, &mut needed)?;
            self.phases.transfer += started.elapsed();

            match reply {
                Reply::Ready(applied) => {
                    tree.inspect(|tree| self.keeper.note_tree(self.target, *tree));
                    return Ok(Synced {
                        workdir: connection.workdir.clone().unwrap_or_default(),
                        applied,
                        phases: self.phases,
                    });
                }
                Reply::Busy(runs) => {
                    self.wait(connection, runs)?;
                    base = if wipe {
                        Base::EMPTY
                    } else {
                        Base::Tree(self.keeper.likely_tree(self.target, &self.job.source)?)
                    };
                }
                Reply::Stale => return Err(Stop::Lost),
                Reply::Differs(buckets) => {
                    self.keeper.note_tree(self.target, buckets.id());
                    base = Base::Buckets(buckets);
                }
                _ => base = Base::Tree(tree.unwrap_or_default()),
            }
            if self.waited_for.is_none() || !needed.is_empty() || matches!(base, Base::Buckets(_)) {
                (self.job.wipe, self.job.verify, rounds) = (false, Verify::Events, rounds + 1);
            }
            let refused: Vec<_> = needed.iter().filter(|path| sent.contains(*path)).collect();
            if rounds == ROUNDS {
                return Err(Stop::Failed(match refused.first() {
                    Some(path) => Error::Unstable((*path).clone()).into(),
                    None => FailureKind::Sync
                        .because("the workspace keeps changing")
                        .hint("stop what writes to it on the box"),
                }));
            }
            if self.job.sync {
                let mut mirror = self.keeper.mirror(&self.job.source)?;
                refused.into_iter().for_each(|path| mirror.index.distrust(path));
                drop(mirror);
                self.list(Verify::Events)?;
                self.digest()?;
            }
        }
    }

    /// Sends one round, and returns its verdict.
    fn exchange(
        &mut self,
        connection: &mut Connection,
        begin: Begin,
        round: Round,
        needed: &mut Vec<RelPath>,
    ) -> Result<Reply, Stop> {
        let patience = self.job.timeout.saturating_sub(self.phases.transfer);
        let (summary, has_announced) = (self.summary, &mut self.has_announced);
        let mut announce = |caller: &mut Caller, workdir: &std::ffi::OsString| {
            if !std::mem::replace(has_announced, true) {
                caller.tell(Event::Opened(workdir.clone(), summary));
            }
        };
        connection.workdir.iter().for_each(|workdir| announce(self.caller, workdir));
        self.caller.tell(Event::Step(round.to_string()));
        let mut exchange = Exchange::new(connection, self.target, self.caller, patience);
        let commit = Commit { tree: round.tree, then: self.job.then.clone() };
        exchange.send(&Request::Begin(begin))?;
        round.send(&mut exchange, self.job.source.root.as_ref())?;
        exchange.send(&Request::Commit(commit))?;
        exchange.flush()?;
        let was_in_doubt = self.may_have_started;
        self.may_have_started |= matches!(self.job.then, Then::Run(..));
        needed.clear();
        loop {
            match exchange.receive()? {
                Reply::Opened(workdir) => announce(exchange.caller, &workdir),
                Reply::Need(paths) => needed.extend(paths),
                verdict => {
                    self.may_have_started = was_in_doubt;
                    return Ok(verdict);
                }
            }
        }
    }

    fn wait(&mut self, connection: &mut Connection, runs: Vec<Run>) -> Result<(), Stop> {
        let started = Instant::now();
        let left = self.job.wait_timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(self.phases.wait));
        if left.is_zero() {
            let holders = runs.iter().join(", ");
            let holders = if runs.is_empty() { "another sync" } else { &holders };
            let failure = FailureKind::Remote.because(format!("the workspace is still in use by {holders}"));
            return Err(failure.hint("end that run, or raise --wait-timeout").into());
        }
        if self.waited_for.as_ref() != Some(&runs) {
            self.caller.tell(Event::Waiting(runs.clone()));
        }
        self.waited_for = Some(runs);
        let mut exchange = Exchange::new(connection, self.target, self.caller, self.job.timeout);
        exchange.send(&Request::AwaitFree(left.min(Duration::from_secs(1))))?;
        exchange.flush()?;
        exchange.receive()?;
        self.phases.wait += started.elapsed();
        Ok(())
    }
}

fn too_large(listing: &Listing, reasons: &[Reason], on_dirty_delta: bool) -> String {
    let worst = reasons.iter().filter(|reason| reason.status == reasons[0].status).join(" and ");
    let folders = listing.largest_folders(reasons[0].metric, on_dirty_delta, 5).into_iter().map(|folder| match reasons
        [0]
    .metric
    {
        Metric::Files => format!("{} ({} files)", folder.path, folder.amount.files),
        Metric::Bytes => format!("{} ({})", folder.path, crabbox_source::human_bytes(folder.amount.bytes)),
    });
    let scope = if on_dirty_delta { "the dirty delta" } else { "the tree" };
    format!("{scope} has {worst}; top folders: {}", folders.format(", "))
}
