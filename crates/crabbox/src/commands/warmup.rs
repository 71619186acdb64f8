//! `warmup` and `stop`: the two ends of a lease.

use clap::Args;
use crabbox_client::Interrupts;
use crabbox_config::{Layer, format_duration, keys};
use crabbox_wire::{FailureKind, Result};

use crate::actions::{GitHub, Registration};
use crate::app::App;
use crate::args::{LeaseFlags, LeaseName};
use crate::lease::{Held, Owner, report};
use crate::output;
use crate::run::Timing;

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox warmup --host build --slug mybox\n  crabbox run --id mybox -- make test")]
pub struct WarmupArgs {
    /// With `--keep=false`, only check that the box comes up
    #[arg(long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(),
        hide_possible_values = true)]
    pub keep: bool,
    /// Also make the box a self-hosted runner of the repository, as `actions register` does
    #[arg(long)]
    pub actions_runner: bool,
    /// Give the lease this id, so that repeating the command gives the same box
    #[arg(long, value_name = "cbx_…")]
    pub lease_id: Option<String>,
    /// End with one line of JSON on stderr
    #[arg(long)]
    pub timing_json: bool,
    #[command(flatten)]
    pub lease: LeaseFlags,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox stop swift-crab")]
pub struct StopArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// End it even while another checkout has a run there, or if another client leased it
    #[arg(long, visible_alias = "reclaim")]
    pub force: bool,
}

pub fn warmup(load: impl FnOnce() -> Result<App>, args: &WarmupArgs) -> u8 {
    let mut timing = Timing::start();
    let ended = load().and_then(|app| warm(app, args, &mut timing));
    timing.finish(ended.map(|()| 0), args.timing_json)
}

fn warm(app: App, args: &WarmupArgs, timing: &mut Timing) -> Result<()> {
    let (mut held, _turn) = match &args.lease_id {
        Some(id) => Held::with_id(app, id, &args.lease).map(|(held, turn)| (held, Some(turn)))?,
        None => (Held::for_flags(app, None, &args.lease)?, None),
    };
    if args.actions_runner && !args.keep {
        return Err(FailureKind::Usage
            .because("--actions-runner needs a lease that is kept")
            .hint("leave out `--keep=false`"));
    }
    let github = args.actions_runner.then(|| GitHub::new(&held.app)).transpose()?;
    let interrupts = Interrupts::catch()?;
    let owner = match (held.is_made(), held.is_new) {
        (true, true) => held.provision(args.keep, &interrupts),
        // The first request may have been cut short at any step.
        (true, false) => held.bring_up(&interrupts).map(|()| Owner::default()),
        (false, _) => held.touch(&interrupts, &mut report).map(|()| Owner::default()),
    };
    timing.leased(&held, None);
    timing.interrupted_by = interrupts.first();
    let owner = owner?;
    let register = |github| Registration::new(&held.lease, &held.app.config).register(&held, &github, &interrupts);
    let registered = github.map(register).transpose()?;
    if args.keep {
        held.record()?;
        owner.keep();
        timing.leased(&held, None);
    } else if held.is_new {
        let released = held.release(false);
        timing.released(released.clone().err());
        released?;
    }
    let (lease, host) = (&held.lease, &held.lease.address.host);
    let (idle, expires) = (format_duration(lease.idle_timeout()), lease.expires_at());
    output::print_lines([
        format!(
            "leased {} slug={} provider={} server={} type={} ip={host} idle_timeout={idle} expires={expires:.0}",
            lease.id,
            lease.slug,
            lease.provider,
            lease.server_id(),
            held.lease.server_type(),
        ),
        format!("ready ssh={} network=public workroot={}", held.ssh_endpoint(), lease.work_root),
    ])?;
    output::print_lines(
        registered.into_iter().chain([format!("warmup complete total={}", format_duration(timing.total()))]),
    )
}

pub fn stop(app: App, args: &StopArgs) -> Result<()> {
    let around = app.around.clone();
    let stopped = find(app, args).and_then(|held| held.release(args.force).map(|()| held));
    if let Ok(held) = &stopped {
        super::cache::purge_on_release(held);
        let lease = &held.lease;
        output::say(match held.is_made() {
            true if lease.is_managed() => format!("released lease={} server={}", lease.id, lease.server_id()),
            true => format!("deleted lease={} server={} name={}", lease.id, lease.server_id(), lease.machine.name),
            false => format!("released lease={} server={}", lease.id, lease.address.host),
        });
    }
    crate::lease::reap(&around);
    stopped.map(drop)
}

/// A lease of this user's, or else a box at the provider that carries the name.
fn find(mut app: App, args: &StopArgs) -> Result<Held> {
    let (name, provider) = (args.lease.name(), args.lease.provider.as_deref());
    let missing = match Held::find(app.clone(), name, provider) {
        Err(missing) if missing.kind == FailureKind::NotFound => missing,
        found => return found,
    };
    provider.map(|provider| app.config.set(&keys::PROVIDER, provider, Layer::Flag, "--provider")).transpose()?;
    let mut strays = Held::strays(&app)?;
    strays.retain(|stray| stray.lease.id == name || stray.lease.slug == name);
    match strays.pop().filter(|_| strays.is_empty()) {
        Some(stray) if args.force || stray.is_over() => Ok(stray),
        Some(stray) => Err(FailureKind::Usage
            .because(format!("lease {} was not made from here, and may be in use", stray.lease.id))
            .hint("`crabbox stop --force` deletes its box")),
        None => Err(missing),
    }
}
