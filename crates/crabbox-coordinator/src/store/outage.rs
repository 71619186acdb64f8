//! No heartbeat is taken while the coordinator is down or its database away, so afterwards a lease that looks idle may
//! be in use. Its deadlines are put off before anything looks at them.

use crabbox_records::sql::Sql;
use crabbox_records::with;
use jiff::Timestamp;

use super::leases;
use crate::Result;
use crate::rules::{Held, after};

/// In seconds. The sweep opens a transaction every second, so a gap of this length is an outage.
const GAP: u64 = 5;
/// For clients to find that the coordinator is back.
const RETURN: u64 = 20;

/// When a heartbeat could last have been taken.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pulse(Timestamp);

impl Pulse {
    pub fn has_stopped(self) -> bool {
        after(self.0, GAP) < Timestamp::now()
    }

    /// For a transaction of the fleet's lane. The new pulse counts once that has committed.
    pub fn beat(self, sql: &mut Sql) -> Result<Self> {
        let now = Timestamp::now();
        if self.has_stopped() {
            let (until, query) = (after(now, RETURN), "SELECT body FROM leases WHERE due <= ?1 AND state = 'active'");
            for mut held in sql.records::<Held>(query, with![until.as_millisecond()])? {
                held.reprieve(until, now);
                leases::save(sql, &held)?;
            }
        }
        Ok(Self(now))
    }
}
