//! The settings of a container, as the arguments of `run`.

use crabbox_config::{Config, keys};
use crabbox_wire::{FailureKind, Result};

use super::runtime::Runtime;
use crate::settings::{self, bad};
use crate::{Context, Lease, labels, watchdog};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

pub fn image(config: &Config) -> Result<String> {
    settings::image(config, &keys::CONTAINER_IMAGE)
}

pub fn check(config: &Config) -> Result<()> {
    let is_number = |text: &str| text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0);
    let is_size = |text: &str| is_number(text.to_ascii_lowercase().trim_end_matches(['b', 'i', 'k', 'm', 'g', 't']));
    if let Some(cpus) = config.get(&keys::CONTAINER_CPUS).filter(|cpus| !is_number(cpus)) {
        return Err(bad(config, &keys::CONTAINER_CPUS, "a number, such as 4 or 0.5", &cpus));
    }
    if let Some(memory) = config.get(&keys::CONTAINER_MEMORY).filter(|memory| !is_size(memory)) {
        return Err(bad(config, &keys::CONTAINER_MEMORY, "a size, such as 512m or 8g", &memory));
    }
    match config.get(&keys::CONTAINER_VOLUMES).iter().find(|volume| !volume.contains(":/")) {
        Some(volume) => Err(bad(config, &keys::CONTAINER_VOLUMES, "SOURCE:/TARGET", volume)),
        None => Ok(()),
    }
}

pub fn run(runtime: &Runtime, lease: &Lease) -> Result<Vec<String>> {
    let (context, config) = (runtime.context, runtime.context.config);
    let mut options = vec![
        ("name", Some(lease.machine.name.clone())),
        ("entrypoint", Some("sh".into())),
        ("stop-timeout", Some("0".into())),
        ("platform", settings::architecture(config).map(|name| format!("linux/{name}"))),
        ("user", config.get(&keys::CONTAINER_USER)),
        ("cpus", config.get(&keys::CONTAINER_CPUS)),
        ("memory", config.get(&keys::CONTAINER_MEMORY)),
        ("network", config.get(&keys::CONTAINER_NETWORK)),
    ];
    options.extend(labels::of(lease).iter().map(|(name, value)| ("label", Some(format!("{name}={value}")))));
    options
        .extend(config.get(&keys::CONTAINER_VOLUMES).iter().map(|written| ("volume", Some(volume(context, written)))));
    if config.get(&keys::CONTAINER_SOCKET) {
        options.push(("volume", Some(format!("{}:{DOCKER_SOCKET}", socket(runtime)?))));
    }
    let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    let start = ["run", "--detach", "--rm", "--no-healthcheck"].map(String::from);
    Ok(start
        .into_iter()
        .chain(options)
        .chain([lease.detail("image").into(), "-c".into(), watchdog::script(lease)])
        .collect())
}

/// A source that starts with `.` or `~` is a local path. Any other is absolute, or the name of a volume.
fn volume(context: Context, written: &str) -> String {
    match written.split_once(':') {
        Some((source, rest)) if source.starts_with(['.', '~']) => {
            format!("{}:{rest}", context.places.resolve(source, context.root).display())
        }
        _ => written.into(),
    }
}

fn socket(runtime: &Runtime) -> Result<String> {
    let named = runtime.context.variable(&["DOCKER_HOST"]);
    // On macOS the engine runs in a virtual machine, where its socket has the usual path.
    let address = match named.filter(|host| host.starts_with("unix://") && cfg!(target_os = "linux")) {
        Some(address) => address.into(),
        None if runtime.program.ends_with("podman") => {
            let fail = |why| FailureKind::Other.because(format!("cannot find Podman's socket: {why}"));
            runtime.call(["info", "--format={{.Host.RemoteSocket.Path}}"]).stdout(runtime.context, fail)?
        }
        None => DOCKER_SOCKET.into(),
    };
    Ok(address.trim().trim_start_matches("unix://").into())
}
