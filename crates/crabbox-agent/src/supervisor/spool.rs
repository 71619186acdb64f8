//! A run's output, kept until every client has had it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crabbox_tree::sys;
use crabbox_wire::{Ending, HEARTBEAT, Output, Stdin, Stream, Viewer, frame};

/// When it is full, a command that has an owner waits, and a detached one's oldest output goes.
const CAPACITY: usize = 64 << 20;
/// What is kept of the output that the owner has had, for a second client to replay.
const HISTORY: usize = 4 << 20;
/// The command runs at most this far ahead of what a connected owner has confirmed, so that little is left to print
/// after Ctrl-C. It covers 160 MiB/s at a round trip of 50 ms; a terminal draws far less than that.
const AHEAD: u64 = 8 << 20;
const AHEAD_OF_TERMINAL: u64 = 1 << 20;
/// What a record costs besides its bytes.
const OVERHEAD: usize = 96;

type Frame = Arc<Vec<u8>>;

#[derive(Default)]
pub struct Spool {
    state: Mutex<State>,
    changed: Condvar,
    /// Stderr is shown on a terminal in raw mode, which does not return the carriage by itself.
    is_raw: bool,
}

#[derive(Default)]
struct State {
    /// Each with the offsets of its first byte and of the byte after it.
    records: VecDeque<(u64, u64, Frame)>,
    end: u64,
    cost: usize,
    exit: Option<u8>,
    ending: Ending,
    is_closed: bool,
    /// How far the owner has confirmed, for as long as it may still come back.
    owner_seen: Option<u64>,
    ahead: u64,
    stdin_taken: u64,
    readers: HashMap<usize, Reader>,
    joined: usize,
}

struct Reader {
    next: u64,
    is_owner: bool,
    /// Messages for this link alone, which go before any output.
    urgent: VecDeque<Frame>,
}

pub enum Next {
    Frame(Frame),
    Last(Frame),
}

impl Spool {
    pub fn new(has_owner: bool, stdin: Stdin) -> Self {
        let ahead = if matches!(stdin, Stdin::Terminal { .. }) { AHEAD_OF_TERMINAL } else { AHEAD };
        Self {
            state: State { owner_seen: has_owner.then_some(0), ahead, ..State::default() }.into(),
            is_raw: matches!(stdin, Stdin::Terminal { with_stderr: true, .. }),
            ..Self::default()
        }
    }

    /// Adds a frame that holds `length` bytes of output, waiting while there is no room. Returns the memory of one that
    /// made room for it.
    pub fn push(&self, frame: Vec<u8>, length: usize) -> Option<Vec<u8>> {
        let mut freed = None;
        let state = self.changed.wait_while(self.lock(), |state| state.exit.is_none() && !state.make_room(&mut freed));
        state.unwrap_or_else(PoisonError::into_inner).append(frame, length);
        self.changed.notify_all();
        freed.and_then(Arc::into_inner)
    }

    /// Adds a line of our own to the command's stderr.
    pub fn remark(&self, text: &str) {
        let line = format!("crabbox: {text}{}\n", if self.is_raw { "\r" } else { "" });
        let frame = frame::encode(&Output::Data(Stream::Stderr, line.as_bytes()), frame::PLAIN);
        self.change(|state| state.append(frame, line.len()));
    }

    /// It is sent with the exit code.
    pub fn report(&self, ending: Ending) {
        self.lock().ending = ending;
    }

    pub fn finish(&self, code: u8) {
        self.change(|state| state.exit = Some(code));
    }

    /// Adds a reader, unless the spool is closed. A new owner replaces the old one.
    pub fn join(&self, viewer: Viewer) -> Option<usize> {
        self.change(|state| {
            (!state.is_closed).then_some(())?;
            state.readers.retain(|_, reader| !(reader.is_owner && viewer.is_owner));
            state.joined += 1;
            let urgent =
                (state.stdin_taken > 0).then(|| encode(&Output::Taken(state.stdin_taken))).into_iter().collect();
            state.readers.insert(state.joined, Reader { next: viewer.seen, is_owner: viewer.is_owner, urgent });
            Some(state.joined)
        })
    }

    pub fn leave(&self, reader: usize) {
        self.change(|state| state.readers.remove(&reader));
    }

    /// Waits for what a reader must be sent next, which is a heartbeat if nothing else comes. None once it has left.
    pub fn next(&self, reader: usize) -> Option<Next> {
        let (mut guard, heartbeat) = (self.lock(), Instant::now() + HEARTBEAT);
        loop {
            let state = &mut *guard;
            let reader = state.readers.get_mut(&reader)?;
            if let Some(frame) = reader.urgent.pop_front() {
                return Some(Next::Frame(frame));
            }
            let record = state.records.get(state.records.partition_point(|(_, end, _)| *end <= reader.next));
            let (next, frame) = match (record, state.exit) {
                (Some((start, ..)), _) if *start > reader.next => (*start, encode(&Output::Skipped(*start))),
                (Some((_, end, frame)), _) => (*end, frame.clone()),
                (None, Some(code)) => return Some(Next::Last(state.last_frames(code))),
                (None, None) if Instant::now() >= heartbeat => {
                    return Some(Next::Frame(encode(&Output::Taken(state.stdin_taken))));
                }
                (None, None) => {
                    let left = heartbeat.saturating_duration_since(Instant::now());
                    guard = self.changed.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0;
                    continue;
                }
            };
            reader.next = next;
            // What the owner is sent makes no room until it is confirmed.
            if !reader.is_owner {
                self.changed.notify_all();
            }
            return Some(Next::Frame(frame));
        }
    }

    pub fn tell(&self, reader: usize, output: &Output) {
        self.change(|state| state.readers.get_mut(&reader).map(|reader| reader.urgent.push_back(encode(output))));
    }

    pub fn stdin_taken(&self, offset: u64) {
        self.change(|state| {
            state.stdin_taken = offset;
            let owners = state.readers.values_mut().filter(|reader| reader.is_owner);
            owners.for_each(|owner| owner.urgent.push_back(encode(&Output::Taken(offset))));
        });
    }

    pub fn owner_saw(&self, offset: u64) {
        self.change(|state| state.owner_seen = state.owner_seen.map(|seen| seen.max(offset)));
    }

    /// The owner will not come back, so nothing waits for it.
    pub fn disown(&self) {
        self.change(|state| state.owner_seen = None);
    }

    /// Everything that is kept, as the frames that a new reader would get.
    pub fn frames(&self) -> Vec<Frame> {
        let state = self.lock();
        let skipped =
            state.records.front().filter(|(start, ..)| *start > 0).map(|(start, ..)| encode(&Output::Skipped(*start)));
        let kept = state.records.iter().map(|(.., frame)| frame.clone());
        skipped.into_iter().chain(kept).chain(state.exit.map(|code| state.last_frames(code))).collect()
    }

    /// Frees the output and admits no more readers, unless some are still here.
    pub fn close(&self) -> bool {
        self.change(|state| {
            state.is_closed = state.readers.is_empty();
            state.records.retain(|_| !state.is_closed);
            state.is_closed
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        sys::locked(&self.state)
    }
}

impl State {
    /// Once the exit is in, output is dropped.
    fn append(&mut self, frame: Vec<u8>, length: usize) {
        if self.exit.is_none() {
            let (start, end) = (self.end, self.end + length as u64);
            (self.end, self.cost) = (end, self.cost + frame.len() + OVERHEAD);
            self.records.push_back((start, end, Arc::new(frame)));
        }
    }

    fn last_frames(&self, code: u8) -> Frame {
        Arc::new(
            [Output::Ending(self.ending), Output::Exit(code)].map(|last| frame::encode(&last, frame::PLAIN)).concat(),
        )
    }

    fn make_room(&mut self, freed: &mut Option<Frame>) -> bool {
        let slowest = self.readers.values().map(|reader| reader.next).min().unwrap_or(u64::MAX);
        let (kept, free_below) = self.owner_seen.map_or((CAPACITY, slowest), |seen| (HISTORY, seen.min(slowest)));
        while self.cost >= kept
            && let Some((.., frame)) = self.records.pop_front_if(|(_, end, _)| *end <= free_below)
        {
            self.cost -= frame.len() + OVERHEAD;
            *freed = Some(frame);
        }
        let paced_by = self.owner_seen.filter(|_| self.readers.values().any(|reader| reader.is_owner));
        self.cost < CAPACITY && paced_by.is_none_or(|seen| self.end.saturating_sub(seen) < self.ahead)
    }
}

fn encode(output: &Output) -> Frame {
    Arc::new(frame::encode(output, frame::PLAIN))
}
