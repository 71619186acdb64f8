//! Moves bytes between the command's pipes and the client.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, ChildStdin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crabbox_tree::sys;
use crabbox_wire::{Output, Stream, frame};

const CHUNK: usize = 256 << 10;
/// A helper such as `> >(tee log)` still writes just after the command ends, and a daemon never stops. So output is
/// followed until it pauses for the first of these, and for no longer than the second.
const PAUSE: Duration = Duration::from_millis(50);
const LINGER: Duration = Duration::from_millis(500);

/// The way to the client. Once it is closed, output is read and dropped.
pub struct Outlet {
    link: Mutex<Option<File>>,
    unwanted: [AtomicBool; 2],
}

impl Outlet {
    pub fn new(link: File) -> Self {
        Self { link: Mutex::new(Some(link)), unwanted: Default::default() }
    }

    pub fn send(&self, output: &Output) {
        let bytes = frame::encode(output, frame::PLAIN);
        let mut link = sys::locked(&self.link);
        let is_last = matches!(output, Output::Exit(_));
        link.take_if(|link| link.write_all(&bytes).is_err() || is_last);
    }

    pub fn close(&self) {
        // A write that is stuck on a dead link must not hold this up.
        if let Ok(mut link) = self.link.try_lock() {
            *link = None;
        }
    }

    /// Closes the command's pipe, so that it meets `SIGPIPE` as it would locally.
    pub fn close_stream(&self, stream: Stream) {
        self.unwanted[stream as usize].store(true, Ordering::Relaxed);
    }

    /// Starts forwarding the child's output. Call the result with the exit code, to send it after the last byte.
    pub fn pump(self: &Arc<Self>, child: &mut Child) -> io::Result<impl FnOnce(u8) + use<>> {
        let (mut exited, mut tell) = io::pipe()?;
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        pipes.iter().flatten().for_each(|pipe| sys::widen_pipe(pipe.as_fd()));
        let mut pump =
            Pump { outlet: self.clone(), pipes: pipes.map(|pipe| pipe.map(File::from)), buffer: vec![0; CHUNK] };
        thread::spawn(move || {
            while !pump.step(Some(&exited), None).exited {}
            let mut code = [u8::MAX];
            let _ = exited.read(&mut code);
            pump.flush();
            pump.outlet.send(&Output::Exit(code[0]));
            while pump.is_open() {
                pump.step(None, None);
            }
        });
        Ok(move |code| drop(tell.write_all(&[code])))
    }

    /// Starts writing what is sent to the result into the child's stdin. Nothing at all closes it.
    pub fn feed(self: &Arc<Self>, stdin: Option<ChildStdin>) -> Sender<Vec<u8>> {
        let ((sender, chunks), outlet) = (mpsc::channel::<Vec<u8>>(), self.clone());
        if let Some(mut stdin) = stdin {
            thread::spawn(move || {
                for chunk in chunks.iter().take_while(|chunk| !chunk.is_empty() && stdin.write_all(chunk).is_ok()) {
                    outlet.send(&Output::Taken(chunk.len()));
                }
            });
        }
        sender
    }
}

struct Pump {
    outlet: Arc<Outlet>,
    pipes: [Option<File>; 2],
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
        let end = Instant::now() + LINGER;
        while self.is_open() && Instant::now() < end && self.step(None, Some(PAUSE)).moved {}
    }

    fn forward(&mut self, stream: Stream) -> usize {
        let pipe = &mut self.pipes[stream as usize];
        let read = pipe.as_mut().and_then(|pipe| pipe.read(&mut self.buffer).ok()).unwrap_or(0);
        if read == 0 || self.outlet.unwanted[stream as usize].load(Ordering::Relaxed) {
            *pipe = None;
        } else {
            self.outlet.send(&Output::Data(stream, self.buffer[..read].to_vec()));
        }
        read
    }
}
