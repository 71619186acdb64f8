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
        let (inlet, mut pipe, (dismiss, dismissed)) = (inlet.clone(), to_box.try_clone().ok(), mpsc::channel());
        let mut watchdog = pipe.take_if(|_| !is_kept).and_then(spawn);
        let thread = thread::spawn(move || {
            let lasts = |span| dismissed.recv_timeout(span) == Err(RecvTimeoutError::Timeout);
            if lasts(BRIEF) {
                watchdog = watchdog.or_else(|| spawn(pipe?));
                while lasts(HEARTBEAT) {
                    inlet.confirm();
                }
            }
            if let Some(mut watchdog) = watchdog {
                let _ = watchdog.stdin.take().map(|mut stdin| stdin.write_all(b"\n"));
                thread::spawn(move || watchdog.wait());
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

/// A shell that writes the farewell if its stdin ends without a line.
fn spawn(pipe: File) -> Option<Child> {
    let farewell: String = FAREWELL.iter().map(|byte| format!("\\{byte:03o}")).collect();
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(format!("read line || printf '{farewell}'")).env_clear();
    spawn_detached(command.stdin(Stdio::piped()).stdout(pipe).stderr(Stdio::null())).ok()
}
