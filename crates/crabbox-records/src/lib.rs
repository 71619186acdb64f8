//! What each run did: its events, its log and its test results.
//!
//! Opening a database would cost a warm run more than all its other work. So a [`Recorder`] only appends to two files
//! of its own, a journal and a log, and a [`Store`] later folds finished journals into SQLite. Readers see both, so a
//! run is in the history from the moment it is written. Logs stay files, and are never copied.
//!
//! ```
//! use crabbox_records::{Filter, Recorder, Run, Secrets, Store, Stream};
//!
//! let folder = tempfile::tempdir()?;
//! let run = Run { id: "run_000000000001".into(), ..Run::default() };
//! let mut recorder = Recorder::new(Some(folder.path().into()), run, Secrets::new([b"sesame".to_vec()]));
//! recorder.output(Stream::Stdout, b"open sesame\n");
//! recorder.run.end(0);
//! recorder.finish()?;
//!
//! let mut store = Store::open(folder.path());
//! let runs = store.history(&Filter::default(), 50);
//! assert_eq!(store.log(&runs[0])?.text(), b"open ***\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod database;
mod error;
mod folder;
mod journal;
mod log;
mod model;
mod queue;
mod recorder;
pub mod sql;
mod store;
pub mod tables;

pub use crabbox_secrets::{MASK, Secrets};
pub use database::Limits;
pub use error::{Error, Result};
pub use log::{Chunk, Log, MAX_LOG_BYTES, Stream, last_lines};
pub use model::{Event, FailedAs, FailedTest, Record, Results, Run, State};
pub use queue::{Entry, Queue, Queued};
pub use recorder::Recorder;
pub use store::Store;
pub use tables::Filter;
