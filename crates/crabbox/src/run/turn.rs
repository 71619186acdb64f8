//! One turn on a lease that is held: sync, run, and bring back what is asked for. `run` and `watch` share it.

use std::sync::mpsc;
use std::time::Instant;

use crabbox_agent::supervisor::Launch;
use crabbox_client::{Done, Follow, Forwards, Interrupts, Job, Loan, Request, SyncJob, Synced, write_stream};
use crabbox_config::keys;
use crabbox_providers::Pipe;
use crabbox_source::Limits;
use crabbox_tree::TreeId;
use crabbox_wire::{Command, Result, Run, RunId, Sharing, Stdin, Then, Verify, Viewer};

use super::status::Status;
use super::{Timing, command, live, pull};
use crate::args::RunArgs;
use crate::commands::Whereabouts;
use crate::lease::Held;
use crate::output;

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

impl Turn<'_> {
    /// Returns the command's exit code. There is no command with `--sync-only`.
    pub(super) fn take(&self, command: Option<Command>, status: &mut Status, timing: &mut Timing) -> Result<u8> {
        let (held, target) = (self.held, self.held.target()?);
        let _in_use = held.app.store().mark_in_use(&held.lease);
        let planned = command.map(|command| self.plan(command));
        let is_local = matches!(target.pipe, Pipe::Local { .. });
        let then = match planned.clone() {
            Some((run, _)) if is_local => Then::Hold(run),
            Some((run, command)) => Then::Run(run, command),
            None => Then::Nothing,
        };
        let request = Request { target, job: Job::Sync(Box::new(sync_job(held, self.args, self.id, then)?)) };
        let borrowed =
            held.app.access()?.borrow(request, self.interrupts, &mut |event| status.event(held, self.id, event));
        status.clear_progress();
        let mut loan = borrowed?;
        let Done::Synced(synced) = loan.done.clone() else { unreachable!("a sync ends as one") };
        self.report_tree(synced.tree);
        timing.synced(&synced, !self.args.no_sync);
        status.synced(held, &synced, timing, planned.as_ref().map(|(_, command)| command));

        let Some((run, command)) = planned else {
            loan.give_back();
            return output::print([b"synced ", synced.workdir.as_encoded_bytes(), b"\n"].concat()).map(|()| 0);
        };
        let base = if is_local { command::local_base(&held.app) } else { Vec::new() };
        let launch = Launch { run, command, base, workdir: synced.workdir.clone(), is_direct: true };
        let code = if self.args.detach {
            self.detach(&mut loan, &launch, is_local)
        } else {
            self.attend(&mut loan, &launch, is_local, &synced, status, timing)
        }?;
        loan.give_back();
        Ok(code)
    }

    fn plan(&self, mut command: Command) -> (Run, Command) {
        let (args, lease) = (self.args, &self.held.lease);
        command::add_identity(&mut command, lease, self.id);
        if args.detach || self.watching.is_some() {
            command.stdin = Stdin::Empty;
        }
        let sharing = match (args.live, args.pull) {
            (true, _) => Sharing::Anybody,
            (_, true) => Sharing::Nobody,
            _ => Sharing::SameTree,
        };
        (Run { id: self.id, lease: lease.id.clone(), program: command::program_name(&command), sharing }, command)
    }

    fn detach(&self, loan: &mut Loan, launch: &Launch, is_local: bool) -> Result<u8> {
        Whereabouts::note(self.held, self.id)?.keep();
        if is_local {
            loan.detach_here(launch)?;
        }
        output::print_lines([self.id]).map(|()| 0)
    }

    fn attend(
        &self,
        loan: &mut Loan,
        launch: &Launch,
        is_local: bool,
        synced: &Synced,
        status: &Status,
        timing: &mut Timing,
    ) -> Result<u8> {
        // Without the note, only `attach` and `cancel` from elsewhere are lost.
        let (whereabouts, started) = (Whereabouts::note(self.held, self.id).ok(), Instant::now());
        let follow = Follow {
            viewer: Viewer { run: self.id, seen: 0, is_owner: true },
            stdin: launch.command.stdin,
            grace: launch.command.grace.unwrap_or_default(),
            forwards: self.forwards,
            interrupts: self.interrupts,
            sink: &mut write_stream,
            notify: &mut |notice| super::status::notice(self.held, notice),
        };
        let (_running, ended) = mpsc::channel();
        if let Some(tree) = synced.tree.filter(|_| self.args.live) {
            live::keep_syncing(self.held, self.args, tree, ended)?;
        }
        let exit = if is_local { loan.run_here(launch, follow) } else { loan.follow(follow) };
        timing.command = Some(started.elapsed());
        let exit = exit.inspect_err(|_| whereabouts.into_iter().for_each(Whereabouts::keep))?;
        if exit.left_line_open {
            status.end_line();
        }
        match synced.tree {
            Some(tree) if self.args.pull => self.report_tree(Some(pull::pull(loan, self.held, self.id, tree, status)?)),
            Some(_) if !self.args.live && !status.is_quiet() => pull::suggest(loan),
            _ => {}
        }
        Ok(exit.code)
    }

    fn report_tree(&self, tree: Option<TreeId>) {
        self.watching.iter().zip(tree).for_each(|(watching, tree)| (watching.on_tree)(tree));
    }
}

pub fn sync_job(held: &Held, args: &RunArgs, run: RunId, then: Then) -> Result<SyncJob> {
    let (config, limits) = (&held.app.config, held.app.limits());
    let verify = match args.checksum.unwrap_or(config.get(&keys::SYNC_CHECKSUM)) {
        true => Verify::Content,
        false if args.full_resync || !config.get(&keys::SYNC_FINGERPRINT) => Verify::Stat,
        false => Verify::Events,
    };
    Ok(SyncJob {
        source: held.app.source()?,
        run,
        then,
        sync: !args.no_sync,
        verify,
        delete: config.get(&keys::SYNC_DELETE),
        wipe: args.full_resync,
        limits: Limits { allow_large: limits.allow_large || args.force_sync_large, ..limits },
        timeout: config.get(&keys::SYNC_TIMEOUT),
        grace: config.get(&keys::RUN_LINK_GRACE),
        wait_timeout: args.wait_timeout,
        is_leased: held.is_recorded,
    })
}
