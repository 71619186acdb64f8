//! `list` and `cleanup`: every lease, and the workspaces on its box.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use clap::Args;
use crabbox_client::{Job, Loan};
use crabbox_config::format_duration;
use crabbox_providers::{Ending, Pipe};
use crabbox_source::human_bytes;
use crabbox_wire::{FailureKind, Request, Result, WorkspaceUse};
use serde_json::{Value, json};

use super::status::{labels, state};
use crate::app::App;
use crate::args::BoxFlags;
use crate::lease::Held;
use crate::{output, providers, team};

/// Each takes a few descriptors, of which macOS allows 256.
const BOXES_AT_ONCE: usize = 16;
const LONG_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox list\n  crabbox list --all --host build")]
pub struct ListArgs {
    /// Add expired leases, and the provider's boxes that are not leased from here
    #[arg(long)]
    pub all: bool,
    /// Ask each lease's provider whether its box is still there
    #[arg(long)]
    pub refresh: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox cleanup --host build --dry-run")]
pub struct CleanupArgs {
    /// Only show what would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

pub fn list(app: App, args: &ListArgs) -> Result<()> {
    let listing = team::Listing::fetch(&app, args)?;
    let mut leases = leases(app, &args.place, args.all)?;
    leases.retain(|held| listing.is_none() || !held.lease.is_managed());
    if args.refresh {
        leases.iter_mut().filter(|held| held.is_recorded).try_for_each(refresh)?;
    }
    leases.retain(|held| args.all || state(held) != "expired");
    let (mut shown, mut boxes) = (Vec::new(), HashMap::new());
    for held in &leases {
        // Other clients' boxes and those that have ended are not there to be asked.
        let is_open = !held.is_made() || (held.is_recorded && state(held) == "active");
        let pipe = is_open.then(|| held.target()).transpose()?.map(|target| target.pipe);
        let is_leased = held.is_recorded || held.is_made();
        if is_leased || !pipe.as_ref().is_some_and(|pipe| boxes.contains_key(pipe)) {
            if let Some(pipe) = &pipe {
                boxes.entry(pipe.clone()).or_insert(held);
            }
            shown.push((held, is_leased, pipe));
        }
    }
    let (found, mut rows, mut lines) = (workspaces_on(&Vec::from_iter(boxes)), Vec::new(), Vec::new());
    for (held, is_leased, pipe) in shown {
        let workspaces = pipe.and_then(|pipe| found.get(&pipe)).map_or(&[][..], Vec::as_slice);
        let (line, mut row) = describe_lease(held, is_leased);
        lines.push(line);
        lines.extend(workspaces.iter().map(|used| format!("  workspace {}", describe(used))));
        row["workspaces"] = workspaces.iter().map(workspace_json).collect();
        rows.push(row);
    }
    match listing {
        Some(listing) => listing.print(&leases, lines, args.json),
        None if args.json => output::print_json(&rows),
        None => output::print_lines(lines),
    }
}

/// Each box may take a connection to be made, or to time out, so they are asked together.
fn workspaces_on(boxes: &[(Pipe, &Held)]) -> HashMap<Pipe, Vec<WorkspaceUse>> {
    let mut found = HashMap::new();
    for some in boxes.chunks(BOXES_AT_ONCE) {
        std::thread::scope(|threads| {
            let asked = some.iter().map(|(pipe, held)| (pipe, threads.spawn(|| held.ask(Loan::workspaces))));
            for (pipe, thread) in Vec::from_iter(asked) {
                let answer = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                found.extend(answer.map_err(output::warn).map(|workspaces| (pipe.clone(), workspaces)));
            }
        });
    }
    found
}

pub fn cleanup(mut app: App, args: &CleanupArgs) -> Result<()> {
    args.place.apply(&mut app.config)?;
    if team::is_managed(&app.config, providers::select(&app.config)?) {
        return Err(FailureKind::Usage
            .because("cleanup is refused under a coordinator, which deletes its expired boxes itself")
            .hint(
                "`crabbox stop` ends a lease; `crabbox cleanup --provider local` or `--host NAME` removes workspaces",
            ));
    }
    let (mut seen, mut failure) = (HashSet::new(), None);
    let verb = if args.dry_run { "would remove" } else { "removed" };
    // One box that is down must not keep the others from being cleaned.
    let mut note =
        |outcome: Result<()>| outcome.err().and_then(|latest| failure.replace(latest)).iter().for_each(output::warn);
    for held in leases(app, &args.place, true)?.into_iter().filter(|held| !held.lease.is_managed()) {
        if !held.is_made() && seen.insert(held.target()?.pipe) {
            note(remove_unused(&held, args.dry_run, verb));
        }
        if (held.is_recorded || held.is_made()) && held.is_over() {
            let line = format!("{verb} lease={} slug={} reason=expired", held.lease.id, held.lease.slug);
            note(if args.dry_run { Ok(()) } else { held.discard() }.and_then(|()| output::print_lines([line])));
        }
    }
    failure.map_or(Ok(()), Err)
}

/// The recorded leases that the flags select, and then, if asked for, what else the configured provider has.
fn leases(mut app: App, place: &BoxFlags, with_configured: bool) -> Result<Vec<Held>> {
    place.apply(&mut app.config)?;
    let provider = place.provider.as_deref().map(providers::by_name).transpose()?;
    let (mut leases, problems) = app.store().all();
    problems.iter().for_each(output::warn);
    leases.retain(|lease| provider.is_none_or(|provider| provider.name() == lease.provider));
    leases.retain(|lease| place.host.as_ref().is_none_or(|host| *host == lease.address.host));
    let mut held: Vec<_> = leases.into_iter().map(|lease| Held::of(app.clone(), lease)).collect::<Result<_>>()?;
    if with_configured {
        let provider = providers::select(&app.config)?;
        place.check(provider)?;
        match provider.ending(app.context()) {
            Ending::Stays => held.push(Held { is_recorded: false, ..Held::acquire(app, None)? }),
            _ => held.extend(Held::strays(&app)?),
        }
    }
    Ok(held)
}

fn refresh(held: &mut Held) -> Result<()> {
    match held.restore() {
        Err(failure) if failure.kind == FailureKind::NotFound => {
            held.lease.machine.is_stopped = state(held) != "provisioning"
        }
        Err(failure) => return Err(failure),
        Ok(_) => {}
    }
    Ok(())
}

/// One line of `list`.
pub fn columns([server, name, state, kind, host]: [&str; 5], [lease, slug, keep]: [&str; 3]) -> String {
    let [server, name, kind, host, lease, slug, keep] =
        [server, name, kind, host, lease, slug, keep].map(output::or_dash);
    format!(
        "{server:<20} {name:<28} {state:<12} {kind:<14} {host:<15} lease={lease} slug={slug} keep={keep} target=linux"
    )
}

fn describe_lease(held: &Held, is_leased: bool) -> (String, Value) {
    let (lease, machine) = (&held.lease, &held.lease.machine);
    let (id, slug, server) = if is_leased { (&*lease.id, &*lease.slug, lease.server_id()) } else { ("-", "-", "-") };
    let (host, kind, state) = (&lease.address.host, held.lease.server_type(), state(held));
    let name = match is_leased {
        true if held.is_made() => machine.name.clone(),
        true => format!("crabbox-{slug}"),
        false => host.clone(),
    };
    let line = columns([server, &name, state, kind, host], [id, slug, &(is_leased && lease.is_kept).to_string()]);
    let mut row = json!({
        "CloudID": if is_leased { server } else { "" },
        "Provider": lease.provider,
        "HostID": "",
        "id": server.parse::<u64>().unwrap_or(0),
        "name": name,
        "status": state,
        "labels": if is_leased { labels(held) } else { Default::default() },
        "public_net": { "ipv4": { "ip": host } },
        "private_net": null,
        "server_type": { "name": kind },
    });
    if !machine.region.is_empty() {
        row["location"] = json!({ "name": machine.region });
    }
    // Labels are written by whoever can reach the provider.
    (output::shown(&line), row)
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
