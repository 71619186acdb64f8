//! The keeper as a process: it serves a socket until it is idle or its checkout has gone.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crabbox_tree::{Root, sys};
use crabbox_wire::frame;

use super::socket::{Address, Ask, Message};
use super::{Caller, Keeper};
use crate::{Program, Request};

const IDLE: Duration = Duration::from_secs(600);
/// A sweep follows a burst of runs by this long.
const QUIET: Duration = Duration::from_secs(2);

struct Activity {
    callers: usize,
    last: Instant,
    sweep_due: bool,
}

/// The listening socket arrives as stdin, so callers can connect before this process has even started.
pub fn serve(program: Program, address: &Path, root: &Path) -> io::Result<()> {
    close_inherited_files();
    sys::allow_many_files();
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (address, root) = (Address::claimed(address)?, Root::open(root).map_err(io::Error::other)?);
    let keeper = Keeper::new(program);
    let activity = Arc::new(Mutex::new(Activity { callers: 0, last: Instant::now(), sweep_due: false }));
    loop {
        if sys::readable([Some(listener.as_fd())], Some(QUIET / 2)) == [true] {
            let (stream, keeper, activity) = (listener.accept()?.0, keeper.clone(), activity.clone());
            sys::locked(&activity).callers += 1;
            std::thread::spawn(move || {
                // A caller that has gone needs no answer, and a panic must not keep the keeper alive for ever.
                let attended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| attend(&keeper, &stream)));
                let mut activity = sys::locked(&activity);
                let sweep_due = activity.sweep_due || matches!(attended, Ok(Ok(true)));
                *activity = Activity { callers: activity.callers - 1, last: Instant::now(), sweep_due };
            });
            continue;
        }
        let mut now = sys::locked(&activity);
        let quiet_for = now.last.elapsed();
        if now.callers == 0 && (quiet_for > IDLE || !root.is_in_place() || !address.is_ours()) {
            return address.give_up();
        }
        if quiet_for > QUIET && std::mem::take(&mut now.sweep_due) {
            drop(now);
            if !keeper.sweep(listener.as_fd()) {
                sys::locked(&activity).sweep_due = true;
            }
        }
    }
}

/// Says whether the caller came for a job.
fn attend(keeper: &Arc<Keeper>, mut stream: &UnixStream) -> io::Result<bool> {
    match frame::read(&mut stream)? {
        Ask::Borrow(request) => lend(keeper, *request, stream).map(|()| true),
        Ask::Query(source, query) => frame::write(&mut stream, &keeper.answer(&source, query)).map(|()| false),
    }
}

fn lend(keeper: &Arc<Keeper>, request: Request, mut stream: &UnixStream) -> io::Result<()> {
    let target = request.target.clone();
    let mut listener = |event| drop(frame::write(&mut &*stream, &Message::Event(event)));
    let worked = keeper.work(request, &mut Caller { listener: &mut listener, hangup: stream.as_fd(), is_here: false });
    let lent = match worked {
        Ok((connection, done)) => {
            frame::write(&mut stream, &Message::Lent(done))?;
            sys::send_files(stream, [&connection.to_box, &connection.from_box]).map(|()| Some(connection))
        }
        Err(failure) => frame::write(&mut stream, &Message::Failed(failure)).map(|()| None),
    };
    keeper.save();
    // If the caller dies, the connection is dropped here, which ends its command.
    let Some(connection) = lent? else { return Ok(()) };
    keeper.take_back(&target, connection, frame::read(&mut stream)?);
    stream.write_all(&[0])
}

/// The caller may have been given a pipe whose reader waits for every copy to close. A daemon does this first.
pub fn close_inherited_files() {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|&number| number > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is closed already, and is refused.
        unsafe { libc::close(number) };
    }
}
