//! Wakes those who follow a run, on every replica. The events themselves are read from the database, at each follower's
//! own pace, so a slow one costs no memory and delays nobody.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crabbox_records::sql::{Postgres, Sql};
use crabbox_tree::sys::locked;
use tokio::sync::watch;

use crate::text;

/// A follower looks this often even with no news, in case PostgreSQL's notifications do not get through.
const UNPROMPTED: Duration = Duration::from_secs(3);

pub struct News {
    /// Tells this process's own notifications from those of others.
    replica: String,
    followed: Mutex<HashMap<String, watch::Sender<()>>>,
}

pub struct Watch {
    news: Arc<News>,
    run: String,
    changes: watch::Receiver<()>,
}

impl News {
    pub(super) fn new() -> Self {
        Self { replica: text::random_hex(16), followed: Mutex::default() }
    }

    pub fn watch(self: &Arc<Self>, run: &str) -> Watch {
        let changes = locked(&self.followed).entry(run.into()).or_default().subscribe();
        Watch { news: self.clone(), run: run.into(), changes }
    }

    pub(super) fn wake(&self, run: &str) {
        locked(&self.followed).get(run).inspect(|followers| followers.send_replace(()));
    }

    pub(super) fn announce(&self, sql: &mut Sql, runs: &[String]) -> crabbox_records::Result<()> {
        if runs.is_empty() { Ok(()) } else { sql.notify(&format!("{} {}", self.replica, runs.join(" "))) }
    }

    pub(super) fn listen(&self, postgres: &Postgres) {
        loop {
            let ended = postgres.listen(|message| match message {
                Some(message) if message.starts_with(&self.replica) => {}
                Some(message) => message.split(' ').skip(1).for_each(|run| self.wake(run)),
                None => locked(&self.followed).values().for_each(|followers| followers.send_replace(())),
            });
            tracing::warn!(error = ended.err().map(|error| error.to_string()), "not hearing from other replicas");
            std::thread::sleep(UNPROMPTED);
        }
    }
}

impl Watch {
    /// Returns when the run may have changed since this was made, or last returned.
    pub async fn changed(&mut self) {
        let _ = tokio::time::timeout(UNPROMPTED, self.changes.changed()).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut followed = locked(&self.news.followed);
        // It leaves under the lock, or two that leave together could each count on the other to tidy up.
        self.changes = watch::channel(()).1;
        if followed.get(&self.run).is_some_and(watch::Sender::is_closed) {
            followed.remove(&self.run);
        }
    }
}
