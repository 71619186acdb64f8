//! A team's server for leases, runs and spending. It holds the cloud credentials, so that its users need none. Files
//! and commands still go straight from client to box.
//!
//! `rules` decides, with no I/O. `fleet`, `runs` and `accounts` apply the rules in transactions of the `store`, and
//! `http` gives them routes. Nothing that matters is kept in memory, so any replica can serve any request, or die.
//!
//! ```no_run
//! # fn example(clouds: crabbox_coordinator::Clouds) -> crabbox_wire::Result<()> {
//! let settings = crabbox_coordinator::Settings::read(&std::env::vars_os().collect())?;
//! crabbox_coordinator::serve("127.0.0.1:8787", settings, clouds, |address| println!("at {address}"))
//! # }
//! ```

mod accounts;
mod fleet;
mod http;
mod metrics;
mod pages;
mod refusal;
mod rules;
mod runs;
mod server;
mod settings;
mod store;
mod text;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

pub use fleet::Clouds;
use refusal::{Refusal, Result};
use rules::Throttle;
pub use server::serve;
pub use settings::Settings;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

const LONGEST_LIST: usize = 1000;
const BAD_TOKENS_PER_SECOND: u64 = 10;

type App = Arc<Coordinator>;

struct Coordinator {
    settings: Settings,
    clouds: Clouds,
    store: store::Store,
    metrics: metrics::Metrics,
    users: Mutex<Throttle<String>>,
    strangers: Mutex<Throttle<IpAddr>>,
    large_bodies: Semaphore,
    /// True once it is stopping. It then waits until nothing holds a receiver.
    stop: watch::Sender<bool>,
}

impl Coordinator {
    fn open(settings: Settings, clouds: Clouds) -> crabbox_wire::Result<Self> {
        Ok(Self {
            store: store::Store::open(settings.database_url.as_deref(), &clouds.folder)?,
            metrics: metrics::Metrics::new(),
            users: Throttle::new(settings.requests_per_second).into(),
            strangers: Throttle::new(BAD_TOKENS_PER_SECOND).into(),
            large_bodies: Semaphore::new(http::gate::LARGE_BODIES),
            stop: watch::Sender::new(false),
            settings,
            clouds,
        })
    }

    /// Starts work that outlives its request, and that a shutdown waits for.
    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        let holds_up_shutdown = self.stop.subscribe();
        tokio::spawn(async move { (work.await, holds_up_shutdown).0 })
    }

    /// Returns once the coordinator is stopping. Whatever streams without end must watch for it.
    async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }
}

fn page_size(asked: usize, usual: usize) -> usize {
    if asked == 0 { usual } else { asked.min(LONGEST_LIST) }
}
