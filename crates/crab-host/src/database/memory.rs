//! How much SQLite may take. A sort or a temporary table would otherwise grow until the machine is full.

use rusqlite::{Connection, ErrorCode, ffi};

/// A benchmark holds a few copies in memory, and an endless insert fills one.
const MAX_DATABASE_BYTES: u64 = 1 << 30;
/// Enough to fill the database and to sort all of it.
const MAX_WORK_BYTES: i64 = 2 << 30;

/// Keeps temporary tables and sorts off the disk, where nothing would bound them.
pub fn confine(connection: &Connection) -> rusqlite::Result<()> {
    let pages = MAX_DATABASE_BYTES / 4096;
    connection.execute_batch(&format!(
        "PRAGMA temp_store = MEMORY; PRAGMA max_page_count = {pages}; PRAGMA temp.max_page_count = {pages}"
    ))
}

/// Bounds what `work` adds to SQLite's heap. There is one for the whole process, which runs one statement at a time.
pub fn bounded<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: these functions take no pointer, and lock for themselves.
    unsafe { ffi::sqlite3_hard_heap_limit64(ffi::sqlite3_memory_used() + MAX_WORK_BYTES) };
    let done = work();
    // SAFETY: as above.
    unsafe { ffi::sqlite3_hard_heap_limit64(0) };
    done
}

/// SQLite's words, with the limit that they stand for.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::DiskFull) => format!("{error}: a database may have {} GiB", MAX_DATABASE_BYTES >> 30),
        Some(ErrorCode::OutOfMemory) => format!("{error}: SQL may take {} GiB at once", MAX_WORK_BYTES >> 30),
        _ => error.to_string(),
    }
}
