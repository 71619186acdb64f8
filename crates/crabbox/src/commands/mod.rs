//! Every command but `run`.

mod attach;
mod config;
mod plan;
mod status;
mod warmup;
mod workspaces;

pub use self::attach::{RunName, Whereabouts, attach, cancel};
pub use self::config::{config, trust};
pub use self::plan::sync_plan;
pub use self::status::{inspect, ssh, status};
pub use self::warmup::{stop, warmup};
pub use self::workspaces::{cleanup, list};
