//! Which statements the rows went to, and why.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use serde::Serialize;

use super::Database;
use crate::lock;

/// Only a tool that writes its values into the SQL has more; the rest are counted together.
const MAX_DISTINCT_STATEMENTS: usize = 100;
const OTHER_STATEMENTS: &str = "-- other statements";

/// Totals for one SQL text.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Statement {
    pub sql: String,
    pub executions: u64,
    pub read: u64,
    pub written: u64,
    /// SQLite's `EXPLAIN QUERY PLAN`, a step a line.
    pub plan: Vec<String>,
    /// The tables that it looks through.
    pub tables: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Statements(BTreeMap<String, Statement>);

impl Statements {
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(sql, totals)| self.add(&sql, totals));
    }

    pub(crate) fn add(&mut self, sql: &str, more: Statement) {
        let is_listed = self.0.len() < MAX_DISTINCT_STATEMENTS || self.0.contains_key(sql);
        let totals = self.0.entry(if is_listed { sql } else { OTHER_STATEMENTS }.into()).or_default();
        totals.executions += more.executions;
        totals.read += more.read;
        totals.written += more.written;
        totals.tables.extend(more.tables);
    }
}

impl Database {
    /// The statements with their plans on this database, most rows first.
    pub fn explain(&self, statements: &Statements) -> Vec<Statement> {
        let state = lock(&self.0);
        let explain = |(sql, totals): (&String, &Statement)| {
            // A statement that was refused or is malformed has no plan, and touched no row.
            let touched_rows = totals.read + totals.written > 0 || !totals.tables.is_empty();
            let plan = if touched_rows { plan(&state.connection, sql).unwrap_or_default() } else { Vec::new() };
            // `INSERT … RETURNING` names its table as read, without looking through it.
            let looks_through = plan.iter().any(|step| step.starts_with("SCAN") || step.starts_with("SEARCH"));
            let tables = if looks_through { totals.tables.clone() } else { BTreeSet::new() };
            Statement { sql: sql.clone(), plan, tables, ..*totals }
        };
        let mut statements: Vec<_> = statements.0.iter().map(explain).collect();
        statements.sort_by_key(|statement| std::cmp::Reverse(statement.read + statement.written));
        statements
    }

    /// False also for anything that is not a table.
    pub fn is_empty_table(&self, table: &str) -> bool {
        let quoted = table.replace('"', "\"\"");
        let query = format!(
            "SELECT NOT EXISTS (SELECT 1 FROM \"{quoted}\") FROM sqlite_schema WHERE type = 'table' AND name = ?"
        );
        lock(&self.0).connection.query_row(&query, [table], |row| row.get(0)).unwrap_or(false)
    }
}

fn plan(connection: &Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
    explain.raw_query().mapped(|row| row.get("detail")).collect()
}
