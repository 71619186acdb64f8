//! Following runs for the coordinator, and through it.

use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crabbox_api::{Event, RunState};
use crabbox_broker::Following;
use crabbox_config::keys;
use crabbox_wire::{FailureKind, Result, RunId, Stream};

use super::{Remote, access};
use crate::app::App;
use crate::commands::describe_event;
use crate::output;

/// How long a run of this machine's gets to reach the coordinator.
const ARRIVAL: Duration = Duration::from_secs(30);

/// Shows a run's events from the coordinator, and returns its exit code. None if the coordinator has no such run.
pub fn attach(
    app: App,
    run: RunId,
    after: u64,
    poll: Duration,
    show: fn(Stream, &[u8]) -> io::Result<()>,
) -> Result<Option<u8>> {
    let (grace, remote, started) = (app.config.get(&keys::RUN_LINK_GRACE), Remote::of(app)?, Instant::now());
    let mut id = run.to_string();
    loop {
        let on_the_way = remote.id_on_the_way(&run.to_string());
        id = on_the_way.clone().unwrap_or(id);
        match remote.run(&id)? {
            Some(_) => break,
            None if on_the_way.is_some() && started.elapsed() < ARRIVAL => {
                std::thread::sleep(Duration::from_millis(100))
            }
            None => return Ok(None),
        }
    }
    // A line of ours must not start in the middle of one of the command's.
    let mut is_line_open = false;
    let mut sink = |event: &Event| {
        let stream = match event.kind.as_str() {
            "stdout" => Stream::Stdout,
            "stderr" => Stream::Stderr,
            _ => {
                let start = if std::mem::take(&mut is_line_open) { "\n" } else { "" };
                return output::say(format_args!("{start}{}", describe_event(event)));
            }
        };
        if stream == Stream::Stderr {
            is_line_open = !event.data.ends_with('\n');
        }
        let _ = show(stream, event.data.as_bytes());
    };
    let on_outage = &|error: &crabbox_broker::Error| output::warn(format_args!("{error}; trying again"));
    let ended =
        Following { client: &remote.client, run: &id, after, poll, grace, sink: &mut sink, on_outage }.to_the_end()?;
    match (ended.exit_code, ended.state) {
        (Some(code), _) => Ok(Some(code)),
        (None, RunState::Succeeded) => Ok(Some(0)),
        (None, _) => {
            Err(FailureKind::Remote.because(super::shown(&format!("{id} ended with no exit code: {}", ended.phase))))
        }
    }
}

/// Leaves a process that waits for a detached run. It keeps the lease alive, and tells the coordinator of the end.
pub fn follow_detached(app: &App, run: RunId) {
    if !access::is_set(&app.config) {
        return;
    }
    if !app.around.allows_daemons().unwrap_or(false) {
        return output::warn(format_args!(
            "with CRABBOX_NO_KEEPER, the coordinator takes the lease for idle until `crabbox attach {run}`"
        ));
    }
    let mut command = Command::new(&app.around.program.path);
    command.arg("__follower").arg(&app.around.here).arg(run.to_string());
    let started =
        crabbox_client::spawn_detached(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
    started.err().inspect(|error| output::warn(format_args!("nothing will keep the lease alive for {run}: {error}")));
}
