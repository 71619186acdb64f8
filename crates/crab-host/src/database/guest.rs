//! A guest's statements: what they may do, and what they scan and write.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Batch, Connection, Statement, StatementStatus, ToSql};

use super::{CHECK_INTERVAL, Database, memory, seeded};
use crate::clock::thread_cpu;
use crate::imports::{Answer, Value};
use crate::{Seed, lock};

const MAX_ANSWER_BYTES: usize = 128 << 20;

type Error = Box<dyn std::error::Error>;

/// What is left of the budget when a statement starts.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub read: u64,
    pub written: u64,
    pub until_thread_cpu: Duration,
}

pub struct Run {
    pub answer: Result<Answer, String>,
    pub read: u64,
    pub written: u64,
    pub tables: BTreeSet<String>,
    /// `OR ROLLBACK`, a full database or an interrupted write ended the chain's transaction.
    pub lost_transaction: bool,
}

/// The connection's authorizer. It watches while a guest's statement runs, and lets the host's own through.
#[derive(Default)]
pub struct Gate(Mutex<Option<Watch>>);

#[derive(Default)]
struct Watch {
    tables_read: BTreeSet<String>,
    refused: Option<&'static str>,
}

impl Gate {
    pub fn install(connection: &Connection) -> Arc<Self> {
        let gate = Arc::new(Self::default());
        let shared = gate.clone();
        connection.authorizer(Some(move |context: AuthContext<'_>| match &mut *lock(&shared.0) {
            Some(watch) => watch.authorize(context.action),
            None => Authorization::Allow,
        }));
        gate
    }
}

impl Watch {
    fn authorize(&mut self, action: AuthAction<'_>) -> Authorization {
        self.refused = Some(match action {
            AuthAction::Attach { .. } | AuthAction::Detach { .. } => "attach a database",
            AuthAction::Transaction { .. } | AuthAction::Savepoint { .. } => "manage transactions",
            // Full-text tables and R-trees read these two for themselves.
            AuthAction::Pragma { pragma_name: "data_version" | "page_size", pragma_value: None } => {
                return Authorization::Allow;
            }
            AuthAction::Pragma { .. } => "use pragmas",
            AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => "load native code",
            // The library reports an ATTACH of a computed name this way.
            AuthAction::Unknown { .. } => "attach a database or manage the connection",
            AuthAction::Read { table_name, .. } => {
                self.tables_read.insert(table_name.into());
                return Authorization::Allow;
            }
            _ => return Authorization::Allow,
        });
        Authorization::Deny
    }
}

impl Database {
    pub(crate) fn run_for_guest(
        &self,
        depth: usize,
        sql: &str,
        params: &[Value],
        allowance: Allowance,
        seed: Seed,
    ) -> Run {
        let state = &mut *lock(&self.0);
        if let Err(error) = state.open_savepoints(depth) {
            return Run {
                answer: Err(error.to_string()),
                read: 0,
                written: 0,
                tables: BTreeSet::new(),
                lost_transaction: false,
            };
        }
        seeded::set(seed);
        *lock(&state.gate.0) = Some(Watch::default());
        let (answer, (read, written)) = memory::bounded(|| match prepare(&state.connection, sql) {
            Ok(mut statement) => (execute(&state.connection, &mut statement, params, allowance), rows(&statement)),
            Err(error) => (Err(error), (0, 0)),
        });
        let watch = lock(&state.gate.0).take().unwrap_or_default();
        let answer = answer.map_err(|error| {
            watch.refused.map_or(memory::explain(&*error), |what| format!("a tool's SQL cannot {what}"))
        });
        Run { answer, read, written, tables: watch.tables_read, lost_transaction: state.connection.is_autocommit() }
    }
}

fn prepare<'a>(connection: &'a Connection, sql: &str) -> Result<Statement<'a>, Error> {
    // SQLite stops reading at a NUL, and would silently run half of the text.
    if sql.contains('\0') {
        return Err("SQL cannot hold a NUL character; pass the value as a parameter".into());
    }
    let mut batch = Batch::new(connection, sql);
    let statement = batch.next()?.ok_or("the SQL holds no statement")?;
    match batch.next() {
        Ok(None) => Ok(statement),
        _ => Err("a tool's SQL is one statement a call".into()),
    }
}

/// Rows scanned and written so far. A statement is prepared for one run, so its counters start at zero.
fn rows(statement: &Statement<'_>) -> (u64, u64) {
    let count = |status| u64::from(statement.get_status(status).cast_unsigned());
    (count(StatementStatus::RowsRead), count(StatementStatus::RowsWritten))
}

fn execute(
    connection: &Connection,
    statement: &mut Statement<'_>,
    params: &[Value],
    allowance: Allowance,
) -> Result<Answer, Error> {
    let columns = statement.column_names().into_iter().map(String::from).collect::<Vec<_>>();
    let mut cursor = statement.query(rusqlite::params_from_iter(params))?;
    let watchdog = cursor.as_ref().map(|statement| Watchdog::start(connection, statement, allowance));
    let (mut answered, mut bytes) = (Vec::new(), 0);
    while let Some(row) = cursor.next()? {
        let values = (0..columns.len()).map(|column| row.get_ref_unwrap(column));
        bytes +=
            values.clone().map(|value| size_of::<Value>() + value.as_bytes().map_or(0, <[u8]>::len)).sum::<usize>();
        if bytes > MAX_ANSWER_BYTES {
            return Err(
                format!("the statement's rows are larger than {} MiB; add a LIMIT", MAX_ANSWER_BYTES >> 20).into()
            );
        }
        answered.push(values.map(Value::from).collect());
    }
    drop((watchdog, cursor));
    // The connection's count is that of the last statement that wrote anything.
    let changed = if rows(statement).1 > 0 { connection.changes() } else { 0 };
    Ok(Answer { columns, rows: answered, changed })
}

/// Interrupts a statement that has used up its allowance, even in the middle of one long step.
struct Watchdog<'a>(&'a Connection);

impl<'a> Watchdog<'a> {
    /// `statement` must stay where it is until the watchdog is dropped.
    fn start(connection: &'a Connection, statement: &Statement<'_>, allowance: Allowance) -> Self {
        // The library wants a handler that borrows nothing, but the counters belong to the statement.
        let statement = AtomicPtr::new(std::ptr::from_ref(statement).cast::<Statement<'static>>().cast_mut());
        let is_used_up = move || {
            // SAFETY: SQLite calls this only from inside a step, on the stepping thread, and `drop` removes it while
            // `execute` still borrows the statement. The cursor holds a shared reference too, and nothing is changed.
            let (read, written) = rows(unsafe { &*statement.load(Relaxed) });
            read > allowance.read || written > allowance.written || thread_cpu() > allowance.until_thread_cpu
        };
        connection.progress_handler(CHECK_INTERVAL, Some(is_used_up));
        Self(connection)
    }
}

impl Drop for Watchdog<'_> {
    fn drop(&mut self) {
        self.0.progress_handler(0, None::<fn() -> bool>);
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(text) => Self::Text(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}
