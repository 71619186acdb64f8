//! A supervisor from start to end. One thread decides, and the others send it events.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crabbox_wire::{Input, Output, Stream, frame};
use rustix::process::{Pid, Signal};

use super::pump::Outlet;
use super::{Launch, control, processes, start};
use crate::workspace::Layout;

/// How long a signalled command has to clear up.
const GRACE: Duration = Duration::from_secs(3);

pub enum Event {
    Exited(u8),
    /// The command and all that it started have ended.
    Childless,
    Signal(Signal),
    /// The client has seen the exit, and the pipe is the agent's again.
    Finished,
    LinkLost,
    Stop,
}

pub fn supervise() -> io::Result<()> {
    let [mut input, output, mut parent] = take_standard_streams()?;
    let launch: Launch = frame::read(&mut parent)?;
    processes::take_charge();
    let layout = Layout::at(Path::new(&launch.workdir).parent().ok_or(io::ErrorKind::InvalidInput)?);
    let hold = layout.share_hold(launch.run.id)?;
    let (events, inbox) = mpsc::channel();
    let outlet = Arc::new(Outlet::new(output));

    let mut child = match start::start(&launch) {
        Ok(child) => child,
        Err(error) => {
            outlet.send(&Output::Data(Stream::Stderr, format!("crabbox: cannot start the command: {error}\n").into()));
            outlet.send(&Output::Exit(126));
            while !matches!(frame::read(&mut input)?, Input::Finish) {}
            return parent.write_all(&[1]);
        }
    };
    let leader = Pid::from_child(&child);
    let exit = outlet.pump(&mut child)?;
    let stdin = outlet.feed(child.stdin.take());
    let _socket = control::listen(&layout, &launch.run, events.clone());
    let (reaped, listener) = (events.clone(), outlet.clone());
    thread::spawn(move || processes::reap(leader, &reaped));
    thread::spawn(move || events.send(listen(input, &stdin, &listener, &events)));

    let mut life = Life { inbox, leader, childless: false, link: None };
    let code = life.until_exit();
    exit(code);
    let given_back = life.until_link_ends();
    outlet.close();
    drop(hold);
    // The daemons need us even if the parent has gone.
    let _ = parent.write_all(&[u8::from(given_back)]);
    life.until_daemons_end();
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

/// Reads the client's messages, and says how they ended.
fn listen(mut input: File, stdin: &Sender<Vec<u8>>, outlet: &Outlet, events: &Sender<Event>) -> Event {
    loop {
        match frame::read(&mut input) {
            Ok(Input::Stdin(bytes)) => drop(stdin.send(bytes)),
            Ok(Input::Signal(number)) => {
                drop(events.send(Event::Signal(Signal::from_named_raw(number).unwrap_or(Signal::TERM))))
            }
            Ok(Input::Close(stream)) => outlet.close_stream(stream),
            Ok(Input::Finish) => return Event::Finished,
            Err(_) => return Event::LinkLost,
        }
    }
}

struct Life {
    inbox: Receiver<Event>,
    leader: Pid,
    childless: bool,
    /// Whether the pipe was given back, once the link has ended either way.
    link: Option<bool>,
}

impl Life {
    /// Returns the command's exit code. If it was told to end, nothing that it started outlives it.
    fn until_exit(&mut self) -> u8 {
        let mut deadline: Option<Instant> = None;
        let mut told_to_end = false;
        loop {
            let signal = match self.next(deadline) {
                Some(Event::Exited(code)) => {
                    if told_to_end {
                        self.end_the_rest(deadline);
                    }
                    return code;
                }
                Some(Event::Signal(signal)) if !told_to_end => Some(signal),
                Some(Event::Stop) if !told_to_end => Some(Signal::TERM),
                _ => None,
            };
            match signal {
                Some(signal) => processes::signal_group(self.leader, signal),
                None => processes::kill_all(self.leader),
            }
            (told_to_end, deadline) = (true, signal.map(|_| Instant::now() + GRACE));
        }
    }

    fn until_link_ends(&mut self) -> bool {
        while self.link.is_none() {
            if matches!(self.next(None), Some(Event::Stop | Event::Signal(_))) {
                self.end_daemons();
            }
        }
        self.link == Some(true)
    }

    fn until_daemons_end(&mut self) {
        while !self.childless {
            if !matches!(self.next(None), Some(Event::Childless)) {
                return self.end_daemons();
            }
        }
    }

    fn end_daemons(&mut self) {
        processes::signal_children(Signal::TERM);
        self.end_the_rest(Some(Instant::now() + GRACE));
    }

    /// Waits for what is left of the tree until the deadline or any further order, then kills it.
    fn end_the_rest(&mut self, deadline: Option<Instant>) {
        if !self.childless && deadline.is_some() {
            self.next(deadline);
        }
        if !self.childless {
            processes::kill_all(self.leader);
        }
    }

    fn next(&mut self, deadline: Option<Instant>) -> Option<Event> {
        let event = match deadline {
            Some(deadline) => self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            None => self.inbox.recv().map_err(RecvTimeoutError::from),
        };
        match event {
            Ok(Event::Childless) => self.childless = true,
            Ok(Event::Finished) => self.link = Some(true),
            Ok(Event::LinkLost) => self.link = Some(false),
            _ => {}
        }
        event.ok()
    }
}
