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

mod broker;
mod config;
mod edit;
pub mod entries;
mod file;
pub mod keys;
mod load;
mod places;
mod remote_path;
mod trust;
mod value;
pub mod yaml;

pub use broker::{BrokerUrl, TOKEN_COMMAND};
pub use config::{Config, Item, Layer, Origin};
pub use edit::edit;
pub use load::{Loaded, Repository, load, remember_host};
pub use places::Places;
pub use remote_path::{Glob, RemotePath, Transfer};
pub use trust::Approval;
pub use value::{Field, Key, Scalar, Spec, Value, format_duration, is_variable_name, parse_duration};
