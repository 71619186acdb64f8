//! One sync, from its first round to the commit that completes it.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use crabbox_tree::{Buckets, Context, Digest, Draft, Index, Result, remove_all, sys};
use crabbox_wire::{Applied, Begin, Commit, Oid, Part, Piece, Reply, Run, Sharing, Then, Verify};
use rayon::prelude::*;

use super::Workspace;
use super::fill::Fill;
use super::gather::Needs;
use super::plan::Plan;
use super::stage::Stage;
use crate::git::seed::Seed;
use crate::git::{GitSync, Readiness};

/// It has the workspace's lock.
pub struct Transaction {
    pub(super) draft: Draft,
    pub(super) stage: Stage,
    pub(super) git: GitSync,
    /// The content that is asked for, where it is also a blob in Git's index.
    pub(super) blobs: HashMap<Digest, (Oid, u64)>,
    fill: Fill,
    pub(super) seed: Option<Seed>,
    pub(super) has_searched: bool,
    pub(super) applied: Applied,
    has_said_enough: bool,
    begin: Begin,
    _lock: File,
}

pub enum Outcome {
    Applied(Applied),
    Need(Needs),
    NeedGit(Vec<Oid>),
    Differs(Buckets),
    Busy(Vec<Run>),
    Started,
}

impl Workspace {
    /// Starts a sync, unless it must wipe the working folder and runs are using it.
    pub fn begin(&mut self, lock: File, begin: Begin) -> Result<Result<Transaction, Vec<Run>>> {
        self.layout.sign(&lock, begin.run)?;
        self.catch_up()?;
        if begin.wipe || !self.journal.exists() {
            let holders = self.layout.in_the_way(true, None);
            if !holders.is_empty() {
                return Ok(Err(holders));
            }
            self.start_afresh(&begin)?;
        }
        match begin.verify {
            Verify::Events => {}
            Verify::Stat => self.monitor.doubt_everything(),
            Verify::Content => self.index.distrust_all(),
        }
        // The box's scan overlaps with whatever the client still has to send.
        self.monitor.look_ahead(&self.root, &mut self.index);
        // Git reads again every file that is as new as its index, so a first sync dates them all from its own start.
        let started = lock.metadata().and_then(|signed| signed.modified()).ok();
        let time = started.filter(|_| self.index.entries().is_empty());
        Ok(Ok(Transaction {
            draft: Draft::default(),
            stage: Stage::new(self.layout.state.join("stage"), time),
            git: GitSync::default(),
            blobs: HashMap::new(),
            fill: Fill::default(),
            seed: None,
            has_searched: false,
            applied: Applied::default(),
            has_said_enough: false,
            begin,
            _lock: lock,
        }))
    }

    /// Takes one part of a round. Some are news that the client should hear at once.
    pub fn receive(&mut self, transaction: &mut Transaction, part: Part) -> Result<Option<Reply>> {
        match part {
            Part::EmptyBuckets(buckets) => transaction.draft.empty(&self.index, &buckets),
            Part::Changes(changes) => transaction.draft.extend(changes),
            Part::Git(round) => {
                let is_in_use = round.state.is_some() && !self.layout.in_the_way(true, None).is_empty();
                return Ok(self
                    .git
                    .announce(&self.root, &mut transaction.git, *round, is_in_use)?
                    .map(Reply::Holdings));
            }
            Part::Objects(pieces) => self.git.receive(&transaction.git, &pieces)?,
            Part::History(bytes, end) => self.git.receive_history(&self.root, &mut transaction.git, &bytes, end)?,
            Part::Content(whole, pieces) => {
                let whole: Vec<_> =
                    whole.par_iter().with_min_len(32).map(|bytes| (Digest::of(bytes), &bytes[..])).collect();
                self.take_content(transaction, &whole, &pieces)?;
                let is_seeded =
                    transaction.seed.as_mut().is_some_and(|seed| seed.outcome(Duration::ZERO) == Some(true));
                return Ok(
                    (is_seeded && !std::mem::replace(&mut transaction.has_said_enough, true)).then_some(Reply::Enough)
                );
            }
        }
        Ok(None)
    }

    pub fn commit(&mut self, transaction: &mut Transaction, commit: &Commit) -> Result<Outcome> {
        if matches!(&commit.then, Then::Run(run, _) if self.layout.started_at(run.id).is_some()) {
            return Ok(Outcome::Started);
        }
        transaction.applied.written += self.end_filling(std::mem::take(&mut transaction.fill))?;
        let plan = match commit.tree {
            Some(tree) if tree != transaction.draft.id(&self.index) => {
                return Ok(Outcome::Differs(self.index.buckets()));
            }
            Some(_) => self.plan(&transaction.draft, transaction.begin.delete)?,
            None => Plan::default(),
        };
        let (applies, started) = (commit.tree.is_some() && !matches!(commit.then, Then::Stage), Instant::now());
        let is_in_use = self.layout.holders().iter().any(|run| run.sharing != Sharing::Anybody);
        let git =
            if applies { self.git.prepare(&self.root, &mut transaction.git, is_in_use)? } else { Readiness::Current };
        transaction.applied.git_time += started.elapsed();
        let changes = applies && (!plan.steps.is_empty() || git != Readiness::Current);
        let holders = if is_in_use { self.layout.in_the_way(changes, commit.then.run()) } else { Vec::new() };
        if !holders.is_empty() || transaction.git.is_blocked {
            return Ok(Outcome::Busy(holders));
        }
        if git == Readiness::NeedsState {
            return Ok(Outcome::NeedGit(Vec::new()));
        }
        let needs = self.gather(transaction, &plan)?;
        if !needs.paths.is_empty() {
            if applies {
                transaction.fill = self.start_filling(&plan, &transaction.stage)?;
            }
            return Ok(Outcome::Need(needs));
        }
        if applies {
            self.adopt(plan.adopted)?;
            self.apply(
                &plan.steps,
                &transaction.stage,
                self.layout.kept(transaction.begin.run),
                &mut transaction.applied,
            )?;
            transaction.stage.clear()?;
            self.monitor.take_new();
        }
        if git == Readiness::MustChange {
            let missing = self.finish_git(transaction)?;
            if !missing.is_empty() {
                return Ok(Outcome::NeedGit(missing));
            }
        }
        Ok(Outcome::Applied(std::mem::take(&mut transaction.applied)))
    }

    fn take_content(
        &mut self,
        transaction: &mut Transaction,
        whole: &[(Digest, &[u8])],
        pieces: &[Piece],
    ) -> Result<()> {
        let (Transaction { stage, blobs, fill, .. }, root) = (transaction, &self.root);
        let mut keep = || {
            let files = whole.par_iter().with_min_len(32);
            let written: Vec<_> = files
                .map_init(|| root.cursor(), |cursor, (digest, bytes)| fill.write(cursor, *digest, bytes))
                .collect::<Result<_>>()?;
            stage.receive(
                whole.iter().zip(&written).filter(|(_, written)| written.is_none()).map(|(file, _)| *file),
                pieces,
            )?;
            fill.note(written.into_iter().flatten());
            Ok(())
        };
        // Packing blobs now, beside the transfer, spares reading them again at its end.
        let mut pack = || {
            let Some(store) = self.git.store() else { return Ok(()) };
            for piece in pieces.iter().filter(|piece| !piece.first) {
                blobs.get(&piece.digest).map_or(Ok(()), |&(id, _)| store.continue_blob(id, &piece.bytes))?;
            }
            let started = pieces.iter().filter(|piece| piece.first).map(|piece| (piece.digest, &piece.bytes[..]));
            whole.iter().copied().chain(started).try_for_each(|(digest, bytes)| match blobs.get(&digest) {
                Some(&(id, size)) if !store.has(id) => {
                    store.start_blob(id, size).and_then(|()| store.continue_blob(id, bytes))
                }
                _ => Ok(()),
            })
        };
        let (kept, packed) = if blobs.is_empty() { (keep(), Ok(())) } else { rayon::join(&mut keep, &mut pack) };
        kept.and(packed.context("write", "the repository's objects"))
    }

    /// Ends a sync that did not complete. After a failure the stage goes too, and otherwise the next sync resumes it.
    pub fn abandon(&mut self, mut transaction: Transaction, has_failed: bool) {
        self.git.store().into_iter().for_each(|store| store.abandon());
        if has_failed {
            let _ = transaction.stage.clear();
        }
    }

    fn finish_git(&mut self, Transaction { git, applied, .. }: &mut Transaction) -> Result<Vec<Oid>> {
        let (started, has_drifted) = (Instant::now(), self.git.has_drifted(&self.root, git));
        let missing = self.git.finish(&self.root, &self.index, git)?;
        if has_drifted && missing.is_empty() {
            self.notices.push("the box had changed Git's state (HEAD, refs or the index); it was put back".into());
        }
        (applied.has_set_git, applied.git_time) = (git.state.is_some(), applied.git_time + started.elapsed());
        Ok(missing)
    }

    /// Empties the working folder. Without a journal nothing says which files are ours, so they are all kept aside.
    fn start_afresh(&mut self, begin: &Begin) -> Result<()> {
        crate::setup::forget(&self.layout)?;
        let workdir = self.workdir().to_owned();
        for entry in workdir.read_dir().context("read", workdir.display())?.flatten() {
            if begin.wipe {
                remove_all(&entry.path())?;
                continue;
            }
            let kept = self.layout.kept(begin.run);
            sys::make_private(&kept)?;
            std::fs::rename(entry.path(), kept.join(entry.file_name())).context("move", entry.path().display())?;
            self.notices = vec![format!("the workspace had lost its journal; its files are now in {}", kept.display())];
        }
        self.index = Index::default();
        self.journal.rewrite(&self.index)
    }
}
