//! Makes SQL's `'now'`, `random()` and `randomblob()` follow the call's seed.
//!
//! SQLite asks for the time through a callback that knows nothing of the connection, so the seed is the thread's.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::sync::Once;
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ffi};

use super::MAX_VALUE_BYTES;
use crate::Seed;

const VFS_NAME: &CStr = c"crab-seeded";
const UNIX_EPOCH_IN_JULIAN_MILLISECONDS: i64 = 210_866_760_000_000;

thread_local! {
    static TIME: Cell<Duration> = const { Cell::new(Seed::FIXED.time) };
    static RANDOM: RefCell<ChaCha8Rng> = RefCell::new(ChaCha8Rng::seed_from_u64(Seed::FIXED.random));
}

pub fn set(seed: Seed) {
    TIME.set(seed.time);
    RANDOM.set(ChaCha8Rng::seed_from_u64(seed.random));
}

/// The name of a VFS that is the default one with our clock.
pub fn vfs() -> &'static str {
    static REGISTER: Once = Once::new();
    // SAFETY: SQLite always has a default VFS, whose functions and data stay valid for the life of the process. The
    // copy is leaked, as SQLite keeps the pointer.
    REGISTER.call_once(|| unsafe {
        let default = *ffi::sqlite3_vfs_find(std::ptr::null());
        let vfs = ffi::sqlite3_vfs { zName: VFS_NAME.as_ptr(), xCurrentTimeInt64: Some(current_time), ..default };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 0);
    });
    VFS_NAME.to_str().expect("the name is ASCII")
}

unsafe extern "C" fn current_time(_vfs: *mut ffi::sqlite3_vfs, out: *mut ffi::sqlite3_int64) -> c_int {
    // SAFETY: SQLite passes a pointer to an integer of its own.
    unsafe { out.write(UNIX_EPOCH_IN_JULIAN_MILLISECONDS + TIME.get().as_millis() as i64) };
    ffi::SQLITE_OK
}

pub fn replace_random_functions(connection: &Connection) -> rusqlite::Result<()> {
    let flags = || FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    // Like the original, never the one number whose `abs` overflows.
    let number = || RANDOM.with_borrow_mut(Rng::next_u64).cast_signed().max(-i64::MAX);
    connection.create_scalar_function("random", 0, flags(), move |_| Ok(number()))?;
    connection.create_scalar_function("randomblob", 1, flags(), |context| {
        // One byte past the limit is enough for SQLite to refuse the value.
        let length = context.get::<f64>(0).unwrap_or(1.0).clamp(1.0, f64::from(MAX_VALUE_BYTES + 1));
        let mut bytes = vec![0; length as usize];
        RANDOM.with_borrow_mut(|random| random.fill_bytes(&mut bytes));
        Ok(bytes)
    })
}
