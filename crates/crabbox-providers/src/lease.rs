use std::time::Duration;

use crabbox_config::keys;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Context;

pub(crate) const FORMAT: u32 = 1;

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
    pub claimed_at: Timestamp,
    /// The record's own modification time, so that a run need not rewrite it.
    #[serde(skip, default = "Timestamp::now")]
    pub last_used_at: Timestamp,
    pub idle_timeout_seconds: u64,
    pub ttl_seconds: Option<u64>,
    pub work_root: String,
    pub address: Address,
}

/// What is not set here is left to ssh's own config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<String>,
}

impl Lease {
    pub(crate) fn new(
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
            claimed_at: now,
            last_used_at: now,
            idle_timeout_seconds: whole_seconds(config.get(&keys::IDLE_TIMEOUT)),
            ttl_seconds: config.get(&keys::TTL).map(whole_seconds),
            work_root,
            address,
        }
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

    /// The earlier of the end of its time to live and the end of its idle timeout.
    pub fn expires_at(&self) -> Timestamp {
        let after = |start: Timestamp, span: Duration| start.checked_add(span).unwrap_or(Timestamp::MAX);
        let idle = after(self.last_used_at, self.idle_timeout());
        self.ttl().map_or(idle, |ttl| idle.min(after(self.claimed_at, ttl)))
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at() <= Timestamp::now()
    }
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
