//! The few system services that both sides need and `std` lacks.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use crate::{Context, Result};

pub const NO_FOLLOW: i32 = rustix::fs::OFlags::NOFOLLOW.bits() as i32;

/// Makes a folder, and any missing parents, for this user alone.
pub fn make_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).context("create", folder.display())
}

/// Replaces a file in one step, for this user alone, making its folder if needed.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), make_private)?;
    // Two threads may write one file at once.
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
    let draft = path.with_added_extension(format!("{}-{number}.tmp", std::process::id()));
    let file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).custom_flags(NO_FOLLOW).open(&draft);
    let written = file.and_then(|mut file| file.write_all(bytes)).and_then(|()| std::fs::rename(&draft, path));
    written.inspect_err(|_| drop(std::fs::remove_file(&draft))).context("write", path.display())
}

/// Opens a file of this user's alone for appending, making it and its folder if needed.
pub fn append_private(path: &Path) -> Result<File> {
    let open = || OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let opened = match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            make_private(folder).map(|()| open())?
        }
        (opened, _) => opened,
    };
    opened.context("write", path.display())
}

/// Waits until some of the descriptors can be read or have closed, and says which. All are false on a timeout.
pub fn readable<const N: usize>(watched: [Option<BorrowedFd>; N], timeout: Option<Duration>) -> [bool; N] {
    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    let mut polled: Vec<_> = watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    loop {
        let left = deadline.and_then(|end| Timespec::try_from(end.saturating_duration_since(Instant::now())).ok());
        if rustix::event::poll(&mut polled, left.as_ref()) != Err(Errno::INTR) {
            let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
            return watched.map(|fd| fd.is_some() && ready.next() == Some(true));
        }
    }
}

pub fn is_readable(file: BorrowedFd) -> bool {
    readable([Some(file)], Some(Duration::ZERO)) == [true]
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives freed memory back to the system. glibc otherwise keeps what a large sync used.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> i32;
            safe fn mallopt(parameter: i32, value: i32) -> i32;
        }
        const TRIM_THRESHOLD: i32 = -1;
        const MMAP_THRESHOLD: i32 = -3;
        // Setting one threshold stops glibc from raising either, so both are left where it would have raised them.
        mallopt(MMAP_THRESHOLD, 32 << 20);
        mallopt(TRIM_THRESHOLD, 0);
        // `malloc_trim` leaves the top of other threads' heaps alone. Only a large `free` there shrinks it.
        let free_large = || drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 20)));
        // Threads that have ended leave heaps too. New ones each take another, as long as the earlier still live.
        fn in_nested_threads(depth: usize, work: fn()) {
            let deeper = move || (work(), (depth > 1).then(|| in_nested_threads(depth - 1, work)));
            drop(std::thread::Builder::new().spawn(deeper).map(std::thread::JoinHandle::join));
        }
        in_nested_threads(16, free_large);
        rayon::broadcast(|_| free_large());
        malloc_trim(0);
        mallopt(TRIM_THRESHOLD, 64 << 20);
    }
}

/// Lets a pipe hold 1 MiB where the system allows, so that bulk data takes fewer context switches.
pub fn widen_pipe(pipe: BorrowedFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    #[cfg(not(target_os = "linux"))]
    let _ = pipe;
}

/// Raises the limit on open files as far as allowed: a parallel scan holds a handle for each level and thread.
pub fn allow_many_files() {
    // macOS refuses more than this.
    allow_files(10_240);
}

/// Raises that limit to `wanted`, or as near as allowed.
pub fn allow_files(wanted: u64) {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(wanted);
    limit.current = limit.current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Gives the process at the other end its own copies of a pipe's two descriptors.
pub fn send_files(stream: &UnixStream, files: [&File; 2]) -> io::Result<()> {
    let (descriptors, mut space) = (files.map(AsFd::as_fd), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

pub fn receive_files(stream: &UnixStream) -> io::Result<[File; 2]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())
    })?;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = control.drain().next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let files: Vec<_> = descriptors.map(File::from).collect();
    files.iter().try_for_each(|file| rustix::io::fcntl_setfd(file, rustix::io::FdFlags::CLOEXEC))?;
    files.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}
