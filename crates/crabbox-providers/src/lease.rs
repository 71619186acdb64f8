//! The record of a lease.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crabbox_config::keys;
use crabbox_wire::{Result, Terms};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Context, Ending, names};

pub(crate) const FORMAT: u32 = 1;
const NEW_BOX_WORK_ROOT: &str = "/work/crabbox";
pub(crate) const NEW_BOX_TTL: Duration = Duration::from_secs(90 * 60);

/// A box that this user holds. It is stored as JSON, and a field that is added later needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub format: u32,
    #[serde(rename = "leaseID")]
    pub id: String,
    pub slug: String,
    pub provider: String,
    pub profile: String,
    /// The checkout that made it, or last took it over.
    pub repo_root: String,
    /// What that checkout's worktrees share. Empty while no repository has claimed the box.
    pub repository: String,
    pub claimed_at: Timestamp,
    /// The record's own modification time, so that a run need not rewrite it.
    #[serde(skip, default = "Timestamp::now")]
    pub last_used_at: Timestamp,
    /// By its record it has idled out, but a command without a client may be keeping it alive. It counts as in use.
    #[serde(skip)]
    pub is_in_doubt: bool,
    pub idle_timeout_seconds: u64,
    pub ttl_seconds: Option<u64>,
    pub work_root: String,
    pub address: Address,
    pub machine: Machine,
    pub ending: Ending,
    /// It is meant to outlive the command that made it.
    #[serde(rename = "keep")]
    pub is_kept: bool,
    /// A digest of the settings that it was asked for with, if the user chose its id.
    pub request: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<Broker>,
}

/// The coordinator that knows of a lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Broker {
    pub url: String,
    /// It made the box, and deletes it. Otherwise it only lists the lease.
    pub is_managed: bool,
    /// The lease was made from another machine.
    pub is_adopted: bool,
    /// While the box is borrowed from a pool: the client and the key of the workspace that was prepared on it.
    pub workspace: Option<(String, String)>,
}

/// What is not set here is left to ssh's own config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Address {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub fallback_ports: Vec<u16>,
    /// The file of the private key.
    pub key: Option<String>,
    /// The key that a new box lets in, as `authorized_keys` writes it.
    pub public_key: Option<String>,
    /// The box's own key, in the same form.
    pub host_key: Option<String>,
}

/// What a provider has made for a lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Machine {
    /// The provider's id for it. Empty until it exists.
    pub id: String,
    pub name: String,
    pub class: String,
    pub server_type: String,
    pub region: String,
    pub market: String,
    /// The provider's word for its state, in an inventory.
    pub status: String,
    /// An inventory found that it has ended. One that is still being made has not.
    pub is_stopped: bool,
    /// Its making failed before anything was asked for, so a release has nothing to do.
    pub is_unmade: bool,
    /// The candidates that were refused before this one.
    pub attempts: Vec<Attempt>,
    /// What else the provider needs to reach or remove it. No secret goes here.
    pub details: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    pub region: String,
    pub server_type: String,
    pub market: String,
    /// `capacity`, `quota` or `policy`.
    pub category: String,
    pub message: String,
}

impl Lease {
    pub fn new(
        context: Context,
        provider: &str,
        id: String,
        slug: String,
        work_root: String,
        address: Address,
    ) -> Self {
        let (now, config) = (Timestamp::now(), context.config);
        Self {
            format: FORMAT,
            id,
            slug,
            provider: provider.to_owned(),
            profile: config.get(&keys::PROFILE),
            repo_root: context.root.to_string_lossy().into_owned(),
            repository: String::new(),
            claimed_at: now,
            last_used_at: now,
            is_in_doubt: false,
            idle_timeout_seconds: whole_seconds(config.get(&keys::IDLE_TIMEOUT)),
            ttl_seconds: config.get(&keys::TTL).map(whole_seconds),
            work_root,
            address,
            machine: Machine::default(),
            ending: Ending::Stays,
            is_kept: true,
            request: String::new(),
            broker: None,
        }
    }

    /// The draft for a box that is made for the lease. It always has a time to live.
    pub fn for_new_box(context: Context, provider: &str, id: &str, slug: Option<&str>) -> Result<Self> {
        let (config, slug) = (context.config, names::slug(id, slug)?);
        let machine =
            Machine { name: names::machine(id, &slug), class: config.get(&keys::CLASS), ..Machine::default() };
        let work_root = config.get(&keys::WORK_ROOT).unwrap_or_else(|| NEW_BOX_WORK_ROOT.into());
        let lease = Self::new(context, provider, id.into(), slug, work_root, Address::default());
        Ok(Self {
            ttl_seconds: lease.ttl_seconds.or(Some(NEW_BOX_TTL.as_secs())),
            machine,
            ending: Ending::Vanishes,
            ..lease
        })
    }

    pub fn is_managed(&self) -> bool {
        self.broker.as_ref().is_some_and(|broker| broker.is_managed)
    }

    pub fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_timeout_seconds)
    }

    pub fn set_idle_timeout(&mut self, timeout: Duration) {
        self.idle_timeout_seconds = whole_seconds(timeout);
    }

    pub fn ttl(&self) -> Option<Duration> {
        self.ttl_seconds.map(Duration::from_secs)
    }

    /// What the box enforces. Every lease of a static host has the same id, so there its start is part of the name.
    pub fn terms(&self) -> Terms {
        let start = (!self.id.starts_with("cbx_")).then(|| format!(".{}", self.claimed_at.as_microsecond()));
        let name = format!("{}{}", self.id, start.unwrap_or_default());
        Terms {
            name,
            idle: self.idle_timeout(),
            ttl: self.ttl(),
            began: self.claimed_at.try_into().unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }

    /// The earlier of the end of its time to live and the end of its idle timeout.
    pub fn expires_at(&self) -> Timestamp {
        let after = |start: Timestamp, span: Duration| start.checked_add(span).unwrap_or(Timestamp::MAX);
        let idle = after(self.last_used_at, self.idle_timeout());
        self.ttl().map_or(idle, |ttl| idle.min(after(self.claimed_at, ttl)))
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at() <= Timestamp::now()
    }

    pub fn is_past_ttl(&self) -> bool {
        self.ttl().and_then(|ttl| self.claimed_at.checked_add(ttl).ok()).is_some_and(|end| end <= Timestamp::now())
    }

    /// The provider's id for the box, or else the lease's own.
    pub fn server_id(&self) -> &str {
        if self.machine.id.is_empty() { &self.id } else { &self.machine.id }
    }

    /// One of the machine's details, or nothing.
    pub fn detail(&self, name: &str) -> &str {
        self.machine.details.get(name).map_or("", String::as_str)
    }

    pub fn server_type(&self) -> &str {
        match (&*self.machine.server_type, &*self.provider) {
            ("", "ssh") => "static",
            ("", name) | (name, _) => name,
        }
    }
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
