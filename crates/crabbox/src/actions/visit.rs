//! Several commands in a row on a workspace that stays held, each on the pipe and under a supervisor like any other.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};

use crabbox_actions::{Ended, Process};
use crabbox_agent::supervisor::Launch;
use crabbox_client::{Done, Follow, Forwards, Interrupts, Loan, SyncJob};
use crabbox_config::keys;
use crabbox_providers::Pipe;
use crabbox_tree::{Digest, RelPath};
use crabbox_wire::{
    Command, FailureKind, Program, Result, Run, RunId, SetupUse, Sharing, Site, Stdin, Stream, Then, Viewer,
};

use super::node;
use crate::commands::{Whereabouts, cache};
use crate::lease::Held;
use crate::run;

const SIGTERM: i32 = 15;

pub struct Visit<'a> {
    pub held: &'a Held,
    pub loan: Loan,
    pub site: Site,
    /// Of the set-up, for the tree that was synced.
    pub key: Option<Digest>,
    holder: Run,
    pub interrupts: &'a Interrupts,
    is_local: bool,
    is_broken: bool,
}

impl<'a> Visit<'a> {
    /// `program` names it to the runs that must wait.
    pub fn begin(
        held: &'a Held,
        job: SyncJob,
        program: &str,
        sharing: Sharing,
        interrupts: &'a Interrupts,
        sync: &mut dyn FnMut(SyncJob) -> Result<Loan>,
    ) -> Result<Self> {
        let holder = Run { id: RunId::mint(), lease: held.lease.id.clone(), program: program.into(), sharing };
        let mut loan = sync(SyncJob { run: holder.id, then: Then::Hold(holder.clone(), SetupUse::Ignore), ..job })?;
        let Done::Synced(synced) = &loan.done else { unreachable!("a sync ends as one") };
        let (key, site) = (synced.setup_key, loan.site()?);
        let is_local = matches!(held.target()?.pipe, Pipe::Local { .. });
        Ok(Self { held, loan, site, key, holder, interrupts, is_local, is_broken: false })
    }

    pub fn end(self) {
        if !self.is_broken {
            self.loan.give_back();
        }
    }

    pub fn places(&self) -> crabbox_actions::Site {
        let (scratch, cache) = (self.site.scratch.display(), self.site.actions_cache.display());
        crabbox_actions::Site {
            workspace: self.site.workdir.display().to_string(),
            scratch: format!("{scratch}/job"),
            tool_cache: format!("{cache}/tools"),
            saved: format!("{cache}/saved"),
            arch: node::arch(&self.site).to_uppercase(),
        }
    }

    /// A folder that a workflow names, from the working folder. None for that itself.
    pub fn below_workdir(&self, folder: &str) -> Result<Option<OsString>> {
        let below = Path::new(folder).strip_prefix(&self.site.workdir).unwrap_or(Path::new(folder));
        let below = PathBuf::from_iter(below.components().filter(|part| *part != Component::CurDir));
        if !below.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(
                FailureKind::Remote.because(format!("the working directory {folder:?} is outside the checkout"))
            );
        }
        Ok(Some(below.into_os_string()).filter(|below| !below.is_empty()))
    }

    pub fn run(&mut self, process: &Process, output: &mut dyn FnMut(Stream, &[u8])) -> Result<Ended> {
        let interrupted = || FailureKind::Other.because("interrupted");
        self.interrupts.first().map_or(Ok(()), |_| Err(interrupted()))?;
        let (held, launch) = (self.held, self.launch(process));
        let _whereabouts = Whereabouts::note(held, launch.run.id).ok();
        self.is_broken = true;
        self.loan.next(match self.is_local {
            true => Then::Hold(launch.run.clone(), SetupUse::Ignore),
            false => Then::Run(launch.run.clone(), launch.command.clone()),
        })?;

        // A timeout is a signal to this command alone.
        let (own, (running, ended)) = (Interrupts::default(), mpsc::channel::<()>());
        let [forwarded, timed] = [own.clone(), own.clone()];
        self.interrupts.listen(move |signal| forwarded.raise(signal));
        if let Some(timeout) = process.timeout {
            let is_late = move || ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
            std::thread::spawn(move || is_late().then(|| timed.raise(SIGTERM)));
        }
        let follow = Follow {
            viewer: Viewer { run: launch.run.id, seen: 0, is_owner: true },
            stdin: Stdin::Empty,
            grace: launch.command.grace.unwrap_or_default(),
            forwards: &Forwards::default(),
            interrupts: &own,
            sink: &mut |stream, bytes| {
                output(stream, bytes);
                Ok(())
            },
            notify: &mut |notice| run::notice(held, notice),
            restore: &|| held.restore(),
        };
        let exit = if self.is_local { self.loan.run_here(&launch, follow) } else { self.loan.follow(follow) }?;
        drop(running);
        self.is_broken = false;
        match (self.interrupts.first(), own.first()) {
            (Some(_), _) => Err(interrupted()),
            _ if exit.ending.has_expired => Err(FailureKind::Unreachable.because("the lease's TTL is over")),
            (_, Some(_)) => Ok(Ended::TimedOut),
            _ => Ok(Ended::Exited(exit.code)),
        }
    }

    /// Runs a script of ours, and returns its stdout and its stderr.
    pub fn ask(&mut self, process: &Process) -> Result<(Ended, [String; 2])> {
        let mut streams = [Vec::new(), Vec::new()];
        let ended = self.run(process, &mut |stream, bytes| streams[stream as usize].extend_from_slice(bytes))?;
        Ok((ended, streams.map(|bytes| String::from_utf8_lossy(&bytes).trim_end().into())))
    }

    fn launch(&self, process: &Process) -> Launch {
        let (app, run) = (&self.held.app, Run { id: RunId::mint(), ..self.holder.clone() });
        let mut command = Command {
            program: Program::Shell(process.source.clone().into()),
            variables: process.variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            folder: RelPath::root(),
            stdin: Stdin::Empty,
            files: Vec::new(),
            grace: Some(app.config.get(&keys::RUN_LINK_GRACE)),
            setup: SetupUse::Ignore,
            caches: cache::enabled(&app.config),
        };
        run::add_identity(&mut command, &self.held.lease, run.id);
        let base = if self.is_local { run::local_base(app) } else { Vec::new() };
        Launch { run, command, base, workdir: self.site.workdir.clone(), is_direct: true }
    }
}
