//! The uploader: a background process that sends runs and heartbeats, so that no command waits for a coordinator.
//!
//! A command only writes files, and checks that the uploader's lock is held. Where there can be no such process, the
//! same work is done by threads of the command.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crabbox_broker::{Activity, Client, Credentials, Heartbeats, Outbox, Token, Uploader, Use};
use crabbox_providers::{Lease, Store};
use crabbox_tree::sys;
use crabbox_wire::Result;

use super::access;
use crate::app::App;
use crate::output;

/// The pauses between looks at the outbox, at the leases, after a failure, and after a refused token.
const RUNS: Duration = Duration::from_millis(100);
const LEASES: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(500);
const REFUSED: Duration = Duration::from_secs(30);
/// The uploader ends after this long with nothing to do, or with a coordinator that stays away.
const IDLE: Duration = Duration::from_secs(10 * 60);
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);
/// How often a long command checks that the uploader lives.
const CHECK: Duration = Duration::from_secs(1);
/// How long a command that sends for itself may put off its end.
const LAST_CALL: Duration = Duration::from_secs(1);
/// All that the uploader needs of the environment, in either letter case. The token reaches it through a pipe.
const INHERITED: [&str; 7] =
    ["HOME", "ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// The outboxes that this process has a stake in.
static TENDED: Mutex<Vec<Tended>> = Mutex::new(Vec::new());
static IS_ENDING: AtomicBool = AtomicBool::new(false);

struct Tended {
    outbox: Outbox,
    credentials: Credentials,
    state: PathBuf,
    /// None if no process may outlive this one.
    program: Option<PathBuf>,
    threads: Vec<JoinHandle<()>>,
}

/// Sends what is new, all of it if this is the last time.
type Chore = Box<dyn FnMut(bool) -> crabbox_broker::Result<Activity> + Send>;

/// The folder that a run is to be queued in, if a coordinator is set.
pub fn queue(app: &App) -> Result<Option<PathBuf>> {
    let Some(credentials) = access::credentials(app.context())? else { return Ok(None) };
    let outbox = Outbox::of(&app.around.places.state, &credentials);
    if tend(app, &credentials, &outbox) && (matches!(credentials.token, Token::Missing) || outbox.is_refused()) {
        let url = &credentials.url;
        output::warn(format_args!("{url} has no token of yours that it takes, so runs wait for `crabbox login`"));
    }
    Ok(Some(outbox.folder().into()))
}

/// Sees to it that the lease's coordinator hears when the lease is used.
pub fn keep_alive(app: &App, lease: &Lease) {
    if let Some((broker, Ok(Some(credentials)))) =
        lease.broker.as_ref().map(|it| (it, access::credentials(app.context())))
        && broker.url == credentials.url
    {
        tend(app, &credentials, &Outbox::of(&app.around.places.state, &credentials));
    }
}

pub fn resume(app: &App, credentials: &Credentials) {
    let outbox = Outbox::of(&app.around.places.state, credentials);
    if !outbox.is_empty() {
        tend(app, credentials, &outbox);
    }
}

/// For the end of the process: what it has written must not be left with nobody to send it.
pub fn finish() {
    let mut threads = Vec::new();
    for mut tended in std::mem::take(&mut *sys::locked(&TENDED)) {
        tended.check();
        threads.append(&mut tended.threads);
    }
    IS_ENDING.store(true, Ordering::SeqCst);
    threads.iter().for_each(|thread| thread.thread().unpark());
    let started = Instant::now();
    while started.elapsed() < LAST_CALL && !threads.iter().all(JoinHandle::is_finished) {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Says whether this is the first time.
fn tend(app: &App, credentials: &Credentials, outbox: &Outbox) -> bool {
    let mut all = sys::locked(&TENDED);
    if all.iter().any(|tended| tended.outbox == *outbox) {
        return false;
    }
    if all.is_empty() {
        thread::spawn(|| {
            loop {
                thread::sleep(CHECK);
                sys::locked(&TENDED).iter_mut().for_each(Tended::check);
            }
        });
    }
    let program = app.around.allows_daemons().unwrap_or(false).then(|| app.around.program.path.clone());
    let (outbox, credentials, state) = (outbox.clone(), credentials.clone(), app.around.places.state.clone());
    all.push_mut(Tended { outbox, credentials, state, program, threads: Vec::new() }).check();
    true
}

impl Tended {
    /// Starts whatever is to do the sending, unless it is there.
    fn check(&mut self) {
        if !self.threads.is_empty() || self.program.as_ref().is_some_and(|program| self.start(program).is_ok()) {
            return;
        }
        let chores = chores(&self.state, self.credentials.clone()).into_iter().flatten();
        self.threads.extend(chores.map(|(pause, mut chore)| {
            thread::spawn(move || {
                while !IS_ENDING.load(Ordering::SeqCst) {
                    thread::park_timeout(pause_after(&chore(false), pause));
                }
                while matches!(chore(true), Ok(Activity::Blocked)) {
                    thread::sleep(RUNS);
                }
            })
        }));
    }

    /// The locked file becomes the uploader's stdout, so racing commands start one.
    fn start(&self, program: &Path) -> io::Result<()> {
        let Some(place) = self.outbox.vacancy()? else { return Ok(()) };
        let is_inherited = |name: &std::ffi::OsStr| INHERITED.iter().any(|known| name.eq_ignore_ascii_case(known));
        let mut command = Command::new(program);
        command.arg("__uploader").arg(&self.state).stdin(Stdio::piped()).stdout(place).stderr(Stdio::null());
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_inherited(name)));
        let mut child = crabbox_client::spawn_detached(&mut command)?;
        let written = child.stdin.take().expect("it was piped").write_all(&serde_json::to_vec(&self.credentials)?);
        thread::spawn(move || child.wait());
        written
    }
}

/// The uploader's process.
pub fn serve(state: &Path) -> io::Result<()> {
    crabbox_client::keeper::close_inherited_files();
    let credentials = serde_json::from_reader(io::stdin().lock())?;
    let place = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Nobody else would ever remove what waits for a coordinator that is no longer used.
    Outbox::all(state).for_each(|outbox| drop(outbox.prune()));
    let busy_at = Arc::new(Mutex::new(Instant::now()));
    let chores = chores(state, credentials).map_err(io::Error::other)?.map(|(pause, chore)| {
        let (chore, busy_at) = (Arc::new(Mutex::new(chore)), busy_at.clone());
        let repeated = chore.clone();
        (chore, thread::spawn(move || repeat(&repeated, pause, &busy_at)))
    });
    while place.metadata()?.nlink() > 0 && !chores.iter().any(|(_, thread)| thread.is_finished()) {
        thread::sleep(LEASES);
        if sys::locked(&busy_at).elapsed() > IDLE {
            // A command that has just found the lock held counts on one more look.
            place.unlock()?;
            let has_news =
                |(chore, _): &&(Arc<Mutex<Chore>>, _)| sys::locked(chore)(true).is_ok_and(|it| it > Activity::Idle);
            if chores.iter().filter(has_news).count() == 0 || place.try_lock().is_err() {
                break;
            }
            *sys::locked(&busy_at) = Instant::now();
        }
    }
    Ok(())
}

fn repeat(chore: &Mutex<Chore>, pause: Duration, busy_at: &Mutex<Instant>) {
    let mut worked_at = Instant::now();
    loop {
        let outcome = sys::locked(chore)(false);
        let is_busy = match &outcome {
            Ok(activity) => *activity > Activity::Idle,
            Err(error) => !error.is_unauthorized() && worked_at.elapsed() < LONGEST_OUTAGE,
        };
        if outcome.is_ok() {
            worked_at = Instant::now();
        }
        if is_busy {
            *sys::locked(busy_at) = Instant::now();
        }
        thread::sleep(pause_after(&outcome, pause));
    }
}

fn pause_after(outcome: &crabbox_broker::Result<Activity>, usual: Duration) -> Duration {
    outcome.as_ref().map_or_else(|error| if error.is_unauthorized() { REFUSED } else { RETRY }, |_| usual)
}

/// Each gets a thread, so that a long upload starves no lease.
fn chores(state: &Path, credentials: Credentials) -> crabbox_broker::Result<[(Duration, Chore); 2]> {
    let (outbox, store) = (Outbox::of(state, &credentials), Store::new(state));
    let client = Client::new(credentials)?;
    let (mut heartbeats, url) = (Heartbeats::new(&client), client.url().to_owned());
    let mut uploader = Uploader::new(client, outbox);
    let beat = move |is_last| {
        let is_ours = |lease: &Lease| !lease.is_in_doubt && lease.broker.as_ref().is_some_and(|it| it.url == url);
        let ours = store.all().0.into_iter().filter(is_ours);
        let used = |lease: Lease| Use {
            idle_timeout: lease.idle_timeout(),
            at: lease.last_used_at,
            lease: lease.id,
            provider: lease.provider,
        };
        let has_news = heartbeats.report(&Vec::from_iter(ours.map(used)), is_last)?;
        Ok(if has_news { Activity::Active } else { Activity::Idle })
    };
    Ok([(RUNS, Box::new(move |_| uploader.pass())), (LEASES, Box::new(beat))])
}
