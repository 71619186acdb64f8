//! A container on this machine, through the `docker` or `podman` command.

mod options;
mod runtime;

use std::ffi::OsString;
use std::time::Duration;

use crabbox_config::keys;
use crabbox_wire::{FailureKind, Result};

use self::runtime::{Container, RUNTIME, Runtime};
use crate::tool::Call;
use crate::{Context, Ending, Lease, Pipe, Provider, labels, settings};

/// A container that is removing itself refuses to be removed, and is gone a moment later.
const REMOVALS: u32 = 6;

pub struct LocalContainer;

impl Provider for LocalContainer {
    fn name(&self) -> &'static str {
        "local-container"
    }

    fn flags(&self) -> &'static [&'static str] {
        &[
            "arch",
            "os",
            "local-container-runtime",
            "local-container-image",
            "local-container-user",
            "local-container-work-root",
            "local-container-cpus",
            "local-container-memory",
            "local-container-network",
            "local-container-docker-socket",
            "local-container-volume",
        ]
    }

    fn check(&self, context: Context) -> Result<String> {
        let (runtime, image) = (Runtime::configured(context)?, options::image(context.config)?);
        runtime.ours(None)?;
        let is_here = runtime.call(["image", "inspect", &image]).answer(context)?.complaint.is_none();
        Ok(format!("{} answers, and {image} {}", runtime.program, if is_here { "is here" } else { "will be pulled" }))
    }

    fn ending(&self, _: Context) -> Ending {
        Ending::Vanishes
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let mut lease = Lease::for_new_box(context, self.name(), id, slug)?;
        lease.work_root = settings::absolute_work_root(context.config, &keys::CONTAINER_WORK_ROOT, lease.work_root)?;
        options::check(context.config)?;
        lease.address.host.clone_from(&lease.machine.name);
        let machine = &mut lease.machine;
        (machine.class, machine.server_type) = (String::new(), "container".into());
        machine.details.insert(RUNTIME.into(), Runtime::configured(context)?.program);
        machine.details.insert("image".into(), options::image(context.config)?);
        Ok(lease)
    }

    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        if !lease.machine.id.is_empty() {
            return Ok(());
        }
        let runtime = Runtime::of(context, lease);
        let earlier = runtime.ours(Some(lease));
        lease.machine.is_unmade = earlier.is_err();
        let start = match earlier?.first() {
            Some(id) => runtime.call(["start", id]),
            None => runtime.call(options::run(&runtime, lease)?),
        };
        let fail = |why| {
            FailureKind::Other.because(format!("{} cannot start {}: {why}", runtime.program, lease.detail("image")))
        };
        let printed = Call { long: Some(context.config.get(&keys::READY_TIMEOUT)), ..start }.stdout(context, fail)?;
        let id = printed.lines().last().unwrap_or_default().to_owned();
        // A container that has ended already is reported when nothing connects to it.
        if runtime.inspect(&[&id])?.first().is_some_and(|container| !container.config.user.is_empty()) {
            let script = r#"[ -d "$0" ] || (umask 022 && mkdir -p "$0" && chmod 1777 "$0")"#;
            runtime.call(["exec", "--user=0", &id, "sh", "-c", script, &lease.work_root]).answer(context)?;
        }
        lease.machine.id = id.chars().take(12).collect();
        Ok(())
    }

    fn pipe(&self, _: Context, lease: &Lease) -> Result<Pipe> {
        // Podman would otherwise take the bytes of Ctrl-P Ctrl-Q, anywhere in the stream, as an order to hang up.
        Ok(Pipe::to(lease, vec![exec(lease, "--detach-keys=")], false))
    }

    fn restore(&self, context: Context, lease: &Lease) -> Result<bool> {
        let runtime = Runtime::of(context, lease);
        let why = match runtime.inspect(&runtime.ours(Some(lease))?)?.pop() {
            Some(container) if !container.has_ended() => return Ok(false),
            Some(container) if container.state.was_out_of_memory => "was killed for lack of memory".into(),
            Some(container) => format!("has ended with exit code {}", container.state.exit_code),
            None => "is gone: it expired, was removed, or its image has no working `sh`".into(),
        };
        Err(FailureKind::NotFound
            .because(format!("container {} {why}", lease.machine.name))
            .hint("`crabbox warmup` makes another"))
    }

    fn shell_command(&self, _: Context, lease: &Lease) -> Result<Vec<OsString>> {
        Ok(exec(lease, "-t"))
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        if lease.machine.is_unmade {
            return Ok(());
        }
        let runtime = Runtime::of(context, lease);
        let mut removed = match &*lease.machine.id {
            "" => runtime.ours(Some(lease)).and_then(|ids| runtime.remove(&ids)),
            id => runtime.remove(&[id.into()]),
        };
        for attempt in 0..REMOVALS {
            if removed.is_err() {
                context.pause(Duration::from_millis(50 << attempt))?;
                removed = runtime.ours(Some(lease)).and_then(|ids| runtime.remove(&ids));
            }
        }
        removed
    }

    fn inventory(&self, context: Context) -> Result<Vec<Lease>> {
        let runtime = Runtime::configured(context)?;
        let describe = |container: Container| {
            let mut lease = labels::lease(self.name(), container.config.labels.as_ref()?)?;
            let machine = &mut lease.machine;
            (machine.id, machine.is_stopped) = (container.id.chars().take(12).collect(), container.has_ended());
            (machine.name, machine.status) = (container.name.trim_start_matches('/').into(), container.state.status);
            machine.details.insert(RUNTIME.into(), runtime.program.clone());
            lease.address.host.clone_from(&machine.name);
            Some(lease)
        };
        Ok(runtime.inspect(&runtime.ours(None)?)?.into_iter().filter_map(describe).collect())
    }
}

fn exec(lease: &Lease, option: &str) -> Vec<OsString> {
    [lease.detail(RUNTIME), "exec", "-i", option, &lease.machine.name, "sh"].map(OsString::from).into()
}
