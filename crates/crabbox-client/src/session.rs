//! Makes this process stand in for a command on the box: its streams, its signals and its exit code.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Input, Output, Result, STDIN_WINDOW, Stream, frame};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::Interrupts;

const CHUNK: usize = 128 << 10;
/// After a second Ctrl-C the box kills at once. If even that brings no answer, the link is not worth waiting for.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// How a command ended.
#[derive(Clone, Copy)]
pub struct Exit {
    pub code: u8,
    /// What it last wrote where stderr goes did not end its line.
    pub left_line_open: bool,
}

/// The way to the command. Once it is closed, nothing more is sent.
#[derive(Clone)]
struct Inlet(Arc<Mutex<Option<File>>>);

impl Inlet {
    fn send(&self, input: &Input) -> bool {
        let mut pipe = sys::locked(&self.0);
        pipe.take_if(|pipe| frame::write(pipe, input).is_err() || matches!(input, Input::Finish));
        pipe.is_some()
    }
}

/// Whether stdin may still yield anything.
pub fn has_stdin() -> bool {
    let stdin = io::stdin();
    let is_null = rustix::fs::fstat(&stdin).ok().zip(rustix::fs::stat("/dev/null").ok()).is_some_and(|(ours, null)| {
        rustix::fs::FileType::from_raw_mode(ours.st_mode).is_char_device() && ours.st_rdev == null.st_rdev
    });
    let mut polled = [PollFd::new(&stdin, PollFlags::IN)];
    let has_ended = poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents() == PollFlags::HUP;
    !is_null && !has_ended
}

pub fn relay(to_command: File, from_command: &mut File, has_stdin: bool, interrupts: &Interrupts) -> Result<Exit> {
    let inlet = Inlet(Arc::new(Mutex::new(Some(to_command))));
    let (credit, credits) = mpsc::channel();
    if has_stdin {
        let inlet = inlet.clone();
        thread::spawn(move || forward_stdin(&inlet, &credits));
    }
    let (signaller, mut signals) = (inlet.clone(), 0);
    interrupts.listen(move |signal| {
        signals += 1;
        let inlet = signaller.clone();
        thread::spawn(move || inlet.send(&Input::Signal(signal)));
        if signals == 2 {
            thread::spawn(move || {
                thread::sleep(LAST_CHANCE);
                std::process::exit(128 + signal)
            });
        }
    });

    let (stdout, stderr) = (io::stdout(), io::stderr());
    let (mut streams, mut write_error) = ([Some(stdout.as_fd()), Some(stderr.as_fd())], None);
    let (shares_terminal, mut left_line_open) = (stdout.is_terminal() && stderr.is_terminal(), false);
    let code = loop {
        match frame::read(from_command) {
            Ok(Output::Data(stream, bytes)) => {
                if stream == Stream::Stderr || shares_terminal {
                    left_line_open = !bytes.ends_with(b"\n");
                }
                if let Some(Err(error)) = streams[stream as usize].map(|ours| write_all(ours, &bytes)) {
                    streams[stream as usize] = None;
                    inlet.send(&Input::Close(stream));
                    write_error = write_error.or((error.kind() != ErrorKind::BrokenPipe).then_some((stream, error)));
                }
            }
            Ok(Output::Taken(bytes)) => drop(credit.send(bytes)),
            Ok(Output::Exit(code)) => break Some(code),
            Err(_) => break None,
        }
    };
    inlet.send(&Input::Finish);
    match (code, write_error) {
        (None, _) => Err(FailureKind::Remote
            .because("lost the box while the command ran; its outcome is unknown")
            .hint("check what it did before you run it again")),
        (_, Some((stream, error))) => {
            let name = if stream == Stream::Stdout { "stdout" } else { "stderr" };
            Err(FailureKind::Usage.because(format!("cannot write the command's {name}: {error}")))
        }
        (Some(code), None) => Ok(Exit { code, left_line_open }),
    }
}

fn forward_stdin(inlet: &Inlet, credits: &Receiver<usize>) -> Option<()> {
    // A background job must not be stopped for a read that its command may never have made.
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGTTIN, libc::SIG_IGN) };
    let (stdin, mut buffer, mut on_its_way) = (io::stdin(), vec![0; CHUNK], 0);
    loop {
        while on_its_way >= STDIN_WINDOW {
            on_its_way -= credits.recv().ok()?.min(on_its_way);
        }
        sys::readable([Some(stdin.as_fd())], None);
        let read = match rustix::io::read(&stdin, &mut buffer[..]) {
            Err(Errno::INTR | Errno::AGAIN) => continue,
            Err(Errno::IO) if rustix::termios::isatty(&stdin) => {
                thread::sleep(Duration::from_millis(200));
                continue;
            }
            read => read.unwrap_or(0),
        };
        on_its_way += read;
        (inlet.send(&Input::Stdin(buffer[..read].to_vec())) && read > 0).then_some(())?;
    }
}

/// Some callers, Node among them, leave their pipes non-blocking.
fn write_all(stream: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(stream, bytes) {
            Err(Errno::INTR | Errno::AGAIN) => drop(poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
