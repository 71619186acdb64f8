//! The providers that this program has.

use crabbox_clouds::{Aws, Hetzner};
use crabbox_config::{Config, keys};
use crabbox_providers::{Exec, Kubernetes, Local, LocalContainer, Provider, ssh::Ssh};
use crabbox_wire::{FailureKind, Result};

pub static ALL: &[&dyn Provider] = &[&Local, &Ssh, &Exec, &LocalContainer, &Kubernetes, &Hetzner, &Aws];

pub const ALIASES: [(&str, &str); 5] = [
    ("static", "ssh"),
    ("static-ssh", "ssh"),
    ("docker", "local-container"),
    ("container", "local-container"),
    ("local-docker", "local-container"),
];

pub fn by_name(written: &str) -> Result<&'static dyn Provider> {
    let lowered = written.to_ascii_lowercase();
    let name = ALIASES.iter().find(|(alias, _)| *alias == lowered).map_or(&*lowered, |(_, name)| name);
    ALL.iter().copied().find(|provider| provider.name() == name).ok_or_else(|| {
        let names = Vec::from_iter(ALL.iter().map(|provider| provider.name())).join(", ");
        FailureKind::Usage
            .because(format!("there is no provider {written:?}; there are {names}"))
            .hint("provider exec reaches any service with a CLI: set `exec.connect` to its command for running things")
    })
}

pub fn is_cloud(name: &str) -> bool {
    [Hetzner.name(), Aws.name()].contains(&name)
}

/// The provider that the config asks for. A host implies `ssh`, unless a layer at least as strong names a provider.
/// With neither, `exec.connect` implies `exec`.
pub fn select(config: &Config) -> Result<&'static dyn Provider> {
    let of_the_team = || config.get(&keys::BROKER_PROVIDER).filter(|_| crate::team::is_set(config));
    match config.get(&keys::PROVIDER).or_else(of_the_team) {
        _ if config.layer(&keys::STATIC_HOST) > config.layer(&keys::PROVIDER) => Ok(&Ssh),
        Some(name) => by_name(&name),
        None if config.origin(&keys::EXEC_CONNECT).is_some() => Ok(&Exec),
        None => Ok(&Local),
    }
}

/// The feature of syncing incrementally, through the agent. Every pipe gives it.
pub const SYNC: &str = "crabbox-sync";
pub const CLASSES: &str = "classes";

pub fn features(provider: &dyn Provider) -> Vec<&'static str> {
    let sizes = provider.flags().contains(&"class").then_some(CLASSES);
    [SYNC, "cleanup"].into_iter().chain(sizes).collect()
}

pub fn require(provider: &dyn Provider, feature: &str) -> Result<()> {
    match features(provider).contains(&feature) {
        true => Ok(()),
        false => Err(FailureKind::Usage
            .because(format!("provider {} lacks the feature {feature}", provider.name()))
            .hint("use `crabbox run`, or choose another from `crabbox providers`")),
    }
}
