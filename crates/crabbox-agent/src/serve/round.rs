//! The two ends of a round of a sync.

use std::time::Duration;

use crabbox_wire::{Applied, BATCH, Begin, Commit, FailureKind, Reply, Then};

use super::{Agent, End};
use crate::login::Login;
use crate::workspace::Outcome;
use crate::{detach, setup};

/// Another sync of an unchanged tree is over well within this, and is not worth a message.
const BRIEF: Duration = Duration::from_millis(250);

impl Agent<'_> {
    pub(super) fn begin(&mut self, begin: Begin) -> Result<(), End> {
        self.hold = None;
        if self.round.is_none() && self.login.as_ref().is_some_and(Login::is_stale) {
            self.round = Some(Err(Reply::Stale));
            return Ok(());
        }
        self.open(begin.workspace.clone())?;
        if self.round.is_none() {
            self.terms.clone_from(&begin.terms);
            self.be_active();
            let lock = self.wait_for(BRIEF, |layout| layout.try_lock().transpose()).transpose()?;
            let workspace = self.workspace.as_mut().expect("it was just opened");
            self.round = Some(match lock {
                Some(lock) => workspace.begin(lock, begin)?.map_err(Reply::Busy),
                None => {
                    workspace.layout.evict_twin(begin.run);
                    Err(Reply::Busy(Vec::new()))
                }
            });
        }
        let problem = self.login().and_then(|login| login.problem.take());
        Ok(problem.map_or(Ok(()), |problem| self.link.send(&Reply::Notice(problem)))?)
    }

    pub(super) fn commit(&mut self, commit: Commit) -> Result<(), End> {
        let (Some(Ok(transaction)), Some(workspace)) = (&mut self.round, &mut self.workspace) else {
            let refusal = self.round.take().and_then(Result::err);
            return Ok(self.link.send(&refusal.ok_or(FailureKind::Other.because("a commit came without a sync"))?)?);
        };
        if matches!(&commit.then, Then::Run(_, command) if command.grace.is_none()) {
            detach::check(self.work_root)?;
        }
        let outcome = workspace.commit(transaction, &commit)?;
        for notice in workspace.take_notices() {
            self.link.send(&Reply::Notice(notice))?;
        }
        self.sweep_due = true;
        let reply = match outcome {
            Outcome::Need(needs) => {
                needs.paths.chunks(BATCH).try_for_each(|batch| self.link.send(&Reply::Need(batch.to_vec())))?;
                needs.bases.into_iter().try_for_each(|(path, chunks)| self.link.send(&Reply::Basis(path, chunks)))?;
                return Ok(self.link.send(&Reply::Incomplete).and_then(|()| self.link.flush())?);
            }
            Outcome::NeedGit(objects) => {
                self.link.send(&Reply::NeedGit(objects))?;
                return Ok(self.link.send(&Reply::Incomplete).and_then(|()| self.link.flush())?);
            }
            Outcome::Differs(buckets) => Reply::Differs(buckets),
            Outcome::Busy(runs) => Reply::Busy(runs),
            Outcome::Started => Reply::Started,
            Outcome::Applied(applied) if setup::is_lacking(&workspace.layout, commit.then.setup()) => {
                Reply::Ready(Applied { lacks_setup: true, ..applied })
            }
            Outcome::Applied(applied) => {
                self.hold = commit.then.run().map(|run| workspace.layout.admit(run)).transpose()?;
                Reply::Ready(applied)
            }
        };
        self.end_round(false);
        match (commit.then, &reply) {
            (Then::Run(run, command), Reply::Ready(applied)) if !applied.lacks_setup => {
                self.start(run, command, &reply)
            }
            _ => Ok(self.link.send(&reply)?),
        }
    }

    pub(super) fn end_round(&mut self, has_failed: bool) {
        if let (Some(Ok(transaction)), Some(workspace)) = (self.round.take(), &mut self.workspace) {
            workspace.abandon(transaction, has_failed);
        }
    }
}
