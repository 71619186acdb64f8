//! The SQL. What is searched for has a column, and the rest of a record is JSON.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::{Error, Record, Result, Run, State};

/// Each brings the database to the next version. One that has been released is never changed.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE runs (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        started INTEGER NOT NULL,
        state TEXT NOT NULL,
        lease TEXT NOT NULL,
        slug TEXT NOT NULL,
        owner TEXT NOT NULL,
        org TEXT NOT NULL,
        repo TEXT NOT NULL,
        body TEXT NOT NULL
    );
    -- It holds every column of a filter, so a search that finds nothing reads only this.
    CREATE INDEX runs_by_start ON runs (started, state, lease, slug, owner, org, repo);
    CREATE TABLE events (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    ) WITHOUT ROWID;
    -- `total` adds up this log and all before it, so finding those over the limit takes no sum.
    CREATE TABLE logs (total INTEGER PRIMARY KEY, key INTEGER NOT NULL, id TEXT NOT NULL);
    CREATE INDEX logs_by_run ON logs (key);
"];

/// The oldest records go when one of these is passed.
#[derive(Clone, Copy)]
pub struct Limits {
    pub runs: u32,
    pub database_bytes: u32,
    /// A run whose log goes keeps the rest of its record.
    pub log_bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { runs: 100_000, database_bytes: 256 << 20, log_bytes: 512 << 20 }
    }
}

#[derive(Default)]
pub struct Filter<'a> {
    /// An id or a slug.
    pub lease: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub org: Option<&'a str>,
    pub repo: Option<&'a str>,
    pub state: Option<State>,
}

impl Filter<'_> {
    pub(crate) fn admits(&self, run: &Run) -> bool {
        let is = |wanted: Option<&str>, actual: &str| wanted.is_none_or(|wanted| wanted == actual);
        (is(self.lease, &run.lease_id) || is(self.lease, &run.slug))
            && is(self.owner, &run.owner)
            && is(self.org, &run.org)
            && is(self.repo, &run.repo_path)
            && is(self.state.map(State::name), run.state.name())
    }
}

pub(crate) struct Database(Connection);

impl Database {
    pub fn open(path: &Path, patience: Duration) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(patience)?;
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if version(&connection)? as usize != MIGRATIONS.len() {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let version = version(&transaction)?;
            for migration in MIGRATIONS.get(version as usize..).ok_or(Error::TooNew(version))? {
                transaction.execute_batch(migration)?;
            }
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        Ok(Self(connection))
    }

    /// Adds or replaces records, each with its log's size, and returns the runs whose logs are to go.
    pub fn add(&mut self, records: &[(&Record, u32)], limits: Limits) -> Result<Vec<String>> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut forget_log = transaction.prepare("DELETE FROM logs WHERE key = (SELECT key FROM runs WHERE id = ?)")?;
        let mut add_run =
            transaction.prepare("INSERT OR REPLACE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut add_event = transaction.prepare("INSERT INTO events VALUES (?, ?, ?)")?;
        let mut add_log = transaction.prepare("INSERT INTO logs SELECT coalesce(max(total), 0) + ?, ?, ? FROM logs")?;
        for &(Record { run, events }, log_bytes) in records {
            forget_log.execute([&run.id])?;
            let Run { id, lease_id, slug, owner, org, repo_path, .. } = run;
            let (started, body) = (run.started_at.as_microsecond(), serde_json::to_string(run)?);
            let key =
                add_run.insert(params![id, started, run.state.name(), lease_id, slug, owner, org, repo_path, body])?;
            for event in events {
                add_event.execute(params![key, event.seq as i64, serde_json::to_string(event)?])?;
            }
            if log_bytes > 0 {
                add_log.execute(params![log_bytes, key, id])?;
            }
        }
        drop((forget_log, add_run, add_event, add_log));
        let spare_logs = prune(&transaction, limits)?;
        transaction.commit()?;
        Ok(spare_logs)
    }

    /// Newest first.
    pub fn runs(&self, filter: &Filter, limit: usize) -> Result<Vec<Run>> {
        let mut query = self.0.prepare(
            "SELECT body FROM runs INDEXED BY runs_by_start
             WHERE (?1 IS NULL OR lease = ?1 OR slug = ?1) AND (?2 IS NULL OR owner = ?2) AND (?3 IS NULL OR org = ?3)
                 AND (?4 IS NULL OR repo = ?4) AND (?5 IS NULL OR state = ?5)
             ORDER BY started DESC LIMIT ?6",
        )?;
        let (Filter { lease, owner, org, repo, state }, limit) = (filter, i64::try_from(limit).unwrap_or(i64::MAX));
        parse_all(query.query_map(params![lease, owner, org, repo, state.map(State::name), limit], |row| row.get(0))?)
    }

    pub fn record(&self, id: &str) -> Result<Option<Record>> {
        let found = self.0.query_row("SELECT key, body FROM runs WHERE id = ?", [id], |row| row.try_into());
        let Some((key, body)): Option<(i64, String)> = found.optional()? else { return Ok(None) };
        let mut events = self.0.prepare("SELECT body FROM events WHERE run = ? ORDER BY seq")?;
        let events = parse_all(events.query_map([key], |row| row.get(0))?)?;
        Ok(Some(Record { run: serde_json::from_str(&body)?, events }))
    }
}

fn parse_all<T: serde::de::DeserializeOwned>(bodies: impl Iterator<Item = rusqlite::Result<String>>) -> Result<Vec<T>> {
    bodies.map(|body| Ok(serde_json::from_str(&body?)?)).collect()
}

fn prune(database: &Connection, limits: Limits) -> Result<Vec<String>> {
    database.execute("DELETE FROM runs WHERE key <= (SELECT max(key) FROM runs) - ?", [limits.runs])?;
    let pages = |name| database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    while (pages("page_count")? - pages("freelist_count")?) * pages("page_size")? > limits.database_bytes.into()
        && database.execute("DELETE FROM runs WHERE key = (SELECT min(key) FROM runs)", [])? > 0
    {}
    let mut spare = database.prepare(
        "DELETE FROM logs WHERE total <= (SELECT max(total) FROM logs) - ? OR key < (SELECT min(key) FROM runs)
         RETURNING id",
    )?;
    Ok(spare.query_map([limits.log_bytes], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
