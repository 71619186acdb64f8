//! A started program.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::Outcome;
use crate::wait::{PATIENCE, holds_within};

/// A program with an open stdin, whose output is being collected. It is killed on drop.
pub struct Running {
    child: Child,
    line: String,
    stdin: Option<Box<dyn Write + Send + Sync>>,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    /// Starts `command` as a shell starts a job: in a process group of its own.
    pub fn start(mut command: Command) -> Self {
        let line = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        // SAFETY: `signal` is async-signal-safe.
        unsafe { command.pre_exec(heed_the_keyboard) };
        let mut child = command.spawn().unwrap_or_else(|error| panic!("start {line}: {error}"));
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three are piped");
        Self::of(child, line, stdin, stdout, stderr)
    }

    pub(crate) fn of(
        child: Child,
        line: String,
        stdin: impl Write + Send + Sync + 'static,
        stdout: impl Read + Send + 'static,
        stderr: impl Read + Send + 'static,
    ) -> Self {
        Self { child, line, stdin: Some(Box::new(stdin)), stdout: Capture::of(stdout), stderr: Capture::of(stderr) }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("stdin is open").write_all(bytes.as_ref()).expect("write to stdin");
    }

    /// Waits until `text` has appeared on stdout or stderr.
    #[track_caller]
    pub fn await_output(&self, text: &str) {
        self.await_repeats(text, 1);
    }

    #[track_caller]
    pub fn await_repeats(&self, text: &str, times: usize) {
        let printed = || [&self.stdout, &self.stderr].iter().any(|stream| stream.text().matches(text).count() >= times);
        holds_within(PATIENCE, || self.streams_closed() || printed());
        assert!(printed(), "{text:?} was not printed {times} times by {:?}", self.so_far(None));
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("poll the child").is_some()
    }

    /// Presses Ctrl-C, which a terminal sends to the whole group.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).expect("signal the job");
    }

    /// Sends SIGKILL to this one process.
    pub fn kill(self) {
        drop(self);
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.stdin = None;
        self.wait()
    }

    /// Waits, with stdin still open, until the program has exited and nothing holds its output open.
    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_within(PATIENCE)
    }

    #[track_caller]
    pub fn wait_within(mut self, patience: Duration) -> Outcome {
        let ended = holds_within(patience, || self.has_exited() && self.streams_closed());
        let status = self.child.try_wait().expect("poll the child");
        let outcome = self.so_far(status.and_then(|status| status.code().or(status.signal().map(|signal| -signal))));
        assert!(ended, "gave up waiting for {outcome:?}");
        outcome
    }

    fn streams_closed(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    fn so_far(&self, code: Option<i32>) -> Outcome {
        let bytes = self.stdout.bytes();
        let stdout = String::from_utf8_lossy(&bytes).into_owned();
        Outcome { code, bytes, stdout, stderr: self.stderr.text(), line: self.line.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Tests that a script starts in the background inherit these signals as ignored.
fn heed_the_keyboard() -> std::io::Result<()> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action installs no code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(len @ 1..) = stream.read(&mut buffer) {
                sink.lock().expect("appending does not panic").extend_from_slice(&buffer[..len]);
            }
        });
        Self { bytes, reader }
    }

    fn bytes(&self) -> Vec<u8> {
        self.bytes.lock().expect("appending does not panic").clone()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}
