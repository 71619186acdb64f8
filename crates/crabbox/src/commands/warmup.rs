//! `warmup` and `stop`: the two ends of a lease.

use crabbox_client::Job;
use crabbox_config::format_duration;
use crabbox_wire::Result;

use crate::app::App;
use crate::args::{StopArgs, WarmupArgs};
use crate::lease::Held;
use crate::output;
use crate::run::Timing;

pub fn warmup(load: impl FnOnce() -> Result<App>, args: &WarmupArgs) -> u8 {
    let mut timing = Timing::start();
    let ended = load().and_then(|app| warm(app, args, &mut timing));
    timing.finish(ended.map(|()| 0), args.timing_json)
}

fn warm(app: App, args: &WarmupArgs, timing: &mut Timing) -> Result<()> {
    let mut held = Held::for_flags(app, None, &args.lease)?;
    timing.leased(&held, None);
    held.borrow(Job::Connect)?.give_back();
    if args.keep {
        held.record()?;
        timing.leased(&held, None);
    } else if !held.is_recorded {
        timing.released(held.release(false).err());
    }
    let (lease, host) = (&held.lease, &held.lease.address.host);
    let (idle, expires) = (format_duration(lease.idle_timeout()), lease.expires_at());
    output::print_lines([
        format!(
            "leased {} slug={} provider={} server={} type={} ip={host} idle_timeout={idle} expires={expires:.0}",
            lease.id,
            lease.slug,
            lease.provider,
            lease.id,
            held.machine_type(),
        ),
        format!("ready ssh={} network=public workroot={}", held.endpoint(), lease.work_root),
        format!("warmup complete total={}", format_duration(timing.total())),
    ])
}

pub fn stop(app: App, args: &StopArgs) -> Result<()> {
    let held = Held::find(app, args.lease.name(), args.lease.provider.as_deref())?;
    held.release(args.force)?;
    output::say(format_args!("released lease={} server={}", held.lease.id, held.lease.address.host));
    Ok(())
}
