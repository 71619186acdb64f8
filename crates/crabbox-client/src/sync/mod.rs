//! Brings a workspace to the local tree. A warm box takes one round; one that holds something else takes a few.

mod exchange;
mod git;
mod round;
mod rounds;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crabbox_source::{Checkout, Guardrail, Limits, Listing, Metric, Scope, Status, Summary, human_bytes};
use crabbox_wire::{Cause, Failure, FailureKind, Request, Result, Run, Verify, Viewer, Workspace};
use itertools::Itertools;

use self::exchange::{Exchange, Stop};
pub use self::git::KnownGit;
pub use self::survey::survey;
use crate::connect::Connection;
use crate::keeper::{Caller, Keeper};
use crate::upload::HeadStart;
use crate::{Event, Phases, Source, SyncJob, Synced, Target};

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
    /// Each is said once.
    warnings: BTreeSet<String>,
    has_announced: bool,
    waited_for: Option<Vec<Run>>,
    /// A commit that starts the command has been sent, and its answer has not come.
    may_have_started: bool,
    /// For the tree of the latest round.
    setup_key: Option<crabbox_tree::Digest>,
    head_start: Option<HeadStart>,
}

pub fn sync(keeper: &Arc<Keeper>, target: &Target, job: SyncJob, caller: &mut Caller) -> Result<(Connection, Synced)> {
    let mut connection = keeper.pool.take(target);
    if connection.is_none() && job.is_leased {
        connection = Some(Connection::start(&keeper.program, target, 0)?);
    }
    let (phases, summary, warnings, waited_for) = (Phases::default(), None, BTreeSet::new(), None);
    let mut sync = Sync {
        keeper,
        target,
        job,
        caller,
        phases,
        summary,
        warnings,
        waited_for,
        has_announced: false,
        may_have_started: false,
        setup_key: None,
        head_start: None,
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
    /// Lists and digests the tree, and connects as soon as the guardrails allow.
    fn prepare(&mut self, connection: &mut Option<Connection>) -> Result<()> {
        if !self.job.sync {
            return Ok(());
        }
        self.list(self.job.verify)?;
        let (program, keeper, source) = (&self.keeper.program, self.keeper, &self.job.source);
        if connection.as_ref().is_some_and(Connection::is_greeted) {
            return self.digest();
        }
        // A first sync has every file to read, and an agent to upload.
        let starting = connection.take().map_or_else(|| Connection::start(program, self.target, 0), Ok)?;
        let started = Instant::now();
        let (ready, digested) = std::thread::scope(|threads| {
            let digesting = threads.spawn(|| digest(keeper, source));
            let ready = starting.ready(program, self.target, self.caller);
            (ready, digesting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (summary, took) = digested?;
        (self.summary, self.phases.digest) = (Some(summary), took);
        self.phases.connect += started.elapsed().saturating_sub(took);
        *connection = Some(ready?);
        Ok(())
    }

    fn list(&mut self, verify: Verify) -> Result<()> {
        let started = Instant::now();
        let mut mirror = self.keeper.mirror(&self.job.source)?;
        mirror.list(verify)?;
        if let Some(setting) = mirror.checkout.take_advice() {
            self.caller
                .tell(Event::Warning(format!("this checkout is scanned on every run; raise {setting} to avoid that")));
        }
        check_size(&mirror.checkout, &self.job.limits)?;
        self.summary = Some(mirror.checkout.listing().summary());
        self.phases.list += started.elapsed();
        Ok(())
    }

    fn digest(&mut self) -> Result<()> {
        let (summary, took) = digest(self.keeper, &self.job.source)?;
        self.summary = Some(summary);
        self.phases.digest += took;
        Ok(())
    }

    /// A lost link is made again. Repeating is safe, because the box keeps
    /// what it has staged, and lets a run in only once.
    fn converge(&mut self, mut connection: Option<Connection>) -> Result<(Connection, Synced)> {
        let (program, mut losses, mut lost_at) = (&self.keeper.program, 0, None::<Instant>);
        loop {
            let started = Instant::now();
            let connection = connection.take().map_or_else(|| Connection::start(program, self.target, 0), Ok);
            let patience = if self.may_have_started { self.job.grace } else { self.job.grace.min(RECONNECTING) };
            let may_return = || lost_at.is_some_and(|at| at.elapsed() < patience) && !self.target.is_past_ttl();
            let mut connection =
                match connection.and_then(|connection| connection.ready(program, self.target, self.caller)) {
                    Err(failure) if failure.cause == Cause::Link && may_return() => {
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
}

/// What the tree comes to, and how long it took to read what had changed.
fn digest(keeper: &Arc<Keeper>, source: &Source) -> Result<(Summary, Duration)> {
    let (started, mut mirror) = (Instant::now(), keeper.mirror(source)?);
    mirror.digest()?;
    Ok((mirror.checkout.listing().summary(), started.elapsed()))
}

pub fn check_size(checkout: &Checkout, limits: &Limits) -> Result<()> {
    let guardrail = checkout.guardrail(limits);
    if guardrail.status() != Status::Failed {
        return Ok(());
    }
    Err(FailureKind::Sync
        .because(format!("the sync is too large: {}", too_large(checkout.listing(), &guardrail)))
        .hint("exclude what does not belong (`crabbox sync-plan` shows it), or pass --force-sync-large"))
}

fn too_large(listing: &Listing, guardrail: &Guardrail) -> String {
    let (worst, is_delta) = (guardrail.reasons[0], guardrail.scope == Scope::DirtyDelta);
    let reasons = guardrail.reasons.iter().filter(|reason| reason.status == worst.status).join(" and ");
    let folders = listing.largest_folders(worst.metric, is_delta, 5).into_iter().map(|folder| match worst.metric {
        Metric::Files => format!("{} ({} files)", folder.path, folder.amount.files),
        Metric::Bytes => format!("{} ({})", folder.path, human_bytes(folder.amount.bytes)),
    });
    let scope = match guardrail.scope {
        Scope::DirtyDelta => "the dirty delta",
        Scope::Candidate => "the tree",
        Scope::CandidateAndGitObjects => "the tree with its history",
    };
    format!("{scope} has {reasons}; top folders: {}", folders.format(", "))
}
