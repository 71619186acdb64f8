//! `status`, `inspect` and `ssh`: one lease, described.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::Args;
use crabbox_client::{Done, Job, Survey};
use crabbox_config::{format_duration, parse_duration};
use crabbox_wire::{FailureKind, Result};
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::args::LeaseName;
use crate::lease::Held;
use crate::{output, team};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox status swift-crab --wait")]
pub struct StatusArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Wait until the box is ready
    #[arg(long)]
    pub wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration, requires = "wait")]
    pub wait_timeout: Duration,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox inspect swift-crab --json")]
pub struct InspectArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  eval \"$(crabbox ssh swift-crab)\"")]
pub struct SshArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Make this checkout the lease's owner
    #[arg(long)]
    pub reclaim: bool,
}

pub fn status(app: App, args: &StatusArgs) -> Result<()> {
    let (held, deadline) = (team::refreshed(find(app, &args.lease)?)?, Instant::now() + args.wait_timeout);
    let is_ready = loop {
        match held.borrow(Job::Connect).map(crabbox_client::Loan::give_back) {
            _ if args.wait && held.lease.has_expired() => {
                return held.alive().map(drop).map_err(|failure| failure.of_kind(FailureKind::Unreachable));
            }
            Ok(()) => break !held.lease.has_expired(),
            Err(failure) if !args.wait => {
                output::warn(failure);
                break false;
            }
            Err(failure) if Instant::now() >= deadline || failure.kind == FailureKind::NotFound => {
                return Err(failure.of_kind(FailureKind::Unreachable));
            }
            Err(_) => std::thread::sleep(RETRY.min(deadline - Instant::now())),
        }
    };
    let facts = facts(&held, is_ready);
    if args.json {
        return output::print_json(&facts);
    }
    let names = "slug provider target windows_mode state type=serverType host pond network ready has_host=hasHost \
        idle_for=idleFor idle_timeout=idleTimeout expires=expiresAt";
    output::print_lines([format!("{} {}", held.lease.id, pairs(&facts, names).join(" "))])
}

pub fn inspect(app: App, args: &InspectArgs) -> Result<()> {
    let held = team::refreshed(find(app, &args.lease)?)?;
    let job = if held.app.root.is_some() { Job::Survey(Box::new(held.app.source()?)) } else { Job::Connect };
    let loan = held.borrow(job).inspect_err(|failure| output::warn(failure)).ok();
    let mut facts = facts(&held, loan.is_some() && !held.lease.has_expired());
    let survey = loan
        .as_ref()
        .and_then(|loan| if let Done::Surveyed(survey) = &loan.done { Some(describe(survey)) } else { None });
    loan.into_iter().for_each(crabbox_client::Loan::give_back);
    if args.json {
        facts.extend(survey.map(|survey| ("sync".into(), survey.into())));
        return output::print_json(&facts);
    }
    facts.insert("ssh".into(), held.ssh_endpoint().into());
    let names = "id slug provider target windows_mode state server=serverId host network ssh \
        ssh_fallback_ports=sshFallbackPorts idle_for=idleFor idle_timeout=idleTimeout last_touched=lastTouchedAt expires=expiresAt";
    let mut lines = pairs(&facts, names);
    lines.extend(labels(&held).iter().map(|(name, value)| format!("label.{name}={value}")));
    if let Some(survey) = survey {
        lines.extend(pairs(
            &survey,
            "workdir local_fingerprint=localFingerprint remote_fingerprint=remoteFingerprint in_sync=inSync",
        ));
        let differences = survey["differences"].as_array().into_iter().flatten();
        lines.extend(
            differences
                .map(|difference| format!("differs={} {}", text(&difference["change"]), text(&difference["path"]))),
        );
    }
    output::print_lines(lines)
}

pub fn ssh(app: App, args: &SshArgs) -> Result<()> {
    let mut held = find(app, &args.lease)?.alive()?;
    let words = held.provider.shell_command(held.app.context(), &held.lease)?;
    held.claim(args.reclaim)?;
    held.touch(&Default::default(), &mut crate::lease::report).unwrap_or_else(output::warn);
    held.app.store().mark_in_use(&held.lease);
    output::print_lines([output::quoted(&words)])
}

pub fn state(held: &Held) -> &'static str {
    match (held.is_recorded, held.is_made()) {
        (false, false) => "unleased",
        _ if held.lease.is_managed() && held.lease.machine.status == "released" => "released",
        _ if held.lease.is_managed() && held.lease.machine.status == "failed" => "failed",
        _ if held.lease.machine.is_stopped || held.lease.has_expired() => "expired",
        (true, true) if held.lease.machine.id.is_empty() => "provisioning",
        _ => "active",
    }
}

pub fn labels(held: &Held) -> BTreeMap<&'static str, String> {
    let mut labels = crabbox_providers::labels::describe(&held.lease);
    labels.insert("state", state(held).into());
    labels.extend(held.is_recorded.then(|| ("repo_root", held.lease.repo_root.clone())));
    labels
}

fn find(app: App, name: &LeaseName) -> Result<Held> {
    Held::find(app, name.name(), name.provider.as_deref())
}

fn facts(held: &Held, is_ready: bool) -> Map<String, Value> {
    let (lease, address) = (&held.lease, &held.lease.address);
    let idle_for = jiff::Timestamp::now().duration_since(lease.last_used_at).as_secs().max(0) as u64;
    let fallbacks: Vec<_> = address.fallback_ports.iter().map(ToString::to_string).collect();
    let machine = &lease.machine;
    let metadata =
        json!({ "name": machine.name, "region": machine.region, "market": machine.market, "details": machine.details });
    output::present(json!({
        "id": lease.id,
        "slug": lease.slug,
        "provider": lease.provider,
        "target": "linux",
        "state": state(held),
        "serverId": lease.server_id(),
        "serverType": held.lease.server_type(),
        "host": address.host,
        "network": "public",
        "sshHost": address.host,
        "sshHostKey": address.host_key,
        "sshUser": address.user.as_deref().unwrap_or_default(),
        "sshPort": address.port.map(|port| port.to_string()).unwrap_or_default(),
        "sshFallbackPorts": (!fallbacks.is_empty()).then_some(fallbacks),
        "sshKey": address.key.as_deref().unwrap_or_default(),
        "lastTouchedAt": format!("{:.0}", lease.last_used_at),
        "idleFor": format_duration(Duration::from_secs(idle_for)),
        "idleTimeout": format_duration(lease.idle_timeout()),
        "expiresAt": format!("{:.0}", lease.expires_at()),
        "labels": labels(held),
        "providerMetadata": held.is_made().then_some(metadata),
        "provisioningAttempts": (!machine.attempts.is_empty()).then_some(&machine.attempts),
        "hasHost": !address.host.is_empty(),
        "ready": is_ready,
    }))
}

fn describe(survey: &Survey) -> Map<String, Value> {
    let differences =
        survey.differences.iter().map(|(path, change)| json!({ "path": path.to_string(), "change": change }));
    output::present(json!({
        "workdir": survey.workdir.to_string_lossy(),
        "localFingerprint": survey.local.to_string(),
        "remoteFingerprint": survey.remote.to_string(),
        "inSync": survey.local == survey.remote,
        "differences": differences.collect::<Value>(),
    }))
}

/// `name=value` for each name, which is written `name=field` where the JSON field has another.
fn pairs(facts: &Map<String, Value>, names: &str) -> Vec<String> {
    let pair = |name: &str| {
        let (name, field) = name.split_once('=').unwrap_or((name, name));
        format!("{name}={}", facts.get(field).map_or("-".into(), text))
    };
    names.split_whitespace().map(pair).collect()
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
