//! The database of local history, which keeps itself within limits.

use std::path::Path;
use std::time::Duration;

use crate::sql::Sql;
use crate::tables::{self, Stored};
use crate::{Filter, Record, Result, Run, with};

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

pub(crate) struct Database(Sql);

impl Database {
    pub fn open(path: &Path, patience: Duration) -> Result<Self> {
        let mut sql = Sql::sqlite(path, patience)?;
        sql.migrate(&tables::SCHEMA)?;
        Ok(Self(sql))
    }

    /// Adds or replaces records, each with its log's size, and returns the runs whose logs are to go.
    pub fn add(&mut self, records: &[(&Record, u32)], limits: Limits) -> Result<Vec<String>> {
        self.0.transaction(0, |sql| {
            for &(Record { run, events }, log_bytes) in records {
                sql.execute("DELETE FROM logs WHERE key = (SELECT key FROM runs WHERE id = ?1)", with![&run.id])?;
                sql.execute("DELETE FROM runs WHERE id = ?1", with![&run.id])?;
                let mut stored = Stored::insert(sql, run.clone())?;
                stored.add_events(sql, events)?;
                if log_bytes > 0 {
                    let add_log = "INSERT INTO logs SELECT coalesce(max(total), 0) + ?1, ?2, ?3 FROM logs";
                    sql.execute(add_log, with![i64::from(log_bytes), stored.key, &run.id])?;
                }
            }
            prune(sql, limits)
        })
    }

    /// Newest first.
    pub fn runs(&mut self, filter: &Filter, limit: usize) -> Result<Vec<Run>> {
        tables::runs(&mut self.0, filter, limit, u64::MAX)
    }

    pub fn record(&mut self, id: &str) -> Result<Option<Record>> {
        let Some(stored) = Stored::find(&mut self.0, id)? else { return Ok(None) };
        Ok(Some(Record { events: stored.events(&mut self.0, 0, usize::MAX)?, run: stored.run }))
    }
}

fn prune(sql: &mut Sql, limits: Limits) -> Result<Vec<String>> {
    sql.execute("DELETE FROM runs WHERE key <= (SELECT max(key) FROM runs) - ?1", with![i64::from(limits.runs)])?;
    let used = "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    while sql.integer(used, &[])? > limits.database_bytes.into()
        && !sql.query("DELETE FROM runs WHERE key = (SELECT min(key) FROM runs) RETURNING key", &[])?.is_empty()
    {}
    let spare = sql.query(
        "DELETE FROM logs WHERE total <= (SELECT max(total) FROM logs) - ?1 OR key < (SELECT min(key) FROM runs)
         RETURNING id",
        with![i64::from(limits.log_bytes)],
    )?;
    Ok(spare.iter().map(|row| row.text(0).to_owned()).collect())
}
