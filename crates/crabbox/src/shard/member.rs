//! What makes a run one of several: its number, its workspace, and its share of the terminal.

use std::io;
use std::sync::Mutex;

use crabbox_client::{Interrupts, Lane, write_stream};
use crabbox_providers::Lease;
use crabbox_tree::{TreeId, sys};
use crabbox_wire::{Result, Stream};

use super::lines::Lines;
use super::lineup::Place;

#[derive(Clone, Copy)]
pub struct Number {
    /// From 1.
    pub index: usize,
    pub total: usize,
}

impl std::fmt::Display for Number {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.index, self.total)
    }
}

impl Number {
    pub fn prefix(self) -> String {
        format!("[{self}] ")
    }

    pub fn values(self) -> [(&'static str, String); 2] {
        [("index", self.index.to_string()), ("total", self.total.to_string())]
    }
}

pub struct Shard {
    pub number: Number,
    pub lane: Lane,
    /// The provider has one box for all, such as a static host.
    shares_box: bool,
    place: Mutex<Option<Place>>,
    lines: Mutex<[Lines; 2]>,
    /// Where the command's stdout goes.
    stdout: Stream,
}

impl Shard {
    pub(super) fn new(number: Number, lane: Lane, place: Place, stdout: Stream, shares_box: bool) -> Self {
        let lines = Mutex::new([(); 2].map(|()| Lines::new(number.prefix())));
        Self { number, lane, shares_box, place: Mutex::new(Some(place)), lines, stdout }
    }

    /// Sets a lease apart from those of the other shards, where its id or slug would be the same for all.
    pub fn rename(&self, lease: &mut Lease, has_own_id: bool, has_own_slug: bool) {
        if !has_own_id {
            lease.id += &format!("-shard-{}", self.number.index);
        }
        if !(has_own_id && has_own_slug) {
            lease.slug += &format!("-{}", self.number.index);
        }
    }

    /// The name of its workspace, given the checkout's.
    pub fn workspace_key(&self, key: String) -> String {
        if self.shares_box { format!("{key}-shard-{}", self.number.index) } else { key }
    }

    /// Calls `sync` until every shard's box holds the same tree. Only the first call does anything.
    pub fn line_up(&self, interrupts: &Interrupts, sync: impl FnMut() -> Result<Option<TreeId>>) -> Result<()> {
        self.take_place().map_or(Ok(()), |place| place.line_up(interrupts, sync))
    }

    pub(super) fn take_place(&self) -> Option<Place> {
        sys::locked(&self.place).take()
    }

    /// Prints the lines that this chunk of the command's output completes.
    pub fn output(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.write(stream, &sys::locked(&self.lines)[stream as usize].push(bytes))
    }

    pub fn end_output(&self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            // The command has ended, so there is no stream of its left to close.
            let _ = self.write(stream, &sys::locked(&self.lines)[stream as usize].finish());
        }
    }

    fn write(&self, stream: Stream, lines: &[u8]) -> io::Result<()> {
        // One lock for both streams and for status lines, since all may lead to one pipe.
        let _turn = io::stderr().lock();
        write_stream(if stream == Stream::Stdout { self.stdout } else { stream }, lines)
    }
}
