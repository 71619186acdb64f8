//! Where boxes come from. A provider leases a box, names the pipe that reaches it, and releases it.
//!
//! That is all: syncing and running work the same over any pipe, so no provider has code for them.
//!
//! ```no_run
//! # fn example(context: crabbox_providers::Context) -> crabbox_wire::Result<()> {
//! let provider = crabbox_providers::select(context.config)?;
//! let lease = provider.acquire(context, None)?;
//! let pipe = provider.pipe(context, &lease)?;
//! provider.release(&lease)
//! # }
//! ```

mod lease;
mod local;
mod names;
mod ssh;
mod store;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crabbox_config::{Config, Places, keys};
use crabbox_wire::{FailureKind, Result};
pub use lease::{Address, Lease};
use serde::{Deserialize, Serialize};
pub use store::{InUse, Store};

/// Under the home directory, on the user's own hosts.
const WORK_ROOT: &str = ".local/share/crabbox/work";

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Config,
    pub places: &'a Places,
    /// The checkout, or else the current folder. Relative paths in settings start here.
    pub root: &'a Path,
}

/// How to start the agent on a box.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pipe {
    /// This machine is the box, and this program the agent.
    Local { work_root: PathBuf },
    Shell {
        /// Commands that start `sh` on the box, reading its stdin. They are tried in order.
        routes: Vec<Vec<OsString>>,
        /// Absolute, or relative to the home directory there.
        work_root: String,
        /// The box's name in messages.
        host: String,
    },
}

pub trait Provider: Sync {
    fn name(&self) -> &'static str;

    /// Gets a box. It need not be reachable yet.
    fn acquire(&self, context: Context, slug: Option<&str>) -> Result<Lease>;

    /// Adds what the lease was made with to the config, under the environment and the flags.
    fn recall(&self, lease: &Lease, config: &mut Config) -> Result<()>;

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe>;

    /// A command that opens a shell on the box.
    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>>;

    fn release(&self, lease: &Lease) -> Result<()>;
}

pub fn by_name(name: &str) -> Result<&'static dyn Provider> {
    match name.to_ascii_lowercase().as_str() {
        "local" => Ok(&local::Local),
        "ssh" | "static" | "static-ssh" => Ok(&ssh::Ssh),
        _ => Err(FailureKind::Usage
            .because(format!("there is no provider {name:?}"))
            .hint("use `--provider local`, or `--host NAME` for any machine that ssh reaches")),
    }
}

/// The provider that the config asks for. A host implies `ssh`, unless a layer at least as strong names a provider.
pub fn select(config: &Config) -> Result<&'static dyn Provider> {
    match config.get(&keys::PROVIDER) {
        _ if config.layer(&keys::STATIC_HOST) > config.layer(&keys::PROVIDER) => Ok(&ssh::Ssh),
        Some(name) => by_name(&name),
        None => Ok(&local::Local),
    }
}
