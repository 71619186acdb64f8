//! A borrowed pipe to an agent.

mod edits;
mod files;
mod pull;
mod run;
mod steps;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crabbox_wire::{
    Cache, CacheUse, Changed, Failure, FailureKind, Reply, Request, Result, Run, RunId, Setup, Site, WorkspaceUse,
    frame,
};

pub use self::pull::Pulled;
use crate::connect::Connection;
use crate::keeper::Keeper;
use crate::keeper::socket::Return;
use crate::{Access, Done, Interrupts, Source, SyncJob, Synced, Target};

pub(crate) enum Lender {
    Keeper(UnixStream),
    /// With the thread that is still saving the index.
    Here(Arc<Keeper>, Box<Connection>, JoinHandle<()>),
}

/// If it is dropped instead of given back, the connection closes, which ends any command on it.
pub struct Loan {
    pub done: Done,
    pub(crate) pipe: [File; 2],
    pub(crate) lender: Option<Lender>,
    pub(crate) access: Access,
    pub(crate) target: Target,
    /// The sync that the pipe was lent after, if there was one.
    pub(crate) job: Option<Box<SyncJob>>,
    /// What the agent said of the workspace when the command ended.
    pub(crate) changed: Changed,
    pub(crate) has_pulled: bool,
    pub(crate) called_off_by: Interrupts,
}

/// What a link is like.
#[derive(Clone, Copy, Debug)]
pub struct Ping {
    pub round_trip: Duration,
    /// Towards the box.
    pub bytes_per_second: f64,
}

impl Loan {
    /// What the sync did, if that was the job.
    pub fn synced(&self) -> Result<&Synced> {
        if let Done::Synced(synced) = &self.done { Ok(synced) } else { Err(confused()) }
    }

    pub fn workspaces(&mut self) -> Result<Vec<WorkspaceUse>> {
        let Reply::Workspaces(workspaces) = self.ask(&Request::Inventory)? else { return Err(confused()) };
        Ok(workspaces)
    }

    /// Describes the workspace that the job synced.
    pub fn site(&mut self) -> Result<Site> {
        let Reply::Site(site) = self.ask(&Request::Site)? else { return Err(confused()) };
        Ok(*site)
    }

    /// Records that workspace's finished set-up, or clears the record.
    pub fn set_up(&mut self, setup: Option<Setup>) -> Result<()> {
        self.ask(&Request::SetUp(setup)).map(drop)
    }

    /// Restarts the lease's idle timeout on the box, and brings its terms up to date there.
    pub fn touch(&mut self) -> Result<()> {
        self.target.terms.clone().map_or(Ok(()), |terms| self.ask(&Request::Touch(terms)).map(drop))
    }

    /// How long ago the box last saw activity on the lease. None if it does not know the lease.
    pub fn idle_for(&mut self) -> Result<Option<Duration>> {
        let name = self.target.terms.as_ref().ok_or_else(confused)?.name.clone();
        let Reply::IdleFor(idle) = self.ask(&Request::IdleFor(name))? else { return Err(confused()) };
        Ok(idle)
    }

    pub fn caches(&mut self, caches: Vec<Cache>) -> Result<Vec<CacheUse>> {
        let Reply::Caches(uses) = self.ask(&Request::Caches(caches))? else { return Err(confused()) };
        Ok(uses)
    }

    /// Empties these caches, and returns what they held.
    pub fn purge(&mut self, caches: Vec<Cache>) -> Result<Vec<CacheUse>> {
        let Reply::Caches(uses) = self.ask(&Request::Purge(caches))? else { return Err(confused()) };
        Ok(uses)
    }

    /// Makes a request that runs may stand in the way of, and returns those runs if they did.
    pub fn unless_busy(&mut self, request: &Request) -> Result<Option<Vec<Run>>> {
        Ok(if let Reply::Busy(runs) = self.ask(request)? { Some(runs) } else { None })
    }

    /// Ends a run, and waits until it has ended.
    pub fn cancel(&mut self, run: RunId) -> Result<()> {
        self.ask(&Request::Cancel(run)).map(drop)
    }

    /// An error says why no command can outlive its connection to this box, and its hint the fix.
    pub fn can_detach(&mut self) -> Result<()> {
        self.ask(&Request::CanDetach).map(drop)
    }

    pub fn ping(&mut self) -> Result<Ping> {
        let mut time = |bytes: usize| {
            let (request, started) = (Request::Ping(vec![0; bytes]), Instant::now());
            self.ask(&request).map(|_| started.elapsed())
        };
        let round_trip = time(0)?.min(time(0)?).min(time(0)?);
        let mut bytes = 256 << 10;
        loop {
            let sending = time(bytes)?.saturating_sub(round_trip).max(Duration::from_micros(1));
            if sending > Duration::from_millis(250) || bytes >= 16 << 20 {
                return Ok(Ping { round_trip, bytes_per_second: bytes as f64 / sending.as_secs_f64() });
            }
            bytes *= 4;
        }
    }

    /// From now on a signal fails whatever is asked, or is on its way, and the connection is then not used again.
    pub fn call_off_on(&mut self, interrupts: &Interrupts) {
        self.called_off_by = interrupts.clone();
    }

    pub fn give_back(mut self) {
        let order = if self.tell(&Request::Release).is_ok() { Return::Keep } else { Return::Lost };
        self.end(order);
        if self.has_pulled {
            self.confirm_pull();
        }
    }

    /// Closes this connection and the keeper's others to the same box.
    pub fn close(mut self) {
        self.end(Return::CloseAll);
    }

    fn end(&mut self, order: Return) {
        match self.lender.take() {
            // Waiting for the answer means that the next command finds the connection free.
            Some(Lender::Keeper(mut stream)) => {
                drop(frame::write(&mut stream, &order).and_then(|()| stream.read(&mut [0])))
            }
            Some(Lender::Here(keeper, connection, saving)) => {
                keeper.take_back(&self.target, *connection, order);
                let _ = saving.join();
            }
            None => {}
        }
    }

    fn checkout(&self) -> Result<&Source> {
        self.job.as_ref().map(|job| &job.source).ok_or_else(confused)
    }

    fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.tell(request).and_then(|()| self.hear())
    }

    fn tell(&mut self, request: &Request) -> Result<()> {
        self.called_off_by.check()?;
        frame::write(&mut self.pipe[0], request).map_err(lost)
    }

    fn hear(&mut self) -> Result<Reply> {
        self.called_off_by.check()?;
        match frame::read(&mut self.pipe[1]).map_err(lost)? {
            Reply::Failed(failure) | Reply::Obstacle(Some(failure)) => Err(failure),
            reply => Ok(reply),
        }
    }
}

fn lost(_: io::Error) -> Failure {
    Failure::of_link("lost the link to the box").hint("try again")
}

fn confused() -> Failure {
    FailureKind::Remote.because("the agent gave an answer that was not asked for")
}
