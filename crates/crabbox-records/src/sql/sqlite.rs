use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{Backend, Cell, Parameter, Row};
use crate::Result;

/// More than there are statements.
const CACHED_STATEMENTS: usize = 256;

pub fn open(path: &Path, patience: Duration) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(patience)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
    Ok(connection)
}

impl Backend for Connection {
    fn query(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        let mut statement = self.prepare_cached(statement)?;
        let columns = 0..statement.column_count();
        let cell = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
            _ => Cell::Null,
        };
        for (parameter, place) in parameters.iter().zip(1usize..) {
            match *parameter {
                Parameter::Integer(number) => statement.raw_bind_parameter(place, number),
                Parameter::Text(text) => statement.raw_bind_parameter(place, text),
            }?;
        }
        let rows = statement.raw_query().mapped(|row| {
            let cells = columns.clone().map(|column| row.get_ref(column).map(cell));
            cells.collect::<Result<_, _>>().map(Row)
        });
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn script(&mut self, statements: &str) -> Result<()> {
        Ok(self.execute_batch(statements)?)
    }

    fn begin(&mut self, _: u8) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }

    fn define(&mut self, statements: &str) -> Result<()> {
        self.script(statements)
    }

    fn has_versions(&self) -> &'static str {
        "SELECT 1 FROM sqlite_schema WHERE name = 'versions'"
    }
}
