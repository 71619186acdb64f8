//! The rounds of one sync on one connection.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use crabbox_source::{Amount, Status};
use crabbox_tree::{Error, RelPath, TreeId};
use crabbox_wire::{Applied, Begin, Cause, Commit, FailureKind, Reply, Request, Result, Run, Then, Verify, Viewer};
use itertools::Itertools;

use super::exchange::{Exchange, Stop};
use super::git::KnownGit;
use super::round::{Asked, Base, Purpose, Round};
use super::{Sync, attach, too_large};
use crate::connect::Connection;
use crate::keeper::{Caller, Known};
use crate::{Event, SyncJob, Synced};

/// A tree that still differs after this many rounds is changing faster than it can be sent.
const ROUNDS: usize = 12;

impl Sync<'_, '_> {
    pub(super) fn rounds(&mut self, connection: &mut Connection) -> Result<Synced, Stop> {
        let mut known = self.keeper.known(self.target, &self.job.source)?;
        let (mut base, mut asked, mut sent, mut changed) = (None, Asked::default(), BTreeSet::new(), Amount::default());
        let (mut rounds, only_stages) = (0, matches!(self.job.then, Then::Stage));
        loop {
            if known.tree == TreeId::EMPTY && self.head_start.is_none() && !matches!(base, Some(Base::Tree(_))) {
                self.take_head_start(connection)?;
            }
            let guess = if self.job.wipe {
                Base::Buckets(crabbox_tree::Buckets::of(std::iter::empty()))
            } else {
                Base::Tree(known.tree)
            };
            let (begin, round) =
                self.plan(base.as_ref().unwrap_or(&guess), std::mem::take(&mut asked), &mut known, &mut changed)?;
            let (tree, git, workspace) = (round.tree, round.git.as_ref().map(|git| git.id), begin.workspace.clone());
            sent.extend(round.content.iter().map(|(path, _)| path.clone()));
            known.staged.extend(round.content.iter().filter(|_| only_stages).map(|(_, blob)| blob.digest));
            base = match self.exchange(connection, begin, round, &mut asked, &mut known)? {
                Reply::Ready(applied) => {
                    if let Some(tree) = tree.filter(|_| !only_stages) {
                        (known.tree, known.git.state, known.staged) = (tree, git, Default::default());
                    }
                    self.keeper.learn(self.target, known);
                    return Ok(self.synced(connection, tree, applied)?);
                }
                Reply::Started => {
                    if matches!(&self.job.then, Then::Run(_, command) if command.grace.is_some()) {
                        let viewer = Viewer { run: self.job.run, seen: 0, is_owner: true };
                        attach(connection, self.target, viewer, Some(workspace), self.caller)
                            .map_err(crate::session::unknown)?;
                    }
                    return Ok(self.synced(connection, tree, Applied::default())?);
                }
                Reply::Stale => return Err(Stop::Lost),
                Reply::Busy(runs) => {
                    self.wait(connection, runs)?;
                    rounds = 0;
                    known = self.keeper.known(self.target, &self.job.source)?;
                    None
                }
                Reply::Differs(buckets) => {
                    known.tree = buckets.id();
                    Some(Base::Buckets(buckets))
                }
                _ => tree.map(Base::Tree),
            };
            if base.is_some() {
                (self.job.wipe, self.job.verify, rounds) = (false, Verify::Events, rounds + 1);
            }
            self.look_again(asked.paths.iter().filter(|path| sent.contains(*path)).collect(), rounds == ROUNDS)?;
        }
    }

    fn take_head_start(&mut self, connection: &mut Connection) -> Result<(), Stop> {
        let bytes = self.summary.map_or(0, |summary| summary.candidate.bytes);
        if Exchange::new(connection, self.target, self.caller, self.job.timeout).is_nearby_for(bytes)? {
            self.head_start = self.keeper.mirror(&self.job.source)?.head_start();
        }
        Ok(())
    }

    fn synced(&self, connection: &Connection, tree: Option<TreeId>, applied: Applied) -> Result<Synced> {
        let git = self.keeper.mirror(&self.job.source)?.checkout.git_summary().filter(|_| tree.is_some());
        Ok(Synced {
            workdir: connection.workdir.clone().unwrap_or_default(),
            tree,
            setup_key: self.setup_key,
            git,
            applied: applied.into(),
            phases: self.phases,
        })
    }

    fn plan(&mut self, base: &Base, asked: Asked, known: &mut Known, changed: &mut Amount) -> Result<(Begin, Round)> {
        let (started, mut mirror) = (Instant::now(), self.keeper.mirror(&self.job.source)?);
        let SyncJob { run, verify, delete, wipe, limits, .. } = self.job;
        let terms = self.target.terms.clone();
        let begin = Begin { workspace: mirror.workspace(&self.job.source)?, run, verify, delete, wipe, terms };
        if !self.job.sync {
            return Ok((begin, Round::default()));
        }
        let purpose = Purpose { may_guess: self.waited_for.is_none(), sets_git: !matches!(self.job.then, Then::Stage) };
        let round = Round::plan(&mut mirror, base, asked, known, purpose)?;
        self.phases.git += started.elapsed();
        self.setup_key = self.job.setup.as_ref().map(|inputs| mirror.setup_key(inputs));
        *changed =
            Amount { files: changed.files.max(round.changed.files), bytes: changed.bytes.max(round.changed.bytes) };
        // A large tree is worth a warning only when the box turns out to need that much of it.
        let guardrail = mirror.checkout.guardrail(&limits);
        let is_large = guardrail.status() == Status::Warning
            && !round.content.is_empty()
            && !limits.reached_by(*changed).is_empty();
        let large = is_large.then(|| format!("large sync: {}", too_large(mirror.checkout.listing(), &guardrail)));
        for warning in large
            .into_iter()
            .chain(mirror.checkout.git_warning())
            .filter(|warning| self.warnings.insert(warning.clone()))
        {
            self.caller.tell(Event::Warning(warning));
        }
        Ok((begin, round))
    }

    /// Brings the index up to date between rounds. `refused` was sent, and did not match its digest on arrival.
    fn look_again(&mut self, refused: Vec<&RelPath>, is_last: bool) -> Result<()> {
        if is_last {
            let restless =
                FailureKind::Sync.because("the workspace keeps changing").hint("stop what writes to it on the box");
            return Err(refused
                .first()
                .map_or(restless.caused_by(Cause::Unstable), |path| Error::Unstable((*path).clone()).into()));
        }
        if self.job.sync {
            self.keeper.mirror(&self.job.source)?.distrust(&refused)?;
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
        asked: &mut Asked,
        known: &mut Known,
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
        let (commit, was_in_doubt) =
            (Commit { tree: round.tree, then: self.job.then.clone().with_key(self.setup_key) }, self.may_have_started);
        let talk = || {
            exchange.send(&Request::Begin(begin))?;
            let head_start = self.head_start.take_if(|_| !round.content.is_empty());
            round.send(&mut exchange, self.job.source.root.as_ref(), head_start)?;
            self.may_have_started |= matches!(self.job.then, Then::Run(..));
            exchange.send(&Request::Commit(commit)).and_then(|()| exchange.flush())?;
            loop {
                match exchange.receive()? {
                    Reply::Opened(workdir) => announce(exchange.caller, &workdir),
                    Reply::Need(paths) => asked.paths.extend(paths),
                    Reply::Basis(path, chunks) => _ = asked.bases.insert(path, chunks),
                    Reply::Holdings(holdings) => known.git = KnownGit::holding(holdings),
                    Reply::NeedGit(objects) => {
                        known.git.state = None;
                        asked.objects.extend(objects);
                    }
                    Reply::Enough | Reply::Done => {}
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
            let holders = if runs.is_empty() { "another sync".into() } else { runs.iter().join(", ") };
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
        Exchange::new(connection, self.target, self.caller, self.job.timeout)
            .ask(&Request::AwaitFree(left.min(Duration::from_secs(1))))?;
        self.phases.wait += started.elapsed();
        Ok(())
    }
}
