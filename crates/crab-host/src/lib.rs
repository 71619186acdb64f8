//! Runs a WebAssembly service's tools and measures what each call uses.
//!
//! A [`Host`] holds one compiled component. [`Host::call`] runs a tool in a new instance, with every tool that it
//! calls, and returns an [`Outcome`]:
//!
//! ```no_run
//! # use crab_host::{Call, Host, Metering, Rates};
//! let host = Host::load(&std::fs::read("hello.wasm")?, Metering::Cpu, None)?;
//! let outcome = host.call(Call::new("hello", "{}"));
//! println!("{} µs, ${} per million", outcome.own.cpu, Rates::default().cost(&outcome.chain).usd_per_million(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A call happens on the calling thread, whose CPU clock is the measurement. All waiting is virtual, and time and
//! randomness come from the call's [`Seed`], so the same call on the same data does the same work every time.
//! This crate reads no configuration, prints nothing, and opens no connection of its own.

mod budget;
mod call;
mod chain;
mod clock;
mod database;
mod host;
pub mod http;
mod image;
mod imports;
mod invocation;
mod meter;
mod profile;
mod rates;
mod stacks;
mod ticker;
mod wasi;

pub use budget::{Budget, MIB, PerResource, Resource, Usage};
pub use call::{Call, Failure, Fuel, Outcome, Seed, Service, Stop};
pub use database::{Database, DatabaseError, Statement, Statements};
pub use host::{Exports, Host, LoadError, Metering};
pub use profile::Profile;
pub use rates::{ChainUsage, Cost, Rates, UnitRates};

/// Locks state that only the call's own thread touches; the mutex is there because Wasmtime wants `Send` futures.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
