//! The way to the command, shared by every thread that has something to send it.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;

use crabbox_tree::sys;
use crabbox_wire::{Input, STDIN_WINDOW, Stdin, frame};

use super::local;

#[derive(Default)]
pub struct Inlet {
    /// None between links, and after the last message.
    pipe: Mutex<Option<File>>,
    /// The stdin that the command has not taken yet, each chunk with its offset. A new link gets it again.
    untaken: Mutex<VecDeque<(u64, Vec<u8>)>>,
    /// Stdin may be read again.
    changed: Condvar,
    seen: AtomicU64,
    has_terminal: bool,
}

/// Closes the inlet when dropped.
pub struct Open(Arc<Inlet>);

impl Drop for Open {
    fn drop(&mut self) {
        *sys::locked(&self.0.pipe) = None;
    }
}

impl Inlet {
    pub fn new(stdin: Stdin, feed: Option<Receiver<Vec<u8>>>) -> Arc<Self> {
        let inlet = Arc::new(Self { has_terminal: matches!(stdin, Stdin::Terminal { .. }), ..Self::default() });
        if stdin != Stdin::Empty {
            let inlet = inlet.clone();
            thread::spawn(move || inlet.forward_stdin(feed));
        }
        if inlet.has_terminal {
            let inlet = inlet.clone();
            local::on_resize(move |size| inlet.send(&Input::Resize(size)));
        }
        inlet
    }

    pub fn open(self: &Arc<Self>, pipe: File, seen: u64) -> Open {
        let untaken = sys::locked(&self.untaken);
        *sys::locked(&self.pipe) = Some(pipe);
        self.saw(seen);
        // The last confirmation may have been lost with the link.
        if seen > 0 {
            self.confirm();
        }
        untaken.iter().for_each(|(offset, bytes)| self.send(&Input::Stdin(*offset, bytes.clone())));
        local::size().filter(|_| self.has_terminal).into_iter().for_each(|size| self.send(&Input::Resize(size)));
        self.changed.notify_all();
        Open(self.clone())
    }

    pub fn is_open(&self) -> bool {
        self.pipe.try_lock().map_or(true, |pipe| pipe.is_some())
    }

    /// A failure shows where the pipe is read.
    pub fn send(&self, input: &Input) {
        sys::locked(&self.pipe).take_if(|pipe| frame::write(pipe, input).is_err() || matches!(input, Input::Finish));
    }

    pub fn saw(&self, offset: u64) {
        self.seen.store(offset, Ordering::Relaxed);
    }

    pub fn confirm(&self) {
        self.send(&Input::Seen(self.seen.load(Ordering::Relaxed)));
    }

    pub fn taken(&self, offset: u64) {
        sys::locked(&self.untaken).retain(|(start, _)| *start >= offset);
        self.changed.notify_all();
    }

    /// What is typed between links may answer ssh's prompt, and what comes after the end is not the command's.
    fn forward_stdin(&self, feed: Option<Receiver<Vec<u8>>>) {
        let mut offset = 0;
        loop {
            let must_wait = |untaken: &mut VecDeque<(u64, _)>| {
                !self.is_open() || untaken.front().is_some_and(|(start, _)| offset - start >= STDIN_WINDOW)
            };
            drop(
                self.changed.wait_while(sys::locked(&self.untaken), must_wait).unwrap_or_else(PoisonError::into_inner),
            );
            let fed = feed.as_ref().map(|feed| feed.recv().unwrap_or_default());
            let Some(bytes) = fed.or_else(|| local::read_stdin(|| self.is_open())) else { continue };
            let length = bytes.len() as u64;
            sys::locked(&self.untaken).push_back((offset, bytes.clone()));
            self.send(&Input::Stdin(offset, bytes));
            if length == 0 {
                return;
            }
            offset += length;
        }
    }
}
