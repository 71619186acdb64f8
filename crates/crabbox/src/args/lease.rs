//! The flags that choose a box.

use clap::Args;
use crabbox_config::{Config, Key, Layer, keys};
use crabbox_providers::Provider;
use crabbox_wire::{FailureKind, Result};

use super::machine::MachineFlags;

#[derive(Args)]
#[command(next_help_heading = "Box")]
pub struct BoxFlags {
    /// One of `crabbox providers` [default: `ssh` if a host is set, else `local`]
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// Any host that ssh reaches, with your ssh config
    #[arg(long, value_name = "NAME", visible_alias = "static-host")]
    pub host: Option<String>,
    /// The user there
    #[arg(long, value_name = "USER")]
    static_user: Option<String>,
    /// The port there
    #[arg(long, value_name = "PORT")]
    static_port: Option<String>,
    /// The same, and the port of a new cloud machine
    #[arg(long, value_name = "PORT")]
    ssh_port: Option<String>,
    /// Where workspaces go there [default: ~/.local/share/crabbox/work]
    #[arg(long, value_name = "PATH")]
    static_work_root: Option<String>,
}

impl BoxFlags {
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        set(config, &keys::PROVIDER, "--provider", &self.provider)?;
        set(config, &keys::STATIC_HOST, "--host", &self.host)?;
        set(config, &keys::STATIC_USER, "--static-user", &self.static_user)?;
        set(config, &keys::SSH_PORT, "--ssh-port", &self.ssh_port)?;
        set(config, &keys::STATIC_PORT, "--ssh-port", &self.ssh_port)?;
        set(config, &keys::STATIC_PORT, "--static-port", &self.static_port)?;
        set(config, &keys::STATIC_WORK_ROOT, "--static-work-root", &self.static_work_root)
    }

    pub fn check(&self, provider: &dyn Provider) -> Result<()> {
        let flags = [
            ("--host", &self.host),
            ("--static-user", &self.static_user),
            ("--static-port", &self.static_port),
            ("--ssh-port", &self.ssh_port),
            ("--static-work-root", &self.static_work_root),
        ];
        flags.into_iter().filter(|(_, value)| value.is_some()).try_for_each(|(flag, _)| check(flag, provider))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Lease")]
pub struct LeaseFlags {
    /// A name for a new lease
    #[arg(long, value_name = "NAME")]
    pub slug: Option<String>,
    /// An entry of `profiles`, or else just a label for the lease
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// End a new lease this long after it is made [default: 90m, and never on a host of your own]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// End the lease after this long without use [default: 30m]
    #[arg(long, value_name = "DURATION")]
    pub idle_timeout: Option<String>,
    /// Make this checkout the lease's owner
    #[arg(long)]
    pub reclaim: bool,
    #[command(flatten)]
    pub place: BoxFlags,
    #[command(flatten)]
    machine: MachineFlags,
}

impl LeaseFlags {
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        set(config, &keys::PROFILE, "--profile", &self.profile)?;
        set(config, &keys::TTL, "--ttl", &self.ttl)?;
        set(config, &keys::IDLE_TIMEOUT, "--idle-timeout", &self.idle_timeout)?;
        self.machine.apply(config)?;
        self.place.apply(config)
    }

    /// Refuses a flag that the provider cannot honour.
    pub fn check(&self, provider: &dyn Provider) -> Result<()> {
        self.place.check(provider)?;
        self.machine.given().into_iter().try_for_each(|flag| check(flag, provider))
    }

    /// Refuses a flag that would change a box that exists.
    pub fn check_for_reuse(&self, id: &str) -> Result<()> {
        let Some(flag) = self.machine.given().into_iter().next() else { return Ok(()) };
        Err(FailureKind::Usage
            .because(format!("{flag} is for a new lease, and {id} exists"))
            .hint("leave it or `--id` out"))
    }
}

#[derive(Args)]
pub struct SeedFlag {
    /// `local` sends Git's whole history, excluded paths included [default: origin]
    #[arg(long, value_name = "origin|local", help_heading = "Sync")]
    git_seed_source: Option<String>,
}

impl SeedFlag {
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        set(config, &keys::SYNC_GIT_SEED_SOURCE, "--git-seed-source", &self.git_seed_source)
    }
}

#[derive(Args)]
pub struct LeaseName {
    /// The lease's id or slug
    #[arg(value_name = "LEASE", required_unless_present = "id")]
    name: Option<String>,
    /// The same, as a flag
    #[arg(long, value_name = "LEASE", conflicts_with = "name")]
    id: Option<String>,
    /// Look only among this provider's leases
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
}

impl LeaseName {
    pub fn name(&self) -> &str {
        self.name.as_deref().or(self.id.as_deref()).unwrap_or_default()
    }
}

fn check(flag: &str, provider: &dyn Provider) -> Result<()> {
    let honours = |provider: &dyn Provider| provider.flags().contains(&flag.trim_start_matches('-'));
    if honours(provider) {
        return Ok(());
    }
    let others = crate::providers::ALL.iter().filter(|other| honours(**other)).map(|other| other.name());
    Err(FailureKind::Usage
        .because(format!("{flag} is not for provider {}", provider.name()))
        .hint(format!("leave it out, or choose a `--provider` that takes it: {}", Vec::from_iter(others).join(", "))))
}

pub(super) fn set<T>(config: &mut Config, key: &'static Key<T>, flag: &str, value: &Option<String>) -> Result<()> {
    value.as_ref().map_or(Ok(()), |value| config.set(key, value, Layer::Flag, flag))
}

// For a command that makes no box.
#[derive(Args)]
pub struct ExistingBox {
    /// The lease, by id or slug [default: the configured host, or this machine]
    #[arg(long, value_name = "LEASE")]
    pub id: Option<String>,
    /// Make this checkout the lease's owner
    #[arg(long, requires = "id")]
    pub reclaim: bool,
    #[command(flatten)]
    pub flags: BoxFlags,
}
