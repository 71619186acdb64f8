//! Follows one run, and writes down what it sees.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crabbox_broker::Outbox;
use crabbox_config::{Places, keys};
use crabbox_evidence::PhaseScanner;
use crabbox_records::{Record, Recorder, Run, Secrets, State, Store};
use crabbox_wire::{Failure, Result, RunId, Stream};
use serde_json::json;

use crate::app::App;
use crate::files;
use crate::lease::Held;
use crate::output::warn;
use crate::run::Timing;
use crate::run::plan::Plan;
use crate::shard::Shard;

/// Later markers are only output.
const MAX_PHASES: usize = 200;

pub struct Witness {
    pub recorder: Recorder,
    pub is_recording: bool,
    captures: [Option<files::Output>; 2],
    scanners: [PhaseScanner; 2],
    /// When the command started, and then each phase that it named.
    phases: Vec<(String, Instant)>,
    timing_record: Option<files::Output>,
    shard: Option<Arc<Shard>>,
}

impl Witness {
    /// Nothing is written yet, but the files that flags name are checked.
    pub fn new(app: &App, plan: &Plan, id: RunId, label: &str) -> Result<Self> {
        let (words, secrets) =
            plan.invocation.as_ref().map(|it| (it.words.clone(), it.secrets.clone())).unwrap_or_default();
        let variable = |name| app.around.variable(name).map(|value| value.display().to_string());
        let run = Run {
            id: id.to_string(),
            owner: crate::team::OWNER_VARIABLES.into_iter().chain(["USER"]).find_map(variable).unwrap_or_default(),
            org: variable("CRABBOX_ORG").unwrap_or_default(),
            repo_path: plan.home.display().to_string(),
            command: words,
            label: secrets.mask(label),
            started_at: jiff::Timestamp::now(),
            ..Run::default()
        };
        let check =
            |path: &Option<PathBuf>, appends| path.as_ref().map(|path| files::Output::check(path, appends)).transpose();
        let [stdout, stderr] = plan.wanted.captures.each_ref().map(|path| check(path, false));
        let is_recording = app.config.get(&keys::HISTORY_ENABLED);
        let mut recorder = Recorder::new(is_recording.then(|| app.around.places.records()), run, secrets);
        crate::team::queue(app)?.into_iter().for_each(|folder| recorder.queue_in(folder));
        recorder.event("run.started", "starting", "");
        recorder.event("leasing.started", "leasing", "");
        Ok(Self {
            recorder,
            is_recording,
            captures: [stdout?, stderr?],
            scanners: Default::default(),
            phases: Vec::new(),
            timing_record: check(&plan.wanted.timing_record, true)?,
            shard: app.shard.clone(),
        })
    }

    pub fn leased(&mut self, held: &Held, timing: &mut Timing) {
        let (run, lease) = (&mut self.recorder.run, &held.lease);
        (run.lease_id, run.slug, run.provider) = (lease.id.clone(), lease.slug.clone(), lease.provider.clone());
        run.class.clone_from(&lease.machine.class);
        (run.target, run.server_type) = ("linux".into(), held.lease.server_type().into());
        timing.note(json!({ "label": (!run.label.is_empty()).then_some(&run.label) }));
        self.recorder.event("lease.created", "leased", "");
    }

    pub fn command_started(&mut self) {
        // The command may be running already, so only its first output can fail the run.
        for capture in self.captures.iter_mut().flatten() {
            capture.file().map(drop).unwrap_or_else(warn);
        }
        self.phases.push(("user-command".into(), Instant::now()));
        self.recorder.event("command.started", "command", "");
        self.recorder.flush();
    }

    pub fn is_captured(&self, stream: Stream) -> bool {
        self.captures[stream as usize].is_some()
    }

    /// Passes a chunk of the command's output on to where the user wants it.
    pub fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let written = match &mut self.captures[stream as usize] {
            Some(capture) => match capture.file() {
                Ok(file) => file
                    .write_all(bytes)
                    .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", capture.path.display()))),
                Err(failure) => Err(io::Error::other(failure.message)),
            },
            None => match &self.shard {
                Some(shard) => shard.output(stream, bytes),
                None => crabbox_client::write_stream(stream, bytes),
            },
        };
        for name in self.scanners[stream as usize].push(bytes).iter().take(MAX_PHASES + 1 - self.phases.len()) {
            let name = self.recorder.event("command.phase", name, "").phase.clone();
            self.phases.push((name, Instant::now()));
        }
        match stream {
            _ if self.is_captured(stream) => {}
            Stream::Stdout => self.recorder.output(crabbox_records::Stream::Stdout, bytes),
            Stream::Stderr => self.recorder.output(crabbox_records::Stream::Stderr, bytes),
        }
        written
    }

    /// There is no code if the box was lost.
    pub fn command_ended(&mut self, code: Option<u8>, timing: &mut Timing) {
        let now = Instant::now();
        let ends = self.phases.iter().skip(1).map(|(_, start)| *start).chain([now]);
        timing.command = self.phases.first().map(|(_, start)| now - *start);
        if self.phases.len() > 1 {
            timing.command_phases =
                self.phases.iter().zip(ends).map(|((name, start), end)| (name.clone(), end - *start)).collect();
        }
        self.shard.iter().for_each(|shard| shard.end_output());
        self.recorder.end_output();
        if code.is_some() {
            self.recorder.event("command.finished", "command", "").exit_code = code;
        }
    }

    /// Tells a caller which lease to use again and to stop, while the run is still to come.
    pub fn write_lease(&self, plan: &Plan, held: &Held, is_reused: bool) -> Result<()> {
        let Some(path) = &plan.wanted.lease_output else { return Ok(()) };
        let handle = json!({
            "provider": held.provider.name(),
            "leaseId": held.lease.id,
            "slug": held.lease.slug,
            "reused": is_reused,
            "kept": true,
            "runId": self.recorder.run.id,
            "cleanupCommand": held.stop_command(),
        });
        files::write(path, format!("{handle:#}\n").as_bytes()).map(drop)
    }

    /// Whatever goes wrong here, the run's outcome stands.
    pub fn finish(mut self, timing: &Timing, failure: Option<&Failure>, code: u8) {
        let is_detached = self.recorder.run.phase == Run::DETACHED;
        if let Some(failure) = failure {
            self.recorder.event("run.failed", "failed", &failure.message).exit_code = Some(code);
        }
        if timing.is_stopped() {
            self.recorder.event("lease.released", "released", "");
        }
        let run = &mut self.recorder.run;
        (run.sync_ms, run.command_ms) =
            (timing.sync.as_millis() as u64, timing.command.unwrap_or_default().as_millis() as u64);
        [run.blocked_stage, run.retry_likely] =
            ["blockedStage", "retryLikely"].map(|name| timing.known(name).unwrap_or_default().into());
        if !is_detached {
            run.end(code);
        }
        if let Some(mut record) = self.timing_record {
            let line = timing.json() + "\n";
            let written = record.file().map(|file| file.write_all(line.as_bytes()));
            written.and_then(|it| it.map_err(|error| files::cannot_write(&record.path, error))).unwrap_or_else(warn);
        }
        self.recorder.finish().unwrap_or_else(warn_of_history);
    }
}

/// Writes down how a detached run ended, with no code if it was canceled. Its output is left out: the values to
/// hide in it went with the client that started it.
pub fn settle_detached(places: &Places, id: RunId, code: Option<u8>) {
    let (folder, name) = (places.records(), id.to_string());
    let is_open = |record: &Record| record.run.exit_code.is_none() && record.is_detached();
    if let Some(record) = Store::open(&folder).record(&name).filter(is_open) {
        settle(Recorder::resume(Some(folder), record, Secrets::default()), code);
    }
    // Only the coordinator that was set when the run started hears of its end.
    for outbox in Outbox::all(&places.state) {
        if let Some(record) = outbox.queue().get(&name).map(|queued| queued.record).filter(is_open) {
            let mut recorder = Recorder::resume(None, record, Secrets::default());
            recorder.queue_in(outbox.folder().into());
            settle(recorder, code);
        }
    }
}

fn settle(mut recorder: Recorder, code: Option<u8>) {
    match code {
        Some(code) => {
            recorder.event("command.finished", "command", "").exit_code = Some(code);
            recorder.run.end(code);
            // When it ended is not known, only that it has.
            recorder.run.duration_ms = 0;
        }
        None => {
            recorder.event("run.failed", "canceled", "canceled");
            recorder.run.state = State::Failed;
        }
    }
    recorder.finish().unwrap_or_else(warn_of_history);
}

fn warn_of_history(error: crabbox_records::Error) {
    warn(format_args!("trouble with the history of runs: {error}; `crabbox doctor` checks it"));
}
