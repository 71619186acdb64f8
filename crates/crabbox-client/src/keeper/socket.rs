//! Finding or starting a checkout's keeper, and what is said on its socket.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crabbox_tree::{Digest, sys};
use crabbox_wire::Failure;
use serde::{Deserialize, Serialize};

use super::Query;
use crate::connect::spawn_detached;
use crate::{Done, Event, Program, Request, Source};

/// The caller's first message. A query is answered by one `Result<Answer>`.
#[derive(Serialize, Deserialize)]
pub enum Ask {
    Borrow(Box<Request>),
    Query(Box<Source>, Query),
}

/// From the keeper, while it does a job.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Event(Event),
    Failed(Failure),
    /// The pipe's two descriptors follow.
    Lent(Done),
}

/// From the caller, when it has finished with the pipe.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Return {
    Keep,
    /// The lease has ended, so its other connections go too.
    CloseAll,
    /// The link is dead, and so are the others to that box. The run may go on.
    Lost,
}

/// Connects to the keeper for this checkout, state folder and build, starting it if there is none.
pub fn connect(program: &Program, runtime_dir: Option<&Path>, root: &Path, state: &Path) -> io::Result<UnixStream> {
    let path = folder(runtime_dir)?.join(name(program, root, state)?);
    if let Ok(stream) = UnixStream::connect(&path) {
        return Ok(stream);
    }
    let _turn = take_turn(&path)?;
    UnixStream::connect(&path).or_else(|_| {
        let _ = std::fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        let stream = UnixStream::connect(&path)?;
        let mut command = Command::new(&program.path);
        command
            .arg("__keeper")
            .args([&path, root])
            .env_clear()
            .envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
        spawn_detached(command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null()))?;
        Ok(stream)
    })
}

/// The socket's file, as its keeper sees it.
pub struct Address {
    path: PathBuf,
    inode: u64,
}

impl Address {
    pub fn claimed(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), inode: path.symlink_metadata()?.ino() })
    }

    pub fn is_ours(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|data| data.ino() == self.inode)
    }

    pub fn give_up(&self) -> io::Result<()> {
        let _turn = take_turn(&self.path)?;
        if self.is_ours() { std::fs::remove_file(&self.path) } else { Ok(()) }
    }
}

/// Racing commands start one keeper.
fn take_turn(socket: &Path) -> io::Result<File> {
    let folder = File::open(socket.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    folder.lock().map(|()| folder)
}

/// Short, since a socket's path may have only about 100 bytes, and for this user alone.
pub fn folder(runtime_dir: Option<&Path>) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let preferred =
        runtime_dir.filter(|folder| folder.is_absolute() && folder.as_os_str().len() < 70 && folder.is_dir());
    let is_private = |folder: &PathBuf| {
        let found = folder
            .symlink_metadata()
            .ok()
            .or_else(|| sys::make_private(folder).ok().and_then(|()| folder.symlink_metadata().ok()));
        found.is_some_and(|data| data.is_dir() && data.uid() == user && data.mode() & 0o077 == 0)
    };
    let mut candidates =
        preferred.map(|folder| folder.join("crabbox")).into_iter().chain([format!("/tmp/crabbox-{user}").into()]);
    candidates.find(is_private).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
}

fn name(program: &Program, root: &Path, state: &Path) -> io::Result<String> {
    let (build, checkout) = (program.path.metadata()?, root.metadata()?);
    // A keeper in another sandbox sees other files and another network.
    let sandbox = ["/proc/self/ns/mnt", "/proc/self/ns/net"].map(|link| std::fs::read_link(link).ok());
    let identity = (root, state, checkout.dev(), checkout.ino(), build.ino(), build.modified()?, sandbox);
    Ok(Digest::of(format!("{identity:?}").as_bytes()).short())
}
