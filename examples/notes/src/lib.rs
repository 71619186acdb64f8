//! Notes in a database. `by_author` scans the whole table until `index.sql` is copied into `migrations/`.

use crab_sdk::{Result, db, params, tool};
use serde::Serialize;

#[derive(Serialize)]
struct Note {
    id: i64,
    text: String,
}

#[tool]
fn add(author: String, text: String) -> Result<i64> {
    let rows = db::query("INSERT INTO notes (author, text) VALUES (?, ?) RETURNING id", params![author, text])?;
    rows[0].get("id")
}

#[tool]
fn by_author(author: String) -> Result<Vec<Note>> {
    let rows = db::query("SELECT id, text FROM notes WHERE author = ?", params![author])?;
    rows.iter().map(|row| Ok(Note { id: row.get("id")?, text: row.get("text")? })).collect()
}
