//! The socket by which other agents reach a supervisor.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crabbox_tree::{Digest, sys};
use crabbox_wire::{Run, RunId, Viewer, frame};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::life::Event;
use super::{JOINED, Supervisor};
use crate::workspace::Layout;

/// Long enough for a command's grace, and for killing what is left.
const PATIENCE: Duration = Duration::from_secs(10);
/// A run that has just been let in has no socket yet.
const STARTING: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum Order {
    Stop,
    /// The pipe's two descriptors follow.
    Serve(Viewer),
}

/// Which supervisors an order is for.
#[derive(Clone, Copy)]
pub enum Chosen<'a> {
    All,
    Lease(&'a str),
    Run(RunId),
}

/// Removes the socket when dropped.
pub struct Socket(PathBuf);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// A sandbox may deny the socket, and the run goes on without it.
pub fn listen(layout: &Layout, run: &Run, events: Sender<Event>) -> Option<Socket> {
    let path = layout.state.join("sockets").join(format!("{}.{}", run.id, lease_tag(&run.lease)));
    let listener = by_short_name(&path, |name| UnixListener::bind(name)).ok()?;
    std::thread::spawn(move || {
        // Whoever orders a stop waits for its connection to close, which is when this process ends.
        let mut waiting = Vec::new();
        for mut stream in listener.incoming().flatten() {
            match (frame::read(&mut stream), stream) {
                (Ok(Order::Stop), stream) => waiting.push((stream, events.send(Event::Stop))),
                (Ok(Order::Serve(viewer)), stream) => {
                    if let Ok([input, output]) = sys::receive_files(&stream) {
                        let lender = File::from(OwnedFd::from(stream));
                        let _ = events.send(Event::Joined(Client { viewer, input, output, lender, is_direct: false }));
                    }
                }
                (Err(_), _) => {}
            }
        }
    });
    Some(Socket(path))
}

/// Ends commands and their daemons, waits for that, and says how many there were.
pub fn stop(layout: &Layout, chosen: Chosen) -> usize {
    let told =
        connect(layout, chosen).filter_map(|mut stream| frame::write(&mut stream, &Order::Stop).map(|()| stream).ok());
    let wait = |mut stream: UnixStream| stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.read(&mut [0]));
    told.collect::<Vec<_>>().into_iter().map(wait).count()
}

/// Connects to the supervisor of a run that is under way.
pub fn reach(layout: &Layout, run: RunId) -> Option<UnixStream> {
    let deadline = Instant::now() + STARTING;
    while layout.holders().iter().any(|holder| holder.id == run) {
        match connect(layout, Chosen::Run(run)).next() {
            None if Instant::now() < deadline && !layout.output(run).exists() => std::thread::sleep(STARTING / 200),
            reached => return reached,
        }
    }
    None
}

/// Lends a pipe to the supervisor that was reached, unless its run is over by now.
pub fn attach(mut stream: UnixStream, viewer: Viewer, pipe: [&File; 2]) -> Option<Supervisor> {
    frame::write(&mut stream, &Order::Serve(viewer)).and_then(|()| sys::send_files(&stream, pipe)).ok()?;
    let mut supervisor = Supervisor { process: None, control: OwnedFd::from(stream).into() };
    (supervisor.news() == Some(JOINED)).then_some(supervisor)
}

/// Whether a supervisor here could be reached by its socket.
pub fn probe(folder: &Path) -> io::Result<()> {
    let socket = Socket(folder.join(format!(".probe-{}", std::process::id())));
    by_short_name(&socket.0, |name| UnixListener::bind(name).and_then(|_listener| UnixStream::connect(name))).map(drop)
}

fn connect(layout: &Layout, chosen: Chosen) -> impl Iterator<Item = UnixStream> {
    let is_chosen = move |path: &PathBuf| match chosen {
        Chosen::All => true,
        Chosen::Lease(lease) => path.extension() == Some(lease_tag(lease).as_ref()),
        Chosen::Run(run) => path.file_stem() == Some(run.to_string().as_ref()),
    };
    layout.files_in("sockets").filter(is_chosen).filter_map(|path| {
        let connected = by_short_name(&path, |name| UnixStream::connect(name));
        if connected.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            drop(Socket(path));
        }
        connected.ok()
    })
}

fn lease_tag(lease: &str) -> String {
    Digest::of(lease.as_bytes()).short()
}

/// A socket's path may have only about 100 bytes, so it is used from inside its folder.
fn by_short_name<T>(path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    std::env::set_current_dir(folder)?;
    action(Path::new(name))
}
