//! Runs and their events.

use crate::{Event, Results, Run, RunState, Telemetry};

/// In one upload, and in one answer.
pub const MAX_EVENTS: usize = 500;
/// Of one event's `data`.
pub const MAX_EVENT_BYTES: usize = 256 << 10;
/// Of an upload's JSON.
pub const MAX_UPLOAD_BYTES: usize = 4 << 20;

/// Of one of a finished log's pieces.
pub const LOG_CHUNK_BYTES: usize = 64 << 10;

records! {
    /// A run as it is now, with the next of its events. Sending it again changes nothing.
    Upload {
        /// Its end is believed only once `eventCount` events are stored.
        run: Run,
        /// Output too. They are numbered from 1, without a gap.
        events: Vec<Event>,
    }

    Uploaded {
        /// Every event up to this one is on disk. The next upload starts after it.
        seq: u64,
        /// The run's end is on disk too.
        ?ended: bool,
    }

    /// An event, with what it shares with its run.
    RunEvent {
        run_id: String => "runID",
        #[serde(flatten)]
        event: Event,
        ?lease_id: String => "leaseID",
        ?slug: String,
        ?provider: String,
        ?target: String,
        ?class: String,
        ?server_type: String,
    }

    Finish {
        exit_code: u8,
        sync_ms: u64,
        command_ms: u64,
        ?log: String,
        /// Used in place of `log`, if there are any.
        ?log_chunks: Vec<String>,
        log_truncated: bool,
        ?results: Option<Results>,
        ?telemetry: Option<Telemetry>,
        ?blocked_stage: String,
        ?retry_likely: String,
    }

    TelemetryReport {
        telemetry: Telemetry,
    }

    RunQuery {
        ?lease_id: String => "leaseID",
        ?owner: String,
        ?org: String,
        ?state: Option<RunState>,
        ?limit: usize,
    }

    EventQuery {
        ?after: u64,
        ?limit: usize,
    }

    RunReply {
        run: Run,
    }

    RunsReply {
        runs: Vec<Run>,
    }

    EventReply {
        event: RunEvent,
    }

    /// A page may be shorter than was asked for. Only an empty one means that there are no more yet.
    EventsReply {
        events: Vec<RunEvent>,
        /// The run has ended, and no event follows these.
        ?ended: bool,
    }
}

impl RunEvent {
    /// Only `lease.created` repeats the run's lease.
    pub fn of(event: Event, run: &Run) -> Self {
        let Run { lease_id, slug, provider, target, class, server_type, .. } =
            if event.kind == "lease.created" { run.clone() } else { Run::default() };
        Self { run_id: run.id.clone(), event, lease_id, slug, provider, target, class, server_type }
    }
}

/// A finished log, in the pieces in which it travels and is stored. No character is cut.
pub fn log_chunks(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let chunk;
        (chunk, rest) = rest.split_at(rest.floor_char_boundary(LOG_CHUNK_BYTES));
        Some(chunk).filter(|chunk| !chunk.is_empty())
    })
}
