//! A host that the user already has, reached through the system's `ssh`.

use std::ffi::OsString;

use crabbox_config::{Config, Layer, keys};
use crabbox_wire::{FailureKind, Result};

use crate::{Address, Context, Lease, Pipe, Provider, names, store};

/// The link must be a clean byte pipe that is ours alone, and must notice silence, whatever the user's config says.
const LINK_OPTIONS: [&str; 10] = [
    "RemoteCommand=none",
    "RequestTTY=no",
    "EscapeChar=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ControlMaster=no",
    "Compression=no",
    "ConnectTimeout=15",
    "ServerAliveInterval=3",
    "ServerAliveCountMax=3",
];

pub struct Ssh;

impl Provider for Ssh {
    fn name(&self) -> &'static str {
        "ssh"
    }

    fn flags(&self) -> &'static [&'static str] {
        &["host", "static-user", "static-port", "static-work-root", "ssh-port", "network"]
    }

    fn draft(&self, context: Context, _: &str, slug: Option<&str>) -> Result<Lease> {
        let (config, address) = (context.config, address(context)?);
        let id = config.get(&keys::STATIC_ID).unwrap_or_else(|| format!("static_{}", names::normalize(&address.host)));
        if !store::is_id(&id) {
            return Err(
                FailureKind::Usage.because(format!("static.id must be letters, digits, `_`, `-` or `.`, not {id:?}"))
            );
        }
        let slug = match slug {
            Some(_) => names::slug(&id, slug)?,
            None => names::normalize(&config.get(&keys::STATIC_NAME).unwrap_or_else(|| address.host.clone())),
        };
        Ok(Lease::new(context, self.name(), id, slug, work_root(config), address))
    }

    fn recall(&self, lease: &Lease, config: &mut Config) -> Result<()> {
        let Address { host, user, port, key, .. } = &lease.address;
        if config.get(&keys::STATIC_HOST).is_some_and(|configured| configured != *host) {
            // Those settings describe another host.
            config.forget("static.");
        }
        let (layer, place) = (Layer::Lease, &lease.id);
        config.set(&keys::STATIC_HOST, host, layer, place)?;
        config.set(&keys::STATIC_WORK_ROOT, &lease.work_root, layer, place)?;
        user.iter().try_for_each(|user| config.set(&keys::STATIC_USER, user, layer, place))?;
        port.iter().try_for_each(|port| config.set(&keys::STATIC_PORT, &port.to_string(), layer, place))?;
        key.iter().try_for_each(|key| config.set(&keys::SSH_KEY, key, layer, place))
    }

    fn pipe(&self, context: Context, _: &Lease) -> Result<Pipe> {
        let address = address(context)?;
        let (routes, work_root) = (routes(&address, &[]), work_root(context.config));
        Ok(Pipe::Shell { routes, work_root, host: address.host, is_login: true })
    }

    fn shell_command(&self, context: Context, _: &Lease) -> Result<Vec<OsString>> {
        Ok(command(&address(context)?, &[]))
    }
}

/// One for each port. `options` come first, so they win.
pub fn routes(address: &Address, options: &[String]) -> Vec<Vec<OsString>> {
    let fallbacks = address.fallback_ports.iter().copied().map(Some).filter(|port| *port != address.port);
    let options = [options, &LINK_OPTIONS.map(|option| format!("-o{option}"))].concat();
    // A bare `sh` means the same to every login shell.
    let route = |port| [command(&Address { port, ..address.clone() }, &options), vec!["sh".into()]].concat();
    std::iter::once(address.port).chain(fallbacks).map(route).collect()
}

fn address(context: Context) -> Result<Address> {
    let config = context.config;
    let host = config.get(&keys::STATIC_HOST).ok_or_else(|| {
        FailureKind::Usage
            .because("provider ssh needs a host")
            .hint("pass `--host NAME`, or run `crabbox config set-host NAME`")
    })?;
    if host.starts_with('-') || host.contains(char::is_whitespace) || names::normalize(&host).is_empty() {
        return Err(FailureKind::Usage.because(format!("{host:?} is not a host name")));
    }
    Ok(Address {
        // A user in the host's own name beats the general setting.
        user: config.get(&keys::STATIC_USER).or_else(|| config.get(&keys::SSH_USER).filter(|_| !host.contains('@'))),
        port: config.get(&keys::STATIC_PORT).or_else(|| config.get(&keys::SSH_PORT)).map(Into::into),
        key: config
            .get(&keys::SSH_KEY)
            .map(|key| context.places.resolve(&key, context.root).to_string_lossy().into_owned()),
        fallback_ports: config.get(&keys::SSH_FALLBACK_PORTS).into_iter().map(Into::into).collect(),
        host,
        ..Address::default()
    })
}

fn work_root(config: &Config) -> String {
    crate::settings::work_root_at_home(config, &keys::STATIC_WORK_ROOT)
}

pub fn command(address: &Address, options: &[String]) -> Vec<OsString> {
    let mut words = vec!["ssh".to_owned()];
    words.extend(options.iter().cloned());
    words.extend(address.key.iter().flat_map(|key| ["-i".into(), key.clone(), "-oIdentitiesOnly=yes".into()]));
    words.extend(address.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
    words.extend(address.user.iter().flat_map(|user| ["-l".into(), user.clone()]));
    words.push(address.host.clone());
    words.into_iter().map(OsString::from).collect()
}
