//! A connection: a child process whose stdin and stdout reach an agent.

mod greeting;
mod pool;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crabbox_providers::Pipe;
use crabbox_tree::{Stamp, sys};
use crabbox_wire::{Cause, FAREWELL, FailureKind, Result, Terms};
use rustix::process::{Pid, Signal};

pub use self::pool::Pool;
use crate::keeper::Caller;
use crate::session::Watchdog;
use crate::{Program, Target, askpass};

/// Only a process that hangs, or that has left its stderr to a daemon, takes this long to close it.
const LAST_WORDS: Duration = Duration::from_secs(4);

pub struct Connection {
    pub to_box: File,
    pub from_box: File,
    /// The working folder, once the agent has named it.
    pub workdir: Option<OsString>,
    process: Process,
    /// What the process prints on stderr.
    lines: Receiver<String>,
    route: usize,
    is_greeted: bool,
    /// Its client may come back on another connection, so it closes without a farewell.
    pub is_lost: bool,
    ssh_config: Option<Stamp>,
    watchdog: Option<Watchdog>,
}

impl Connection {
    /// Starts connecting, and does not wait.
    pub fn start(program: &Program, target: &Target, route: usize) -> Result<Self> {
        let (words, script) = match &target.pipe {
            Pipe::Local { work_root } => {
                ([&program.agent_launcher()[..], &["serve".into(), work_root.into()]].concat(), None)
            }
            Pipe::Shell { routes, work_root, is_login, .. } => {
                (routes[route].clone(), Some(greeting::script(program, work_root, *is_login)?))
            }
        };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(target.variables.iter().cloned());
        command
            .envs(askpass::variables(program, target))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = spawn_detached(&mut command).map_err(|error| {
            let hint = match rustix::io::Errno::from_io_error(&error) {
                Some(rustix::io::Errno::MFILE) => "raise `ulimit -n`, or run fewer shards",
                _ => "check that it is installed and on PATH",
            };
            FailureKind::Unreachable.because(format!("cannot start {}: {error}", words[0].display())).hint(hint)
        })?;
        let ends = [child.stdin.take().map(OwnedFd::from), child.stdout.take().map(OwnedFd::from)];
        let [mut to_box, from_box] = ends.map(|end| File::from(end.expect("it is piped")));
        sys::widen_pipe(to_box.as_fd());
        sys::widen_pipe(from_box.as_fd());
        // If the process has ended already, its stderr says why.
        let _ = to_box.write_all(&script.unwrap_or_default());

        let ((sender, lines), stderr) = (mpsc::sync_channel(64), child.stderr.take().expect("it is piped"));
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).split(b'\n').map_while(io::Result::ok) {
                let _ = sender.try_send(crabbox_tree::Shown(line.trim_ascii()).to_string());
            }
        });
        let home = target.variable("HOME").filter(|_| matches!(target.pipe, Pipe::Shell { .. }));
        let ssh_config = home.map(|home| Stamp::take(&Path::new(home).join(".ssh/config")));
        let process = Process { child: Some(child), grace: Duration::ZERO };
        Ok(Self {
            to_box,
            from_box,
            workdir: None,
            process,
            lines,
            route,
            is_greeted: false,
            is_lost: false,
            ssh_config,
            watchdog: None,
        })
    }

    /// Waits until the agent listens.
    pub fn ready(self, program: &Program, target: &Target, caller: &mut Caller) -> Result<Self> {
        let mut connection = self.greet(program, target, caller).map_err(|failure| match failure.kind {
            FailureKind::Unreachable => failure.caused_by(Cause::Link),
            _ => failure,
        })?;
        if caller.is_here && connection.watchdog.is_none() && matches!(target.pipe, Pipe::Shell { .. }) {
            connection.watchdog = connection.to_box.try_clone().ok().and_then(Watchdog::start);
        }
        Ok(connection)
    }

    pub fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    /// What the process has said by the time it closes its stderr.
    pub fn last_words(&self) -> String {
        let deadline = Instant::now() + LAST_WORDS;
        let next = || self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let lines = std::iter::from_fn(next).take(64);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")
    }

    /// An idle agent says nothing, so anything to read is the end of the pipe.
    fn is_usable(&self) -> bool {
        sys::readable([Some(self.from_box.as_fd())], Some(Duration::ZERO)) == [false]
            && !self.ssh_config.as_ref().is_some_and(Stamp::has_changed)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_greeted && !self.is_lost {
            // A pipe that is full or closed leads to no command that could hear it.
            let _ = rustix::io::ioctl_fionbio(&self.to_box, true).map(|()| self.to_box.write(FAREWELL));
        }
    }
}

impl Target {
    fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.iter().find(|(set, _)| set == name).map(|(_, value)| value)
    }

    /// A box that has ended itself is not worth waiting for.
    pub(crate) fn is_past_ttl(&self) -> bool {
        self.terms.as_ref().and_then(Terms::left).is_some_and(|left| left.is_zero())
    }

    pub fn host(&self) -> &str {
        match &self.pipe {
            Pipe::Local { .. } => "localhost",
            Pipe::Shell { host, .. } => host,
        }
    }
}

/// Starts a process in a session of its own, where the terminal's signals do not reach it.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.current_dir("/").spawn()
}

/// Ends the process when dropped. With its pipes closed, a connected one delivers the last bytes and ends by itself.
struct Process {
    child: Option<Child>,
    grace: Duration,
}

impl Drop for Process {
    fn drop(&mut self) {
        let (Some(mut child), grace) = (self.child.take(), self.grace) else { return };
        let mut end = move || {
            std::thread::sleep(grace);
            if matches!(child.try_wait(), Ok(None)) {
                let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
                let _ = child.wait();
            }
        };
        if grace.is_zero() { end() } else { drop(std::thread::spawn(end)) }
    }
}
