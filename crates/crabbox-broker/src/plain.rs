//! Sends a run to a coordinator that mints run ids and numbers events itself. No request to it can be repeated
//! safely, so each is written down first. One whose answer was lost is then looked for before it is made again.

use std::path::Path;

use crabbox_api::{
    Event, EventReply, Finish, LOG_CHUNK_BYTES, Run, RunEvent, RunQuery, RunReply, RunState, RunsReply, log_chunks,
};
use crabbox_tree::sys;
use crabbox_wire::Failure;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Client, Result};

const FORMAT: u32 = 1;
/// Of output in one event, unless it came as a larger chunk.
const EVENT_BYTES: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cursor {
    format: u32,
    /// Empty until the coordinator has answered the request that makes the run.
    pub remote_id: String,
    /// How many of our events it has, and its own number for the last of them.
    sent: usize,
    remote_seq: u64,
    /// How many more are in a request that has had no answer.
    in_doubt: usize,
}

impl Cursor {
    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    fn save(&self, path: &Path) -> Result<()> {
        Ok(sys::write_private(path, &serde_json::to_vec(self).expect("a cursor serializes")).map_err(Failure::from)?)
    }

    fn confirm(&mut self, remote_seq: u64) {
        (self.sent, self.remote_seq, self.in_doubt) = (self.sent + self.in_doubt, remote_seq, 0);
    }
}

pub(crate) fn send(client: &Client, path: &Path, run: &Run, events: &[Event]) -> Result<()> {
    let mut cursor = match Cursor::read(path) {
        Some(cursor) if !cursor.remote_id.is_empty() => cursor,
        earlier => {
            let cursor = Cursor { format: FORMAT, ..Cursor::default() };
            cursor.save(path)?;
            let found = earlier.map(|_| find_unused(client, run)).transpose()?.flatten();
            let remote = found.map_or_else(|| create(client, run), Ok)?;
            // It may have written `run.started` itself.
            Cursor { remote_id: remote.id, sent: usize::from(remote.event_count > 0), ..cursor }
        }
    };
    let id = cursor.remote_id.clone();
    if let Some(doubted) = events.get(cursor.sent..cursor.sent + cursor.in_doubt).filter(|it| !it.is_empty()) {
        let (ours, theirs) = (joined(doubted), client.events(&id, cursor.remote_seq)?.events);
        // It may have cut long output short.
        let is_it = |it: &&RunEvent| it.event.kind == ours.kind && ours.data.starts_with(&it.event.data);
        theirs.iter().find(is_it).inspect(|found| cursor.confirm(found.event.seq));
    }
    while let Some(rest) = events.get(cursor.sent..).filter(|rest| !rest.is_empty()) {
        cursor.in_doubt = joinable(rest);
        cursor.save(path)?;
        let reply: EventReply = client.post(&["runs", &id, "events"], &body(joined(&rest[..cursor.in_doubt]), run))?;
        cursor.confirm(reply.event.event.seq);
    }
    cursor.save(path)?;
    if run.state == RunState::Running { Ok(()) } else { finish(client, &id, run, events) }
}

fn create(client: &Client, run: &Run) -> Result<Run> {
    let Run { provider, target, class, server_type, command, label, .. } = run;
    let on = |lease: &str| {
        let body = json!({
            "leaseID": lease, "provider": provider, "target": target, "class": class, "serverType": server_type,
            "command": command, "label": label,
        });
        client.post(&["runs"], &body).map(|reply: RunReply| reply.run)
    };
    // It may take only the leases that it made.
    on(&run.lease_id).or_else(|error| if error.is_final() { on("") } else { Err(error) })
}

/// A run like this one that has none of a client's events.
fn find_unused(client: &Client, run: &Run) -> Result<Option<Run>> {
    let query = RunQuery { state: Some(RunState::Running), limit: 100, ..RunQuery::default() };
    let is_alike = |other: &Run| {
        (&other.command, &other.label) == (&run.command, &run.label) && ["", &run.lease_id].contains(&&*other.lease_id)
    };
    for other in client.get::<RunsReply>(&["runs"], &query)?.runs.into_iter().filter(is_alike) {
        if client.events(&other.id, 0)?.events.iter().all(|it| it.event.kind == "run.started") {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

/// Each event costs a round trip, so output that follows on in one stream goes as one.
fn joinable(events: &[Event]) -> usize {
    let (first, mut bytes) = (&events[0], events[0].data.len());
    let follows = |next: &&Event| {
        bytes += next.data.len();
        !first.stream.is_empty() && (&next.stream, &next.phase) == (&first.stream, &first.phase) && bytes <= EVENT_BYTES
    };
    1 + events[1..].iter().take_while(follows).count()
}

fn joined(events: &[Event]) -> Event {
    Event { data: events.iter().map(|event| event.data.as_str()).collect(), ..events[0].clone() }
}

fn body(event: Event, run: &Run) -> serde_json::Value {
    let mut body = json!(RunEvent::of(event, run));
    body.as_object_mut()
        .expect("an event is an object")
        .retain(|name, _| !["runID", "seq", "createdAt"].contains(&&**name));
    body
}

fn finish(client: &Client, id: &str, run: &Run, events: &[Event]) -> Result<()> {
    // An event may have ended it already, but only a finish gives it a code and a log.
    let remote = client.get::<RunReply>(&["runs", id], &())?.run;
    if remote.exit_code.is_some() && remote.log_bytes >= run.log_bytes.min(1) {
        return Ok(());
    }
    let log: String = events.iter().map(Event::log_text).collect();
    let finish = Finish {
        // A run that was canceled or abandoned has no code, and only a code can say that it failed.
        exit_code: run.exit_code.unwrap_or(1),
        sync_ms: run.sync_ms,
        command_ms: run.command_ms,
        log: log[log.ceil_char_boundary(log.len().saturating_sub(LOG_CHUNK_BYTES))..].into(),
        log_chunks: log_chunks(&log).map(Into::into).collect(),
        log_truncated: run.log_truncated,
        results: run.results.clone(),
        telemetry: None,
        blocked_stage: run.blocked_stage.clone(),
        retry_likely: run.retry_likely.clone(),
    };
    client.post::<RunReply>(&["runs", id, "finish"], &finish).map(drop)
}
