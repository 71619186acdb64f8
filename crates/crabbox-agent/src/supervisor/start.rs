//! Starts the command as a shell on the box would.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crabbox_tree::Root;
use crabbox_wire::Program;

use super::Launch;

pub fn start(launch: &Launch) -> io::Result<Child> {
    let root = Root::open(Path::new(&launch.workdir)).map_err(io::Error::other)?;
    let folder = &launch.command.folder;
    // The folder is missing if it holds no synced file.
    let handle = root.cursor().make(folder.as_bytes(), |_| Ok(())).map_err(io::Error::other)?.try_clone_to_owned()?;
    rustix::process::fchdir(handle)?;
    let here = if folder.is_root() { root.path().to_owned() } else { root.path().join(folder.as_path()) };

    let spawn = |words: &[&OsStr]| spawn(launch, &here, words);
    match &launch.command.program {
        Program::Shell(source) => {
            spawn(&["bash".as_ref(), "-c".as_ref(), source]).or_else(|_| spawn(&["sh".as_ref(), "-c".as_ref(), source]))
        }
        Program::Words(words) => {
            let words: Vec<&OsStr> = words.iter().map(AsRef::as_ref).collect();
            match spawn(&words) {
                // A shell knows builtins such as `exit`, and has the words and the codes for everything else.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                    spawn(&[&["/bin/sh", "-c", r#""$@""#, "crabbox"].map(OsStr::new)[..], &words].concat())
                }
                started => started,
            }
        }
    }
}

fn spawn(launch: &Launch, here: &Path, words: &[&OsStr]) -> io::Result<Child> {
    let (program, arguments) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().process_group(0);
    command
        .envs(launch.base.iter().chain(&launch.command.variables).map(|(name, value)| (name, value)))
        .env("PWD", here);
    command.stdin(if launch.command.has_stdin { Stdio::piped() } else { Stdio::null() });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(reset_signals) };
    command.spawn()
}

/// An ignored signal stays ignored across `exec`, and `nohup` or a background job above us may have ignored some.
fn reset_signals() -> io::Result<()> {
    for signal in 1..=64 {
        // SAFETY: the default action installs no code, and a number that is no signal is just refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(())
}
