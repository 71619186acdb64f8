//! Where a command's time went, and the line that `--timing-json` prints.

use std::time::{Duration, Instant};

use crabbox_client::Synced;
use crabbox_config::format_duration;
use crabbox_wire::{Cause, Ending, Failure, FailureKind, Result, RunId, Usage};
use serde_json::{Map, Value, json};

use super::fit::{self, Misfit};
use crate::lease::Held;
use crate::output;

pub struct Timing {
    started: Instant,
    pub lease: Duration,
    /// The part of `lease` that went on waiting for a new box.
    pub boot: Duration,
    pub sync: Duration,
    pub hydrate: Duration,
    pub has_failed_to_hydrate: bool,
    pub command: Option<Duration>,
    /// The phases that the command named, after the time before the first.
    pub command_phases: Vec<(String, Duration)>,
    /// Each step of the sync, with why it was skipped.
    pub steps: Vec<(&'static str, Duration, Option<&'static str>)>,
    pub sync_skipped: bool,
    pub usage: Option<Usage>,
    pub misfit: Option<Misfit>,
    pub interrupted_by: Option<i32>,
    /// Why the run failed although its command succeeded.
    pub verdict: Option<Failure>,
    pub artifacts: Vec<Value>,
    /// What is known so far, under its JSON names.
    facts: Map<String, Value>,
}

impl Timing {
    pub fn start() -> Self {
        let (lease, sync, facts) = (Duration::ZERO, Duration::ZERO, Map::from_iter([("provider".into(), "".into())]));
        Self {
            started: Instant::now(),
            lease,
            boot: Duration::ZERO,
            sync,
            hydrate: Duration::ZERO,
            has_failed_to_hydrate: false,
            command: None,
            command_phases: Vec::new(),
            steps: Vec::new(),
            sync_skipped: false,
            usage: None,
            misfit: None,
            interrupted_by: None,
            verdict: None,
            artifacts: Vec::new(),
            facts,
        }
    }

    pub fn total(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn fact(&self, name: &str) -> &str {
        self.known(name).unwrap_or("-")
    }

    pub fn known(&self, name: &str) -> Option<&str> {
        self.facts.get(name).and_then(Value::as_str)
    }

    pub fn is_stopped(&self) -> bool {
        self.facts.get("leaseStopped") == Some(&Value::Bool(true))
    }

    pub fn leased(&mut self, held: &Held, run: Option<RunId>) {
        (self.lease, self.boot) = (self.total(), held.boot);
        self.note(json!({
            "provider": held.provider.name(),
            "leaseId": held.lease.id,
            "slug": held.lease.slug,
            "runId": run.map(|run| run.to_string()),
            "machineType": held.lease.server_type(),
            "repoPath": held.app.root.as_ref().map(|root| root.to_string_lossy()),
            "stopCommand": held.stop_command(),
            "idleTimeout": format_duration(held.lease.idle_timeout()),
        }));
    }

    pub fn synced(&mut self, synced: &Synced, was_asked: bool) {
        let (phases, applied) = (synced.phases, &synced.applied);
        self.sync = self.total() - self.lease - self.hydrate;
        self.sync_skipped = applied.written + applied.removed == 0;
        let skipped = self.sync_skipped.then_some(if was_asked { "no changes" } else { "--no-sync" });
        self.steps = vec![("ssh", phases.connect, None)];
        if was_asked {
            self.steps.extend([("manifest", phases.list, None), ("fingerprint", phases.digest, None)]);
        }
        self.steps.extend((!phases.wait.is_zero()).then_some(("wait", phases.wait, None)));
        self.steps.extend((applied.seeded > 0).then_some(("git_seed", Duration::ZERO, None)));
        self.steps.push(("rsync", phases.transfer.saturating_sub(applied.git_time), skipped));
        let skipped = (!applied.has_set_git).then_some("the box has this HEAD, index and base already");
        self.steps.extend(synced.git.as_ref().map(|_| ("git_hydrate", phases.git + applied.git_time, skipped)));
        self.note(json!({ "workdir": synced.workdir.to_string_lossy() }));
    }

    /// Takes what the box said of the command's end.
    pub fn measured(&mut self, held: &Held, Ending { usage, has_expired }: Ending) {
        self.usage = Some(usage);
        self.misfit = Misfit::judge(&usage, self.command.unwrap_or_default(), fit::class_of(&held.lease));
        self.note(json!({
            "cpuMs": millis(usage.cpu),
            "peakMemoryBytes": usage.peak_memory,
            "cores": usage.cores,
            "memoryBytes": usage.memory,
            "classFit": self.misfit.map(Misfit::name),
            "suggestedClass": self.misfit.and_then(Misfit::better_class),
        }));
        if has_expired {
            let ttl = format_duration(held.lease.ttl().unwrap_or_default());
            let ended = FailureKind::Unreachable.because(format!("the lease's TTL of {ttl} ended the command"));
            self.verdict = Some(ended.caused_by(Cause::Timeout).hint("give the next lease a longer `--ttl`"));
        } else if usage.ran_out_of_memory {
            self.note(json!({ "resourceExhaustion": "memory", "blockedStage": "resource_exhaustion", "retryLikely": "false" }));
        }
    }

    /// What to change, if the box did not fit the command.
    pub fn advice(&self) -> Option<String> {
        Some(self.misfit?.advice(&self.usage?, self.command?))
    }

    /// The lease's TTL ended the command.
    pub fn has_expired(&self) -> bool {
        self.verdict.as_ref().is_some_and(|failure| failure.cause == Cause::Timeout)
    }

    pub fn released(&mut self, failure: Option<Failure>) {
        self.note(
            json!({ "leaseStopped": failure.is_none(), "leaseStopError": failure.map(|failure| failure.message) }),
        );
    }

    /// Returns the exit code of a run that failed only in its release.
    pub fn fail_release(&mut self, held: &Held) -> u8 {
        let failure =
            FailureKind::Remote.because(format!("the command succeeded, but lease {} was not released", held.lease.id));
        self.verdict.insert(failure).kind as u8
    }

    /// Prints the failure if there was one, then the JSON if it was asked for, and returns the exit code.
    pub fn finish(mut self, ended: Result<u8>, as_json: bool) -> u8 {
        let code = self.settle(&ended);
        self.print(as_json);
        code
    }

    pub fn print(&self, as_json: bool) {
        if as_json {
            output::say(self.json());
        }
    }

    pub fn json(&self) -> String {
        serde_json::to_string(&self.facts).expect("JSON serializes")
    }

    /// Prints the failure if there was one, completes the facts, and returns the exit code.
    pub fn settle(&mut self, ended: &Result<u8>) -> u8 {
        let code = match (ended, self.interrupted_by) {
            (Ok(code), _) => self.verdict.as_ref().map_or(*code, output::error),
            (Err(_), Some(signal)) => 128 + signal as u8,
            (Err(failure), None) => output::error(failure),
        };
        let (status, error_kind) = match ended {
            Ok(0) => ("succeeded", None),
            _ if self.interrupted_by.is_some() => ("canceled", Some("canceled")),
            Ok(_) if self.has_expired() => ("timed-out", Some("timeout")),
            Ok(_) => ("failed", Some("command-exit")),
            Err(failure) if failure.cause == Cause::Timeout => ("timed-out", Some("timeout")),
            Err(_) => ("failed", Some("provider-error")),
        };
        let blocked =
            ended.as_ref().err().filter(|_| self.interrupted_by.is_none()).map(|failure| match failure.kind {
                _ if self.has_failed_to_hydrate => ("install", "unknown"),
                FailureKind::Unreachable => ("ssh", "true"),
                FailureKind::Sync => ("sync", "unknown"),
                FailureKind::Usage | FailureKind::Credentials | FailureKind::NotFound => ("unknown", "false"),
                FailureKind::Other | FailureKind::Remote => ("unknown", "unknown"),
            });
        let phase = |&(name, time, skipped): &(_, Duration, Option<&str>)| {
            output::present(
                json!({ "name": name, "ms": nonzero(time), "skipped": skipped.map(|_| true), "reason": skipped }),
            )
        };
        let named = self.command_phases.iter().map(|(name, time)| json!({ "name": name, "ms": millis(*time) }));
        self.note(json!({
            "leaseMs": nonzero(self.lease.saturating_sub(self.boot)),
            "bootstrapMs": nonzero(self.boot),
            "hydrateMs": (!self.hydrate.is_zero()).then(|| millis(self.hydrate).max(1)),
            "syncMs": millis(self.sync),
            "syncPhases": (!self.steps.is_empty()).then(|| self.steps.iter().map(phase).collect::<Vec<_>>()),
            "syncSkipped": self.sync_skipped,
            "commandMs": millis(self.command.unwrap_or_default()),
            "commandPhases": (!self.command_phases.is_empty()).then(|| named.collect::<Vec<_>>()),
            "totalMs": millis(self.total() - self.lease),
            "endToEndMs": millis(self.total()),
            "exitCode": code,
            "runStatus": status,
            "errorKind": error_kind,
            "blockedStage": blocked.map(|(stage, _)| stage),
            "retryLikely": blocked.map(|(_, retry)| retry),
            "artifacts": (!self.artifacts.is_empty()).then_some(&self.artifacts),
        }));
        code
    }

    pub fn note(&mut self, facts: Value) {
        self.facts.extend(output::present(facts));
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

fn nonzero(time: Duration) -> Option<u64> {
    Some(millis(time)).filter(|&millis| millis > 0)
}
