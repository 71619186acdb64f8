//! A supervisor from start to end. One thread decides, and the others send it events.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{Output, Stream, Viewer, frame};
use rustix::process::{Pid, Signal};

use super::client::{Client, Parting, Shared};
use super::pump::Streams;
use super::spool::Spool;
use super::start::{self, Ends};
use super::{GIVEN_BACK, Launch, control, processes};
use crate::workspace::{Hold, Layout};

/// How long a signalled command has to clear up.
const GRACE: Duration = Duration::from_secs(3);

pub enum Event {
    Exited(u8),
    /// The command and all that it started have ended.
    Childless,
    /// The exit code is in the spool.
    Drained,
    Signal(Signal),
    /// The terminal has sent the signal already.
    InterruptKey,
    Stop,
    Joined(Client),
    /// With what tells the pipe's lender.
    Parted(usize, Parting, Box<dyn FnOnce() + Send>),
}

/// Whether the client that started the run is with it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Here(usize),
    /// The command is stopped at this time, unless the owner is back.
    Away(Instant),
    /// It has the exit code, or has said farewell.
    Done,
    /// It may ask for the outcome at any time later.
    Absent,
}

struct Life {
    shared: Shared,
    layout: Layout,
    launch: Launch,
    leader: Option<Pid>,
    hold: Option<Hold>,
    owner: Owner,
    links: usize,
    code: Option<u8>,
    /// The command was told to end, so nothing that it started may outlive it. What is left is killed at this time.
    doom: Option<Instant>,
    /// The doom came from a key, which a program that returns to its prompt has dealt with.
    is_forgivable: bool,
    is_childless: bool,
    is_drained: bool,
}

pub fn supervise() -> io::Result<()> {
    let [input, output, mut parent] = take_standard_streams()?;
    let launch: Launch = frame::read(&mut parent)?;
    processes::take_charge();
    let layout = Layout::at(Path::new(&launch.workdir).parent().ok_or(io::ErrorKind::InvalidInput)?);
    let hold = Some(layout.share_hold(launch.run.id)?);
    let ((events, inbox), has_owner) = (mpsc::channel(), launch.command.grace.is_some());
    let spool = Arc::new(Spool::new(has_owner));

    let (leader, ends) = match start::start(&launch) {
        Ok((leader, ends)) => (Some(leader), ends),
        Err(error) => {
            let message = format!("crabbox: cannot start the command: {error}\n");
            spool.push(&Output::Data(Stream::Stderr, message.clone().into()), message.len());
            let _ = events.send(Event::Exited(126));
            (None, Ends::default())
        }
    };
    let (drained, reaped) = (events.clone(), events.clone());
    let streams = Streams::start(ends, &spool, move || drop(drained.send(Event::Drained)))?;
    let _socket = control::listen(&layout, &launch.run, events.clone());
    let shared = Shared { spool, streams, events };
    let (viewer, is_direct) = (Viewer { run: launch.run.id, seen: 0, is_owner: true }, launch.is_direct);
    let (code, doom, owner) = (None, None, Owner::Absent);
    let mut life = Life {
        shared,
        layout,
        launch,
        leader,
        hold,
        owner,
        links: 0,
        code,
        doom,
        is_forgivable: false,
        is_childless: false,
        is_drained: false,
    };
    if has_owner {
        life.handle(Event::Joined(Client { viewer, input, output, lender: parent, is_direct }));
    } else {
        drop((input, output));
        parent.write_all(&[GIVEN_BACK])?;
    }
    thread::spawn(move || processes::reap(leader, &reaped));

    while !(life.is_childless && life.hold.is_none() && life.links == 0) {
        let away_until = if let Owner::Away(until) = life.owner { Some(until) } else { None };
        let deadline = life.doom.filter(|_| !life.is_childless).into_iter().chain(away_until).min();
        match deadline.map_or_else(
            || Ok(inbox.recv()?),
            |deadline| inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())),
        ) {
            Ok(event) => life.handle(event),
            Err(RecvTimeoutError::Timeout) => life.time_out(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}

/// Moves the inherited streams aside, so that no command inherits them and they can be closed.
fn take_standard_streams() -> io::Result<[File; 3]> {
    let streams = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    let (nothing, _) = io::pipe()?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(&nothing)?;
    Ok(streams.map(File::from))
}

impl Life {
    fn handle(&mut self, event: Event) {
        let mut tell_lender = None;
        match event {
            Event::Exited(code) => self.code = Some(code),
            Event::Childless => self.is_childless = true,
            Event::Drained => self.is_drained = true,
            Event::Signal(signal) => self.end(Some(signal)),
            Event::InterruptKey => {
                self.is_forgivable = self.doom.is_none();
                self.end(None);
            }
            Event::Stop => self.end(Some(Signal::TERM)),
            Event::Joined(client) => {
                let is_owner = client.viewer.is_owner;
                if let Some(link) = client.serve(self.shared.clone()) {
                    self.links += 1;
                    self.owner = if is_owner { Owner::Here(link) } else { self.owner };
                }
            }
            Event::Parted(link, parting, tell) => {
                (self.links, tell_lender) = (self.links - 1, Some(tell));
                if self.owner == Owner::Here(link) {
                    self.owner_parted(parting);
                }
            }
        }
        self.settle();
        // By now the hold is gone if the run is over, so the lender's next sync does not wait for it.
        tell_lender.into_iter().for_each(|tell| tell());
    }

    fn owner_parted(&mut self, parting: Parting) {
        if parting == Parting::Lost {
            self.owner = Owner::Away(Instant::now() + self.launch.command.grace.unwrap_or_default());
            return;
        }
        self.owner = Owner::Done;
        self.shared.spool.disown();
        if !self.is_drained && parting == Parting::Farewell && (self.code.is_none() || self.doom.is_some()) {
            self.kill();
        }
    }

    /// Asks the command to end, or its daemons if it has. Asked a second time, it kills.
    fn end(&mut self, signal: Option<Signal>) {
        if self.doom.replace(Instant::now() + GRACE).is_some() {
            return self.kill();
        }
        match (signal, self.leader, self.code) {
            (Some(signal), Some(leader), None) => processes::signal_group(leader, signal),
            (Some(signal), ..) => processes::signal_children(signal),
            (None, ..) => {}
        }
    }

    fn kill(&mut self) {
        (self.doom, self.is_forgivable) = (None, false);
        self.leader.into_iter().for_each(processes::kill_all);
    }

    fn time_out(&mut self) {
        let is_at_prompt = || {
            self.code.is_none()
                && self.shared.streams.terminal.as_ref().is_some_and(|terminal| terminal.is_interactive())
        };
        match self.owner {
            Owner::Away(until) if until <= Instant::now() => {
                self.owner = Owner::Absent;
                self.shared.spool.disown();
                self.end(Some(Signal::TERM));
            }
            _ if self.is_forgivable && is_at_prompt() => (self.doom, self.is_forgivable) = (None, false),
            _ => self.kill(),
        }
        self.settle();
    }

    /// Takes whichever steps towards the end have become possible.
    fn settle(&mut self) {
        if let Some(code) = self.code.filter(|_| !self.is_drained && (self.doom.is_none() || self.is_childless)) {
            self.shared.streams.exited(code);
        }
        if !self.is_drained || matches!(self.owner, Owner::Here(_)) {
            return;
        }
        if self.hold.is_some() && self.owner != Owner::Done {
            let frames: Vec<u8> = self.shared.spool.frames().iter().flat_map(|frame| frame.iter().copied()).collect();
            // Without the file, a client that comes back learns only that the outcome is unknown.
            let _ = sys::write_private(&self.layout.output(self.launch.run.id), &frames);
        }
        (self.hold, self.owner) = (None, Owner::Done);
        if self.shared.spool.close() && !self.is_childless {
            sys::release_memory();
        }
    }
}
