//! A supervisor from start to end. One thread decides, and the others send it events.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{Ending, Terms, Viewer, frame};
use rustix::process::{Pid, Signal};

use super::client::{Client, Parting, Shared};
use super::expiry::{Expiry, News};
use super::meter::Meter;
use super::packer::Packer;
use super::pump::Streams;
use super::spool::Spool;
use super::start::{self, Ends};
use super::terminal::Terminal;
use super::{GIVEN_BACK, Launch, control, processes};
use crate::tenure::Tenure;
use crate::workspace::{Hold, Layout};

/// How long a signalled command has to clear up.
const GRACE: Duration = Duration::from_secs(3);
/// The same when the lease is over. The exit code must be on its way before the watchdog script ends the box.
const LAST_GRACE: Duration = Duration::from_millis(1500);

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
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Owner {
    Here(usize),
    /// The command is stopped at this time, unless the owner is back.
    Away(Instant),
    /// It has the exit code, or has said farewell.
    Done,
    /// It may ask for the outcome at any time later.
    #[default]
    Absent,
}

/// The command was told to end, so nothing that it started may outlive it.
#[derive(Clone, Copy)]
struct Doom {
    /// When what is left is killed.
    at: Instant,
    /// It came from a key, which a program that returns to its prompt has dealt with.
    is_forgivable: bool,
}

struct Life {
    shared: Shared,
    leader: Option<Pid>,
    grace: Duration,
    /// Where the output goes if the owner is not there for the end.
    output_file: PathBuf,
    hold: Option<Hold>,
    expiry: Option<Expiry>,
    /// Until the command's end is reported.
    meter: Option<Meter>,
    state: State,
}

#[derive(Default)]
struct State {
    owner: Owner,
    links: usize,
    code: Option<u8>,
    doom: Option<Doom>,
    is_childless: bool,
    is_drained: bool,
    /// The TTL ended the command.
    has_expired: bool,
}

pub fn supervise() -> io::Result<()> {
    let [input, output, mut parent] = take_standard_streams()?;
    let (launch, terms): (Launch, Option<Terms>) = frame::read(&mut parent)?;
    let (run, grace, is_direct) = (launch.run.id, launch.command.grace, launch.is_direct);
    processes::take_charge();
    let layout = Layout::at(Path::new(&launch.workdir).parent().ok_or(io::ErrorKind::InvalidInput)?);
    let (hold, (events, inbox)) = (Some(layout.share_hold(run)?), mpsc::channel());
    let spool = Arc::new(Spool::new(grace.is_some(), launch.command.stdin));
    let mut meter = Meter::start();

    let (leader, ends) = match start::start(&launch, &layout) {
        Ok((leader, ends)) => (Some(leader), ends),
        Err(error) => {
            spool.remark(&format!("cannot start the command: {error}"));
            let _ = events.send(Event::Exited(126));
            (None, Ends::default())
        }
    };
    let (drained, reaped) = (events.clone(), events.clone());
    let streams = Streams::start(ends, &spool, Packer::new(!is_direct), move || drop(drained.send(Event::Drained)))?;
    let _socket = control::listen(&layout, &launch.run, events.clone());
    let (shared, output_file) = (Shared { spool, streams, events }, layout.output(run));
    let expiry = terms.and_then(|terms| Tenure::enter(layout.work_root(), &terms)).map(Expiry::new);
    meter.size_up_box();
    let (meter, state) = (Some(meter), State::default());
    let mut life = Life { shared, leader, grace: grace.unwrap_or_default(), output_file, hold, expiry, meter, state };
    if grace.is_some() {
        life.join(Client { viewer: Viewer { run, seen: 0, is_owner: true }, input, output, lender: parent, is_direct });
    } else {
        drop((input, output));
        // The command has started, so it is seen through even if the agent has gone.
        let _ = parent.write_all(&[GIVEN_BACK]);
    }
    thread::spawn(move || processes::reap(leader, &reaped));

    while !(life.state.is_childless && life.hold.is_none() && life.state.links == 0) {
        life.look_around();
        match inbox.recv_timeout(life.patience()) {
            Ok(event) => life.handle(event),
            Err(_) => life.time_out(),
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
    /// How long nothing need be done without an event.
    fn patience(&self) -> Duration {
        let doom = self.state.doom.filter(|_| !self.state.is_childless).map(|doom| doom.at);
        let away_until = if let Owner::Away(until) = self.state.owner { Some(until) } else { None };
        let look = self.expiry.as_ref().and_then(|expiry| expiry.next_look);
        let soonest =
            [doom, away_until, look, self.meter.as_ref().map(|meter| meter.next_sample)].into_iter().flatten().min();
        soonest.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    /// Measures the command, and acts on the state of the lease.
    fn look_around(&mut self) {
        self.meter.iter_mut().for_each(Meter::sample);
        let is_running = self.state.code.is_none();
        match self.expiry.as_mut().and_then(Expiry::look) {
            Some(News::Warning(left)) if is_running => {
                let seconds = left.as_millis().div_ceil(1000);
                return self.shared.spool.remark(&format!("the lease's TTL will end this command in {seconds}s"));
            }
            Some(News::Warning(_)) | None => return,
            Some(News::TtlIsOver) if is_running => {
                self.shared.spool.remark("the lease's TTL is over, so the command is ended");
                self.state.has_expired = true;
            }
            Some(News::TtlIsOver | News::IdledOut) => {}
        }
        self.stop();
        self.state.doom.iter_mut().for_each(|doom| doom.at = Instant::now() + LAST_GRACE);
        self.settle();
    }

    fn handle(&mut self, event: Event) {
        let mut tell_lender = None;
        match event {
            Event::Exited(code) => self.state.code = Some(code),
            Event::Childless => self.state.is_childless = true,
            Event::Drained => self.state.is_drained = true,
            Event::Signal(signal) => self.end(Some(signal)),
            Event::InterruptKey => self.end(None),
            Event::Stop => self.stop(),
            Event::Joined(client) => self.join(client),
            Event::Parted(link, parting, tell) => {
                self.part(link, parting);
                tell_lender = Some(tell);
            }
        }
        self.settle();
        // By now the hold is gone if the run is over, so the lender's next sync does not wait for it.
        tell_lender.into_iter().for_each(|tell| tell());
    }

    fn time_out(&mut self) {
        let terminal = self.shared.streams.terminal.as_ref().filter(|_| self.state.code.is_none());
        match (self.state.owner, self.state.doom) {
            (Owner::Away(until), _) if until <= Instant::now() => {
                self.shared.spool.remark("the link was down for longer than run.linkGrace, so the command is ended");
                self.stop();
            }
            (_, doom) if doom.is_none_or(|doom| doom.at > Instant::now()) => {}
            (_, Some(doom)) if doom.is_forgivable && terminal.is_some_and(Terminal::is_interactive) => {
                self.state.doom = None;
            }
            _ => self.kill(),
        }
        self.settle();
    }

    fn join(&mut self, client: Client) {
        let is_owner = client.viewer.is_owner;
        if let Some(link) = client.serve(self.shared.clone()) {
            self.state.links += 1;
            if is_owner {
                self.state.owner = Owner::Here(link);
            }
        }
    }

    fn part(&mut self, link: usize, parting: Parting) {
        let state = &mut self.state;
        state.links -= 1;
        if state.owner != Owner::Here(link) {
            return;
        }
        if parting == Parting::Lost {
            state.owner = Owner::Away(Instant::now() + self.grace);
            return;
        }
        state.owner = Owner::Done;
        self.shared.spool.disown();
        if !state.is_drained && parting == Parting::Farewell && (state.code.is_none() || state.doom.is_some()) {
            self.kill();
        }
    }

    /// Ends the command without waiting for an owner that is away, whose full spool would keep it from draining.
    fn stop(&mut self) {
        if let Owner::Away(_) = self.state.owner {
            self.state.owner = Owner::Absent;
            self.shared.spool.disown();
        }
        self.end(Some(Signal::TERM));
    }

    /// Asks the command to end, or its daemons if it has; with no signal, the terminal has asked. The second time, kills.
    fn end(&mut self, signal: Option<Signal>) {
        if self.state.doom.replace(Doom { at: Instant::now() + GRACE, is_forgivable: signal.is_none() }).is_some() {
            return self.kill();
        }
        match (signal, self.leader, self.state.code) {
            (Some(signal), Some(leader), None) => processes::signal_group(leader, signal),
            (Some(signal), ..) => processes::signal_children(signal),
            (None, ..) => {}
        }
    }

    fn kill(&mut self) {
        self.state.doom = None;
        self.leader.into_iter().for_each(processes::kill_all);
    }

    /// Takes whichever steps towards the end have become possible.
    fn settle(&mut self) {
        let Self { state, shared, .. } = self;
        if let Some(code) = state.code.filter(|_| !state.is_drained && (state.doom.is_none() || state.is_childless)) {
            if let Some(meter) = self.meter.take() {
                shared.spool.report(Ending { usage: meter.finish(code), has_expired: state.has_expired });
            }
            shared.streams.exited(code);
        }
        if !state.is_drained || matches!(state.owner, Owner::Here(_)) {
            return;
        }
        if self.hold.is_some() && state.owner != Owner::Done {
            let frames = shared.spool.frames();
            // Without the file, a client that comes back learns only that the outcome is unknown.
            let _ =
                sys::write_private(&self.output_file, &Vec::from_iter(frames.iter().map(|frame| &frame[..])).concat());
        }
        (self.hold, state.owner) = (None, Owner::Done);
        self.expiry.iter_mut().for_each(Expiry::rest);
        if shared.spool.close() && !state.is_childless {
            sys::release_memory();
        }
    }
}
