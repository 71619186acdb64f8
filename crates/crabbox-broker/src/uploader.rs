//! Sends what is in an outbox. It keeps nothing that matters in memory, so it can be killed at any moment.

use std::collections::HashMap;
use std::time::Duration;

use crabbox_api::{Event, MAX_EVENTS, Run, RunState, Upload, Uploaded};
use crabbox_records::Entry;
use crabbox_wire::FailureKind;

use crate::{Client, Outbox, Result, plain};

/// Of output in one request. It fits the coordinator's limit however JSON spells it, and crosses a slow link in time.
const BATCH_BYTES: usize = 256 << 10;
/// A connection that worked a moment ago may have died in silence, and is not waited on for longer than this.
const BRISK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    /// Something was sent, or a run is still being written.
    Active,
    /// Another process is sending.
    Blocked,
}

pub struct Uploader {
    client: Client,
    outbox: Outbox,
    /// Asked again after every failure.
    has_extras: Option<bool>,
    has_failed: bool,
    sent: HashMap<String, Sent>,
}

#[derive(Default)]
struct Sent {
    /// What the run's files were like when all that was in them had been sent.
    as_of: Option<(u64, bool)>,
    seq: u64,
}

impl Uploader {
    pub fn new(client: Client, outbox: Outbox) -> Self {
        Self { client, outbox, has_extras: None, has_failed: false, sent: HashMap::new() }
    }

    /// Sends all that is new.
    pub fn pass(&mut self) -> Result<Activity> {
        let passed = self.send_all();
        self.has_failed = passed.is_err();
        self.has_extras = self.has_extras.filter(|_| passed.is_ok());
        passed.inspect_err(|error| {
            if error.is_unauthorized() {
                self.outbox.set_refused(true);
            }
        })
    }

    fn send_all(&mut self) -> Result<Activity> {
        let (mut activity, mut trouble) = (Activity::Idle, None);
        let all: Vec<_> = self.outbox.with_adopted().into_iter().map(|outbox| (outbox.prune(), outbox)).collect();
        self.sent.retain(|id, _| all.iter().flat_map(|(entries, _)| entries).any(|entry| entry.id == *id));
        for (entries, outbox) in all.iter().filter(|(entries, _)| !entries.is_empty()) {
            let Some(_turn) = outbox.take_turn() else {
                activity = Activity::Blocked;
                continue;
            };
            for entry in entries {
                match self.send(outbox, entry) {
                    Ok(more) => activity = activity.max(more),
                    Err(error) if error.is_final() && self.has_extras.is_some() => {
                        outbox.give_up(&entry.id, &error.to_string())
                    }
                    // A run that the coordinator chokes on must not hold up the others.
                    Err(error) if error.status == Some(500) => trouble = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        trouble.map_or(Ok(activity), Err)
    }

    fn send(&mut self, outbox: &Outbox, Entry { id, bytes, .. }: &Entry) -> Result<Activity> {
        let queue = outbox.queue();
        let Some(queued) = queue.get(id) else { return Ok(Activity::Idle) };
        let (sent, now) = (self.sent.entry(id.clone()).or_default(), Some((*bytes, queued.is_live)));
        if sent.as_of == now {
            return Ok(if queued.is_live { Activity::Active } else { Activity::Idle });
        }
        let has_extras = self.has_extras.map_or_else(|| self.client.has_extras(), Ok)?;
        self.has_extras = Some(has_extras);
        let ((run, events), cursor) = (queue.sequence(queued), outbox.cursor(id));
        if has_extras && !cursor.exists() {
            let client = if self.has_failed { self.client.clone() } else { self.client.within(BRISK) };
            upload(&client, &run, &events, &mut sent.seq)?;
        } else {
            plain::send(&self.client, &cursor, &run, &events)?;
        }
        sent.as_of = now;
        self.outbox.set_refused(false);
        if run.state != RunState::Running {
            outbox.remove(id);
        }
        Ok(Activity::Active)
    }
}

/// The coordinator passes over what it has, and says where to go on.
fn upload(client: &Client, run: &Run, events: &[Event], seq: &mut u64) -> Result<()> {
    loop {
        let rest = events.get(*seq as usize..).unwrap_or_default();
        let batch = Upload { run: run.clone(), events: rest[..batch_length(rest)].to_vec() };
        let Uploaded { seq: stored, ended } = client.post(&["runs", &run.id, "upload"], &batch)?;
        let before = std::mem::replace(seq, stored);
        if ended || stored >= run.event_count && run.state == RunState::Running {
            return Ok(());
        }
        if stored == before {
            return Err(FailureKind::Other.because(format!("the coordinator takes no more of {}", run.id)).into());
        }
    }
}

fn batch_length(events: &[Event]) -> usize {
    let mut bytes = 0;
    let has_room = |event: &&Event| {
        let before = bytes;
        bytes += event.data.len() + event.message.len();
        before < BATCH_BYTES
    };
    events.iter().take(MAX_EVENTS).take_while(has_room).count()
}
