//! A pseudo-terminal for the command. The supervisor leads its session, so the command's exit hangs nobody up.

use std::fs::File;
use std::io;

use crabbox_wire::Size;
use rustix::fs::{Mode, OFlags};
use rustix::process;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};

pub struct Terminal {
    pub master: File,
    /// The command's process group, once it has started.
    pub leader: Option<process::Pid>,
}

impl Terminal {
    /// Returns the command's end too.
    pub fn open(size: Size) -> io::Result<(Self, File)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        process::ioctl_tiocsctty(&slave)?;
        let mut modes = termios::tcgetattr(&slave)?;
        modes.input_modes.insert(InputModes::IUTF8);
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let terminal = Self { master: master.into(), leader: None };
        terminal.resize(size);
        Ok((terminal, slave.into()))
    }

    pub fn resize(&self, size: Size) {
        let _ = termios::tcsetwinsize(
            &self.master,
            Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 },
        );
    }

    /// Whether these keys hold a Ctrl-C that is meant to end the command. At a prompt, in an editor, or in a shell's
    /// own job it means something else.
    pub fn is_interrupted_by(&self, keys: &[u8]) -> bool {
        let is_pressed = |modes: termios::Termios| {
            modes.local_modes.contains(LocalModes::ISIG) && keys.contains(&modes.special_codes[SpecialCodeIndex::VINTR])
        };
        termios::tcgetattr(&self.master).is_ok_and(is_pressed) && !self.is_interactive()
    }

    pub fn is_interactive(&self) -> bool {
        termios::tcgetpgrp(&self.master).ok() != self.leader
            || termios::tcgetattr(&self.master).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
    }
}
