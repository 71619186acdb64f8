//! The status lines that scripts parse. Their wording is a promise.

use crabbox_client::Synced;
use crabbox_config::{Layer, format_duration as time, keys};
use crabbox_source::{Amount, Summary, human_bytes};
use crabbox_wire::RunId;

use crate::lease::Held;
use crate::run::invocation::{Invocation, describe_variable};
use crate::run::{Timing, fit};

pub fn opened(held: &Held, run: RunId, workdir: &str, summary: Option<Summary>, hydrates: bool) -> Vec<String> {
    let (lease, host, config) = (&held.lease, &held.lease.address.host, &held.app.config);
    let mut lines = Vec::new();
    if held.is_local() && config.layer(&keys::PROVIDER) == Layer::Default && !held.is_recorded {
        lines.push("no box is configured, so this runs in a private copy on this machine (provider local)".into());
    }
    let ([portal, logs], kind) = (crate::team::links(config, run), lease.server_type());
    lines.extend([
        "run context:".into(),
        format!("  run={run} portal={portal} logs={logs}"),
        format!("  lease={} slug={} provider={} target=linux type={kind}", lease.id, lease.slug, lease.provider),
        format!("  ssh={} ip={host}", held.ssh_endpoint()),
        format!("  workdir={workdir} workspace={} actions=-", if hydrates { "actions" } else { "raw" }),
    ]);
    if let Some(Summary { candidate, dirty, .. }) = summary {
        let count = |amount: Amount| format!("{} files, {}", amount.files, human_bytes(amount.bytes));
        let delta = field("dirty_delta", (dirty.files > 0).then(|| count(dirty)));
        lines.push(format!("syncing {} -> {host}:{workdir}", held.app.context().root.display()));
        lines.push(format!("sync candidate: {}{delta}", count(candidate)));
    }
    lines
}

pub fn synced(synced: &Synced, timing: &Timing, was_asked: bool) -> Vec<String> {
    let outcome = was_asked.then(|| match timing.sync_skipped {
        true => format!("No changes detected, skipping sync ({})", time(timing.sync)),
        false => format!("sync complete in {}", time(timing.sync)),
    });
    let hydrate = timing.steps.iter().find(|(name, ..)| *name == "git_hydrate");
    let git = synced.git.as_ref().zip(hydrate).map(|(summary, (.., skipped))| {
        format!("git {summary}{}", skipped.map(|reason| format!("; skipped: {reason}")).unwrap_or_default())
    });
    outcome.into_iter().chain(git).collect()
}

pub fn variables(Invocation { command, .. }: &Invocation) -> String {
    let forwarded = command.variables.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"CRABBOX_"));
    let described = Vec::from_iter(forwarded.map(|(name, value)| describe_variable(name, value)));
    format!("env forwarded: {}", described.join(", "))
}

pub fn finished(timing: &Timing, code: u8) -> Vec<String> {
    let total = time(timing.total() - timing.lease);
    let complete = timing.command.map(|command| format!("command complete in {} total={total}", time(command)));
    let failed = (code != 0 && timing.verdict.is_none()).then(|| format!("remote command exited {code}"));
    complete.into_iter().chain([summary(timing, &total, code), details(timing)]).chain(failed).collect()
}

fn summary(timing: &Timing, total: &str, code: u8) -> String {
    let (lease, command) = (timing.lease.saturating_sub(timing.boot), timing.command.unwrap_or_default());
    let [lease, boot, sync, command, all] = [lease, timing.boot, timing.sync, command, timing.total()].map(time);
    let step = |name: &str, took| format!("{}:{}", name.replace([' ', '\t', ','], "-"), time(took));
    let steps = Vec::from_iter(timing.steps.iter().map(|(name, took, _)| step(name, *took))).join(",");
    let phases = Vec::from_iter(timing.command_phases.iter().map(|(name, took)| step(name, *took))).join(",");
    let blocked = timing.known("blockedStage").zip(timing.known("retryLikely"));
    [
        format!("run summary lease={lease} bootstrap={boot} sync={sync} command={command} total={total}"),
        format!(" end_to_end={all} sync_skipped={} exit={code} sync_steps={steps}", timing.sync_skipped),
        field("command_phases", (!phases.is_empty()).then_some(phases)),
        field("blocked_stage", blocked.map(|(stage, _)| stage)),
        field("retry_likely", blocked.map(|(_, retry)| retry)),
        timing.usage.as_ref().map(fit::in_fields).unwrap_or_default(),
    ]
    .concat()
}

fn details(timing: &Timing) -> String {
    let fact = |name, key| format!(" {name}={}", timing.fact(key));
    [
        "run details".into(),
        fact("provider", "provider"),
        fact("lease", "leaseId"),
        fact("slug", "slug"),
        fact("run", "runId"),
        field("label", timing.known("label").map(|label| format!("{label:?}"))),
        fact("type", "machineType"),
        fact("repo", "repoPath"),
        fact("workdir", "workdir"),
        fact("actions", "actionsRunUrl"),
        format!(" stop_command={:?}", timing.fact("stopCommand")),
        fact("idle_timeout", "idleTimeout"),
    ]
    .concat()
}

/// ` name=value`, or nothing.
fn field(name: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map(|value| format!(" {name}={value}")).unwrap_or_default()
}
