//! Where boxes come from. A provider leases a box, names the pipe that reaches it, and releases it.
//!
//! That is all: syncing and running work the same over any pipe, so no provider has code for them.
//!
//! ```no_run
//! # use crabbox_providers::{Context, Provider};
//! # fn example(provider: &dyn Provider, context: Context) -> crabbox_wire::Result<()> {
//! let mut lease = provider.draft(context, &crabbox_providers::names::mint_id(), None)?;
//! provider.create(context, &mut lease)?;
//! let pipe = provider.pipe(context, &lease)?;
//! provider.release(context, &lease)
//! # }
//! ```

mod container;
mod exec;
mod kubernetes;
pub mod labels;
mod lease;
mod local;
pub mod names;
mod settings;
pub mod ssh;
mod store;
mod tool;
pub mod watchdog;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use container::LocalContainer;
use crabbox_config::{Config, Places};
use crabbox_wire::{Failure, Result};
pub use exec::Exec;
pub use kubernetes::Kubernetes;
pub use lease::{Address, Attempt, Broker, Lease, Machine};
pub use local::Local;
use serde::{Deserialize, Serialize};
pub use store::{InUse, Store, is_id};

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
    /// Says whether the user has stopped waiting. A release is never canceled.
    pub is_canceled: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Context<'a> {
    /// The first of these variables that is set.
    pub fn variable(&self, names: &[&str]) -> Option<&'a str> {
        let values = names.iter().filter_map(|name| self.variables.get(OsStr::new(name))?.to_str());
        values.map(str::trim).find(|value| !value.is_empty())
    }

    /// Sleeps, and fails as soon as the work is canceled.
    pub fn pause(&self, duration: Duration) -> Result<()> {
        let started = Instant::now();
        while !(self.is_canceled)() {
            let Some(left) = duration.checked_sub(started.elapsed()) else { return Ok(()) };
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        Err(Failure::interrupted())
    }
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
        /// Commands get the environment of a login shell there, and not only the one that the pipe gives.
        is_login: bool,
    },
}

impl Pipe {
    /// To the box that a lease describes.
    pub fn to(lease: &Lease, routes: Vec<Vec<OsString>>, is_login: bool) -> Self {
        Self::Shell { routes, work_root: lease.work_root.clone(), host: lease.address.host.clone(), is_login }
    }
}

/// What becomes of a box when its lease expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// It is the user's own. Only the lease's processes end.
    #[default]
    Stays,
    /// It removes itself.
    Vanishes,
    /// It stops, but only a release removes it, and it may be billed until then.
    Lingers,
}

pub trait Provider: Sync {
    fn name(&self) -> &'static str;

    /// The lease flags that it honours, without their dashes. The others are refused.
    fn flags(&self) -> &'static [&'static str] {
        &[]
    }

    /// What each class stands for.
    fn sizes(&self, _: Context) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Checks what it needs for making a box, makes none, and says what it found.
    fn check(&self, _: Context) -> Result<String> {
        Ok("its settings are valid".into())
    }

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
    fn recall(&self, _: &Lease, _: &mut Config) -> Result<()> {
        Ok(())
    }

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe>;

    /// Called when the box cannot be reached. It mends what it can, such as a firewall rule for an address that has
    /// changed, and says whether it did. If the box is gone or cannot start, it fails in the provider's words,
    /// and with `NotFound` only if the box has ended.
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
