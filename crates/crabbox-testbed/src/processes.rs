//! Finding the processes that came from one testbed.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Keeper,
    Ssh,
    Agent,
    Supervisor,
    /// The CLI, a user's command, or anything else.
    Other,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub args: Vec<String>,
}

impl Process {
    /// The live processes whose `HOME` lies under `root`. That survives daemonizing, which ancestry does not.
    pub(crate) fn with_home_under(root: &Path) -> Vec<Self> {
        let marker = [b"HOME=", root.as_os_str().as_bytes(), b"/"].concat();
        let read = |pid: i32| {
            let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
            environment.split(|&byte| byte == 0).find(|variable| variable.starts_with(&marker))?;
            let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
            Some(Self { pid, args: String::from_utf8_lossy(&line).split_terminator('\0').map(Into::into).collect() })
        };
        let entries = fs::read_dir("/proc").expect("list /proc").flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(read).collect()
    }

    pub fn role(&self) -> Role {
        match self.args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [_, "__keeper", ..] => Role::Keeper,
            [_, "serve", ..] | [_, "__agent", "serve", ..] => Role::Agent,
            [_, "supervise", ..] | [_, "__agent", "supervise", ..] => Role::Supervisor,
            [program, ..] if program.ends_with("/ssh") => Role::Ssh,
            _ => Role::Other,
        }
    }

    /// Does nothing to a process that has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_raw(self.pid).expect("a listed pid is positive"), signal);
    }

    /// A file of this process under `/proc`, or nothing once it has gone.
    pub fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid)).unwrap_or_default()
    }

    /// The processor time that it has used, in hundredths of a second.
    pub fn cpu_ticks(&self) -> u64 {
        let stat = self.proc_file("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        after_name.split_whitespace().skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
    }

    /// Whether it may still hold files open: a zombie does, until its last thread has gone.
    pub fn is_alive(&self) -> bool {
        let status = self.proc_file("status");
        let reaped_or_waiting = status.is_empty() || status.contains("State:\tZ") && status.contains("Threads:\t1\n");
        !reaped_or_waiting
    }
}
