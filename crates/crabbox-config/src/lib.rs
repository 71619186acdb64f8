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
mod duration;
mod edit;
pub mod entries;
mod file;
mod key;
pub mod keys;
mod load;
mod places;
mod remote_path;
mod shell;
mod trust;
mod value;
pub mod yaml;

pub use broker::{BrokerUrl, TOKEN_COMMAND};
pub use config::{Config, Item, Layer, Origin};
pub use duration::{format_duration, parse_duration};
pub use edit::edit;
pub use key::{Key, Spec};
pub use load::{Loaded, Repository, load, remember_host};
pub use places::Places;
pub use remote_path::{Glob, RemotePath, Transfer};
pub use shell::{is_made_of, is_variable_name, quote};
pub use trust::Approval;
pub use value::{Field, Scalar, Value};
