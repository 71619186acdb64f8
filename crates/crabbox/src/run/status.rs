//! What a run says about itself on stderr: lines for scripts to parse, two lines on a terminal, or none.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use crabbox_client::{Event, Notice, Synced};
use crabbox_config::{Layer, format_duration as time, keys};
use crabbox_source::{Summary, human_bytes};
use crabbox_wire::{Applied, Drift, Result, RunId};
use indicatif::{ProgressBar, ProgressStyle};

use super::evidence::Witness;
use super::invocation::{Invocation, describe_variable};
use super::plan::Plan;
use super::{Timing, digest, fit};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::{Held, describe_runs};
use crate::output::{DIM, RED, say, warn};

/// A sync that is over sooner needs no progress bar, and a command no figures.
const LONG: Duration = Duration::from_millis(300);
/// How many failed tests a digest names, and with how many lines of their messages.
const DIGEST_TESTS: usize = 10;
const DIGEST_LINES: usize = 4;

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
                self.lines(|| context(held, run, &workdir.to_string_lossy(), summary, self.hydrates));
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
            let place = match held.provider.name() {
                "local" => format!("in a private copy, {}", synced.workdir.display()),
                _ => format!("on {host}"),
            };
            let counts = self.summary.map_or("not synced".into(), |summary| {
                format!("{} files, {} dirty, {changed} synced in {took}", summary.candidate.files, summary.dirty.files)
            });
            say(format_args!("{DIM}{} {place} ({counts}){DIM:#}", if command.is_some() { "running" } else { "ready" }));
        }
        self.lines(|| {
            let outcome = self.summary.map(|_| match timing.sync_skipped {
                true => format!("No changes detected, skipping sync ({took})"),
                false => format!("sync complete in {took}"),
            });
            let variables = command.filter(|_| self.shows_variables).map(|Invocation { command, .. }| {
                let forwarded =
                    command.variables.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"CRABBOX_"));
                format!(
                    "env forwarded: {}",
                    forwarded.map(|(name, value)| describe_variable(name, value)).collect::<Vec<_>>().join(", ")
                )
            });
            let running =
                command.map(|command| format!("running on {host} {}", crabbox_tree::Shown(command.text().as_bytes())));
            let hydrate = timing.steps.iter().find(|(name, ..)| *name == "git_hydrate");
            let git = synced.git.as_ref().zip(hydrate).map(|(summary, (.., skipped))| {
                format!("git {summary}{}", skipped.map(|reason| format!("; skipped: {reason}")).unwrap_or_default())
            });
            [outcome, git, variables, running].into_iter().flatten().collect()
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
        let (run, mut lines) = (&witness.recorder.run, Vec::new());
        if let Some(results) = run.results.as_ref().filter(|results| results.bad() > 0) {
            lines.push(format!("{RED}failed tests{RED:#} ({} of {}):", results.bad(), results.tests));
            lines.extend(digest::failed_tests(results, DIGEST_TESTS, DIGEST_LINES));
        }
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

    pub fn finish(&self, held: &Held, timing: &Timing, code: u8) {
        let (total, command) = (time(timing.total() - timing.lease), time(timing.command.unwrap_or_default()));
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
        self.lines(|| {
            let steps: Vec<_> = timing.steps.iter().map(|(name, took, _)| format!("{name}:{}", time(*took))).collect();
            let phases: Vec<_> = timing.command_phases.iter().map(|(name, took)| format!("{}:{}", name.replace([' ', '\t', ','], "-"), time(*took))).collect();
            let phases = if phases.is_empty() { String::new() } else { format!(" command_phases={}", phases.join(",")) };
            let blocked = timing.known("blockedStage").zip(timing.known("retryLikely"));
            let blocked = blocked.map(|(stage, retry)| format!(" blocked_stage={stage} retry_likely={retry}")).unwrap_or_default();
            let used = timing.usage.as_ref().map(fit::in_fields).unwrap_or_default();
            let label = timing.known("label").map(|label| format!(" label={label:?}")).unwrap_or_default();
            let summary = format!(
                "run summary lease={} bootstrap={} sync={} command={command} total={total} end_to_end={} sync_skipped={} exit={code} sync_steps={}{phases}{blocked}{used}",
                time(timing.lease.saturating_sub(timing.boot)), time(timing.boot), time(timing.sync), time(timing.total()), timing.sync_skipped, steps.join(","),
            );
            let [provider, lease, slug, run, kind, repo, workdir, idle] =
                ["provider", "leaseId", "slug", "runId", "machineType", "repoPath", "workdir", "idleTimeout"].map(|name| timing.fact(name));
            let details = format!(
                "run details provider={provider} lease={lease} slug={slug} run={run}{label} type={kind} repo={repo} workdir={workdir} actions={} stop_command={:?} idle_timeout={idle}",
                timing.fact("actionsRunUrl"),
                held.stop_command(),
            );
            let complete = timing.command.map(|_| format!("command complete in {command} total={total}"));
            let failed = (code != 0 && timing.verdict.is_none()).then(|| format!("remote command exited {code}"));
            [complete, Some(summary), Some(details), failed].into_iter().flatten().collect()
        });
        if let (Some(misfit), Some(usage), Some(took)) = (timing.misfit, timing.usage, timing.command) {
            self.note(misfit.advice(&usage, took));
        }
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

fn context(held: &Held, run: RunId, workdir: &str, summary: Option<Summary>, hydrates: bool) -> Vec<String> {
    let (lease, host, config) = (&held.lease, &held.lease.address.host, &held.app.config);
    let is_local = held.is_local();
    let mut lines = Vec::new();
    if is_local && config.layer(&keys::PROVIDER) == Layer::Default && !held.is_recorded {
        lines.push("no box is configured, so this runs in a private copy on this machine (provider local)".into());
    }
    let [portal, logs] = crate::team::links(config, run);
    lines.extend([
        "run context:".into(),
        format!("  run={run} portal={portal} logs={logs}"),
        format!(
            "  lease={} slug={} provider={} target=linux type={}",
            lease.id,
            lease.slug,
            lease.provider,
            held.lease.server_type()
        ),
        format!("  ssh={} ip={host}", held.ssh_endpoint()),
        format!("  workdir={workdir} workspace={} actions=-", if hydrates { "actions" } else { "raw" }),
    ]);
    if let Some(Summary { candidate, dirty, .. }) = summary {
        let delta =
            (dirty.files > 0).then(|| format!(" dirty_delta={} files, {}", dirty.files, human_bytes(dirty.bytes)));
        lines.push(format!("syncing {} -> {host}:{workdir}", held.app.context().root.display()));
        lines.push(format!(
            "sync candidate: {} files, {}{}",
            candidate.files,
            human_bytes(candidate.bytes),
            delta.unwrap_or_default()
        ));
    }
    lines
}

pub fn report_drift(applied: &Applied) {
    if applied.drifted == 0 {
        return;
    }
    let describe = |(path, drift): &(_, Drift)| match drift {
        Drift::Edited => format!("\n  reverted {path}"),
        Drift::Deleted => format!("\n  restored {path}"),
        Drift::InTheWay => format!("\n  moved aside {path}"),
    };
    let mut text: String = applied.drift.iter().map(describe).collect();
    text.extend(
        (applied.drifted > applied.drift.len())
            .then(|| format!("\n  and {} more", applied.drifted - applied.drift.len())),
    );
    text.extend(
        applied
            .kept_in
            .as_ref()
            .map(|kept| format!("\n  the box's versions are kept for 7 days in {}", kept.display())),
    );
    warn(format_args!("the box had changed synced paths:{text}"));
}
