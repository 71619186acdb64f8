//! Tells the coordinator which leases are in use, so that they do not idle out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crabbox_api::{ClientFrame, Heartbeat, LeaseReply, ServerFrame};
use jiff::Timestamp;

use crate::client::CONNECT_PATIENCE;
use crate::control::Control;
use crate::{Client, Error, Result};

const SHORTEST: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_secs(60);

/// When a lease was last used here. For one that is in use, that is now.
#[derive(Clone)]
pub struct Use {
    pub lease: String,
    pub provider: String,
    pub idle_timeout: Duration,
    pub at: Timestamp,
}

pub struct Heartbeats {
    client: Client,
    control: Option<Control>,
    /// When a WebSocket last could not be opened.
    refused_at: Option<Instant>,
    /// Earlier uses are old news.
    since: Timestamp,
    /// Each lease's last use that the coordinator knows of, and when it was told.
    told: HashMap<String, (Use, Instant)>,
}

impl Heartbeats {
    pub fn new(client: &Client) -> Self {
        let (client, since) = (client.within(CONNECT_PATIENCE * 3), Timestamp::now() - LONGEST);
        Self { client, control: None, refused_at: None, since, told: HashMap::new() }
    }

    /// Reports the uses that are due, or with `is_last` all that are new. Says whether there were any new ones.
    pub fn report(&mut self, uses: &[Use], is_last: bool) -> Result<bool> {
        self.told.retain(|lease, _| uses.iter().any(|used| used.lease == *lease));
        let mut has_news = false;
        for used in uses {
            let told = self.told.get(&used.lease);
            if used.at <= told.map_or(self.since, |(known, _)| known.at) {
                continue;
            }
            has_news = true;
            let is_due = |(known, when): &(Use, Instant)| {
                known.idle_timeout != used.idle_timeout || when.elapsed() >= interval(used.idle_timeout)
            };
            if is_last || told.is_none_or(is_due) {
                self.send(used)?;
                self.told.insert(used.lease.clone(), (used.clone(), Instant::now()));
            }
        }
        Ok(has_news)
    }

    /// A lease that has ended, or is not this user's, is no error: the run on it finds that out.
    fn send(&mut self, used: &Use) -> Result<()> {
        let (expected_provider, idle_timeout_seconds) = (used.provider.clone(), used.idle_timeout.as_secs());
        let heartbeat = Heartbeat { expected_provider, idle_timeout_seconds, telemetry: None };
        if self.control.is_none() && self.refused_at.is_none_or(|at| at.elapsed() > LONGEST) {
            self.control = Control::open(&self.client).ok();
            self.refused_at = self.control.is_none().then(Instant::now);
        }
        let frame = ClientFrame::Heartbeat { lease_id: used.lease.clone(), heartbeat: heartbeat.clone() };
        let answer =
            self.control.as_mut().map(|control| control.send(&frame).and_then(|()| control.receive(CONNECT_PATIENCE)));
        match answer {
            Some(Ok(Some(ServerFrame::Heartbeat { ok: true, .. }))) => return Ok(()),
            // Over HTTP, the status says whether to try again.
            Some(Ok(Some(ServerFrame::Heartbeat { .. }))) => {}
            _ => self.control = None,
        }
        let answer: Result<LeaseReply> = self.client.post(&["leases", &used.lease, "heartbeat"], &heartbeat);
        answer.err().filter(|error: &Error| !error.is_final()).map_or(Ok(()), Err)
    }
}

/// A third of the idle timeout, from 5 s to a minute. A lease too short for that still gets two chances.
pub(crate) fn interval(idle_timeout: Duration) -> Duration {
    (idle_timeout / 3).clamp(SHORTEST, LONGEST).min(idle_timeout / 5 * 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_idle_timeout_that_a_coordinator_names_has_an_interval() {
        let millis = [1, 15, 90, u64::MAX].map(|seconds| interval(Duration::from_secs(seconds)).as_millis());
        assert_eq!(millis, [400, 5000, 30_000, 60_000]);
    }
}
