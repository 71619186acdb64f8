//! Where boxes come from. A provider leases a box, names the pipe that reaches it, and releases it.
//!
//! That is all: syncing and running work the same over any pipe, so no provider has code for them.
//!
//! ```no_run
//! # fn example(context: crabbox_providers::Context) -> crabbox_wire::Result<()> {
//! let provider = crabbox_providers::select(context.config)?;
//! let mut lease = provider.draft(context, &crabbox_providers::names::mint_id(), None)?;
//! provider.create(context, &mut lease)?;
//! let pipe = provider.pipe(context, &lease)?;
//! provider.release(context, &lease)
//! # }
//! ```

mod lease;
mod local;
pub mod names;
pub mod ssh;
mod store;
pub mod watchdog;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crabbox_config::{Config, Places, keys};
use crabbox_wire::{FailureKind, Result};
pub use lease::{Address, Attempt, Lease, Machine};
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
    /// Where credentials and `PATH` are looked up.
    pub variables: &'a BTreeMap<OsString, OsString>,
    /// Hears what the user must know, such as a move to another machine type.
    pub announce: &'a (dyn Fn(&str) + Sync),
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

/// What becomes of a box when its lease expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It is the user's own. Only the lease's processes end.
    Stays,
    /// It removes itself.
    Vanishes,
    /// It stops, but only a release removes it, and it may be billed until then.
    Lingers,
}

pub trait Provider: Sync {
    fn name(&self) -> &'static str;

    fn ending(&self, _: Context) -> Ending {
        Ending::Stays
    }

    /// Describes a lease, and makes nothing. It is recorded before [`Self::create`], so that a crash leaks no box.
    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease>;

    /// Makes the box, and notes it in the lease. Called again, it finds the same box. That need not be reachable yet.
    fn create(&self, _: Context, _: &mut Lease) -> Result<()> {
        Ok(())
    }

    /// Adds what the lease was made with to the config, under the environment and the flags.
    fn recall(&self, lease: &Lease, config: &mut Config) -> Result<()>;

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe>;

    /// Called when the box cannot be reached. It mends what it can, such as a firewall rule for an address that has
    /// changed, and says whether it did. If the box is gone or cannot start, it fails in the provider's words.
    fn restore(&self, _: Context, _: &Lease) -> Result<bool> {
        Ok(false)
    }

    /// A command that opens a shell on the box.
    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>>;

    /// Removes all that was made for the lease, even by a [`Self::create`] that never returned. It can be repeated.
    fn release(&self, _: Context, _: &Lease) -> Result<()> {
        Ok(())
    }

    /// The leases that the provider has anything for, recorded here or not, as far as its labels describe them.
    fn inventory(&self, _: Context) -> Result<Vec<Lease>> {
        Ok(Vec::new())
    }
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
