//! Layers of settings, and which of them are trusted.
//!
//! Each setting is declared once, in [`keys`]. Every value is checked when its layer is read, and keeps its
//! [`Origin`], so that an error can name the file and line. This crate reads no variable by itself: the caller passes
//! them in.
//!
//! ```
//! use crabbox_config::{Config, Layer, keys};
//!
//! let mut config = Config::default();
//! config.set(&keys::SYNC_DELETE, "off", Layer::Flag, "--delete")?;
//! assert!(!config.get(&keys::SYNC_DELETE));
//! # Ok::<(), crabbox_wire::Failure>(())
//! ```

mod config;
mod file;
pub mod keys;
mod load;
mod places;
mod trust;
mod value;
mod yaml;

pub use config::{Config, Item, Layer, Origin};
pub use load::{Loaded, Repository, load, remember_host};
pub use places::Places;
pub use trust::Approval;
pub use value::{Key, Value, format_duration, parse_duration};
