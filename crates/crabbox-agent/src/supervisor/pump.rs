//! Moves bytes between the command's pipes or terminal and the spool.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{Size, Stream};

use super::packer::Packer;
use super::spool::Spool;
use super::start::Ends;
use super::terminal::Terminal;

const CHUNK: usize = 256 << 10;
/// A helper such as `> >(tee log)` still writes just after the command ends, and a daemon never stops. So output is
/// followed until it pauses for the first of these, and for no longer than the second.
const PAUSE: Duration = Duration::from_millis(50);
const LINGER: Duration = Duration::from_millis(500);

/// The command's streams, as the other threads reach them.
pub struct Streams {
    pub terminal: Option<Terminal>,
    /// How much stdin has come, and where it goes.
    stdin: Mutex<(u64, Sender<Vec<u8>>)>,
    unwanted: [AtomicBool; 2],
    exit: io::PipeWriter,
}

impl Streams {
    /// `drained` is called once the exit code is in the spool, after the last byte.
    pub fn start(
        ends: Ends,
        spool: &Arc<Spool>,
        packer: Packer,
        drained: impl FnOnce() + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let ((mut exited, exit), (sender, chunks)) = (io::pipe()?, mpsc::channel::<Vec<u8>>());
        let streams =
            Arc::new(Self { terminal: ends.terminal, stdin: (0, sender).into(), unwanted: Default::default(), exit });
        if let Some(mut stdin) = ends.stdin {
            let (spool, mut taken) = (spool.clone(), 0);
            thread::spawn(move || {
                for chunk in chunks.iter().take_while(|chunk| !chunk.is_empty() && stdin.write_all(chunk).is_ok()) {
                    taken += chunk.len() as u64;
                    spool.stdin_taken(taken);
                }
            });
        }
        let mut pump =
            Pump { spool: spool.clone(), streams: streams.clone(), pipes: ends.output, packer, buffer: vec![0; CHUNK] };
        thread::spawn(move || {
            while !pump.step(Some(&exited), None).exited {}
            let mut code = [u8::MAX];
            let _ = exited.read(&mut code);
            pump.flush();
            pump.spool.finish(code[0]);
            drained();
            // Daemons would be killed by a closed pipe.
            while pump.is_open() {
                pump.step(None, None);
            }
        });
        Ok(streams)
    }

    /// Passes on the bytes at `offset` unless they came before. If they interrupt the command, `interrupting` is called
    /// first, so that its news cannot come after that of the exit.
    pub fn feed(&self, offset: u64, bytes: Vec<u8>, interrupting: impl FnOnce()) {
        let (received, sender) = &mut *sys::locked(&self.stdin);
        if offset != *received {
            return;
        }
        *received += bytes.len() as u64;
        if self.terminal.as_ref().is_some_and(|terminal| terminal.is_interrupted_by(&bytes)) {
            interrupting();
        }
        let _ = sender.send(bytes);
    }

    pub fn resize(&self, size: Size) {
        self.terminal.iter().for_each(|terminal| terminal.resize(size));
    }

    /// Closes the command's pipe, so that it meets `SIGPIPE` as it would locally.
    pub fn close(&self, stream: Stream) {
        self.unwanted[stream as usize].store(true, Ordering::Relaxed);
    }

    pub fn exited(&self, code: u8) {
        let _ = (&self.exit).write_all(&[code]);
    }
}

struct Pump {
    spool: Arc<Spool>,
    streams: Arc<Streams>,
    pipes: [Option<File>; 2],
    packer: Packer,
    buffer: Vec<u8>,
}

struct Stepped {
    moved: bool,
    exited: bool,
}

impl Pump {
    fn is_open(&self) -> bool {
        self.pipes.iter().any(Option::is_some)
    }

    fn step(&mut self, exit: Option<&io::PipeReader>, timeout: Option<Duration>) -> Stepped {
        let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(File::as_fd));
        let [out, err, exited] = sys::readable([stdout, stderr, exit.map(AsFd::as_fd)], timeout);
        for (stream, _) in [(Stream::Stdout, out), (Stream::Stderr, err)].into_iter().filter(|(_, ready)| *ready) {
            self.forward(stream);
        }
        Stepped { moved: out || err, exited }
    }

    /// Forwards all that the command wrote before it ended, however slow the client is, then lingers.
    fn flush(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let waiting = self.pipes[stream as usize].as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
            let mut left = waiting.unwrap_or(0) as usize;
            while left > 0 && self.pipes[stream as usize].is_some() {
                left = left.saturating_sub(self.forward(stream));
            }
        }
        // A terminal reports only part of what it holds, so a few reads are made whatever the time.
        let (end, mut owed) = (Instant::now() + LINGER, if self.streams.terminal.is_some() { 0..32 } else { 0..0 });
        while self.is_open() && (owed.next().is_some() || Instant::now() < end) && self.step(None, Some(PAUSE)).moved {}
    }

    fn forward(&mut self, stream: Stream) -> usize {
        let pipe = &mut self.pipes[stream as usize];
        let read = pipe.as_mut().and_then(|pipe| pipe.read(&mut self.buffer).ok()).unwrap_or(0);
        if read == 0 || self.streams.unwanted[stream as usize].load(Ordering::Relaxed) {
            *pipe = None;
        } else {
            let freed = self.spool.push(self.packer.pack(stream, &self.buffer[..read]), read);
            self.packer.spare = self.packer.spare.take().filter(|spare| spare.capacity() > read).or(freed);
        }
        read
    }
}
