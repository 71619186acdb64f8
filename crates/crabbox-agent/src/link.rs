use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crabbox_tree::sys;
use crabbox_wire::frame::{self, Impatient};
use crabbox_wire::{GREETING, MARK, Part, Reply, Request};

/// An agent whose client has vanished without a word must not keep the workspace locked.
const STALLED: Duration = Duration::from_secs(60);
/// After this much content in one request, more is likely to follow.
const BULK: usize = 256 << 10;

/// The agent's end of the pipe.
pub struct Link {
    input: File,
    output: BufWriter<File>,
    /// The rest of a round's content, and the request after it.
    ahead: Option<Receiver<io::Result<Request>>>,
}

impl Link {
    pub fn greet() -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        sys::widen_pipe(input.as_fd());
        sys::widen_pipe(output.as_fd());
        output.write_all(format!("{MARK}{GREETING}\n").as_bytes())?;
        Ok(Self { input, output: BufWriter::new(output), ahead: None })
    }

    pub fn receive(&mut self) -> io::Result<Request> {
        if let Some(request) = self.ahead.as_ref().and_then(|ahead| ahead.recv().ok()) {
            return request;
        }
        let request = frame::read(&mut Impatient(&self.input, Some(STALLED)))?;
        self.ahead = (content_in(&request) >= Some(BULK)).then(|| self.read_ahead()).transpose()?;
        Ok(request)
    }

    /// Reads and inflates content while the earlier is written. It stops before the pipe can be lent.
    fn read_ahead(&self) -> io::Result<Receiver<io::Result<Request>>> {
        let (input, (arrived, ahead)) = (self.input.try_clone()?, mpsc::sync_channel(1));
        std::thread::Builder::new().spawn(move || {
            let (mut reader, mut has_more) = (frame::Reader::default(), true);
            while has_more {
                let request = reader.read(&mut Impatient(&input, Some(STALLED)));
                has_more = request.as_ref().ok().and_then(content_in).is_some();
                has_more &= arrived.send(request).is_ok();
            }
        })?;
        Ok(ahead)
    }

    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        self.output.write_all(&frame::encode(reply, frame::FAST))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Both directions, for a supervisor to use in the agent's place.
    pub fn lend(&self) -> io::Result<[File; 2]> {
        Ok([self.input.try_clone()?, self.output.get_ref().try_clone()?])
    }
}

/// How many bytes, if the request is content.
fn content_in(request: &Request) -> Option<usize> {
    let Request::Part(Part::Content(whole, pieces)) = request else { return None };
    Some(whole.iter().map(|bytes| bytes.len()).chain(pieces.iter().map(|piece| piece.bytes.len())).sum())
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}
