//! This process's own streams and terminal.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crabbox_tree::sys;
use crabbox_wire::{Size, Stdin, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{self, OptionalActions, Termios};

const CHUNK: usize = 128 << 10;

/// The terminal's modes while they are changed.
static ORIGINAL: Mutex<Option<Termios>> = Mutex::new(None);

/// What the command's stdin should be. It gets a terminal if one is allowed, and this process has one at both ends.
pub fn stdin_kind(allows_terminal: bool) -> Stdin {
    let stdin = io::stdin();
    let is_foreground = || termios::tcgetpgrp(&stdin) == Ok(rustix::process::getpgrp());
    if let Some(size) = size().filter(|_| allows_terminal && is_foreground()) {
        return Stdin::Terminal { size, with_stderr: io::stderr().is_terminal() };
    }
    let is_null = rustix::fs::fstat(&stdin).ok().zip(rustix::fs::stat("/dev/null").ok()).is_some_and(|(ours, null)| {
        rustix::fs::FileType::from_raw_mode(ours.st_mode).is_char_device() && ours.st_rdev == null.st_rdev
    });
    let mut polled = [PollFd::new(&stdin, PollFlags::IN)];
    let has_ended = poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents() == PollFlags::HUP;
    if is_null || has_ended { Stdin::Empty } else { Stdin::Piped }
}

/// Writes to this process's own stream. Some callers, Node among them, leave their pipes non-blocking.
pub fn write_stream(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    let ours = if stream == Stream::Stdout { rustix::stdio::stdout() } else { rustix::stdio::stderr() };
    while !bytes.is_empty() {
        match rustix::io::write(ours, bytes) {
            Err(Errno::INTR | Errno::AGAIN) => drop(poll(&mut [PollFd::new(&ours, PollFlags::OUT)], None)),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// The next bytes, which are empty at the end. They are left unread if they are no longer wanted when they come.
pub fn read_stdin(is_wanted: impl Fn() -> bool) -> Option<Vec<u8>> {
    // A background job must not be stopped for a read that its command may never have made.
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGTTIN, libc::SIG_IGN) };
    let stdin = io::stdin();
    loop {
        sys::readable([Some(stdin.as_fd())], None);
        let mut bytes = is_wanted().then(|| Vec::with_capacity(CHUNK))?;
        match rustix::io::read(&stdin, rustix::buffer::spare_capacity(&mut bytes)) {
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(Errno::IO) if stdin.is_terminal() => thread::sleep(Duration::from_millis(200)),
            _ => return Some(bytes),
        }
    }
}

pub fn size() -> Option<Size> {
    termios::tcgetwinsize(io::stdout()).ok().map(|size| Size { rows: size.ws_row, columns: size.ws_col })
}

pub fn on_resize(resized: impl Fn(Size) + Send + 'static) {
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([libc::SIGWINCH]) {
        thread::spawn(move || signals.forever().filter_map(|_| size()).for_each(resized));
    }
}

/// While this exists, keys go to the command as they are typed.
pub struct RawMode;

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let mut modes = termios::tcgetattr(io::stdin())?;
        *sys::locked(&ORIGINAL) = Some(modes.clone());
        modes.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        Ok(Self)
    }

    pub fn leave() {
        if let Some(modes) = sys::locked(&ORIGINAL).take() {
            // If this fails, the terminal has gone.
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &modes);
        }
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        Self::leave();
    }
}
