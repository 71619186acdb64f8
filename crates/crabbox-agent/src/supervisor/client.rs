//! One client's link to a run: a thread that writes its output, and one that reads its input.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

use crabbox_wire::frame::{self, Impatient};
use crabbox_wire::{FAREWELL, Input, Output, SILENCE, Viewer};
use rustix::process::Signal;

use super::life::Event;
use super::pump::Streams;
use super::spool::{Next, Spool};
use super::{EXIT_SENT, GIVEN_BACK, JOINED, LOST};
use crate::tunnel::Tunnels;

/// How a link ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parting {
    Finished,
    /// The client has gone for good.
    Farewell,
    Lost,
}

/// What all of a run's threads share.
#[derive(Clone)]
pub struct Shared {
    pub spool: Arc<Spool>,
    pub streams: Arc<Streams>,
    pub events: Sender<Event>,
}

pub struct Client {
    pub viewer: Viewer,
    pub input: File,
    pub output: File,
    /// Whoever lent the pipe, and waits to have it back.
    pub lender: File,
    /// The pipe leads straight to the client's process, so it is never lost or silent: it ends when that does.
    pub is_direct: bool,
}

impl Client {
    /// Starts serving, and returns the link's number; none if the run is over.
    pub fn serve(self, shared: Shared) -> Option<usize> {
        let Self { viewer, input, mut output, lender, is_direct } = self;
        let (link, lender) = (shared.spool.join(viewer)?, Arc::new(lender));
        let tell = move |news: u8| drop((&*lender).write_all(&[news]));
        tell(JOINED);
        let (spool, tell_too) = (shared.spool.clone(), tell.clone());
        let writer = thread::spawn(move || {
            while let Some(next) = spool.next(link) {
                let (Next::Frame(frame) | Next::Last(frame)) = &next;
                output.write_all(frame).inspect_err(|_| spool.leave(link)).ok()?;
                if matches!(next, Next::Last(_)) {
                    tell_too(EXIT_SENT);
                    break;
                }
            }
            Some(())
        });
        thread::spawn(move || {
            let mut input = Tail { pipe: Impatient(&input, (!is_direct).then_some(SILENCE)), last: Vec::new() };
            let parting = match listen(&mut input, link, viewer.is_owner, &shared) {
                Ok(()) => Parting::Finished,
                Err(error) if is_direct || error.kind() == ErrorKind::InvalidData || input.last == FAREWELL => {
                    Parting::Farewell
                }
                Err(_) => Parting::Lost,
            };
            shared.spool.leave(link);
            if parting == Parting::Finished {
                let _ = writer.join();
            }
            let lender = Box::new(move || tell(if parting == Parting::Finished { GIVEN_BACK } else { LOST }));
            let _ = shared.events.send(Event::Parted(link, parting, lender));
        });
        Some(link)
    }
}

fn listen(input: &mut impl Read, link: usize, is_owner: bool, shared: &Shared) -> io::Result<()> {
    let spool = shared.spool.clone();
    let tunnels = Tunnels::new(move |id, packet| spool.tell(link, &Output::Tunnel(id, packet)));
    loop {
        match frame::read(input)? {
            Input::Finish => return Ok(()),
            _ if !is_owner => {}
            Input::Stdin(offset, bytes) => {
                shared.streams.feed(offset, bytes, || drop(shared.events.send(Event::InterruptKey)))
            }
            Input::Signal(number) => {
                drop(shared.events.send(Event::Signal(Signal::from_named_raw(number).unwrap_or(Signal::TERM))))
            }
            Input::Resize(size) => shared.streams.resize(size),
            Input::Close(stream) => shared.streams.close(stream),
            Input::Seen(offset) => shared.spool.owner_saw(offset),
            Input::Tunnel(id, packet) => tunnels.receive(id, packet),
        }
    }
}

/// Remembers the last bytes read, to know a farewell that came in the middle of a frame.
struct Tail<R> {
    pipe: R,
    last: Vec<u8>,
}

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.pipe.read(buffer)?;
        self.last.extend(&buffer[read.saturating_sub(FAREWELL.len())..read]);
        self.last.drain(..self.last.len().saturating_sub(FAREWELL.len()));
        Ok(read)
    }
}
