//! Limits on live leases and on a month's cost. Money is counted in millionths of a dollar, so that sums are exact.

use crabbox_api::Limits;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::{Refusal, Result};

#[derive(Clone, Default)]
pub struct Budget {
    pub limits: Limits,
    /// Owners with a higher cap on leases.
    pub capacity_admins: Vec<String>,
    pub leases_per_capacity_admin: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// Those whose machine may exist.
    pub leases: u64,
    /// By the leases that began this month.
    pub reserved: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub all: Spent,
    pub owner: Spent,
    pub org: Spent,
}

impl Budget {
    pub fn limits_for(&self, owner: &str) -> Limits {
        let mut limits = self.limits.clone();
        if limits.max_active_leases_per_owner > 0 && self.capacity_admins.iter().any(|admin| admin == owner) {
            limits.max_active_leases_per_owner = limits.max_active_leases_per_owner.max(self.leases_per_capacity_admin);
        }
        limits
    }

    /// Whether `owner` may have one more lease.
    pub fn check_leases(&self, owner: &str, tally: Tally) -> Result<()> {
        let limits = self.limits_for(owner);
        let caps = [limits.max_active_leases_per_owner, limits.max_active_leases_per_org, limits.max_active_leases];
        match tally.scopes().into_iter().zip(caps).find(|((_, spent), cap)| (1..=spent.leases).contains(cap)) {
            Some(((scope, _), cap)) => {
                Err(Refusal::over_limit(format!("the limit of {cap} active leases {scope} is reached")))
            }
            None => Ok(()),
        }
    }

    /// Whether `cost` more may be reserved.
    pub fn check_cost(&self, cost: u64, tally: Tally) -> Result<()> {
        let limits = &self.limits;
        let caps = [limits.max_monthly_usd_per_owner, limits.max_monthly_usd_per_org, limits.max_monthly_usd];
        for ((scope, spent), cap) in tally.scopes().into_iter().zip(caps) {
            if cap > 0.0 && spent.reserved + cost > millionths(cap) {
                let (cost, reserved) = (dollars(cost), dollars(spent.reserved));
                return Err(Refusal::over_limit(format!(
                    "the lease would reserve ${cost:.2}, and ${reserved:.2} of the monthly limit of ${cap:.2} {scope} is \
                     reserved already; a shorter TTL or a smaller class reserves less"
                )));
            }
        }
        Ok(())
    }
}

impl Tally {
    fn scopes(self) -> [(&'static str, Spent); 3] {
        [("for each user", self.owner), ("for each org", self.org), ("in all", self.all)]
    }
}

pub fn millionths(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}

pub fn dollars(millionths: u64) -> f64 {
    millionths as f64 / 1e6
}

/// The first day of the UTC month.
pub fn month_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date().first_of_month()
}
