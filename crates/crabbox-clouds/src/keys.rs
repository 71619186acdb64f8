//! A lease's two keys: the one that the box lets in, and the box's own.

use std::fs;
use std::path::PathBuf;

use crabbox_providers::{Context, Lease};
use crabbox_tree::{remove_all, sys};
use crabbox_wire::{Failure, FailureKind, Result};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::managed::{one_line, plain_word};

/// How every Ed25519 public key starts. The 43 characters that follow fit in a label.
const PREFIX: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI";

/// Gives the lease a key pair, unless it has a public key already.
pub fn make(context: Context, lease: &mut Lease) -> Result<()> {
    if lease.address.public_key.is_some() {
        return Ok(());
    }
    let file = folder(context, lease)?.join("id_ed25519");
    // The public half is written last, so it proves the private one.
    let public = match fs::read_to_string(file.with_extension("pub")) {
        Ok(public) => public,
        Err(_) => {
            let pair = Pair::generate()?;
            sys::write_private(&file, pair.private.as_bytes()).map_err(other)?;
            sys::write_private(&file.with_extension("pub"), format!("{}\n", pair.public).as_bytes()).map_err(other)?;
            pair.public
        }
    };
    lease.address.public_key = Some(public.trim().to_owned());
    lease.address.key = Some(file.to_string_lossy().into_owned());
    Ok(())
}

/// Removes what this machine holds for the lease.
pub fn forget(context: Context, lease: &Lease) -> Result<()> {
    remove_all(&folder(context, lease)?).map_err(other)
}

pub(crate) fn exist(context: Context, lease: &Lease) -> bool {
    lease.address.public_key.is_some() || folder(context, lease).is_ok_and(|folder| folder.exists())
}

/// Options that make ssh accept the lease's host key and no other, whoever had its address before.
pub(crate) fn pinning_options(context: Context, lease: &Lease) -> Result<Vec<String>> {
    let unknown = || FailureKind::NotFound.because(format!("the host key of {} is not known", lease.id));
    let file = folder(context, lease)?.join("known_hosts");
    let strictness = match &lease.address.host_key {
        Some(host_key) => {
            let line = format!("{} {}\n", lease.id, one_line("the host key", host_key)?);
            if fs::read(&file).ok().as_deref() != Some(line.as_bytes()) {
                sys::write_private(&file, line.as_bytes()).map_err(other)?;
            }
            "StrictHostKeyChecking=yes"
        }
        // A coordinator need not know it. The first one seen is then pinned.
        None if lease.is_managed() => "StrictHostKeyChecking=accept-new",
        None => return Err(unknown()),
    };
    // ssh splits this value at spaces, which macOS's config folder has, and expands `%`.
    let quoted = file.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    let options = [
        &format!("UserKnownHostsFile=\"{quoted}\""),
        &format!("HostKeyAlias={}", lease.id),
        "GlobalKnownHostsFile=/dev/null",
        strictness,
        "CheckHostIP=no",
        "UpdateHostKeys=no",
        "ControlPath=none",
        "BatchMode=yes",
    ];
    Ok(options.map(|option| format!("-o{option}")).into())
}

pub(crate) struct Pair {
    pub private: String,
    pub public: String,
}

impl Pair {
    pub fn generate() -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(other)?;
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        let private = key.to_openssh(LineEnding::LF).map_err(other)?.to_string();
        Ok(Self { private, public: key.public_key().to_openssh().map_err(other)? })
    }

    /// The public key as a label's value, which must start and end with a letter or digit.
    pub fn label(&self) -> String {
        format!("k{}k", self.public.trim_start_matches(PREFIX).replace('+', "-").replace('/', "_"))
    }
}

pub(crate) fn from_label(label: &str) -> Option<String> {
    Some(format!("{PREFIX}{}", label.strip_prefix('k')?.strip_suffix('k')?.replace('-', "+").replace('_', "/")))
}

fn folder(context: Context, lease: &Lease) -> Result<PathBuf> {
    Ok(context.places.user_file.with_file_name("testboxes").join(plain_word("a lease id", lease.id.as_str())?))
}

fn other(why: impl std::fmt::Display) -> Failure {
    FailureKind::Other.because(why)
}
