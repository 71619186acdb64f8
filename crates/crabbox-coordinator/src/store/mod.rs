//! The database, which is all that replicas share.
//!
//! Its connections block, so each has a thread. Reads run side by side. Writes wait in a lane, and all that are waiting
//! go into one transaction, so that they share the cost of reaching the disk. None is answered before it is there.

mod connection;
pub mod leases;
mod news;
mod outage;
mod schema;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use connection::{Connection, Database};
use crabbox_records::sql::Sql;
use crabbox_tree::sys::locked;
use crabbox_wire::FailureKind;
pub use news::{News, Watch};
use outage::Pulse;
use tokio::sync::oneshot;

use crate::{Refusal, Result};

const READERS: usize = 4;
/// Past this many waiting jobs, callers are told to come back.
const BACKLOG: usize = 4096;
/// Their run ids must fit in one of PostgreSQL's notifications.
const BATCH: usize = 256;
const FLEET_LANE: u8 = 0;
/// On PostgreSQL each statement is a round trip, so runs are dealt among several lanes. Replicas must agree on these.
const RUN_LANES: [u8; 4] = [1, 2, 3, 4];

type Answer = Box<dyn FnOnce()>;
type Task = Box<dyn FnOnce(&mut Sql) -> Result<Answer> + Send>;

/// Dropping one tells its caller that the database is unavailable.
struct Job {
    work: Task,
    /// The run whose followers are to be woken.
    run: Option<String>,
}

pub struct Store {
    /// The same for every replica. It marks the machines that they make.
    pub id: String,
    /// No other process can be using it.
    pub is_exclusive: bool,
    pub news: Arc<News>,
    reads: SyncSender<Job>,
    fleet: SyncSender<Job>,
    runs: Vec<SyncSender<Job>>,
}

impl Store {
    /// It blocks, and must not be called on a thread of the runtime.
    pub fn open(url: Option<&str>, folder: &Path) -> crabbox_wire::Result<Self> {
        let database = Database::at(url, folder)?;
        let id = database
            .connect()
            .and_then(|mut sql| schema::prepare(&mut sql))
            .map_err(|error| database.failure(error))?;
        let (news, pulse) = (Arc::new(News::new()), Arc::new(Mutex::default()));
        let start = |threads, lane| {
            let (queue, jobs) = sync_channel(BACKLOG);
            let jobs = Arc::new(Mutex::new(jobs));
            for _ in 0..threads {
                let (connection, jobs, news) = (Connection::to(database.clone()), jobs.clone(), news.clone());
                let pulse = pulse.clone();
                spawn(move || work(connection, lane, &jobs, &news, &pulse))?;
            }
            crabbox_wire::Result::<_>::Ok(queue)
        };
        let (reads, fleet) = (start(READERS, None)?, start(1, Some(FLEET_LANE))?);
        let runs = match database.clone() {
            Database::Sqlite { .. } => vec![fleet.clone()],
            Database::Postgres(postgres) => {
                let news = news.clone();
                spawn(move || news.listen(&postgres))?;
                RUN_LANES.into_iter().map(|lane| start(1, Some(lane))).collect::<Result<_, _>>()?
            }
        };
        Ok(Self { id, is_exclusive: url.is_none(), news, reads, fleet, runs })
    }

    pub async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        ask(&self.reads, None, work).await
    }

    /// No other write of leases, pools or tokens overlaps it, on any replica. A refusal undoes nothing, so check first.
    pub async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        ask(&self.fleet, None, work).await
    }

    /// The same for one run. It wakes those who follow it.
    pub async fn write_run<T: Send + 'static>(&self, run: &str, work: impl Work<T>) -> Result<T> {
        let lane = run.bytes().map(usize::from).sum::<usize>() % self.runs.len();
        ask(&self.runs[lane], Some(run.into()), work).await
    }
}

pub trait Work<T>: FnOnce(&mut Sql) -> Result<T> + Send + 'static {}

impl<T, F: FnOnce(&mut Sql) -> Result<T> + Send + 'static> Work<T> for F {}

async fn ask<T: Send + 'static>(queue: &SyncSender<Job>, run: Option<String>, work: impl Work<T>) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    let work = Box::new(move |sql: &mut Sql| match work(sql) {
        Err(refusal) if refusal.is_unavailable() => Err(refusal),
        outcome => Ok(Box::new(move || drop(answer.send(outcome))) as Answer),
    });
    queue.try_send(Job { work, run }).map_err(|_| Refusal::unavailable())?;
    answered.await.map_err(|_| Refusal::unavailable())?
}

fn spawn(work: impl FnOnce() + Send + 'static) -> crabbox_wire::Result<()> {
    let started = std::thread::Builder::new().name("database".into()).spawn(work);
    started.map(drop).map_err(|error| FailureKind::Other.because(format!("cannot start a thread: {error}")))
}

/// With no lane it only reads.
fn work(mut connection: Connection, lane: Option<u8>, jobs: &Mutex<Receiver<Job>>, news: &News, pulse: &Mutex<Pulse>) {
    let next = || {
        let jobs = locked(jobs);
        Some(Vec::from_iter([jobs.recv().ok()?].into_iter().chain(jobs.try_iter()).take(lane.map_or(1, |_| BATCH))))
    };
    while let Some(mut batch) = next() {
        let runs: Vec<_> = batch.iter_mut().filter_map(|job| job.run.take()).collect();
        let all = |sql: &mut Sql| -> Result<_> {
            let (mut answers, mut latest) = (Vec::new(), *locked(pulse));
            for job in batch {
                latest = match lane {
                    Some(FLEET_LANE) => latest.beat(sql)?,
                    None if latest.has_stopped() => sql.transaction(FLEET_LANE, |sql| latest.beat(sql))?,
                    _ => latest,
                };
                answers.push((job.work)(sql)?);
            }
            news.announce(sql, &runs)?;
            Ok((answers, latest))
        };
        let attempt = AssertUnwindSafe(|| match lane {
            Some(lane) => connection.get()?.transaction(lane, all),
            None => all(connection.get()?),
        });
        match catch_unwind(attempt) {
            Ok(Ok((answers, latest))) => {
                let mut pulse = locked(pulse);
                *pulse = latest.max(*pulse);
                drop(pulse);
                answers.into_iter().for_each(|answer| answer());
            }
            _ => connection.close(),
        }
        runs.iter().for_each(|run| news.wake(run));
    }
}
