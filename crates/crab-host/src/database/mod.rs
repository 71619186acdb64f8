//! A service's SQLite database, in memory.

mod guest;
mod memory;
mod seeded;
mod statements;

use std::sync::{Arc, Mutex};
use std::time::Instant;

pub(crate) use guest::Allowance;
use rusqlite::backup::Backup;
use rusqlite::limits::Limit;
use rusqlite::{Batch, Connection, OpenFlags};
pub use statements::{Statement, Statements};

use crate::{Failure, Seed, lock};

const MAX_VALUE_BYTES: i32 = 64 << 20;
const SCRIPT_TIME_LIMIT_SECONDS: u64 = 300;
/// SQLite instructions between two checks of a limit: some tens of microseconds.
const CHECK_INTERVAL: i32 = 2000;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("the statement at line {line} fails: {}", memory::explain(.error))]
    Statement { line: usize, error: rusqlite::Error },
    #[error("it did not finish within {SCRIPT_TIME_LIMIT_SECONDS} s")]
    Endless,
    #[error("it leaves a transaction open; end it with COMMIT")]
    OpenTransaction,
    #[error("it holds a NUL character; save it as UTF-8")]
    Nul,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// A handle: clones share one database, and [`Database::copy`] makes another.
#[derive(Clone)]
pub struct Database(Arc<Mutex<State>>);

struct State {
    connection: Connection,
    /// One for each level of the running chain, opened at the first statement.
    savepoints: usize,
    gate: Arc<guest::Gate>,
}

impl Database {
    pub fn empty() -> Result<Self, DatabaseError> {
        let connection = Connection::open_with_flags_and_vfs(":memory:", OpenFlags::default(), seeded::vfs())?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
        memory::confine(&connection)?;
        seeded::replace_random_functions(&connection)?;
        let gate = guest::Gate::install(&connection);
        Ok(Self(Arc::new(Mutex::new(State { connection, savepoints: 0, gate }))))
    }

    /// Runs a migration or a seed file: any number of statements, unmeasured.
    pub fn run_script(&self, sql: &str, seed: Seed) -> Result<(), DatabaseError> {
        if sql.contains('\0') {
            return Err(DatabaseError::Nul);
        }
        let connection = &lock(&self.0).connection;
        seeded::set(seed);
        let start = Instant::now();
        let is_endless = move || start.elapsed().as_secs() >= SCRIPT_TIME_LIMIT_SECONDS;
        connection.progress_handler(CHECK_INTERVAL, Some(is_endless));
        let result = memory::bounded(|| run_statements(connection, sql));
        connection.progress_handler(0, None::<fn() -> bool>);
        match result {
            Ok(()) if !connection.is_autocommit() => Err(DatabaseError::OpenTransaction),
            Err(_) if is_endless() => Err(DatabaseError::Endless),
            result => result,
        }
    }

    pub fn copy(&self) -> Result<Self, DatabaseError> {
        let copy = Self::empty()?;
        Backup::new(&lock(&self.0).connection, &mut lock(&copy.0).connection)?.step(-1)?;
        Ok(copy)
    }

    pub fn size_in_bytes(&self) -> Result<u64, DatabaseError> {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(lock(&self.0).connection.query_row(size, [], |row| row.get(0))?)
    }

    /// Keeps the writes of the call at `depth`, with those of the calls that it made, only if it succeeded.
    pub(crate) fn end_call(&self, depth: usize, result: Result<String, Failure>) -> Result<String, Failure> {
        // A deferred foreign key is checked only now.
        let refused = |error| Failure::Error(format!("the call's writes cannot be committed: {error}"));
        result
            .and_then(|json| lock(&self.0).close_savepoint(depth, "RELEASE call").map(|()| json).map_err(refused))
            .inspect_err(|_| self.undo_call(depth))
    }

    pub(crate) fn undo_call(&self, depth: usize) {
        let undo = if depth == 0 { "ROLLBACK" } else { "ROLLBACK TO call; RELEASE call" };
        lock(&self.0).close_savepoint(depth, undo).expect("an open savepoint in memory can be rolled back");
    }
}

impl State {
    fn open_savepoints(&mut self, depth: usize) -> rusqlite::Result<()> {
        while self.savepoints <= depth {
            self.connection.execute_batch("SAVEPOINT call")?;
            self.savepoints += 1;
        }
        Ok(())
    }

    fn close_savepoint(&mut self, depth: usize, sql: &str) -> rusqlite::Result<()> {
        // SQLite ends the whole transaction by itself on some errors.
        if self.savepoints > depth && !self.connection.is_autocommit() {
            self.connection.execute_batch(sql)?;
        }
        self.savepoints = self.savepoints.min(depth);
        Ok(())
    }
}

fn run_statements(connection: &Connection, sql: &str) -> Result<(), DatabaseError> {
    // Without the terminator, SQLite copies the whole rest of the script for each statement.
    let terminated = format!("{sql}\0");
    let mut batch = Batch::new(connection, &terminated);
    let mut bytes_done = 0;
    let mut run = || {
        while let Some(mut statement) = batch.next()? {
            statement.raw_query().mapped(|_| Ok(())).collect::<rusqlite::Result<()>>()?;
            bytes_done += statement.expanded_sql().map_or(0, |text| text.len());
        }
        Ok(())
    };
    run().map_err(|error| {
        let (done, rest) = sql.split_at(sql.floor_char_boundary(bytes_done));
        let before_code = rest.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with("--"));
        DatabaseError::Statement { line: 1 + done.matches('\n').count() + before_code.count(), error }
    })
}
