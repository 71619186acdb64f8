//! `list` and `cleanup`: every lease, and the workspaces on its box.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use crabbox_client::Job;
use crabbox_config::format_duration;
use crabbox_source::human_bytes;
use crabbox_wire::{Request, Result, WorkspaceUse};
use serde_json::{Value, json};

use super::status::{labels, state};
use crate::app::App;
use crate::args::{BoxFlags, CleanupArgs, ListArgs};
use crate::lease::Held;
use crate::output;

const LONG_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

pub fn list(app: App, args: &ListArgs) -> Result<()> {
    let mut leases = leases(app, &args.place, args.all)?;
    leases.retain(|held| args.all || !held.lease.has_expired());
    let mut boxes = HashMap::new();
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for held in &leases {
        let (lease, pipe) = (&held.lease, held.target()?.pipe);
        if !held.is_recorded && boxes.contains_key(&pipe) {
            continue;
        }
        let workspaces = boxes
            .entry(pipe)
            .or_insert_with(|| inventory(held).inspect_err(|failure| output::warn(failure)).unwrap_or_default());
        let (id, slug) = if held.is_recorded { (lease.id.as_str(), lease.slug.as_str()) } else { ("-", "-") };
        let (host, kind, state) = (&lease.address.host, held.machine_type(), state(held));
        let name = if held.is_recorded { format!("crabbox-{slug}") } else { host.clone() };
        lines.push(format!(
            "{id:<20} {name:<28} {state:<12} {kind:<14} {host:<15} lease={id} slug={slug} keep={} target=linux",
            held.is_recorded
        ));
        lines.extend(workspaces.iter().map(|used| format!("  workspace {}", describe(used))));
        rows.push(json!({
            "CloudID": if held.is_recorded { id } else { "" },
            "Provider": lease.provider,
            "HostID": "",
            "id": 0,
            "name": name,
            "status": state,
            "labels": if held.is_recorded { labels(held) } else { Default::default() },
            "public_net": { "ipv4": { "ip": host } },
            "private_net": null,
            "server_type": { "name": kind },
            "workspaces": workspaces.iter().map(workspace_json).collect::<Value>(),
        }));
    }
    if args.json { output::print_json(&rows) } else { output::print_lines(lines) }
}

pub fn cleanup(app: App, args: &CleanupArgs) -> Result<()> {
    let (mut seen, mut failure) = (HashSet::new(), None);
    let verb = if args.dry_run { "would remove" } else { "removed" };
    for held in leases(app, &args.place, true)? {
        // One box that is down must not keep the others from being cleaned.
        if seen.insert(held.target()?.pipe)
            && let Err(latest) = remove_unused(&held, args.dry_run, verb)
        {
            failure.replace(latest).iter().for_each(output::warn);
        }
        if held.is_recorded && held.lease.has_expired() {
            if !args.dry_run {
                held.provider.release(held.app.context(), &held.lease)?;
                held.app.store().remove(&held.lease)?;
            }
            output::print_lines([format!("{verb} lease={} slug={} reason=expired", held.lease.id, held.lease.slug)])?;
        }
    }
    failure.map_or(Ok(()), Err)
}

/// The recorded leases that the flags select, and then the configured box if it is asked for.
fn leases(mut app: App, place: &BoxFlags, with_configured: bool) -> Result<Vec<Held>> {
    place.apply(&mut app.config)?;
    let provider = place.provider.as_deref().map(crabbox_providers::by_name).transpose()?;
    let (mut leases, problems) = app.store().all();
    problems.iter().for_each(output::warn);
    leases.retain(|lease| provider.is_none_or(|provider| provider.name() == lease.provider));
    leases.retain(|lease| place.host.as_ref().is_none_or(|host| *host == lease.address.host));
    let mut held: Vec<_> = leases.into_iter().map(|lease| Held::of(app.clone(), lease)).collect::<Result<_>>()?;
    if with_configured {
        let configured = Held { is_recorded: false, ..Held::acquire(app, None)? };
        configured.check_flags(place)?;
        held.push(configured);
    }
    Ok(held)
}

fn inventory(held: &Held) -> Result<Vec<WorkspaceUse>> {
    let mut loan = held.borrow(Job::Connect)?;
    loan.workspaces().inspect(|_| loan.give_back())
}

fn remove_unused(held: &Held, is_dry_run: bool, verb: &str) -> Result<()> {
    let (client, mut loan) = (held.app.client()?, held.borrow(Job::Connect)?);
    for used in loan.workspaces()?.iter().filter(|used| used.runs.is_empty()) {
        let (workspace, is_ours) = (&used.workspace, used.workspace.client == client);
        let reason = match Path::new(&workspace.checkout).try_exists() {
            Ok(false) if is_ours => "checkout-gone",
            _ if used.unused_for > LONG_UNUSED => "unused",
            _ => continue,
        };
        if !is_dry_run {
            if loan.unless_busy(&Request::Remove(workspace.key.clone()))?.is_some() {
                continue;
            }
            if is_ours {
                // The key is worked out afresh, because the one in the marker comes from the box.
                let key = crate::app::workspace_key(&client, Path::new(&workspace.checkout));
                crabbox_tree::remove_all(&held.app.index_file(&key))?;
            }
        }
        output::print_lines([format!(
            "{verb} workspace {} host={} reason={reason}",
            describe(used),
            held.lease.address.host
        )])?;
    }
    loan.give_back();
    Ok(())
}

fn describe(used: &WorkspaceUse) -> String {
    let [workdir, checkout] =
        [&used.workdir, &used.workspace.checkout].map(|path| crabbox_tree::Shown(path.as_encoded_bytes()));
    let unused_for = format_duration(Duration::from_secs(used.unused_for.as_secs()));
    format!(
        "{workdir} size={} checkout={checkout} unused_for={unused_for} runs={}",
        human_bytes(used.bytes),
        used.runs.len()
    )
}

fn workspace_json(used: &WorkspaceUse) -> Value {
    json!({
        "workdir": used.workdir.to_string_lossy(),
        "checkout": used.workspace.checkout.to_string_lossy(),
        "bytes": used.bytes,
        "humanBytes": human_bytes(used.bytes),
        "unusedSeconds": used.unused_for.as_secs(),
        "runs": used.runs.iter().map(|run| run.id.to_string()).collect::<Vec<_>>(),
    })
}
