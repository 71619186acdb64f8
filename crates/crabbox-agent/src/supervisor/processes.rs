//! Finding and ending the processes of one run. Without `/proc`, only the command's own group can be reached.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::life::Event;

/// A process that belongs to another user, or hangs in the kernel, is given up on after this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// Leaves the parent's session, and becomes the parent of every orphan below.
pub fn take_charge() {
    let _ = process::setsid();
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
    // SAFETY: the default action installs no code. An inherited `SIG_IGN` would discard exit codes.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

pub fn reap(leader: Option<Pid>, events: &Sender<Event>) {
    loop {
        match process::wait(WaitOptions::UNTRACED) {
            // Ctrl-Z: no shell is here to continue the command later.
            Ok(Some((pid, status))) if status.stopping_signal() == Some(libc::SIGTSTP) && Some(pid) == leader => {
                signal_group(pid, Signal::CONT);
            }
            Ok(Some((pid, status))) if Some(pid) == leader && !status.stopped() => {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                let _ = events.send(Event::Exited(code.unwrap_or(-1) as u8));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return drop(events.send(Event::Childless)),
        }
    }
}

pub fn signal_group(leader: Pid, signal: Signal) {
    let _ = process::kill_process_group(leader, signal);
    // A stopped process acts on nothing until it is continued.
    let _ = process::kill_process_group(leader, Signal::CONT);
}

pub fn signal_children(signal: Signal) {
    let us = std::process::id();
    signal_where(signal, |process| process.parent == us);
}

/// Kills our children until there are none. Each one's own children become ours as it dies.
pub fn kill_all(leader: Pid) {
    let us = std::process::id();
    if process::getsid(Some(leader)).is_ok_and(|session| session == process::getpid()) || cfg!(not(target_os = "linux"))
    {
        signal_group(leader, Signal::KILL);
    }
    kill_where(|process| process.parent == us || (process.session == us && process.id != us));
}

/// Kills what is left of the session of a supervisor that has died.
pub fn kill_session(supervisor: u32) {
    kill_where(|process| process.session == supervisor && process.id != supervisor);
}

pub fn descendants() -> Vec<u32> {
    let (mut others, mut ours, mut next) = (all().collect::<Vec<_>>(), vec![std::process::id()], 0);
    while let Some(&parent) = ours.get(next) {
        ours.extend(others.extract_if(.., |process| process.parent == parent).map(|process| process.id));
        next += 1;
    }
    ours.split_off(1)
}

struct Process {
    id: u32,
    parent: u32,
    session: u32,
}

fn kill_where(doomed: impl Fn(&Process) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while signal_where(Signal::KILL, &doomed) > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn signal_where(signal: Signal, chosen: impl Fn(&Process) -> bool) -> usize {
    let chosen = all().filter(chosen);
    chosen.filter_map(|process| process::kill_process(Pid::from_raw(process.id as i32)?, signal).ok()).count()
}

fn all() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| describe(entry.file_name().to_str()?.parse().ok()?))
}

fn describe(id: u32) -> Option<Process> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // The name comes first, and may hold anything.
    let after_name = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let [state, parent, _group, session] = *after_name.split_whitespace().collect::<Vec<_>>().first_chunk()?;
    (state != "Z").then_some(Process { id, parent: parent.parse().ok()?, session: session.parse().ok()? })
}
