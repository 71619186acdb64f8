//! The socket by which other agents reach a supervisor.

use std::io::{self, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::Duration;

use crabbox_tree::Digest;
use crabbox_wire::Run;

use super::life::Event;
use crate::workspace::Layout;

/// Long enough for a command's grace, and then for its daemons'.
const PATIENCE: Duration = Duration::from_secs(10);

/// Removes the socket when dropped.
pub struct Socket(PathBuf);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Turns each connection into an order to stop. A sandbox may deny the socket, and the run goes on without it.
pub fn listen(layout: &Layout, run: &Run, events: Sender<Event>) -> Option<Socket> {
    let path = layout.state.join("sockets").join(format!("{}.{}", run.id, lease_tag(&run.lease)));
    let listener = by_short_name(&path, |name| UnixListener::bind(name)).ok()?;
    std::thread::spawn(move || {
        // The connections stay open until this process ends, which is what their owners wait for.
        let _waiting: Vec<_> = listener.incoming().flatten().inspect(|_| drop(events.send(Event::Stop))).collect();
    });
    Some(Socket(path))
}

/// Ends the commands and daemons in a workspace, all of them or one lease's, and waits for that.
pub fn stop_all(layout: &Layout, lease: Option<&str>) {
    let tag = lease.map(lease_tag);
    let chosen =
        layout.files_in("sockets").filter(|path| tag.as_ref().is_none_or(|tag| path.extension() == Some(tag.as_ref())));
    let connect = |path: PathBuf| {
        by_short_name(&path, |name| UnixStream::connect(name)).inspect_err(|_| drop(Socket(path.clone()))).ok()
    };
    for mut supervisor in chosen.filter_map(connect).collect::<Vec<_>>() {
        let _ = supervisor.set_read_timeout(Some(PATIENCE)).and_then(|()| supervisor.read(&mut [0]));
    }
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
