//! Shows the box that this client is alive, and tells it if the client is killed. Otherwise that would look like a
//! lost link, and the command would run on until the grace is over.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crabbox_wire::{FAREWELL, HEARTBEAT};

use super::inlet::Inlet;
use crate::connect::spawn_detached;

/// A keeper says farewell too, so with one a command that ends this soon is spared the extra process.
const BRIEF: Duration = Duration::from_millis(10);

pub struct Minder {
    dismiss: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Minder {
    pub fn start(inlet: &Arc<Inlet>, to_box: &File, is_kept: bool) -> Self {
        let (inlet, pipe, (dismiss, dismissed)) =
            (inlet.clone(), is_kept.then(|| to_box.try_clone().ok()).flatten(), mpsc::channel());
        let thread = thread::spawn(move || {
            let lasts = |span| dismissed.recv_timeout(span) == Err(RecvTimeoutError::Timeout);
            if lasts(BRIEF) {
                let _watchdog = pipe.and_then(Watchdog::start);
                while lasts(HEARTBEAT) {
                    inlet.confirm();
                }
            }
        });
        Self { dismiss, thread: Some(thread) }
    }
}

impl Drop for Minder {
    fn drop(&mut self) {
        let _ = self.dismiss.send(());
        // The watchdog must be dismissed before this process can exit.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A shell that writes the farewell on a pipe if this process ends before dropping it.
pub struct Watchdog(Option<Child>);

impl Watchdog {
    pub fn start(pipe: File) -> Option<Self> {
        let farewell: String = FAREWELL.iter().map(|byte| format!("\\{byte:03o}")).collect();
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(format!("read line || printf '{farewell}'")).env_clear();
        let shell = spawn_detached(command.stdin(Stdio::piped()).stdout(pipe).stderr(Stdio::null()));
        shell.ok().map(|shell| Self(Some(shell)))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(mut shell) = self.0.take() {
            let _ = shell.stdin.take().map(|mut stdin| stdin.write_all(b"\n"));
            thread::spawn(move || shell.wait());
        }
    }
}
