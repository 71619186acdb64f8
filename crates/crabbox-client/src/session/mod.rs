//! Makes this process stand in for a command on the box: its streams, its signals and its exit code, across lost links.

mod forward;
mod inlet;
mod local;
mod watchdog;

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use crabbox_agent::tunnel::Tunnels;
use crabbox_wire::frame::{self, Impatient};
use crabbox_wire::{Cause, Ending, Failure, FailureKind, Input, Output, Result, SILENCE, Stdin, Stream, Viewer};

pub use self::forward::Forwards;
use self::inlet::Inlet;
use self::local::RawMode;
pub use self::local::{stdin_kind, write_stream};
use self::watchdog::Minder;
pub(crate) use self::watchdog::Watchdog;
use crate::Interrupts;

/// After a second Ctrl-C the box kills at once. If even that brings no answer, the link is not worth waiting for.
const LAST_CHANCE: Duration = Duration::from_secs(3);
const RESTORE_EVERY: Duration = Duration::from_secs(3);
/// Well within how far the box lets a command run ahead.
const CONFIRM_EVERY: u64 = 512 << 10;

/// A run to follow, and where its output goes.
pub struct Follow<'a> {
    pub viewer: Viewer,
    pub stdin: Stdin,
    /// Takes the place of this process's own stdin, and ends when its sender is dropped.
    pub feed: Option<Receiver<Vec<u8>>>,
    /// How long to keep reconnecting.
    pub grace: Duration,
    pub forwards: &'a Forwards,
    pub interrupts: &'a Interrupts,
    /// An error closes that stream on the box.
    pub sink: &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>,
    pub notify: &'a mut dyn FnMut(Notice),
    /// Called now and then while the box cannot be reached. `NotFound` says that it will not come back.
    pub restore: &'a dyn Fn() -> Result<bool>,
}

#[derive(Clone, Copy, Debug)]
pub enum Notice {
    LinkLost,
    Reconnected,
    /// The box has dropped this many bytes of output.
    Skipped(u64),
}

/// How a command ended.
#[derive(Clone, Copy)]
pub struct Exit {
    pub code: u8,
    /// What it last wrote where stderr goes did not end its line.
    pub left_line_open: bool,
    pub ending: Ending,
}

/// The pipe to a run's supervisor.
pub(crate) trait Link {
    fn pipe(&self) -> &[File; 2];

    /// The pipe is a keeper's. Otherwise it has a watchdog already.
    fn is_kept(&self) -> bool;

    /// The pipe leads straight to a process on this machine, so it cannot be lost.
    fn is_direct(&self) -> bool;

    fn reconnect(&mut self, viewer: Viewer, interrupts: &Interrupts) -> Result<()>;
}

struct Session<'a> {
    follow: Follow<'a>,
    inlet: Arc<Inlet>,
    closed: [bool; 2],
    left_line_open: bool,
    ending: Ending,
    write_error: Option<(Stream, io::Error)>,
}

pub(crate) fn follow(link: &mut impl Link, mut follow: Follow) -> Result<Exit> {
    let inlet = Inlet::new(follow.stdin, follow.feed.take());
    let mut session = Session {
        follow,
        inlet,
        closed: [false; 2],
        left_line_open: false,
        ending: Ending::default(),
        write_error: None,
    };
    let code = loop {
        match session.relay(link) {
            Ok(code) => break code,
            Err(_) if link.is_direct() => return Err(unknown("lost the command's supervisor")),
            Err(_) => session.reconnect(link)?,
        }
    };
    match session.write_error {
        Some((stream, error)) => {
            let name = if stream == Stream::Stdout { "stdout" } else { "stderr" };
            Err(FailureKind::Usage.because(format!("cannot write the command's {name}: {error}")))
        }
        None => Ok(Exit { code, left_line_open: session.left_line_open, ending: session.ending }),
    }
}

impl Session<'_> {
    /// Follows the run for as long as this pipe lasts.
    fn relay(&mut self, link: &impl Link) -> io::Result<u8> {
        let [to_box, from_box] = link.pipe();
        let _raw =
            matches!(self.follow.stdin, Stdin::Terminal { .. }).then(RawMode::enter).transpose().unwrap_or_default();
        let _open = self.inlet.open(to_box.try_clone()?, self.follow.viewer.seen);
        let _minder = (!link.is_direct()).then(|| Minder::start(&self.inlet, to_box, link.is_kept()));
        let inlet = self.inlet.clone();
        let tunnels = Arc::new(Tunnels::new(move |id, packet| inlet.send(&Input::Tunnel(id, packet))));
        self.follow.forwards.lead_to(&tunnels);
        self.pass_on_signals();

        let shares_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
        let mut from_box = Impatient(from_box, (!link.is_direct()).then_some(SILENCE));
        let mut frames = frame::Reader::default();
        loop {
            match frames.read(&mut from_box)? {
                Output::Data(stream, bytes) => {
                    if stream == Stream::Stderr || shares_terminal {
                        self.left_line_open = !bytes.ends_with(b"\n");
                    }
                    self.deliver(stream, bytes);
                    self.advance(self.follow.viewer.seen + bytes.len() as u64);
                }
                Output::Skipped(offset) => {
                    (self.follow.notify)(Notice::Skipped(offset.saturating_sub(self.follow.viewer.seen)));
                    self.advance(offset);
                }
                Output::Taken(offset) => self.inlet.taken(offset),
                // The box must not reach this machine's ports.
                Output::Tunnel(_, crabbox_wire::Packet::Open(_)) => {}
                Output::Tunnel(id, packet) => tunnels.receive(id, packet),
                Output::Ending(ending) => self.ending = ending,
                Output::Exit(code) => {
                    self.inlet.send(&Input::Finish);
                    // A command that was cut short has not succeeded, however well it took that.
                    return Ok(if self.ending.has_expired { FailureKind::Unreachable as u8 } else { code });
                }
            }
        }
    }

    fn deliver(&mut self, stream: Stream, bytes: &[u8]) {
        let is_closed = &mut self.closed[stream as usize];
        if !*is_closed && let Err(error) = (self.follow.sink)(stream, bytes) {
            *is_closed = true;
            self.write_error =
                self.write_error.take().or((error.kind() != ErrorKind::BrokenPipe).then_some((stream, error)));
        }
        if *is_closed {
            self.inlet.send(&Input::Close(stream));
        }
    }

    fn advance(&mut self, seen: u64) {
        let before = std::mem::replace(&mut self.follow.viewer.seen, seen);
        self.inlet.saw(seen);
        if before / CONFIRM_EVERY != seen / CONFIRM_EVERY {
            self.inlet.confirm();
        }
    }

    fn pass_on_signals(&self) {
        let (inlet, mut signals) = (Arc::downgrade(&self.inlet), 0);
        self.follow.interrupts.listen(move |signal| {
            signals += 1;
            let (inlet, is_repeated) = (inlet.clone(), signals == 2);
            thread::spawn(move || -> Option<()> {
                inlet.upgrade()?.send(&Input::Signal(signal));
                is_repeated.then(|| thread::sleep(LAST_CHANCE))?;
                inlet.upgrade().filter(|inlet| inlet.is_open())?;
                RawMode::leave();
                crate::exit_by(signal)
            });
        });
    }

    fn reconnect(&mut self, link: &mut impl Link) -> Result<()> {
        (self.follow.notify)(Notice::LinkLost);
        let (lost_at, mut pause) = (Instant::now(), Duration::from_millis(50));
        let mut restore_at = lost_at;
        loop {
            match link.reconnect(self.follow.viewer, self.follow.interrupts) {
                Ok(()) => break,
                Err(failure) if failure.cause != Cause::Link => return Err(unknown(failure)),
                Err(failure) if lost_at.elapsed() >= self.follow.grace => {
                    let hint = format!("`crabbox attach {}` shows it once the box is back", self.follow.viewer.run);
                    return Err(unknown(failure).caused_by(Cause::Link).hint(hint));
                }
                Err(_) if Instant::now() >= restore_at => match (self.follow.restore)() {
                    Err(failure) if failure.kind == FailureKind::NotFound => return Err(unknown(failure)),
                    // What keeps us from the box may keep us from its provider too.
                    _ => restore_at = Instant::now() + RESTORE_EVERY,
                },
                Err(_) => thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        (self.follow.notify)(Notice::Reconnected);
        Ok(())
    }
}

pub(crate) fn unknown(why: impl std::fmt::Display) -> Failure {
    FailureKind::Remote
        .because(format!("{why}; the command's outcome is unknown"))
        .hint("check what it did before you run it again")
}
