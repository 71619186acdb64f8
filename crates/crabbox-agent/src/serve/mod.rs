//! Answers one client's requests, in order.

mod round;
mod run;
mod site;

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{self as wire, BATCH, Failure, FailureKind, Reply, Request, Terms};

use crate::link::Link;
use crate::login::{Capture, Login};
use crate::tenure::{self, Activity, Tenure};
use crate::workspace::{Hold, Layout, Transaction, Workspace};
use crate::{Launcher, detach, inventory};

/// A sweep follows a burst of runs by this long, to find the writes that raise no event.
const QUIET: Duration = Duration::from_secs(2);
/// Git's objects are compacted after this long without a run.
const IDLE: Duration = Duration::from_secs(120);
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
    /// At the box's tools, while a set-up runs.
    turn: Option<crate::cache::Turn>,
    /// Of the lease that the last sync was for.
    terms: Option<Terms>,
    /// Lasts until the agent is next between requests, with no sync under way.
    activity: Option<Activity>,
    sweep_due: bool,
}

pub fn serve(launcher: Launcher, work_root: &Path, capture: Option<Capture>) -> io::Result<()> {
    let link = Link::greet()?;
    let (login, workspace, round, hold, turn, terms, activity) = Default::default();
    let mut agent = Agent {
        launcher,
        work_root,
        link,
        capture,
        login,
        workspace,
        round,
        hold,
        turn,
        terms,
        activity,
        sweep_due: false,
    };
    loop {
        match agent.next_request().and_then(|request| agent.handle(request)) {
            Ok(()) => {}
            Err(End::Link(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                tenure::forget_expired(work_root);
                return Ok(());
            }
            Err(End::Link(error)) => return Err(error),
            Err(End::Failed(failure)) => {
                agent.end_round(true);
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
            self.activity = None;
            if let Some(workspace) = &mut self.workspace {
                workspace.tidy();
                if self.sweep_due
                    && !workspace.watch_until(self.link.as_fd(), Some(QUIET))
                    && workspace.sweep(self.link.as_fd())
                {
                    self.sweep_due = false;
                    tenure::forget_expired(self.work_root);
                    sys::release_memory();
                    if !workspace.watch_until(self.link.as_fd(), Some(IDLE)) {
                        workspace.compact(self.link.as_fd());
                        sys::release_memory();
                    }
                }
                workspace.watch_until(self.link.as_fd(), None);
            }
            sys::readable([Some(self.link.as_fd())], None);
        }
        Ok(self.link.receive()?)
    }

    fn handle(&mut self, request: Request) -> Result<(), End> {
        let reply = match (request, &mut self.round, &mut self.workspace) {
            (Request::Begin(begin), ..) => return self.begin(begin),
            (Request::Commit(commit), ..) => return self.commit(commit),
            (Request::Part(part), Some(Ok(transaction)), Some(workspace)) => {
                let news = workspace.receive(transaction, part)?;
                return Ok(news.map_or(Ok(()), |news| self.link.send(&news).and_then(|()| self.link.flush()))?);
            }
            (Request::Part(_), ..) => return Ok(()),
            (Request::AwaitFree(patience), ..) => {
                self.wait_for(patience, |layout| layout.is_free().then_some(()));
                Reply::Done
            }
            (Request::Release, ..) => {
                (self.hold, self.turn) = (None, None);
                return Ok(());
            }
            (Request::Attach(viewer, workspace), ..) => return self.attach(viewer, workspace),
            (Request::Cancel(run), ..) if inventory::cancel(self.work_root, run) => Reply::Done,
            (Request::Cancel(run), ..) => {
                Reply::Obstacle(Some(FailureKind::NotFound.because(format!("{run} is not running"))))
            }
            (Request::CanDetach, ..) => Reply::Obstacle(detach::check(self.work_root).err()),
            (Request::Changed, ..) => return self.report_changes(),
            (Request::Unsynced(folders), ..) => Reply::Unsynced(self.opened()?.unsynced_in(folders)?),
            (Request::Find(search), ..) => {
                self.opened()?.find(&search).map_or_else(|failure| Reply::Obstacle(Some(failure)), Reply::Found)
            }
            (Request::Fetch(paths), ..) => return self.fetch(&paths),
            (Request::Site, ..) => Reply::Site(self.site()?.into()),
            (Request::SetUp(record), ..) => self.set_up(record)?,
            (Request::ClaimTools(key), ..) => self.claim_tools(key),
            (Request::Next(then), ..) => return self.next(then),
            (Request::Parcel { name, pieces, is_last }, ..) => {
                self.be_active();
                if crate::parcel::receive(self.work_root, &name, &pieces, is_last)? {
                    Reply::Done
                } else {
                    Reply::Incomplete
                }
            }
            (Request::Touch(terms), ..) => {
                self.terms = Some(terms);
                self.be_active();
                Reply::Done
            }
            (Request::IdleFor(name), ..) => {
                Reply::IdleFor(Tenure::find(self.work_root, &name).map(|tenure| tenure.idle_for()))
            }
            (Request::Caches(caches), ..) => self.describe_caches(caches),
            (Request::Purge(caches), ..) => self.purge(caches),
            (Request::Ping(_), ..) => Reply::Done,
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
        Ok(self.link.send(&reply).and_then(|()| self.link.flush())?)
    }

    fn open(&mut self, wanted: wire::Workspace) -> Result<&mut Workspace, End> {
        let current = self.workspace.take().filter(|open| open.layout.key == wanted.key && open.is_intact());
        let workspace = match current {
            Some(workspace) => workspace,
            None => {
                self.round = None;
                let workspace = Workspace::open(self.launcher, self.work_root, wanted)?;
                self.link.send(&Reply::Opened(workspace.workdir().into()))?;
                self.link.flush()?;
                workspace
            }
        };
        Ok(self.workspace.insert(workspace))
    }

    fn be_active(&mut self) {
        self.activity = self.terms.as_ref().and_then(|terms| Tenure::enter(self.work_root, terms)?.activity());
    }

    fn opened(&mut self) -> Result<&mut Workspace, Failure> {
        self.workspace.as_mut().ok_or_else(unopened)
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

fn unopened() -> Failure {
    FailureKind::Other.because("a request came before its workspace was opened")
}
