//! The requests that concern a command: starting it, going back to it, and reading what it left.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::time::Duration;

use crabbox_tree::{Context, RelPath};
use crabbox_wire::{self as wire, FailureKind, Reply, Run, Then, Viewer};

use super::{Agent, End};
use crate::supervisor::{self, Launch, Progress, Supervisor};
use crate::{detach, inventory};

const CHUNK: u64 = 1 << 20;
const LONGEST_SYNC: Duration = Duration::from_secs(15 * 60);

impl Agent<'_> {
    /// Starts the command. `ready` is the last reply before the pipe is lent.
    pub(super) fn start(&mut self, run: Run, command: wire::Command, ready: &Reply) -> Result<(), End> {
        let base = self.variables();
        let launch = Launch { run, command, base, workdir: self.opened()?.workdir().into(), is_direct: false };
        if launch.command.grace.is_none() {
            Supervisor::spawn(self.launcher, &launch, self.terms.as_ref(), self.link.lend()?)?.finish()?;
            return Ok(self.link.send(ready)?);
        }
        // The run has been let in, so it starts even if the link has just gone: its client will come back for it.
        let _ = self.link.send(ready).and_then(|()| self.link.flush());
        let supervisor = Supervisor::spawn(self.launcher, &launch, self.terms.as_ref(), self.link.lend()?)?;
        self.wait_out(supervisor, true)
    }

    /// The hold changes hands under the sync lock, so that nobody finds the workspace free in between.
    pub(super) fn next(&mut self, then: Then) -> Result<(), End> {
        let run = then.run().filter(|_| self.hold.is_some());
        let run = run.ok_or_else(|| FailureKind::Other.because("a step came without a hold on its workspace"))?;
        let lock = self.wait_for(LONGEST_SYNC, |layout| layout.try_lock().transpose()).transpose()?;
        let lock = lock.ok_or_else(|| FailureKind::Remote.because("another sync does not end"))?;
        self.hold = Some(self.opened()?.layout.admit(run)?);
        drop(lock);
        match then {
            Then::Run(run, command) => self.start(run, command, &Reply::Done),
            _ => Ok(self.link.send(&Reply::Done).and_then(|()| self.link.flush())?),
        }
    }

    /// Puts a client back in touch with a run. Its owner names the workspace, to read it afterwards.
    pub(super) fn attach(&mut self, viewer: Viewer, workspace: Option<wire::Workspace>) -> Result<(), End> {
        let unknown =
            || FailureKind::NotFound.because(format!("{} has ended, and nothing of it is kept there", viewer.run));
        let layout = inventory::home_of(self.work_root, viewer.run).ok_or_else(unknown)?;
        if let Some(workspace) = workspace {
            self.open(workspace)?.rejoin()?;
        }
        // The output is saved before the hold goes, so one of the two is always found.
        let saved = || File::open(layout.output(viewer.run)).ok();
        let reached = supervisor::reach(&layout, viewer.run);
        if reached.is_none() && saved().is_none() {
            return Err(unknown().into());
        }
        self.hold = layout.share_hold(viewer.run).ok().filter(|_| viewer.is_owner);
        self.link.send(&Reply::Done).and_then(|()| self.link.flush())?;
        let pipe = self.link.lend()?;
        if let Some(supervisor) = reached.and_then(|socket| supervisor::attach(socket, viewer, pipe.each_ref())) {
            return self.wait_out(supervisor, viewer.is_owner);
        }
        detach::replay(saved().ok_or(std::io::Error::from(std::io::ErrorKind::UnexpectedEof))?, viewer.seen, pipe)?;
        if viewer.is_owner { self.report_changes() } else { Ok(()) }
    }

    /// A sync that comes after this finds whatever could not be read here.
    pub(super) fn report_changes(&mut self) -> Result<(), End> {
        let changed = self.workspace.as_mut().and_then(|workspace| workspace.changed().ok());
        Ok(self.link.send(&Reply::Changed(changed.unwrap_or_default())).and_then(|()| self.link.flush())?)
    }

    pub(super) fn fetch(&mut self, paths: &[RelPath]) -> Result<(), End> {
        self.be_active();
        let mut cursor = self.workspace.as_ref().ok_or_else(super::unopened)?.cursor();
        for path in paths {
            let kind = cursor.stat(path)?.map(|stat| stat.kind).filter(|kind| kind.has_content());
            let content = kind.map(|kind| cursor.content(path, kind)).transpose()?.flatten();
            self.link.send(&Reply::File(kind.filter(|_| content.is_some())))?;
            let Some(mut content) = content else { continue };
            loop {
                let mut bytes = Vec::new();
                let read = content.by_ref().take(CHUNK).read_to_end(&mut bytes).context("read", path)?;
                self.link.send(&Reply::Bytes(bytes))?;
                if read == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Follows the command's file events until the pipe is back.
    fn wait_out(&mut self, mut supervisor: Supervisor, is_owner: bool) -> Result<(), End> {
        loop {
            if let Some(workspace) = &mut self.workspace {
                workspace.watch_until(supervisor.as_fd(), None);
            }
            match supervisor.progress()? {
                Progress::ExitSent if is_owner => self.report_changes()?,
                Progress::GivenBack => return Ok(()),
                _ => {}
            }
        }
    }
}
