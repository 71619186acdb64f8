//! Sends what is in an outbox. It keeps nothing that matters in memory, so it can be killed at any moment.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crabbox_api::{Event, MAX_EVENTS, Run, RunState, Upload, Uploaded};
use crabbox_records::Entry;
use crabbox_wire::FailureKind;

use crate::client::PATIENCE;
use crate::{Client, Outbox, Result, plain};

/// Of output in one request. It fits the coordinator's limit however JSON spells it, and crosses a slow link in time.
const BATCH_BYTES: usize = 256 << 10;
/// A connection that worked a moment ago may have died in silence, so at first it is waited on only this long.
const BRISK: Duration = Duration::from_secs(3);
/// While the coordinator gives no answer, it is asked again this often.
const KNOCK: Duration = Duration::from_secs(2);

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
    /// Uploads in a row that got no answer in time. Several mean a slow link rather than a dead one.
    timeouts: u32,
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
        Self { client, outbox, has_extras: None, timeouts: 0, sent: HashMap::new() }
    }

    /// Sends all that is new.
    pub fn pass(&mut self) -> Result<Activity> {
        let passed = self.send_all();
        self.timeouts = if passed.is_ok() { 0 } else { self.timeouts };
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
        let has_extras = self.has_extras.map_or_else(|| knock(&self.client), Ok)?;
        self.has_extras = Some(has_extras);
        let ((run, events), cursor) = (queue.sequence(queued), outbox.cursor(id));
        if has_extras && !cursor.exists() {
            let patience = BRISK.saturating_mul(2_u32.saturating_pow(self.timeouts.saturating_sub(1))).min(PATIENCE);
            let started = Instant::now();
            upload(&self.client.within(patience), &run, &events, &mut sent.seq)
                .inspect_err(|_| self.timeouts += u32::from(started.elapsed() >= patience))?;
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

/// Asks whether it has the extra routes. A request that hangs is not given up, since the link may only be slow, but
/// others follow it, and the first answer counts. So an outage's end is noticed at once.
fn knock(client: &Client) -> Result<bool> {
    let (answer, first) = mpsc::channel();
    loop {
        let (client, answer) = (client.clone(), answer.clone());
        std::thread::spawn(move || drop(answer.send(client.has_extras())));
        if let Ok(has_extras) = first.recv_timeout(KNOCK) {
            return has_extras;
        }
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
