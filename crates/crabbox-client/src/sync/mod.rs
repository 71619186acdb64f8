//! Brings a workspace to the local tree. A warm box takes one round; one that holds something else takes a few.

mod exchange;
mod round;
mod survey;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crabbox_source::{Amount, Listing, Metric, Reason, Status, Summary};
use crabbox_tree::{Error, RelPath, TreeId};
use crabbox_wire::{
    Begin, Cause, Commit, Failure, FailureKind, Reply, Request, Result, Run, Then, Verify, Viewer, Workspace,
};
use itertools::Itertools;

use self::exchange::{Exchange, Stop};
use self::round::{Base, Round};
pub use self::survey::survey;
use crate::connect::Connection;
use crate::keeper::{Caller, Keeper, Known};
use crate::{Event, Phases, SyncJob, Synced, Target};

/// A tree that still differs after this many rounds is changing faster than it can be sent.
const ROUNDS: usize = 10;
const CONNECTIONS: usize = 5;
const ATTACHING: Duration = Duration::from_secs(60);
/// No command is known to be waiting yet, so a box that has gone down is not waited for long.
const RECONNECTING: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);

struct Sync<'a, 'c> {
    keeper: &'a Arc<Keeper>,
    target: &'a Target,
    job: SyncJob,
    caller: &'a mut Caller<'c>,
    phases: Phases,
    summary: Option<Summary>,
    has_warned: bool,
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
    let (phases, summary, has_warned, waited_for) = (Phases::default(), None, false, None);
    let mut sync = Sync {
        keeper,
        target,
        job,
        caller,
        phases,
        summary,
        has_warned,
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

/// Has the agent lend the connection to a run's supervisor.
pub fn attach(
    connection: &mut Connection,
    target: &Target,
    viewer: Viewer,
    workspace: Option<Workspace>,
    caller: &mut Caller,
) -> Result<()> {
    let attached = Exchange::new(connection, target, caller, ATTACHING).ask(&Request::Attach(viewer, workspace));
    attached.map(drop).map_err(|stop| stop.into_failure(target))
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

    /// A lost link is made again. Repeating is safe, because the box keeps
    /// what it has staged, and lets a run in only once.
    fn converge(&mut self, mut connection: Option<Connection>) -> Result<(Connection, Synced)> {
        let (program, mut losses, mut lost_at) = (&self.keeper.program, 0, None::<Instant>);
        loop {
            let started = Instant::now();
            let connection = connection.take().map_or_else(|| Connection::start(program, self.target, 0), Ok);
            let mut connection =
                match connection.and_then(|connection| connection.ready(program, self.target, self.caller)) {
                    Err(failure)
                        if failure.cause == Cause::Link
                            && lost_at.is_some_and(|at| at.elapsed() < self.job.grace.min(RECONNECTING)) =>
                    {
                        self.caller.wait(None, Some(RETRY))?;
                        continue;
                    }
                    connection => connection.map_err(|failure| self.in_doubt(failure))?,
                };
            self.phases.connect += started.elapsed();
            match self.rounds(&mut connection) {
                Ok(synced) => return Ok((connection, synced)),
                Err(Stop::Failed(failure)) => return Err(failure),
                Err(Stop::Lost) => losses += 1,
            }
            if losses == CONNECTIONS {
                let message =
                    format!("lost the link to {} during the sync: {}", self.target.host(), connection.last_words());
                let failure = Failure::of_link(message.trim_end_matches(": ")).of_kind(FailureKind::Sync);
                return Err(self.in_doubt(failure.hint("run again to resume")));
            }
            if connection.is_lost && lost_at.replace(Instant::now()).is_none() {
                self.caller.tell(Event::Warning(format!("lost the link to {}; reconnecting", self.target.host())));
            }
            // The other idle connections went the same way.
            self.keeper.pool.close(self.target);
        }
    }

    fn in_doubt(&self, failure: Failure) -> Failure {
        if self.may_have_started { crate::session::unknown(failure) } else { failure }
    }

    fn rounds(&mut self, connection: &mut Connection) -> Result<Synced, Stop> {
        let (mut base, mut needed, mut sent, mut rounds) = (None, Vec::new(), BTreeSet::new(), 0);
        let mut changed = Amount::default();
        loop {
            let mut known = self.keeper.known(self.target, &self.job.source)?;
            let guess = Base::Tree(if self.job.wipe { TreeId::EMPTY } else { known.tree });
            let (begin, round) = self.plan(base.as_ref().unwrap_or(&guess), &needed, &known, &mut changed)?;
            let (tree, workspace) = (round.tree, begin.workspace.clone());
            sent.extend(round.content.iter().map(|(path, _)| path.clone()));
            if matches!(self.job.then, Then::Stage) {
                known.staged.extend(round.content.iter().map(|(_, blob)| blob.digest));
                self.keeper.learn(self.target, known.clone());
            }
            let done = |sync: &Self, connection: &Connection, applied| Synced {
                workdir: connection.workdir.clone().unwrap_or_default(),
                tree,
                applied,
                phases: sync.phases,
            };
            base = match self.exchange(connection, begin, round, &mut needed)? {
                Reply::Ready(applied) => {
                    if let Some(tree) = tree.filter(|_| !matches!(self.job.then, Then::Stage)) {
                        self.keeper.learn(self.target, Known { tree, staged: Default::default() });
                    }
                    return Ok(done(self, connection, applied));
                }
                Reply::Started => {
                    if matches!(&self.job.then, Then::Run(_, command) if command.grace.is_some()) {
                        let viewer = Viewer { run: self.job.run, seen: 0, is_owner: true };
                        attach(connection, self.target, viewer, Some(workspace), self.caller)
                            .map_err(crate::session::unknown)?;
                    }
                    return Ok(done(self, connection, Default::default()));
                }
                Reply::Stale => return Err(Stop::Lost),
                Reply::Busy(runs) => {
                    self.wait(connection, runs)?;
                    None
                }
                Reply::Differs(buckets) => {
                    self.keeper.learn(self.target, Known { tree: buckets.id(), ..known });
                    Some(Base::Buckets(buckets))
                }
                _ => tree.map(Base::Tree),
            };
            if base.is_some() {
                (self.job.wipe, self.job.verify, rounds) = (false, Verify::Events, rounds + 1);
            }
            self.look_again(needed.iter().filter(|path| sent.contains(*path)).collect(), rounds == ROUNDS)?;
        }
    }

    fn plan(&mut self, base: &Base, needed: &[RelPath], known: &Known, changed: &mut Amount) -> Result<(Begin, Round)> {
        let mut mirror = self.keeper.mirror(&self.job.source)?;
        let SyncJob { run, verify, delete, wipe, limits, .. } = self.job;
        let begin = Begin { workspace: mirror.workspace(&self.job.source)?, run, verify, delete, wipe };
        if !self.job.sync {
            return Ok((begin, Round::default()));
        }
        let round = Round::plan(&mirror, base, needed, &known.staged, self.waited_for.is_none());
        *changed =
            Amount { files: changed.files.max(round.changed.files), bytes: changed.bytes.max(round.changed.bytes) };
        // A large tree is worth a warning only when the box turns out to need that much of it.
        let listing = mirror.checkout.listing();
        let guardrail = limits.judge(listing.summary());
        if guardrail.status() == Status::Warning
            && !round.content.is_empty()
            && !limits.reached_by(*changed).is_empty()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.caller.tell(Event::Warning(format!(
                "large sync: {}",
                too_large(listing, &guardrail.reasons, guardrail.on_dirty_delta)
            )));
        }
        Ok((begin, round))
    }

    /// Brings the index up to date between rounds. `refused` was sent, and did not match its digest on arrival.
    fn look_again(&mut self, refused: Vec<&RelPath>, is_last: bool) -> Result<()> {
        if is_last {
            return Err(match refused.first() {
                Some(path) => Error::Unstable((*path).clone()).into(),
                None => FailureKind::Sync
                    .because("the workspace keeps changing")
                    .hint("stop what writes to it on the box")
                    .caused_by(Cause::Unstable),
            });
        }
        if self.job.sync {
            let mut mirror = self.keeper.mirror(&self.job.source)?;
            refused.into_iter().for_each(|path| mirror.index.distrust(path));
            drop(mirror);
            self.list(Verify::Events).and_then(|()| self.digest())?;
        }
        Ok(())
    }

    /// Sends one round, and returns its verdict.
    fn exchange(
        &mut self,
        connection: &mut Connection,
        begin: Begin,
        round: Round,
        needed: &mut Vec<RelPath>,
    ) -> Result<Reply, Stop> {
        let (started, patience) = (Instant::now(), self.job.timeout.saturating_sub(self.phases.transfer));
        let (summary, has_announced) = (self.summary, &mut self.has_announced);
        let mut announce = |caller: &mut Caller, workdir: &OsString| {
            if !std::mem::replace(has_announced, true) {
                caller.tell(Event::Opened(workdir.clone(), summary));
            }
        };
        connection.workdir.iter().for_each(|workdir| announce(self.caller, workdir));
        self.caller.tell(Event::Step(round.to_string()));
        let mut exchange = Exchange::new(connection, self.target, self.caller, patience);
        let (commit, was_in_doubt) = (Commit { tree: round.tree, then: self.job.then.clone() }, self.may_have_started);
        needed.clear();
        let talk = || {
            exchange.send(&Request::Begin(begin))?;
            round.send(&mut exchange, self.job.source.root.as_ref())?;
            self.may_have_started |= matches!(self.job.then, Then::Run(..));
            exchange.send(&Request::Commit(commit)).and_then(|()| exchange.flush())?;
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
        };
        let verdict = talk();
        self.phases.transfer += started.elapsed();
        verdict
    }

    fn wait(&mut self, connection: &mut Connection, runs: Vec<Run>) -> Result<(), Stop> {
        let started = Instant::now();
        let left = self.job.wait_timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(self.phases.wait));
        if left.is_zero() {
            let holders = runs.iter().join(", ");
            let holders = if runs.is_empty() { "another sync" } else { &holders };
            let failure = FailureKind::Remote.because(format!("the workspace is still in use by {holders}"));
            return Err(failure
                .hint("end that run with `crabbox cancel`, or raise --wait-timeout")
                .caused_by(Cause::Timeout)
                .into());
        }
        if self.waited_for.as_ref() != Some(&runs) {
            self.caller.tell(Event::Waiting(runs.clone()));
        }
        self.waited_for = Some(runs);
        let mut exchange = Exchange::new(connection, self.target, self.caller, self.job.timeout);
        exchange.ask(&Request::AwaitFree(left.min(Duration::from_secs(1))))?;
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
