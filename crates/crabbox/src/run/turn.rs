//! One turn on a lease that is held: sync, run, and bring back what is asked for. `run` and `watch` share it.

use std::sync::mpsc;

use crabbox_agent::supervisor::Launch;
use crabbox_client::{Event, Follow, Forwards, Interrupts, Job, Loan, SyncJob, Synced};
use crabbox_config::keys;
use crabbox_source::Limits;
use crabbox_tree::TreeId;
use crabbox_wire::{Command, Result, Run, RunId, SetupUse, Sharing, Stdin, Stream, Then, Verify, Viewer};

use super::evidence::{Harvest, Witness};
use super::invocation::{self, Invocation};
use super::plan::Plan;
use super::status::Status;
use super::{Timing, live, pull, sharded};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::{Held, Whereabouts};
use crate::{files, output};

pub struct Turn<'a> {
    pub id: RunId,
    pub held: &'a Held,
    pub args: &'a RunArgs,
    pub interrupts: &'a Interrupts,
    pub forwards: &'a Forwards,
    pub watching: Option<Watching<'a>>,
}

/// The turn is one of `watch`'s.
pub struct Watching<'a> {
    /// From 1.
    pub number: usize,
    /// Hears of the tree that the command runs on, and again of what a pull makes of it.
    pub on_tree: &'a (dyn Fn(TreeId) + Sync),
}

/// Those who hear of each step: for the user, for `--timing-json`, and for the history.
pub(super) struct Observers<'a> {
    pub status: &'a mut Status,
    pub timing: &'a mut Timing,
    pub witness: &'a mut Witness,
}

impl Turn<'_> {
    /// Returns the run's exit code. There is no command with `--sync-only`.
    pub(super) fn take(&self, plan: &Plan, observers: &mut Observers) -> Result<u8> {
        let Observers { status, timing, witness } = observers;
        timing.leased(self.held, Some(self.id));
        witness.leased(self.held, timing);
        let held = self.held;
        let _in_use = held.app.store().mark_in_use(&held.lease);
        let setup = plan.hydration.as_ref().map(|hydration| hydration.configured.recall(&held.app)).transpose()?;
        let mut planned = plan.invocation.as_ref().map(|invocation| self.prepare(invocation));
        for ((_, command), inputs) in planned.iter_mut().zip(&setup) {
            command.setup = SetupUse::Require(inputs.settings);
        }
        let then = planned.as_ref().map_or(Then::Nothing, |(run, command)| held.then_run(run, command));
        let mut job = SyncJob { setup, ..sync_job(held, self.args, self.id, then)? };
        witness.recorder.event("sync.started", "sync", "");
        let mut sync = |job| {
            let borrowed = held.borrow_with(Job::Sync(Box::new(job)), self.interrupts, &mut |event| {
                // The sync goes on elsewhere, so this is the time to make the run's journal.
                if matches!(event, Event::Opened(..)) {
                    witness.recorder.flush();
                }
                status.event(held, self.id, event);
            });
            status.clear_progress();
            borrowed
        };
        sharded::line_up(self, &mut job, &mut sync)?;
        let hydration = plan.hydration.as_ref().map(|hydration| (hydration, job.clone()));
        let mut loan = sync(job)?;
        if let Some((hydration, job)) = hydration {
            loan = self.hydrate(hydration, job, loan, &mut Observers { status, timing, witness })?;
        }
        let synced = loan.synced()?.clone();
        self.report_tree(synced.tree);
        timing.synced(&synced, !self.args.no_sync);
        status.synced(held, &synced, timing, plan.invocation.as_ref());
        witness.recorder.event("sync.finished", "synced", "");

        let Some((run, command)) = planned else {
            loan.give_back();
            return output::print([b"synced ", synced.workdir.as_encoded_bytes(), b"\n"].concat()).map(|()| 0);
        };
        let launch = held.launch(run, command, synced.workdir.clone());
        let code = if self.args.detach {
            self.detach(&mut loan, &launch)?;
            witness.recorder.event("run.detached", crabbox_records::Run::DETACHED, "");
            0
        } else {
            let code = self.attend(&mut loan, &launch, &synced, observers)?;
            let is_box_going = observers.timing.has_expired() && held.is_made();
            if self.interrupts.first().is_some() || is_box_going {
                code
            } else {
                self.harvest(plan, synced.tree, &mut loan, observers, code)
            }
        };
        loan.give_back();
        Ok(code)
    }

    fn prepare(&self, invocation: &Invocation) -> (Run, Command) {
        let (args, lease, mut command) = (self.args, &self.held.lease, invocation.command.clone());
        invocation::add_identity(&mut command, lease, self.id);
        if args.detach || self.watching.is_some() {
            command.stdin = Stdin::Empty;
        }
        let sharing = match (args.live, args.pull) {
            (true, _) => Sharing::Anybody,
            (_, true) => Sharing::Nobody,
            _ => Sharing::SameTree,
        };
        (Run { id: self.id, lease: lease.id.clone(), program: invocation.name.clone(), sharing }, command)
    }

    fn detach(&self, loan: &mut Loan, launch: &Launch) -> Result<()> {
        Whereabouts::note(self.held, self.id)?.keep();
        self.held.app.store().mark_detached(&self.held.lease)?;
        if self.held.is_local() {
            loan.detach_here(launch)?;
        }
        crate::team::follow_detached(&self.held.app, self.id);
        output::print_lines([self.id])
    }

    fn attend(
        &self,
        loan: &mut Loan,
        launch: &Launch,
        synced: &Synced,
        Observers { status, timing, witness }: &mut Observers,
    ) -> Result<u8> {
        // Without the note, only `attach` and `cancel` from elsewhere are lost.
        let whereabouts = Whereabouts::note(self.held, self.id).ok();
        witness.command_started();
        let follow = Follow {
            viewer: Viewer { run: self.id, seen: 0, is_owner: true },
            stdin: launch.command.stdin,
            feed: None,
            grace: launch.command.grace.unwrap_or_default(),
            forwards: self.forwards,
            interrupts: self.interrupts,
            sink: &mut |stream, bytes| witness.output(stream, bytes),
            notify: &mut |notice| super::status::notice(self.held, notice),
            restore: &|| self.held.restore(),
        };
        let (_running, ended) = mpsc::channel();
        if let Some(tree) = synced.tree.filter(|_| self.args.live) {
            live::keep_syncing(self.held, self.args, tree, ended)?;
        }
        let exit = self.held.follow(loan, launch, follow);
        witness.command_ended(exit.as_ref().ok().map(|exit| exit.code), timing);
        let exit = exit.inspect_err(|_| {
            // The command may go on without us.
            whereabouts.into_iter().for_each(Whereabouts::keep);
            let _ = self.held.app.store().mark_detached(&self.held.lease);
        })?;
        timing.measured(self.held, exit.ending);
        if exit.left_line_open && !witness.is_captured(Stream::Stderr) {
            status.end_line();
        }
        match synced.tree {
            Some(tree) if self.args.pull => self.report_tree(Some(pull::pull(loan, self.held, self.id, tree, status)?)),
            Some(_) if !self.args.live && !status.is_quiet() => pull::suggest(loan),
            _ => {}
        }
        Ok(exit.code)
    }

    fn harvest(&self, plan: &Plan, tree: Option<TreeId>, loan: &mut Loan, observers: &mut Observers, code: u8) -> u8 {
        // The loan hears of a signal only between the pieces of a file. A lone run need not wait even for that.
        let is_alone = self.watching.is_none() && self.held.app.shard.is_none();
        let (wanted, interrupts) = (&plan.wanted, self.interrupts);
        let has_reports = wanted.finds_reports || !wanted.reports.is_empty();
        if is_alone && (has_reports || !wanted.downloads.is_empty() || !wanted.artifacts.is_empty()) {
            interrupts.listen(files::give_up);
        }
        loan.call_off_on(interrupts);
        let Observers { status, timing, witness } = observers;
        let code = Harvest { id: self.id, plan, tree, loan, interrupts, witness, status, timing }.gather(code);
        self.interrupts.listen(|_| {});
        code
    }

    pub(super) fn report_tree(&self, tree: Option<TreeId>) {
        self.watching.iter().zip(tree).for_each(|(watching, tree)| (watching.on_tree)(tree));
    }
}

/// Checks the guardrails before a box is made. The sync checks them again.
pub fn check_size(held: &Held, args: &RunArgs) -> Result<()> {
    if args.no_sync || !(held.is_new && held.is_made()) {
        return Ok(());
    }
    let job = sync_job(held, args, RunId::mint(), Then::Nothing)?;
    held.app.access()?.check_size(&job.source, job.limits)
}

/// How closely to look at the tree, and how large it may be.
pub fn scan_terms(app: &App, args: &RunArgs) -> (Verify, Limits) {
    let (config, limits) = (&app.config, app.limits());
    let verify = match args.checksum.unwrap_or(config.get(&keys::SYNC_CHECKSUM)) {
        true => Verify::Content,
        false if args.full_resync || !config.get(&keys::SYNC_FINGERPRINT) => Verify::Stat,
        false => Verify::Events,
    };
    (verify, Limits { allow_large: limits.allow_large || args.force_sync_large, ..limits })
}

pub fn sync_job(held: &Held, args: &RunArgs, run: RunId, then: Then) -> Result<SyncJob> {
    let (config, (verify, limits)) = (&held.app.config, scan_terms(&held.app, args));
    Ok(SyncJob {
        source: held.app.source()?,
        run,
        then,
        setup: None,
        sync: !args.no_sync,
        verify,
        delete: config.get(&keys::SYNC_DELETE),
        wipe: args.full_resync,
        limits,
        timeout: config.get(&keys::SYNC_TIMEOUT),
        grace: config.get(&keys::RUN_LINK_GRACE),
        wait_timeout: args.wait_timeout,
        is_leased: args.id.is_some(),
    })
}
