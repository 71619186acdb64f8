//! Runs another program on a provider's behalf, such as `kubectl`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crabbox_config::format_duration;
use crabbox_tree::Shown;
use crabbox_wire::{Cause, Failure, FailureKind, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::Context;

/// For a call that only talks to a server.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// After this long, what the program prints is progress that the user will want to see.
const SLOW: Duration = Duration::from_secs(3);
/// A request that is cut off may still take effect after the release has looked, so a quick one runs to its end.
const SETTLING: Duration = Duration::from_secs(1);
/// How long a program gets to undo its work after it was told to stop.
const GRACE: Duration = Duration::from_secs(5);
const MAX_OUTPUT: u64 = 64 << 20;
const LAST_LINES: usize = 5;

pub struct Call<'a> {
    pub words: Vec<String>,
    pub input: &'a [u8],
    pub folder: &'a Path,
    pub variables: &'a [(&'a str, &'a str)],
    /// How long it may take if it makes or removes a box. Its progress is then shown.
    pub long: Option<Duration>,
}

pub struct Answer {
    pub stdout: String,
    /// Its last words, if it failed.
    pub complaint: Option<String>,
}

impl Call<'_> {
    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, input: &[], folder: Path::new("/"), variables: &[], long: None }
    }

    /// An error means that the program gave no answer.
    pub fn answer(&self, context: Context) -> Result<Answer> {
        let name = &self.words[0];
        let cannot = |error: io::Error| FailureKind::Other.because(format!("cannot run {name}: {error}"));
        context.pause(Duration::ZERO)?;
        // Files, because a daemon that the program leaves behind would hold a pipe open.
        let file = || tempfile::tempfile().map_err(cannot);
        let (stdout, stderr) = (file()?, file()?);
        let mut child = self.spawn(context, &find(context, name)?, &stdout, &stderr).map_err(cannot)?;
        let (started, patience, mut shown) = (Instant::now(), self.long.unwrap_or(PATIENCE), 0);
        let status = loop {
            if let Some(status) = child.try_wait().map_err(cannot)? {
                break status;
            }
            let waited = started.elapsed();
            if self.long.is_some() && waited > SLOW {
                shown += show_lines(context, &read_from(&stderr, shown));
            }
            let late = || Failure::of_link(format!("{name} gave no answer in {}", format_duration(patience)));
            std::thread::sleep((waited / 50).clamp(Duration::from_millis(2), Duration::from_millis(100)));
            let paused = if waited > SETTLING { context.pause(Duration::ZERO) } else { Ok(()) };
            let goes_on = if waited > patience { Err(late().caused_by(Cause::Timeout)) } else { paused };
            goes_on.inspect_err(|_| end(&mut child))?;
        };
        let complaint = || last_lines(&read_from(&stderr, 0)).unwrap_or_else(|| format!("it ended with {status}"));
        let stdout = String::from_utf8_lossy(&read_from(&stdout, 0)).into_owned();
        Ok(Answer { stdout, complaint: (!status.success()).then(complaint) })
    }

    /// What it printed, or the failure that its last words stand for.
    pub fn stdout(&self, context: Context, fail: impl FnOnce(String) -> Failure) -> Result<String> {
        let Answer { stdout, complaint } = self.answer(context)?;
        complaint.map_or(Ok(stdout), |complaint| Err(fail(complaint)))
    }

    fn spawn(&self, context: Context, program: &Path, stdout: &File, stderr: &File) -> io::Result<Child> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(self.input).and_then(|()| io::Seek::rewind(&mut stdin))?;
        let mut command = Command::new(program);
        command.args(&self.words[1..]).env_clear().envs(context.variables).envs(self.variables.iter().copied());
        command.current_dir(self.folder).stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        // In a session of its own, a release is safe from a second Ctrl-C.
        // SAFETY: `setsid` is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        command.spawn()
    }
}

/// The program as the user's shell would find it.
pub fn find(context: Context, name: &str) -> Result<PathBuf> {
    let path = context.variables.get(OsStr::new("PATH")).map_or("/usr/bin:/bin".as_ref(), |path| path.as_os_str());
    let mut places = match name.contains('/') {
        true => vec![context.places.resolve(name, context.root)],
        false => std::env::split_paths(path).map(|folder| context.root.join(folder).join(name)).collect(),
    };
    places.retain(|place| place.metadata().is_ok_and(|data| data.is_file() && data.permissions().mode() & 0o111 != 0));
    places.into_iter().next().ok_or_else(|| {
        let hint = match name.contains(' ') {
            true => "write a command as a list, one word to an element: [program, argument]",
            false => "check that it is installed, executable and on PATH",
        };
        FailureKind::Credentials.because(format!("cannot find the program {name:?}")).hint(hint)
    })
}

fn end(child: &mut Child) {
    let (group, asked) = (Pid::from_child(child), Instant::now());
    let _ = kill_process_group(group, Signal::TERM);
    while matches!(child.try_wait(), Ok(None)) {
        if asked.elapsed() > GRACE {
            let _ = kill_process_group(group, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn read_from(file: &File, offset: u64) -> Vec<u8> {
    let length = file.metadata().map_or(0, |data| data.len()).saturating_sub(offset).min(MAX_OUTPUT);
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes).unwrap_or_default()
}

/// Returns how many bytes the whole lines had.
fn show_lines(context: Context, bytes: &[u8]) -> u64 {
    let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    lines(&bytes[..whole]).for_each(|line| (context.announce)(&line));
    whole as u64
}

fn last_lines(bytes: &[u8]) -> Option<String> {
    let mut lines = Vec::from_iter(lines(bytes).filter(|line| !is_log(line)).rev().take(LAST_LINES));
    lines.reverse();
    (!lines.is_empty()).then(|| lines.join("; "))
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = String> {
    let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    lines.map(|line| Shown(&line[..line.len().min(2000)]).to_string())
}

/// kubectl logs each retry, as `E0102 15:04:05 ...`, before it says what went wrong.
fn is_log(line: &str) -> bool {
    matches!(line.as_bytes(), [b'E' | b'W', b'0' | b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9', b' ', ..])
}
