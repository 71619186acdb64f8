//! Gets work done: by the checkout's keeper, or inside this process where there can be none.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use crabbox_tree::{RelPath, TreeId, sys};
use crabbox_wire::{Failure, FailureKind, Result, frame};

use crate::connect::Connection;
use crate::keeper::socket::{self, Ask, Message};
use crate::keeper::{Answer, Caller, Keeper, Query};
use crate::loan::Lender;
use crate::{Done, Event, Interrupts, Job, Lane, Loan, Program, Request, Source, Tree};

/// An interrupted job gets this long to say farewell to a command that it has just started.
const PARTING: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Access {
    pub program: Program,
    /// The checkout whose keeper to use. None does the work inside this process.
    pub keeper_for: Option<PathBuf>,
    pub runtime_dir: Option<PathBuf>,
    pub state: PathBuf,
    /// This process syncs more than once, so without a keeper it follows file events itself.
    pub is_lasting: bool,
    /// Where there is no keeper, syncs bring this snapshot, and not the checkout as it is now.
    pub lane: Option<Lane>,
}

type Lent = (Done, [File; 2], Lender);

impl Access {
    /// Does the job, and lends the pipe that it was done on.
    pub fn borrow(
        &self,
        mut request: Request,
        interrupts: &Interrupts,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Loan> {
        let target = request.target.clone();
        let job = if let Job::Sync(job) = &request.job { Some(job.clone()) } else { None };
        // Asking a second keeper is safe, since a box lets a run in only once.
        let asked = self.with_keeper(|stream| match borrow_from(stream, &request, interrupts, listener) {
            Err(_) if interrupts.first().is_some() => Ok(Err(Failure::interrupted())),
            answer => answer,
        });
        let (done, pipe, lender) = asked.unwrap_or_else(|| {
            request.job.source_mut().into_iter().for_each(|source| source.settings.watch &= self.is_lasting);
            borrow_here(self.here(), request, interrupts, listener)
        })?;
        Ok(Loan {
            done,
            pipe,
            lender: Some(lender),
            access: self.clone(),
            target,
            job,
            changed: Default::default(),
            has_pulled: false,
            called_off_by: Interrupts::default(),
        })
    }

    /// Waits until the checkout no longer holds `seen`, or the time is up. Changes are counted from `base`.
    pub fn next_tree(&self, source: &Source, seen: TreeId, base: TreeId, timeout: Duration) -> Result<Tree> {
        match self.query(source, Query::NextTree { seen, base, timeout })? {
            Answer::Tree(tree) => Ok(tree),
            _ => unreachable!("each query has its own answer"),
        }
    }

    /// Fails as a sync would if the checkout cannot be listed, or is too large.
    pub fn check_size(&self, source: &Source, limits: crabbox_source::Limits) -> Result<()> {
        self.query(source, Query::CheckSize(limits)).map(drop)
    }

    pub(crate) fn admits(
        &self,
        source: &Source,
        paths: Vec<(RelPath, bool)>,
        ignore_files: &BTreeMap<RelPath, Vec<u8>>,
    ) -> Result<Vec<bool>> {
        match self.query(source, Query::Admits { paths, ignore_files: ignore_files.clone() })? {
            Answer::Admitted(admitted) => Ok(admitted),
            _ => unreachable!("each query has its own answer"),
        }
    }

    fn query(&self, source: &Source, query: Query) -> Result<Answer> {
        let ask = Ask::Query(Box::new(source.clone()), query.clone());
        self.with_keeper(|mut stream| frame::write(&mut stream, &ask).and_then(|()| frame::read(&mut stream)))
            .unwrap_or_else(|| {
                let mut source = source.clone();
                source.settings.watch &= self.is_lasting;
                self.here().answer(&source, query)
            })
    }

    /// None if there can be no keeper. One that dies is replaced once.
    fn with_keeper<T>(&self, mut ask: impl FnMut(UnixStream) -> io::Result<T>) -> Option<T> {
        let connect =
            |root: &PathBuf| socket::connect(&self.program, self.runtime_dir.as_deref(), root, &self.state).ok();
        self.keeper_for.iter().cycle().take(2).map_while(connect).find_map(|stream| ask(stream).ok())
    }

    fn here(&self) -> Arc<Keeper> {
        static KEEPER: OnceLock<Arc<Keeper>> = OnceLock::new();
        self.lane
            .as_ref()
            .map_or_else(|| KEEPER.get_or_init(|| Keeper::new(self.program.clone())), |lane| &lane.0)
            .clone()
    }
}

/// The outer error is the socket's, and the inner one the job's.
fn borrow_from(
    mut stream: UnixStream,
    request: &Request,
    interrupts: &Interrupts,
    listener: &mut dyn FnMut(Event),
) -> io::Result<Result<Lent>> {
    let hangup = stream.try_clone()?;
    interrupts.listen(move |_| drop(hangup.shutdown(Shutdown::Both)));
    frame::write(&mut stream, &Ask::Borrow(Box::new(request.clone())))?;
    loop {
        match frame::read(&mut stream)? {
            Message::Event(event) => listener(event),
            Message::Failed(failure) => return Ok(Err(failure)),
            Message::Lent(done) => {
                interrupts.listen(|_| {});
                return Ok(Ok((done, sys::receive_files(&stream)?, Lender::Keeper(stream))));
            }
        }
    }
}

/// The work has a thread of its own, so that Ctrl-C need not wait for a large file to be read.
fn borrow_here(
    keeper: Arc<Keeper>,
    request: Request,
    interrupts: &Interrupts,
    listener: &mut dyn FnMut(Event),
) -> Result<Lent> {
    enum Step {
        Event(Event),
        Worked(Box<Result<(Connection, Done)>>),
        Interrupted,
    }
    let other = |error: io::Error| FailureKind::Other.because(error);
    let ((sender, steps), (hangup, waiting)) = (mpsc::channel(), io::pipe().map_err(other)?);
    let (interrupter, worker) = (sender.clone(), keeper.clone());
    interrupts.listen(move |_| drop(interrupter.send(Step::Interrupted)));
    let thread = std::thread::spawn(move || {
        let mut listener = |event| drop(sender.send(Step::Event(event)));
        let work =
            || worker.work(request, &mut Caller { listener: &mut listener, hangup: hangup.as_fd(), is_here: true });
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let worked =
            worked.unwrap_or_else(|_| Err(FailureKind::Other.because("the sync stopped on an internal error")));
        let _ = sender.send(Step::Worked(Box::new(worked)));
        worker.save();
    });
    loop {
        match steps.recv() {
            Ok(Step::Event(event)) => listener(event),
            Ok(Step::Worked(worked)) => {
                let (connection, done) = (*worked)?;
                let pipe =
                    [connection.to_box.try_clone().map_err(other)?, connection.from_box.try_clone().map_err(other)?];
                return Ok((done, pipe, Lender::Here(keeper, Box::new(connection), thread)));
            }
            Ok(Step::Interrupted) | Err(_) => {
                drop(waiting);
                std::iter::from_fn(|| steps.recv_timeout(PARTING).ok()).find(|step| matches!(step, Step::Worked(_)));
                return Err(Failure::interrupted());
            }
        }
    }
}
