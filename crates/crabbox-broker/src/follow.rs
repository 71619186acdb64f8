//! Follows a run's events to its end: on the WebSocket while that works, and over HTTP when it does not.

use std::time::{Duration, Instant};

use crabbox_api::{
    ClientFrame, Event, Heartbeat, LeaseReply, MAX_EVENTS, Run, RunEvent, RunReply, RunState, ServerFrame,
};

use crate::control::Control;
use crate::{Client, Error, Result, heartbeats};

/// A socket that has been quiet this long is asked for a sign of life, and has as long to give it.
const QUIET: Duration = Duration::from_secs(2);
/// How long after a socket has failed the next is tried.
const RECONNECT: Duration = Duration::from_secs(5);

pub struct Following<'a> {
    pub client: &'a Client,
    pub run: &'a str,
    /// The last event that `sink` has had. Every way of reading goes on from here, so none is missed or repeated.
    pub after: u64,
    /// The pause between requests over HTTP.
    pub poll: Duration,
    /// How long the coordinator may be away.
    pub grace: Duration,
    pub sink: &'a mut dyn FnMut(&Event),
    /// Hears when the coordinator goes away.
    pub on_outage: &'a dyn Fn(&Error),
}

impl Following<'_> {
    /// Returns the run once it has ended.
    pub fn to_the_end(mut self) -> Result<Run> {
        let run = self.state()?;
        let (mut is_running, mut next_socket, mut away_since) = (run.state == RunState::Running, Instant::now(), None);
        loop {
            if is_running && Instant::now() >= next_socket {
                // However the socket ends, HTTP has the last word.
                let _ = self.listen(&run.lease_id, &mut away_since);
                next_socket = Instant::now() + RECONNECT;
            }
            match self.catch_up() {
                Ok(run) if run.state != RunState::Running => return Ok(run),
                Ok(_) => (is_running, away_since) = (true, None),
                Err(error) if error.is_unreachable() || error.status.is_some_and(|it| it == 429 || it >= 500) => {
                    let since = away_since.get_or_insert_with(|| {
                        (self.on_outage)(&error);
                        Instant::now()
                    });
                    if since.elapsed() > self.grace {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
            std::thread::sleep(self.poll);
        }
    }

    fn state(&self) -> Result<Run> {
        self.client.get(&["runs", self.run], &()).map(|reply: RunReply| reply.run)
    }

    /// The state is read first: if the run had ended by then, no event comes after these.
    fn catch_up(&mut self) -> Result<Run> {
        let run = self.state()?;
        loop {
            match self.client.events(self.run, self.after)?.events {
                events if events.is_empty() => return Ok(run),
                events => self.deliver(&events),
            }
        }
    }

    /// Until the run or the socket ends. The run's lease is kept alive on the same socket.
    fn listen(&mut self, lease: &str, away_since: &mut Option<Instant>) -> Result<()> {
        let (mut control, tells_the_end) = (Control::open(self.client)?, self.client.has_extras()?);
        *away_since = None;
        let run_id = self.run.to_owned();
        control.send(&ClientFrame::SubscribeRun { run_id: run_id.clone(), after: self.after, limit: MAX_EVENTS })?;
        let known = (!lease.is_empty()).then(|| self.client.get::<LeaseReply>(&["leases", lease], &()).ok()).flatten();
        let every = known.map(|it| heartbeats::interval(Duration::from_secs(it.lease.idle_timeout_seconds.max(1))));
        let (mut last_beat, mut is_pinged) = (None::<Instant>, false);
        loop {
            if every.is_some_and(|every| last_beat.is_none_or(|last| last.elapsed() >= every)) {
                control.send(&ClientFrame::Heartbeat { lease_id: lease.into(), heartbeat: Heartbeat::default() })?;
                last_beat = Some(Instant::now());
            }
            let frame = control.receive(if tells_the_end || is_pinged { QUIET } else { self.poll.min(QUIET) })?;
            let was_pinged = std::mem::replace(&mut is_pinged, frame.is_none());
            match frame {
                Some(ServerFrame::RunEvents { events, ended, .. }) => {
                    // A coordinator may push new events before it has sent all the old ones.
                    if events.first().is_some_and(|first| first.event.seq > self.after.saturating_add(1)) {
                        self.catch_up()?;
                    }
                    self.deliver(&events);
                    control.send(&ClientFrame::Ack { run_id: run_id.clone(), seq: self.after })?;
                    if ended {
                        return Ok(());
                    }
                }
                Some(ServerFrame::Error { .. }) => return Ok(()),
                Some(_) => {}
                None if was_pinged || !tells_the_end && self.catch_up()?.state != RunState::Running => return Ok(()),
                None => control.send(&ClientFrame::Ping)?,
            }
        }
    }

    fn deliver(&mut self, events: &[RunEvent]) {
        for RunEvent { event, .. } in events {
            if event.seq > self.after {
                self.after = event.seq;
                (self.sink)(event);
            }
        }
    }
}
