//! Several processes in a row on a workspace that stays held.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use crabbox_actions::{Ended, Process};
use crabbox_client::{Interrupts, Loan, SyncJob};
use crabbox_config::keys;
use crabbox_tree::{Digest, RelPath};
use crabbox_wire::{Command, Failure, FailureKind, Result, Run, RunId, SetupUse, Sharing, Site, Stdin, Stream, Then};

use super::node;
use super::shell::{self, Shell};
use crate::lease::Held;
use crate::run;

const ASK_AGAIN: Duration = Duration::from_millis(200);

pub struct Visit<'a> {
    pub held: &'a Held,
    pub site: Site,
    /// Of the set-up, for the tree that was synced.
    pub key: Option<Digest>,
    holder: Run,
    pub interrupts: &'a Interrupts,
    /// The pipe is here, or with the shell, or lost.
    loan: Option<Loan>,
    shell: Option<Shell>,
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
        let (key, site) = (loan.synced()?.setup_key, loan.site()?);
        Ok(Self { held, site, key, holder, interrupts, loan: Some(loan), shell: None })
    }

    pub fn loan(&mut self) -> Result<&mut Loan> {
        let loan = self.take_loan()?;
        Ok(self.loan.insert(loan))
    }

    pub fn end(mut self) {
        self.take_loan().into_iter().for_each(Loan::give_back);
    }

    /// Waits until no other workspace's set-up is in the way.
    pub fn claim_tools(&mut self, key: Digest, patience: Option<Duration>, say: &mut dyn FnMut(&str)) -> Result<()> {
        let (started, mut is_silent) = (Instant::now(), true);
        while self.loan()?.unless_busy(&crabbox_wire::Request::ClaimTools(key))?.is_some() {
            self.interrupts.check()?;
            if patience.is_some_and(|patience| started.elapsed() >= patience) {
                let busy = FailureKind::Remote.because("another workspace on this box is still being hydrated");
                return Err(busy.caused_by(crabbox_wire::Cause::Timeout).hint("raise --wait-timeout"));
            }
            if std::mem::take(&mut is_silent) {
                say("waiting for the hydration of another workspace, which shares this box's tools");
            }
            std::thread::sleep(ASK_AGAIN);
        }
        Ok(())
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
        let interrupts = self.interrupts;
        interrupts.check()?;
        let given = shell::given(process);
        let fits = |shell: &mut Shell| shell.is_open() && shell.given == given && !process.is_alone;
        let mut shell = self.shell.take_if(fits).map_or_else(|| self.start_shell(given), Ok)?;
        let ended = shell.run(self.held, process, interrupts, output);
        if let Some(ended) = ended.filter(|_| shell.is_open()) {
            self.shell = Some(shell);
            return interrupts.check().map(|()| ended);
        }
        let (loan, code) = shell.end()?;
        self.loan = Some(loan);
        interrupts.check().map(|()| ended.unwrap_or(Ended::Exited(code.max(1))))
    }

    /// Runs a script of ours, and returns its stdout and its stderr.
    pub fn ask(&mut self, process: &Process) -> Result<(Ended, [String; 2])> {
        let mut streams = [Vec::new(), Vec::new()];
        let ended = self.run(process, &mut |stream, bytes| streams[stream as usize].extend_from_slice(bytes))?;
        Ok((ended, streams.map(|bytes| String::from_utf8_lossy(&bytes).trim_end().into())))
    }

    fn start_shell(&mut self, given: BTreeMap<String, String>) -> Result<Shell> {
        let (app, run) = (&self.held.app, Run { id: RunId::mint(), ..self.holder.clone() });
        let mut command = Command {
            program: shell::program(&given),
            variables: given.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            folder: RelPath::root(),
            stdin: Stdin::Piped,
            files: Vec::new(),
            grace: Some(app.config.get(&keys::RUN_LINK_GRACE)),
            setup: SetupUse::Ignore,
            caches: run::enabled_caches(&app.config),
        };
        run::add_identity(&mut command, &self.held.lease, run.id);
        let launch = self.held.launch(run, command, self.site.workdir.clone());
        Ok(Shell::start(self.held, self.take_loan()?, launch, given))
    }

    fn take_loan(&mut self) -> Result<Loan> {
        let lent = self.shell.take().map(Shell::end).transpose()?.map(|(loan, _)| loan);
        lent.or(self.loan.take()).ok_or_else(|| Failure::of_link("lost the link to the box").hint("try again"))
    }
}
