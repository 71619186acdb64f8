//! ssh runs detached from the terminal, so it asks for passphrases and host keys through this program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use crate::{Program, Target};

const TERMINAL: &str = "CRABBOX_ASKPASS_TERMINAL";
const CALLER: &str = "CRABBOX_ASKPASS_CALLER";
const CALLER_ENDS: Duration = Duration::from_secs(2);

/// This process's terminal, for a [`Target`].
pub fn terminal() -> Option<(OsString, u32)> {
    let name =
        [io::stdin().as_fd(), io::stderr().as_fd()].into_iter().find_map(|fd| termios::ttyname(fd, Vec::new()).ok())?;
    Some((OsString::from_vec(name.into_bytes()), std::process::id()))
}

pub(crate) fn variables(program: &Program, target: &Target) -> Vec<(&'static str, OsString)> {
    let has_own = target.variables.iter().any(|(name, _)| name == "SSH_ASKPASS_REQUIRE");
    let Some((terminal, caller)) = target.terminal.clone().filter(|_| !has_own) else { return Vec::new() };
    let ours = [("SSH_ASKPASS", program.path.clone().into()), ("SSH_ASKPASS_REQUIRE", "force".into())];
    ours.into_iter().chain([(TERMINAL, terminal), (CALLER, caller.to_string().into())]).collect()
}

/// Does the asking, if that is why this process was started.
pub fn answer(arguments: &[OsString]) -> Option<io::Result<()>> {
    let ([prompt], Some(terminal)) = (arguments, std::env::var_os(TERMINAL)) else { return None };
    Some(ask(&prompt.to_string_lossy(), &terminal))
}

fn ask(prompt: &str, terminal: &OsStr) -> io::Result<()> {
    let mut terminal =
        File::from(rustix::fs::open(terminal, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?);
    // Several boxes may be connected to at once. Where a terminal cannot be locked, their prompts overlap.
    let _ = terminal.lock();
    let caller = std::env::var(CALLER).ok().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    let has_gone = || caller.is_some_and(|caller| rustix::process::test_kill_process(caller) == Err(Errno::SRCH));
    if has_gone() {
        return end_ssh();
    }
    let kind = std::env::var("SSH_ASKPASS_PROMPT").unwrap_or_default();
    if kind == "none" {
        return writeln!(terminal, "{prompt}");
    }
    let is_secret = kind != "confirm" && !prompt.contains("(yes/no") && !prompt.contains("'yes'");
    let original = termios::tcgetattr(&terminal)?;
    let interrupt = original.special_codes[SpecialCodeIndex::VINTR];
    // Ctrl-C is read as the end of the line, so that the terminal is restored before the caller ends.
    let mut modes = original.clone();
    modes.local_modes.remove(LocalModes::ISIG);
    modes.local_modes.set(LocalModes::ECHO, !is_secret);
    modes.local_modes.insert(LocalModes::ICANON | LocalModes::ECHONL);
    modes.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
    let mut line = [0; 4096];
    let read = terminal.write_all(prompt.as_bytes()).and_then(|()| terminal.read(&mut line));
    termios::tcsetattr(&terminal, OptionalActions::Now, &original)?;
    let line = &line[..read?];
    if line.ends_with(&[interrupt]) {
        caller.map(|caller| rustix::process::kill_process(caller, Signal::INT));
        // The next prompt gets the terminal from this one, and must find that it is the shell's again.
        let signalled = Instant::now();
        while !has_gone() && signalled.elapsed() < CALLER_ENDS {
            std::thread::sleep(Duration::from_millis(10));
        }
        return end_ssh();
    }
    io::stdout().write_all(line)
}

/// Given no answer, it would ask again.
fn end_ssh() -> io::Result<()> {
    Ok(rustix::process::kill_current_process_group(Signal::TERM)?)
}
