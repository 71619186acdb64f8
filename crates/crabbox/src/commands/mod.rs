//! The smaller commands, each with its own flags.

mod attach;
mod cache;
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

pub use self::attach::{AttachArgs, RunName, attach, cancel};
pub use self::cache::{CacheCommand, cache};
pub use self::config::{ConfigCommand, TrustArgs, config, trust};
pub use self::coordinator::{CoordinatorCommand, coordinator};
pub use self::doctor::{DoctorArgs, doctor};
pub use self::init::{InitArgs, init};
pub use self::job::{JobCommand, job};
pub use self::manuals::{CompletionsArgs, ManArgs, completions, man};
pub use self::plan::{PlanArgs, sync_plan};
pub use self::providers::{ProvidersArgs, providers};
pub use self::records::{
    EventsArgs, HistoryArgs, LogsArgs, ResultsArgs, describe_event, events, history, logs, results,
};
pub use self::status::{InspectArgs, SshArgs, StatusArgs, inspect, ssh, status};
pub use self::warmup::{StopArgs, WarmupArgs, stop, warmup};
pub use self::workspaces::{CleanupArgs, ListArgs, cleanup, columns, list};
