//! What is allowed, and what time does to a lease. Nothing here does I/O or reads a clock.

mod budget;
mod lease;
mod pool;
mod prices;
mod throttle;

pub use budget::{Budget, Spent, Tally, dollars, millionths, month_of};
use jiff::{SignedDuration, Timestamp};
pub use lease::{CLAIM, Held, LONGEST_LEASE, Order, check_telemetry};
pub use pool::{Pool, not_borrowed};
pub use prices::Prices;
pub use throttle::Throttle;

/// Who is asking.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub owner: String,
    pub org: String,
    pub is_admin: bool,
    /// The kind of token: `admin`, `shared` or `user`.
    pub auth: &'static str,
    pub token_expires_at: Option<Timestamp>,
}

impl Caller {
    pub fn owns(&self, owner: &str) -> bool {
        self.is_admin || self.owner == owner
    }
}

pub fn after(start: Timestamp, seconds: u64) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX))).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests;
