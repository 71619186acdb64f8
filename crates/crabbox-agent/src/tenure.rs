//! A lease as the box knows it: its terms and its last activity, in one file under the work root.
//!
//! No process is kept for it. Each supervisor ends its own processes when the file says that the lease is over, and on
//! a box that was made for the lease, the watchdog script reads the same file.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crabbox_tree::sys;
use crabbox_wire::{LEASES, Terms};

/// The script cannot see a lock, so activity also moves the file's time, which the script reads in whole seconds.
const BEAT: Duration = Duration::from_millis(500);
/// An expired lease's file stays this long, so that the script is sure to have read its last terms.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// The line is padded to this, so that one write replaces it and the file keeps its locks.
const WIDTH: usize = 80;

pub struct Tenure {
    path: PathBuf,
    file: File,
    /// For when the file cannot be written, as on a full disk.
    given: Limits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    idle: Duration,
    pub ttl: Option<Duration>,
    began: SystemTime,
}

/// While this exists, the lease is not idle.
pub struct Activity {
    file: Arc<File>,
    _beating: Sender<()>,
}

impl Tenure {
    /// Notes the terms. The lease keeps the start that the box first heard of, whatever a client's clock does later.
    pub fn enter(work_root: &Path, terms: &Terms) -> Option<Self> {
        let path = path(work_root, &terms.name)?;
        let create = || options().create(true).open(&path).ok();
        let file = create().or_else(|| sys::make_private(path.parent()?).ok().and_then(|()| create()))?;
        let known = Limits::read(&file);
        let given = Limits { idle: terms.idle, ttl: terms.ttl, began: known.map_or(terms.began, |known| known.began) };
        if known != Some(given) {
            let _ = file.write_all_at(given.line().as_bytes(), 0);
        }
        Some(Self { path, file, given })
    }

    pub fn find(work_root: &Path, name: &str) -> Option<Self> {
        let path = path(work_root, name)?;
        let file = options().open(&path).ok()?;
        Some(Self { given: Limits::read(&file)?, path, file })
    }

    pub fn limits(&self) -> Limits {
        Limits::read(&self.file).unwrap_or(self.given)
    }

    pub fn activity(&self) -> Option<Activity> {
        // A lock belongs to one opening of the file, and `idle_for` must meet this one as another's.
        let (file, (beating, ended)) = (Arc::new(options().open(&self.path).ok()?), mpsc::channel());
        let _ = file.lock_shared();
        beat(&file);
        let watched = Arc::downgrade(&file);
        std::thread::spawn(move || {
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                Weak::upgrade(&watched).inspect(|file| beat(file));
            }
        });
        Some(Activity { file, _beating: beating })
    }

    pub fn idle_for(&self) -> Duration {
        // After a sleep of the whole machine, the time alone would call a running command idle.
        if matches!(self.file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Duration::ZERO;
        }
        let _ = self.file.unlock();
        self.since_last_beat()
    }

    pub fn has_idled_out(&self) -> bool {
        let idle = self.limits().idle;
        self.since_last_beat() >= idle && self.idle_for() >= idle
    }

    fn since_last_beat(&self) -> Duration {
        self.file.metadata().and_then(|data| data.modified()).ok().and_then(|at| at.elapsed().ok()).unwrap_or_default()
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        beat(&self.file);
    }
}

impl Limits {
    /// How much of the TTL is left.
    pub fn left(&self) -> Option<Duration> {
        self.ttl.map(|ttl| ttl.saturating_sub(self.began.elapsed().unwrap_or_default()))
    }

    fn line(&self) -> String {
        let began = self.began.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let fields = format!("1 {} {} {began}", self.idle.as_secs(), self.ttl.unwrap_or_default().as_secs());
        format!("{fields:0$}\n", WIDTH - 1)
    }

    fn read(file: &File) -> Option<Self> {
        let mut line = [0; WIDTH];
        file.read_exact_at(&mut line, 0).ok()?;
        let fields = std::str::from_utf8(&line).ok()?.split_whitespace().map(|field| field.parse().ok());
        let [1, idle, ttl, began] = fields.collect::<Option<Vec<u64>>>()?[..] else { return None };
        Some(Self {
            idle: Duration::from_secs(idle),
            ttl: (ttl > 0).then(|| Duration::from_secs(ttl)),
            began: UNIX_EPOCH.checked_add(Duration::from_millis(began))?,
        })
    }
}

/// Removes the files of leases that have idled out. Their supervisors have them open, and need no name for them.
pub fn forget_expired(work_root: &Path) {
    let names = work_root.join(LEASES).read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_stale = |tenure: &Tenure| tenure.since_last_beat().saturating_sub(KEPT_FOR) > tenure.given.idle;
    for tenure in names.filter_map(|name| Tenure::find(work_root, name.to_str()?)).filter(is_stale) {
        let _ = tenure.has_idled_out().then(|| std::fs::remove_file(&tenure.path));
    }
}

/// The time is given, since a file server would use its own clock.
fn beat(file: &File) {
    let _ = file.set_modified(SystemTime::now());
}

fn path(work_root: &Path, name: &str) -> Option<PathBuf> {
    (!name.contains('/')).then(|| work_root.join(LEASES).join(name))
}

fn options() -> std::fs::OpenOptions {
    File::options().read(true).write(true).mode(0o600).custom_flags(sys::NO_FOLLOW).clone()
}
