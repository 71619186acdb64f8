//! How long a lease lasts, as the box needs to know it.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Under the work root, with a file for each lease that a new box's watchdog script reads too. The file's time is the
/// last activity, and its line is `1 IDLE TTL BEGAN`: two spans in seconds, with 0 for no TTL, and the lease's start in
/// milliseconds since 1970, by the box's clock.
pub const LEASES: &str = ".crabbox-leases";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// Names the lease's file. No other lease has it, not even a later one of the same host.
    pub name: String,
    pub idle: Duration,
    pub ttl: Option<Duration>,
    /// It travels as an age, so each machine has it by its own clock.
    #[serde(serialize_with = "to_age", deserialize_with = "from_age")]
    pub began: SystemTime,
}

impl Terms {
    /// How much of the TTL is left.
    pub fn left(&self) -> Option<Duration> {
        self.ttl.map(|ttl| ttl.saturating_sub(self.began.elapsed().unwrap_or_default()))
    }
}

fn to_age<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    time.elapsed().unwrap_or_default().serialize(serializer)
}

fn from_age<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    Ok(SystemTime::now().checked_sub(Duration::deserialize(deserializer)?).unwrap_or(SystemTime::UNIX_EPOCH))
}
