//! The tables of runs and events, for local history and for a coordinator on either store.
//!
//! What is searched for has a column, and the rest of a record is JSON.

use crate::sql::{Parameter, Row, Schema, Sql, all_of};
use crate::{Event, Result, Run, State, with};

pub const SCHEMA: Schema = Schema { name: "records", migrations: &[TABLES] };

const TABLES: &str = "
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
        body TEXT NOT NULL,
        bytes INTEGER NOT NULL DEFAULT 0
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
";

/// In one statement, since each is a round trip to PostgreSQL.
const EVENTS_AT_ONCE: usize = 32;
/// A list reads runs of this many bytes one at a time.
const LARGE_RUN: usize = 16 << 10;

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
    pub fn admits(&self, run: &Run) -> bool {
        let is = |wanted: Option<&str>, actual: &str| wanted.is_none_or(|wanted| wanted == actual);
        (is(self.lease, &run.lease_id) || is(self.lease, &run.slug))
            && is(self.owner, &run.owner)
            && is(self.org, &run.org)
            && is(self.repo, &run.repo_path)
            && is(self.state.map(State::name), run.state.name())
    }
}

/// A run, and its place in the tables.
pub struct Stored {
    pub key: i64,
    pub run: Run,
    /// What its events take, where the caller keeps count.
    pub bytes: u64,
}

impl Stored {
    pub fn find(sql: &mut Sql, id: &str) -> Result<Option<Self>> {
        let rows = sql.query("SELECT key, body, bytes FROM runs WHERE id = ?1", with![id])?;
        let read = |row: &Row| Ok(Self { key: row.integer(0), run: row.json(1)?, bytes: row.integer(2) as u64 });
        rows.first().map(read).transpose()
    }

    pub fn insert(sql: &mut Sql, run: Run) -> Result<Self> {
        let Run { id, lease_id, slug, owner, org, repo_path, .. } = &run;
        let (started, body) = (run.started_at.as_microsecond(), serde_json::to_string(&run)?);
        let key = sql.integer(
            "INSERT INTO runs (id, started, state, lease, slug, owner, org, repo, body)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) RETURNING key",
            with![id, started, run.state.name(), lease_id, slug, owner, org, repo_path, &body],
        )?;
        Ok(Self { key, run, bytes: 0 })
    }

    /// Its id, start, owner and org stay as they were inserted.
    pub fn update(&self, sql: &mut Sql) -> Result<()> {
        let (Run { state, lease_id, slug, repo_path, .. }, body) = (&self.run, serde_json::to_string(&self.run)?);
        sql.execute(
            "UPDATE runs SET state = ?2, lease = ?3, slug = ?4, repo = ?5, body = ?6, bytes = ?7 WHERE key = ?1",
            with![self.key, state.name(), lease_id, slug, repo_path, &body, self.bytes],
        )
    }

    pub fn add_events(&mut self, sql: &mut Sql, events: &[Event]) -> Result<()> {
        for events in events.chunks(EVENTS_AT_ONCE) {
            let bodies = events.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            let rows: Vec<_> = (1..=events.len()).map(|row| format!("(?1, ?{}, ?{})", 2 * row, 2 * row + 1)).collect();
            let values = events.iter().zip(&bodies).flat_map(|(event, body)| [event.seq.into(), body.into()]);
            let values: Vec<Parameter> = [self.key.into()].into_iter().chain(values).collect();
            sql.execute(&format!("INSERT INTO events VALUES {}", rows.join(", ")), &values)?;
            self.bytes += bodies.iter().map(|body| body.len() as u64).sum::<u64>();
        }
        Ok(())
    }

    pub fn events(&self, sql: &mut Sql, after: u64, limit: usize) -> Result<Vec<Event>> {
        let query = "SELECT body FROM events WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3";
        sql.records(query, with![self.key, after, limit])
    }

    /// The same, ending with the event that brings them to `bytes`.
    pub fn events_within(&self, sql: &mut Sql, after: u64, mut limit: usize, bytes: u64) -> Result<Vec<Event>> {
        if self.bytes > bytes && limit > 1 {
            let query = "SELECT octet_length(body) FROM events WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3";
            let sizes = sql.query(query, with![self.key, after, limit])?;
            let before = sizes.iter().scan(0, |sum, row| Some(std::mem::replace(sum, *sum + row.integer(0) as u64)));
            limit = before.take_while(|&before| before < bytes).count();
        }
        self.events(sql, after, limit)
    }
}

/// Newest first. Once they have come to `bytes`, the large ones among the rest lose their lists of failed tests.
pub fn runs(sql: &mut Sql, filter: &Filter, limit: usize, bytes: u64) -> Result<Vec<Run>> {
    let Filter { lease, owner, org, repo, state } = *filter;
    let tests = [
        ("(lease = ? OR slug = ?)", lease),
        ("owner = ?", owner),
        ("org = ?", org),
        ("repo = ?", repo),
        ("state = ?", state.map(State::name)),
    ];
    let (condition, values) = all_of(limit, &tests);
    let columns =
        format!("id, octet_length(body), CASE WHEN octet_length(body) < {LARGE_RUN} THEN body ELSE 'null' END");
    let rows =
        sql.query(&format!("SELECT {columns} FROM runs WHERE {condition} ORDER BY started DESC LIMIT ?1"), &values)?;
    let (mut runs, mut total) = (Vec::new(), 0);
    for row in rows {
        total += row.integer(1) as u64;
        if let Some(run) = row.json(2)? {
            runs.push(run);
        } else if let Some(Stored { mut run, .. }) = Stored::find(sql, row.text(0))? {
            run.results.iter_mut().filter(|_| total > bytes).for_each(|results| results.failed = Vec::new());
            runs.push(run);
        }
    }
    Ok(runs)
}
