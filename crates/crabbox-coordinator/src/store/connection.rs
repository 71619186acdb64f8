//! Reaching either kind of database, again if need be.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crabbox_records::sql::{Postgres, Sql};
use crabbox_records::{Error, Result};
use crabbox_tree::sys;
use crabbox_wire::{Failure, FailureKind};

const PATIENCE: Duration = Duration::from_secs(10);
/// A connection that has been idle for longer is tried before it is used, since the server may have restarted.
const FRESH: Duration = Duration::from_secs(1);
const DURABLE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                       PRAGMA journal_size_limit = 67108864";

#[derive(Clone)]
pub enum Database {
    Sqlite { path: PathBuf, _lock: Arc<File> },
    Postgres(Box<Postgres>),
}

impl Database {
    pub fn at(url: Option<&str>, folder: &Path) -> crabbox_wire::Result<Self> {
        if let Some(url) = url {
            let bad = |error| FailureKind::Usage.because(format!("CRABBOX_DATABASE_URL cannot be used: {error}"));
            return Ok(Self::Postgres(Postgres::at(url).map_err(bad)?.into()));
        }
        let open = |path: &Path| {
            sys::append_private(path)
                .map_err(|error| FailureKind::Usage.because(error).hint("choose another folder with --data"))
        };
        let (path, lock) = (folder.join("coordinator.sqlite"), open(&folder.join("lock"))?);
        lock.try_lock().map_err(|_| {
            FailureKind::Usage
                .because(format!("another coordinator is using {}", folder.display()))
                .hint("choose another folder with --data; replicas need CRABBOX_DATABASE_URL")
        })?;
        open(&path)?;
        Ok(Self::Sqlite { path, _lock: lock.into() })
    }

    pub fn connect(&self) -> Result<Sql> {
        match self {
            Self::Sqlite { path, .. } => {
                Sql::sqlite(path, PATIENCE).and_then(|mut sql| sql.script(DURABLE).map(|()| sql))
            }
            Self::Postgres(postgres) => postgres.connect(),
        }
    }

    pub fn failure(&self, error: Error) -> Failure {
        let (name, hint) = match (self, &error) {
            (_, Error::TooNew(_)) => ("the database".into(), "run the newer release"),
            (Self::Sqlite { path, .. }, _) => (path.display().to_string(), "restore it from a backup"),
            (Self::Postgres(_), _) => (
                "PostgreSQL".into(),
                "check CRABBOX_DATABASE_URL; SSL_CERT_FILE names a private authority, and sslmode=disable turns TLS off",
            ),
        };
        FailureKind::Other.because(format!("cannot open {name}: {error}")).hint(hint)
    }
}

pub struct Connection {
    database: Database,
    sql: Option<Sql>,
    used: Instant,
}

impl Connection {
    pub fn to(database: Database) -> Self {
        Self { database, sql: None, used: Instant::now() }
    }

    pub fn get(&mut self) -> Result<&mut Sql> {
        let is_fresh = std::mem::replace(&mut self.used, Instant::now()).elapsed() < FRESH;
        let working = self.sql.take().and_then(|mut sql| (is_fresh || sql.script("").is_ok()).then_some(sql));
        Ok(self.sql.insert(working.map_or_else(|| self.database.connect(), Ok)?))
    }

    pub fn close(&mut self) {
        self.sql = None;
    }
}
