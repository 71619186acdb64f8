//! The images and build cache of the box's Docker engine.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crabbox_wire::{Cache, CacheUse, FailureKind, Result, Variables};

const ASKING: Duration = Duration::from_secs(20);
const PRUNING: Duration = Duration::from_secs(30 * 60);
const ABSENT: &str = "docker is not installed";

pub fn describe(variables: &Variables) -> CacheUse {
    noted(match ask(variables, &["system", "df", "--format", "{{.Type}} {{.Size}}"], ASKING) {
        Ok(Some(sizes)) => sizes.lines().collect::<Vec<_>>().join(", "),
        Ok(None) => ABSENT.into(),
        Err(failure) => failure.message,
    })
}

/// Containers and volumes hold data that nothing can make again, so they stay.
pub fn prune(variables: &Variables) -> Result<CacheUse> {
    for store in ["image", "builder"] {
        if ask(variables, &[store, "prune", "--all", "--force"], PRUNING)?.is_none() {
            return Ok(noted(ABSENT.into()));
        }
    }
    Ok(noted("unused images and the build cache".into()))
}

fn noted(note: String) -> CacheUse {
    CacheUse { cache: Cache::Docker, path: None, bytes: None, note: Some(note) }
}

/// None if there is no `docker`.
fn ask(variables: &Variables, words: &[&str], patience: Duration) -> Result<Option<String>> {
    let failed = |why: &str| FailureKind::Remote.because(format!("`docker {}` failed: {why}", words[..2].join(" ")));
    let mut command = Command::new("docker");
    command.args(words).env_clear().envs(variables.iter().cloned());
    let child = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        child => child.map_err(|error| failed(&error.to_string()))?,
    };
    let (pid, (sender, ended)) = (rustix::process::Pid::from_child(&child), mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    match ended.recv_timeout(patience) {
        Ok(Ok(output)) if output.status.success() => Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned())),
        Ok(Ok(output)) => Err(failed(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default())),
        Ok(Err(error)) => Err(failed(&error.to_string())),
        Err(_) => {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            Err(failed("the engine gave no answer"))
        }
    }
}
