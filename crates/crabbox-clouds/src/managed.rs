//! What a box is like on both clouds: Ubuntu, with an account of ours behind a pinned host key.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use crabbox_config::{is_made_of, keys as settings};
use crabbox_providers::{Address, Context, Lease, Pipe, labels, ssh};
use crabbox_wire::{Failure, FailureKind, Result};

use crate::{COORDINATOR, ingress, keys};

const USER: &str = "crabbox";
const PORT: u16 = 2222;
const FALLBACK_PORT: u16 = 22;
const HOST_KEY_LABEL: &str = "host_key";

pub type Labels = BTreeMap<String, String>;

pub fn draft(context: Context, provider: &str, id: &str, slug: Option<&str>) -> Result<Lease> {
    let (config, mut lease) = (context.config, Lease::for_new_box(context, provider, id, slug)?);
    lease.address = Address {
        user: Some(plain_word("ssh.user", config.get(&settings::SSH_USER).unwrap_or_else(|| USER.into()))?),
        port: Some(config.get(&settings::SSH_PORT).map_or(PORT, Into::into)),
        fallback_ports: match config.origin(&settings::SSH_FALLBACK_PORTS) {
            Some(_) => config.get(&settings::SSH_FALLBACK_PORTS).into_iter().map(Into::into).collect(),
            None => vec![FALLBACK_PORT],
        },
        ..Address::default()
    };
    if let Some(under_home) = lease.work_root.strip_prefix("~/") {
        lease.work_root = under_home.into();
    }
    ingress::given(context, &lease)?;
    Ok(lease)
}

pub fn pipe(context: Context, lease: &Lease) -> Result<Pipe> {
    Ok(Pipe::to(lease, ssh::routes(&lease.address, &ssh_options(context, lease)?), true))
}

pub fn shell_command(context: Context, lease: &Lease) -> Result<Vec<OsString>> {
    Ok(ssh::command(&lease.address, &ssh_options(context, lease)?))
}

fn ssh_options(context: Context, lease: &Lease) -> Result<Vec<String>> {
    if lease.address.host.is_empty() {
        return Err(gone(lease, "its machine was never made"));
    }
    plain_word("a box's address", lease.address.host.as_str())?;
    keys::pinning_options(context, lease)
}

pub fn user(lease: &Lease) -> &str {
    lease.address.user.as_deref().unwrap_or(USER)
}

pub fn ports(lease: &Lease) -> BTreeSet<u16> {
    lease.address.fallback_ports.iter().copied().chain([lease.address.port.unwrap_or(PORT)]).collect()
}

/// A machine's labels carry its host key, so that whoever finds it again can pin that.
pub fn labels(lease: &Lease, host_key: Option<&keys::Pair>) -> Labels {
    let mut labels = labels::of(lease);
    labels.extend(lease.machine.details.get_key_value(COORDINATOR).map(|(name, value)| (name.clone(), value.clone())));
    labels.extend(host_key.map(|pair| (HOST_KEY_LABEL.into(), pair.label())));
    labels
}

pub fn host_key(labels: &Labels) -> Option<String> {
    keys::from_label(labels.get(HOST_KEY_LABEL)?)
}

/// The lease that something is labelled for, if the labels are ours. It has no machine until one is described.
pub fn labelled_lease(provider: &str, labels: &Labels) -> Option<Lease> {
    let mut lease = labels::lease(provider, labels)?;
    lease.machine.details.extend(labels.get(COORDINATOR).map(|value| (COORDINATOR.into(), value.clone())));
    lease.machine.status = "no-machine".into();
    Some(lease)
}

/// Whether it is a draft that got no further. Its key is made first, so without one there is nothing to remove, and a
/// release must not fail for want of the credentials that stopped it.
pub fn is_unbegun(context: Context, lease: &Lease) -> bool {
    lease.machine.id.is_empty() && lease.machine.status.is_empty() && !keys::exist(context, lease)
}

/// Keeps the first description of each lease.
pub fn distinct(mut leases: Vec<Lease>) -> Vec<Lease> {
    let mut seen = BTreeSet::new();
    leases.retain(|lease| seen.insert(lease.id.clone()));
    leases
}

pub fn gone(lease: &Lease, why: &str) -> Failure {
    FailureKind::NotFound
        .because(format!("lease {} ({}) has no box: {why}", lease.id, lease.slug))
        .hint(format!("`crabbox stop {}` removes what is left, and `crabbox warmup` makes another", lease.id))
}

/// Text that means only itself in a host name, a path, a label or a shell.
pub fn plain_word<T: AsRef<str>>(what: &str, word: T) -> Result<T> {
    let text = word.as_ref();
    if is_made_of(text, "_-.") && text.len() < 254 && text.starts_with(char::is_alphanumeric) {
        return Ok(word);
    }
    Err(FailureKind::Usage.because(format!("{what} must be letters, digits, `_`, `-` or `.`, not {text:?}")))
}

pub fn one_line<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.trim() {
        line if line.contains(' ') && !line.contains(char::is_control) => Ok(line),
        _ => Err(FailureKind::Usage.because(format!("{what} must be one line, such as `ssh-ed25519 AAAA...`"))),
    }
}
