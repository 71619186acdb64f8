//! What a run says about itself on stderr: lines for scripts to parse, two lines on a terminal, or none.

mod drift;
mod lines;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use crabbox_client::{Event, Notice, Synced};
use crabbox_config::{format_duration as time, keys};
use crabbox_source::{Summary, human_bytes};
use crabbox_wire::{Result, RunId};
use indicatif::{ProgressBar, ProgressStyle};

pub use self::drift::report_drift;
use super::evidence::Witness;
use super::invocation::Invocation;
use super::plan::Plan;
use super::{Timing, digest, fit};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::{Held, describe_runs};
use crate::output::{DIM, RED, say, shown, warn};

/// A sync that is over sooner needs no progress bar, and a command no figures.
const LONG: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Quiet,
    Terminal,
    Lines,
}

pub struct Status {
    mode: Mode,
    is_debug: bool,
    is_followed_by_json: bool,
    shows_variables: bool,
    hydrates: bool,
    started: Instant,
    summary: Option<Summary>,
    progress: Option<ProgressBar>,
}

impl Status {
    pub fn new(app: &App, args: &RunArgs) -> Result<Self> {
        let mode = match app.is_quiet(args)? || app.shard.is_some() {
            true => Mode::Quiet,
            false if std::io::stderr().is_terminal() => Mode::Terminal,
            false => Mode::Lines,
        };
        Ok(Self {
            mode,
            is_debug: args.debug,
            is_followed_by_json: args.timing_json,
            shows_variables: !(args.allow_env.is_empty() && args.invocation.env_from_profile.is_empty()),
            hydrates: args.hydrates() && app.config.get(&keys::ACTIONS_WORKFLOW).is_some(),
            started: Instant::now(),
            summary: None,
            progress: None,
        })
    }

    pub fn event(&mut self, held: &Held, run: RunId, event: Event) {
        if let Event::Progress(sent, total) = event {
            return self.advance(sent, total);
        }
        self.clear_progress();
        match event {
            Event::Opened(workdir, summary) => {
                self.summary = summary;
                self.lines(|| lines::opened(held, run, &workdir.to_string_lossy(), summary, self.hydrates));
            }
            Event::Warning(warning) => warn(warning),
            Event::Connecting(line) => say(line),
            Event::Waiting(runs) if runs.is_empty() => say("waiting for another sync of this workspace"),
            Event::Waiting(runs) => {
                let (first, runs) = (runs[0].id, describe_runs(&runs));
                say(format_args!("waiting: the workspace is in use by {runs}; `crabbox cancel {first}` ends that"));
            }
            Event::Step(step) if self.is_debug => say(format_args!("sync {step} at={}", time(self.started.elapsed()))),
            Event::Step(_) | Event::Progress(..) => {}
        }
    }

    pub fn synced(&mut self, held: &Held, synced: &Synced, timing: &Timing, command: Option<&Invocation>) {
        self.clear_progress();
        report_drift(&synced.applied);
        let (host, took, changed) =
            (&held.lease.address.host, time(timing.sync), synced.applied.written + synced.applied.removed);
        if self.mode == Mode::Terminal {
            let place = match held.is_local() {
                true => format!("in a private copy, {}", synced.workdir.display()),
                false => format!("on {host}"),
            };
            let counts = self.summary.map_or("not synced".into(), |summary| {
                format!("{} files, {} dirty, {changed} synced in {took}", summary.candidate.files, summary.dirty.files)
            });
            say(format_args!("{DIM}{} {place} ({counts}){DIM:#}", if command.is_some() { "running" } else { "ready" }));
        }
        self.lines(|| {
            let mut lines = lines::synced(synced, timing, self.summary.is_some());
            lines.extend(command.filter(|_| self.shows_variables).map(lines::variables));
            lines.extend(command.map(|command| format!("running on {host} {}", shown(&command.text()))));
            lines
        });
    }

    pub fn is_quiet(&self) -> bool {
        self.mode == Mode::Quiet
    }

    /// A line for scripts and people alike.
    pub fn note(&self, line: impl std::fmt::Display) {
        if !self.is_quiet() {
            say(line);
        }
    }

    /// The failed tests, and after a failed run, where to look next.
    pub fn digest(&self, held: &Held, plan: &Plan, witness: &Witness, timing: &Timing, code: u8) {
        let run = &witness.recorder.run;
        let mut lines = Vec::from_iter(run.results.iter().flat_map(|results| digest::failures(results, "")));
        let has_failed = code != 0 && timing.interrupted_by.is_none();
        if let Some(invocation) = plan.invocation.as_ref().filter(|_| has_failed && !self.is_quiet()) {
            let folder = std::path::Path::new(timing.fact("workdir")).join(invocation.command.folder.as_path());
            lines.push(format!("{DIM}to look into it:"));
            lines.extend(witness.is_recording.then(|| format!("  logs: crabbox logs {}", run.id)));
            lines.push(format!("  box:  {}{DIM:#}", digest::way_in(held, timing, folder.components().as_path())));
        }
        if !lines.is_empty() {
            say(lines.join("\n"));
        }
    }

    /// Ends a line that the command left open, if anything is to follow it.
    pub fn end_line(&self) {
        if self.mode != Mode::Quiet || self.is_followed_by_json {
            say("");
        }
    }

    pub fn finish(&self, timing: &Timing, code: u8) {
        let is_long = timing.command.is_some_and(|command| command >= LONG);
        let used =
            timing.usage.filter(|_| is_long).map(|usage| format!(" ({})", fit::in_words(&usage))).unwrap_or_default();
        match (self.mode, timing.command, code) {
            (Mode::Terminal, Some(_), 0) => say(format_args!("{DIM}done in {}{used}{DIM:#}", time(timing.total()))),
            (Mode::Terminal, Some(_), _) => {
                say(format_args!("{RED}exited {code}{RED:#} {DIM}after {}{used}{DIM:#}", time(timing.total())))
            }
            _ => {}
        }
        self.lines(|| lines::finished(timing, code));
        timing.advice().into_iter().for_each(|advice| self.note(advice));
    }

    /// Says what became of a lease whose fate the flags decided.
    pub fn lease_cleanup(&self, held: &Held, args: &RunArgs, is_stopped: bool) {
        let (lease, policy) = (&held.lease, args.stop_after.and_then(|policy| policy.to_possible_value()));
        let named = format!("lease={} slug={}", lease.id, lease.slug);
        match policy {
            _ if self.mode == Mode::Quiet => {}
            Some(policy) => {
                say(format_args!("lease cleanup stopped={is_stopped} policy={} {named}", policy.get_name()))
            }
            None => {
                let (flag, ttl) =
                    (if args.keep { "keep" } else { "keep-on-failure" }, lease.ttl().map_or("-".into(), time));
                let (expires, idle) = (lease.expires_at(), time(lease.idle_timeout()));
                say(format_args!("{flag}: kept {named} expires={expires:.0} idle_timeout={idle} ttl={ttl}"));
            }
        }
    }

    pub fn clear_progress(&mut self) {
        self.progress.take().inspect(ProgressBar::finish_and_clear);
    }

    fn advance(&mut self, sent: u64, total: u64) {
        if self.mode == Mode::Terminal && self.started.elapsed() > LONG {
            let style = || {
                ProgressStyle::with_template("syncing {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")
                    .expect("it is valid")
            };
            let bar = self.progress.get_or_insert_with(|| ProgressBar::new(total).with_style(style()));
            bar.set_length(total);
            bar.set_position(sent);
        }
    }

    fn lines(&self, lines: impl FnOnce() -> Vec<String>) {
        if let Some(lines) = (self.mode == Mode::Lines).then(lines).filter(|lines| !lines.is_empty()) {
            say(lines.join("\n"));
        }
    }
}

pub fn notice(held: &Held, notice: Notice) {
    let host = &held.lease.address.host;
    match notice {
        Notice::LinkLost => warn(format_args!("lost the link to {host}; reconnecting")),
        Notice::Reconnected => say(format_args!("reconnected to {host}")),
        Notice::Skipped(bytes) => say(format_args!("[crabbox: {} of earlier output was dropped]", human_bytes(bytes))),
    }
}
