//! One way to talk to SQLite and to PostgreSQL.
//!
//! Statements are written for SQLite, in the part of its dialect that PostgreSQL shares, with parameters as `?1`.
//! Every column is an integer or text.

#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;

#[cfg(feature = "postgres")]
pub use self::postgres::Postgres;
use crate::{Error, Result};

const VERSIONS: &str = "CREATE TABLE IF NOT EXISTS versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)";

/// A null keeps its type, since PostgreSQL needs to be told it.
#[derive(Clone, Copy, Debug)]
pub enum Parameter<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
}

macro_rules! parameters {
    ($($type:ty => $convert:expr;)+) => {
        $(impl<'a> From<$type> for Parameter<'a> {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        })+
    };
}

parameters! {
    Option<i64> => Self::Integer;
    i64 => |number| Self::Integer(Some(number));
    u64 => |number| Self::from(i64::try_from(number).unwrap_or(i64::MAX));
    usize => |number| Self::from(number as u64);
    bool => |flag| Self::from(i64::from(flag));
    Option<&'a str> => Self::Text;
    &'a str => |text| Self::Text(Some(text));
    &'a String => |text: &'a String| Self::Text(Some(text));
}

/// A statement's parameters.
#[macro_export]
macro_rules! with {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Parameter::from($value)),*] };
}

enum Cell {
    Integer(i64),
    Text(String),
    Null,
}

/// A null reads as zero, or as empty text.
pub struct Row(Vec<Cell>);

impl Row {
    pub fn integer(&self, column: usize) -> i64 {
        if let Cell::Integer(number) = self.0[column] { number } else { 0 }
    }

    pub fn text(&self, column: usize) -> &str {
        if let Cell::Text(text) = &self.0[column] { text } else { "" }
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(column))?)
    }
}

trait Backend: Send {
    fn query(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>>;
    fn script(&mut self, statements: &str) -> Result<()>;
    fn begin(&mut self, lane: u8) -> Result<()>;
    /// Runs statements that make or change tables.
    fn define(&mut self, statements: &str) -> Result<()>;
    /// A query that gives a row if there is a table `versions`.
    fn has_versions(&self) -> &'static str;

    fn notify(&mut self, _message: &str) -> Result<()> {
        Ok(())
    }
}

/// A set of tables with a version of its own.
pub struct Schema {
    pub name: &'static str,
    /// Each brings the tables to the next version. One that has been released is never changed.
    pub migrations: &'static [&'static str],
}

pub struct Sql(Box<dyn Backend>);

impl Sql {
    /// `patience` is how long a statement waits for another connection's lock.
    pub fn sqlite(path: &Path, patience: Duration) -> Result<Self> {
        Ok(Self(Box::new(sqlite::open(path, patience)?)))
    }

    pub fn query(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        self.0.query(statement, parameters)
    }

    pub fn execute(&mut self, statement: &str, parameters: &[Parameter]) -> Result<()> {
        self.query(statement, parameters).map(drop)
    }

    /// The first column of the first row, or zero.
    pub fn integer(&mut self, statement: &str, parameters: &[Parameter]) -> Result<i64> {
        Ok(self.query(statement, parameters)?.first().map_or(0, |row| row.integer(0)))
    }

    /// The first column of each row, read as JSON.
    pub fn records<T: DeserializeOwned>(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Vec<T>> {
        self.query(statement, parameters)?.iter().map(|row| row.json(0)).collect()
    }

    pub fn script(&mut self, statements: &str) -> Result<()> {
        self.0.script(statements)
    }

    /// Transactions in one lane take turns, whichever process they are in. SQLite has one lane for all.
    pub fn transaction<T, E: From<Error>>(
        &mut self,
        lane: u8,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let attempt = || {
            self.0.begin(lane)?;
            let done = work(self)?;
            Ok(self.script("COMMIT").map(|()| done)?)
        };
        let done: Result<T, E> = attempt();
        done.inspect_err(|_| drop(self.script("ROLLBACK")))
    }

    /// Tells whoever listens to a PostgreSQL database, when the transaction commits. It must be under 8,000 bytes.
    pub fn notify(&mut self, message: &str) -> Result<()> {
        self.0.notify(message)
    }

    pub fn migrate(&mut self, &Schema { name, migrations }: &Schema) -> Result<()> {
        if self.version(name)? == migrations.len() {
            return Ok(());
        }
        self.transaction(0, |sql| {
            let version = sql.version(name)?;
            let steps = migrations.get(version..).ok_or(Error::TooNew(version as u32))?;
            steps.iter().chain([&VERSIONS]).try_for_each(|step| sql.0.define(step))?;
            let note = "INSERT INTO versions VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET version = ?2";
            sql.execute(note, with![name, migrations.len()])
        })
    }

    fn version(&mut self, schema: &str) -> Result<usize> {
        if self.query(self.0.has_versions(), &[])?.is_empty() {
            return Ok(0);
        }
        Ok(self.integer("SELECT version FROM versions WHERE name = ?1", with![schema])? as usize)
    }
}

/// Joins the tests that have a value, each written with `?`, into one condition. `limit` is the parameter `?1`.
pub fn all_of<'a>(limit: usize, tests: &[(&str, Option<&'a str>)]) -> (String, Vec<Parameter<'a>>) {
    let (mut condition, mut values) = ("TRUE".to_owned(), vec![limit.into()]);
    for &(test, value) in tests.iter().filter(|(_, value)| value.is_some()) {
        values.push(value.into());
        let mut pieces = test.split('?');
        condition += &format!(" AND {}", pieces.next().unwrap_or_default());
        for piece in pieces {
            // One that has a number already means an earlier value.
            let is_numbered = piece.starts_with(|first: char| first.is_ascii_digit());
            condition += &if is_numbered { format!("?{piece}") } else { format!("?{}{piece}", values.len()) };
        }
    }
    (condition, values)
}
