//! Write the tools of a crab service as Rust functions.
//!
//! ```
//! use crab_sdk::{Result, db, params, tool};
//!
//! #[tool]
//! fn add_note(author: String, text: String) -> Result<u64> {
//!     db::execute("INSERT INTO notes (author, text) VALUES (?, ?)", params![author, text])
//! }
//! ```
//!
//! The function's parameters are the keys of the call's JSON arguments, and its result goes back as JSON. Everything
//! else here wraps an import from `wit/service.wit`, so it works only in a component that `crab` runs.

pub mod db;
#[doc(hidden)]
pub mod export;
pub mod http;

use std::time::{Duration, SystemTime};

pub use crab_sdk_macros::tool;
use serde::{Serialize, de::DeserializeOwned};
pub use serde_json::{Value as Json, json};

use crate::bindings::crab::service as host;

mod bindings {
    wit_bindgen::generate!({ world: "host" });
}

/// Any error. `?` converts to it, and so does `"a message".into()`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub use host::{budget::Limits, tools::Origin};

/// Calls another tool of this service. If that tool fails, its writes are rolled back and its error is returned.
pub fn call<T: DeserializeOwned>(tool: &str, args: impl Serialize) -> Result<T> {
    let reply = host::tools::call(tool, &serde_json::to_string(&args)?)?;
    serde_json::from_str(&reply).map_err(|error| format!("unexpected result from `{tool}`: {error}").into())
}

/// Who made this call.
pub fn caller() -> Origin {
    host::tools::caller()
}

impl Limits {
    /// Lowers nothing; the base for `Limits { memory: Some(8), ..Limits::NONE }`.
    pub const NONE: Self = Self { cpu: None, read: None, written: None, memory: None };
}

/// Lowers this call's budget. A smaller memory reservation is billed from this moment.
pub fn limit(limits: Limits) {
    host::budget::limit(limits);
}

/// The host's time. Use it in place of `SystemTime::now`, which panics in WebAssembly.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(host::clock::now())
}

/// Waits, rounded up to a millisecond. It costs no CPU, but the memory reservation is billed meanwhile.
pub fn sleep(duration: Duration) {
    host::clock::sleep(duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX));
}

/// Random bytes. A benchmark on fixtures gets the same ones each time it is run.
pub fn random(length: u32) -> Vec<u8> {
    host::random::bytes(length)
}

/// Writes a line to the call's log.
pub fn log(message: impl AsRef<str>) {
    host::log::write(message.as_ref());
}
