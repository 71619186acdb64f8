//! A pseudo-terminal, with the test at the keyboard.

use std::fs::File;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::{Checkout, Running};

/// It starts with 24 rows of 80 columns.
pub struct Terminal(File);

impl Default for Terminal {
    fn default() -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).expect("open a pty");
        pty::unlockpt(&master).expect("unlock the pty");
        let terminal = Self(master.into());
        terminal.resize(24, 80);
        terminal
    }
}

impl Terminal {
    /// Runs a local script in the foreground. What it is sent is typed, and the screen counts as its stdout.
    pub fn spawn_sh(&self, checkout: &Checkout, script: &str) -> Running {
        let name = pty::ptsname(&self.0, Vec::new()).expect("name the pty");
        let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
        let (slave, copy) =
            (File::from(slave.expect("open the pty")), |end: &File| end.try_clone().expect("copy an end"));
        let mut command = checkout.with_env("TERM", "xterm").command("setsid", &["--ctty", "sh", "-c", script]);
        let child = command.stdin(copy(&slave)).stdout(copy(&slave)).stderr(slave).spawn().expect("start setsid");
        Running::of(child, script.into(), copy(&self.0), copy(&self.0), std::io::empty())
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.0, size).expect("resize the pty");
    }

    /// Its settings, to compare with those at another time.
    pub fn modes(&self) -> String {
        format!("{:?}", termios::tcgetattr(&self.0).expect("read the pty's modes"))
    }
}
