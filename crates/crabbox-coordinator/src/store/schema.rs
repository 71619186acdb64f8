//! The coordinator's own tables. Those of runs and events are the same as in local history.

use crabbox_records::sql::{Schema, Sql};
use crabbox_records::{Result, tables, with};

use crate::text;

/// Times are Unix milliseconds, and money is millionths of a dollar. `body` is the whole record, as JSON.
const SCHEMA: Schema = Schema {
    name: "coordinator",
    migrations: &["
    CREATE TABLE identity (one INTEGER PRIMARY KEY, id TEXT NOT NULL);
    CREATE TABLE tokens (
        id TEXT PRIMARY KEY,
        hash TEXT NOT NULL,
        owner TEXT NOT NULL,
        created INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE TABLE leases (
        id TEXT PRIMARY KEY,
        slug TEXT NOT NULL,
        owner TEXT NOT NULL,
        org TEXT NOT NULL,
        -- Who else may use it, each between line breaks: `user NAME` or `org NAME`.
        guests TEXT NOT NULL,
        state TEXT NOT NULL,
        provider TEXT NOT NULL,
        server_type TEXT NOT NULL,
        brokered INTEGER NOT NULL,
        pool TEXT,
        created INTEGER NOT NULL,
        -- When it next needs attention, and when its machine went.
        due INTEGER,
        gone INTEGER,
        hourly INTEGER NOT NULL,
        reserved INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX leases_by_slug ON leases (slug);
    CREATE INDEX leases_by_creation ON leases (created);
    CREATE INDEX leases_by_due ON leases (due) WHERE due IS NOT NULL;
    CREATE INDEX leases_by_end ON leases (gone, pool);
    CREATE INDEX leases_with_guests ON leases (created) WHERE guests <> '';
    CREATE TABLE pools (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE INDEX runs_by_owner ON runs (owner, started);
    -- A log that came whole, at the end of its run. Each part is a JSON string.
    CREATE TABLE transcripts (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        part INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, part)
    );
"],
};

/// Brings the tables up to date, and returns the coordinator's id.
pub fn prepare(sql: &mut Sql) -> Result<String> {
    sql.migrate(&tables::SCHEMA)?;
    sql.migrate(&SCHEMA)?;
    let settle = "INSERT INTO identity VALUES (1, ?1) ON CONFLICT (one) DO UPDATE SET one = 1 RETURNING id";
    Ok(sql.query(settle, with![&text::random_hex(16)])?.iter().map(|row| row.text(0)).collect())
}
