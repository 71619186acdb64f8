//! Answers one client's requests, in order.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{self as wire, BATCH, Begin, Commit, Failure, FailureKind, Reply, Request, Run, Then};

use crate::link::Link;
use crate::login::{Capture, Login};
use crate::supervisor::{Launch, Supervisor};
use crate::workspace::{Hold, Layout, Outcome, Transaction, Workspace};
use crate::{Launcher, inventory};

/// A sweep follows a burst of runs by this long, to find the writes that raise no event.
const QUIET: Duration = Duration::from_secs(2);
/// Another sync of an unchanged tree is over well within this, and is not worth a message.
const BRIEF: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(10);

enum End {
    Link(io::Error),
    Failed(Failure),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

impl From<Failure> for End {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<crabbox_tree::Error> for End {
    fn from(error: crabbox_tree::Error) -> Self {
        Self::Failed(error.into())
    }
}

struct Agent<'a> {
    launcher: Launcher<'a>,
    work_root: &'a Path,
    link: Link,
    capture: Option<Capture>,
    login: Option<Login>,
    workspace: Option<Workspace>,
    /// A sync that has begun, or the answer that its commit will get because it could not.
    round: Option<Result<Transaction, Reply>>,
    hold: Option<Hold>,
    sweep_due: bool,
}

pub fn serve(launcher: Launcher, work_root: &Path, capture: Option<Capture>) -> io::Result<()> {
    let link = Link::greet()?;
    let (login, workspace, round, hold) = (None, None, None, None);
    let mut agent = Agent { launcher, work_root, link, capture, login, workspace, round, hold, sweep_due: false };
    loop {
        match agent.next_request().and_then(|request| agent.handle(request)) {
            Ok(()) => {}
            Err(End::Link(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(End::Link(error)) => return Err(error),
            Err(End::Failed(failure)) => {
                if let Some(Ok(transaction)) = agent.round.take() {
                    transaction.abandon();
                }
                let failure = Failure { message: format!("on the box: {failure}"), ..failure };
                return agent.link.send(&Reply::Failed(failure)).and_then(|()| agent.link.flush());
            }
        }
    }
}

impl Agent<'_> {
    fn next_request(&mut self) -> Result<Request, End> {
        if self.round.is_none() {
            self.link.flush()?;
            if let Some(workspace) = &mut self.workspace {
                workspace.tidy(false);
                if std::mem::take(&mut self.sweep_due) && !workspace.watch_until(self.link.as_fd(), Some(QUIET)) {
                    workspace.tidy(true);
                    sys::release_memory();
                }
                workspace.watch_until(self.link.as_fd(), None);
            }
            sys::readable([Some(self.link.as_fd())], None);
        }
        Ok(self.link.receive()?)
    }

    fn handle(&mut self, request: Request) -> Result<(), End> {
        let reply = match (request, &mut self.round, &self.workspace) {
            (Request::Begin(begin), ..) => return self.begin(begin),
            (Request::Commit(commit), ..) => return self.commit(commit),
            (Request::EmptyBuckets(buckets), Some(Ok(round)), Some(workspace)) => {
                round.draft.empty(workspace.index(), &buckets);
                return Ok(());
            }
            (Request::Changes(changes), Some(Ok(round)), _) => {
                round.draft.extend(changes);
                return Ok(());
            }
            (Request::Content(pieces), Some(Ok(round)), _) => return Ok(round.stage.receive(pieces)?),
            (Request::EmptyBuckets(_) | Request::Changes(_) | Request::Content(_), ..) => return Ok(()),
            (Request::AwaitFree(patience), ..) => {
                self.wait_for(patience, |layout| layout.is_free().then_some(()));
                Reply::Done
            }
            (Request::Release, ..) => {
                self.hold = None;
                Reply::Done
            }
            (Request::Survey(workspace, buckets), ..) => {
                self.open(workspace)?;
                let lock = self.wait_for(PATIENCE, |layout| layout.try_lock().transpose()).transpose()?;
                let lock =
                    lock.ok_or_else(|| FailureKind::Remote.because("a sync is under way").hint("try again after it"))?;
                let (ours, held) = self.workspace.as_mut().expect("it was just opened").survey(lock, &buckets)?;
                held.chunks(BATCH).try_for_each(|batch| self.link.send(&Reply::Holds(batch.to_vec())))?;
                Reply::Differs(ours)
            }
            (Request::Inventory, ..) => Reply::Workspaces(inventory::list(self.work_root)),
            (Request::Remove(key), ..) => inventory::remove(self.work_root, &key)?,
            (Request::Stop { lease, client, from, force }, ..) => {
                inventory::stop(self.work_root, &lease, &client, from.as_deref(), force)
            }
        };
        Ok(self.link.send(&reply)?)
    }

    fn open(&mut self, wanted: wire::Workspace) -> Result<&mut Workspace, End> {
        let current = self.workspace.take().filter(|open| open.layout.key == wanted.key && open.is_intact());
        let workspace = match current {
            Some(workspace) => workspace,
            None => {
                self.round = None;
                let workspace = Workspace::open(self.work_root, wanted)?;
                self.link.send(&Reply::Opened(workspace.workdir().into()))?;
                self.link.flush()?;
                workspace
            }
        };
        Ok(self.workspace.insert(workspace))
    }

    fn begin(&mut self, begin: Begin) -> Result<(), End> {
        if self.round.is_none() && self.login.as_ref().is_some_and(Login::is_stale) {
            self.round = Some(Err(Reply::Stale));
            return Ok(());
        }
        self.open(begin.workspace.clone())?;
        if self.round.is_none() {
            let lock = self.wait_for(BRIEF, |layout| layout.try_lock().transpose()).transpose()?;
            let workspace = self.workspace.as_mut().expect("it was just opened");
            self.round = Some(match lock {
                Some(lock) => workspace.begin(lock, begin)?.map_err(Reply::Busy),
                None => Err(Reply::Busy(Vec::new())),
            });
        }
        if let Some(capture) = self.capture.take() {
            let login = self.login.insert(capture.finish());
            login.problem.take().map_or(Ok(()), |problem| self.link.send(&Reply::Notice(problem)))?;
        }
        Ok(())
    }

    fn commit(&mut self, commit: Commit) -> Result<(), End> {
        let (Some(Ok(transaction)), Some(workspace)) = (&mut self.round, &mut self.workspace) else {
            let refusal = self.round.take().and_then(Result::err);
            return Ok(self.link.send(&refusal.ok_or(FailureKind::Other.because("a commit came without a sync"))?)?);
        };
        let outcome = workspace.commit(transaction, commit.tree)?;
        for notice in workspace.take_notices() {
            self.link.send(&Reply::Notice(notice))?;
        }
        self.sweep_due = true;
        let (reply, command) = match (outcome, commit.then) {
            (Outcome::Need(paths), _) => {
                paths.chunks(BATCH).try_for_each(|batch| self.link.send(&Reply::Need(batch.to_vec())))?;
                self.link.send(&Reply::Incomplete)?;
                return Ok(self.link.flush()?);
            }
            (Outcome::Differs(buckets), _) => (Reply::Differs(buckets), None),
            (Outcome::Busy(runs), _) => (Reply::Busy(runs), None),
            (Outcome::Applied(applied), Then::Nothing) => (Reply::Ready(applied), None),
            (Outcome::Applied(applied), Then::Hold(run)) => {
                self.hold = Some(workspace.layout.admit(&run)?);
                (Reply::Ready(applied), None)
            }
            (Outcome::Applied(applied), Then::Run(run, command)) => {
                self.hold = Some(workspace.layout.admit(&run)?);
                (Reply::Ready(applied), Some((run, command)))
            }
        };
        self.round = None;
        self.link.send(&reply)?;
        command.map_or(Ok(()), |(run, command)| self.run(run, command))
    }

    /// Lends the pipe to a supervisor, and follows the command's file events meanwhile.
    fn run(&mut self, run: Run, command: wire::Command) -> Result<(), End> {
        let workspace = self.workspace.as_mut().expect("a commit has a workspace");
        let base = self.login.as_ref().map_or_else(|| std::env::vars_os().collect(), |login| login.variables.clone());
        let launch = Launch { run, command, base, workdir: workspace.workdir().into() };
        self.link.flush()?;
        let (input, output) = self.link.lend()?;
        let supervisor = Supervisor::spawn(self.launcher, &launch, input.into(), output.into())?;
        workspace.watch_until(supervisor.as_fd(), None);
        let finished = supervisor.finish();
        self.hold = None;
        Ok(finished?)
    }

    /// Tries until it works or the time is up.
    fn wait_for<T>(&self, patience: Duration, attempt: impl Fn(&Layout) -> Option<T>) -> Option<T> {
        let (layout, deadline) = (&self.workspace.as_ref()?.layout, Instant::now() + patience);
        loop {
            match attempt(layout) {
                None if Instant::now() < deadline => std::thread::sleep(LOCK_POLL),
                result => return result,
            }
        }
    }
}
