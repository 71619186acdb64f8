//! Every command but `run`.

mod attach;
pub mod cache;
mod config;
mod coordinator;
mod doctor;
mod init;
mod job;
mod manuals;
mod plan;
mod providers;
mod records;
mod status;
mod warmup;
mod workspaces;

pub use self::attach::{AttachArgs, RunName, Whereabouts, attach, cancel};
pub use self::config::{config, trust};
pub use self::coordinator::{CoordinatorCommand, coordinator};
pub use self::doctor::doctor;
pub use self::init::init;
pub use self::job::job;
pub use self::manuals::{completions, man};
pub use self::plan::sync_plan;
pub use self::providers::{ProvidersArgs, providers};
pub use self::records::{describe_event, events, history, logs, results};
pub use self::status::{inspect, ssh, status};
pub use self::warmup::{stop, warmup};
pub use self::workspaces::{cleanup, list};
