//! Where a workspace keeps its state, and how agents take turns in it.
//!
//! ```text
//! <work root>/<key>/<name>/          the working folder
//! <work root>/<key>/.crabbox/
//!     workspace                      the marker: whose checkout this is
//!     lock                           held during a sync; its time is the last use
//!     journal                        what syncs have placed
//!     setup                          what a finished set-up leaves to later commands
//!     scratch/                       the set-up's own files
//!     stage/<digest>                 content on its way in
//!     kept/<run>/<path>              the box's own versions of reverted files
//!     started/<run>                  every run that was let in lately
//!     holds/<run>                    locked while that run uses the working folder
//!     output/<run>                   the output and exit code of a run whose client was away at its end
//!     sockets/<run>.<lease digest>   reaches that run's supervisor
//! ```

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crabbox_tree::{Context, Result, Stamp, remove_all, sys};
use crabbox_wire::{Run, RunId, Sharing, Workspace};
use rustix::process::{Pid, Signal, getpid, kill_process};

const MARKER_HEADER: &[u8] = b"crabbox workspace 1\n";
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone)]
pub struct Layout {
    pub key: String,
    pub home: PathBuf,
    pub state: PathBuf,
}

/// Keeps other trees out of the working folder until it is dropped.
pub struct Hold(#[expect(dead_code, reason = "closing it unlocks it")] File);

impl Layout {
    pub fn at(home: &Path) -> Self {
        let key = home.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { key, home: home.to_owned(), state: home.join(".crabbox") }
    }

    /// Makes what is missing, and returns the marker. The working folder keeps the name that it was first given.
    pub fn create(&self, workspace: Workspace) -> Result<Workspace> {
        sys::make_private(&self.home)?;
        let home = self.home.symlink_metadata().context("read", self.home.display())?;
        if !home.is_dir() || home.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it is a symlink, or another user's")).context("use", self.home.display());
        }
        for folder in ["started", "holds", "sockets"] {
            sys::make_private(&self.state.join(folder))?;
        }
        if let Some(marker) = self.marker() {
            return Ok(marker);
        }
        let body = postcard::to_stdvec(&workspace).expect("a workspace serializes");
        sys::write_private(&self.state.join("workspace"), &[MARKER_HEADER, &body].concat())?;
        Ok(workspace)
    }

    pub fn marker(&self) -> Option<Workspace> {
        postcard::from_bytes(std::fs::read(self.state.join("workspace")).ok()?.strip_prefix(MARKER_HEADER)?).ok()
    }

    pub fn work_root(&self) -> &Path {
        self.home.parent().unwrap_or(&self.home)
    }

    pub fn journal(&self) -> PathBuf {
        self.state.join("journal")
    }

    pub fn scratch(&self) -> PathBuf {
        self.state.join("scratch")
    }

    pub fn kept(&self, run: RunId) -> PathBuf {
        self.state.join("kept").join(run.to_string())
    }

    pub fn output(&self, run: RunId) -> PathBuf {
        self.state.join("output").join(run.to_string())
    }

    /// When the run was let in, by the file system's clock.
    pub fn started_at(&self, run: RunId) -> Option<i64> {
        Stamp::take(&self.state.join("started").join(run.to_string())).stat().map(|stat| stat.ctime)
    }

    /// The runs that keep a sync from changing the working folder, or else that keep `newcomer` out of it.
    pub fn in_the_way(&self, changes: bool, newcomer: Option<&Run>) -> Vec<Run> {
        let sharing = newcomer.map_or(Sharing::Anybody, |run| run.sharing);
        let objects = |holder: &Run| match holder.sharing {
            Sharing::SameTree => changes || sharing == Sharing::Nobody,
            Sharing::Nobody => changes || newcomer.is_some(),
            Sharing::Anybody => false,
        };
        self.holders().into_iter().filter(objects).collect()
    }

    /// Takes the sync lock, unless another agent has it.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let path = self.state.join("lock");
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).open(&path).context("open", path.display())?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(file)).context("lock", path.display()),
        }
    }

    /// Writes into the lock whose sync this is.
    pub fn sign(&self, lock: &File, run: RunId) -> Result<()> {
        lock.write_all_at(format!("{run} {:10}", std::process::id()).as_bytes(), 0)
            .context("write", self.state.display())
    }

    /// Ends the agent that still has the lock for this run, over a link that its client has given up.
    pub fn evict_twin(&self, run: RunId) -> Option<()> {
        let signature = std::fs::read_to_string(self.state.join("lock")).ok()?;
        let pid = Pid::from_raw(signature.strip_prefix(&run.to_string())?.trim().parse().ok()?)?;
        (pid != getpid()).then(|| kill_process(pid, Signal::KILL).ok())?
    }

    pub fn is_free(&self) -> bool {
        self.try_lock().is_ok_and(|lock| lock.is_some() && self.in_the_way(true, None).is_empty())
    }

    pub fn unused_for(&self) -> Duration {
        age(&self.state.join("lock")).or_else(|| age(&self.state)).unwrap_or_default()
    }

    /// Notes that a run has started, and holds the working folder for it. Call it under the sync lock.
    pub fn admit(&self, run: &Run) -> Result<Hold> {
        let started = self.state.join("started").join(run.id.to_string());
        File::create(&started).context("write", started.display())?;
        // It is locked before it gets its name, or `holders` could take it for one that has ended.
        let (draft, path) = (self.state.join("hold"), self.hold_path(run.id));
        let write = || {
            let mut file = File::options().read(true).write(true).create(true).truncate(true).open(&draft)?;
            file.lock_shared()?;
            file.write_all(&postcard::to_stdvec(run).expect("a run serializes"))?;
            std::fs::rename(&draft, &path).map(|()| Hold(file))
        };
        write().context("write", path.display())
    }

    /// Shares an admitted run's hold, so that it outlives the agent.
    pub fn share_hold(&self, run: RunId) -> io::Result<Hold> {
        let file = File::open(self.hold_path(run))?;
        file.lock_shared().map(|()| Hold(file))
    }

    /// The runs that use the working folder now. Holds that nobody has locked are removed.
    pub fn holders(&self) -> Vec<Run> {
        let held = |path: PathBuf| match File::open(&path).ok()?.try_lock() {
            Err(TryLockError::WouldBlock) => postcard::from_bytes(&std::fs::read(&path).ok()?).ok(),
            _ => std::fs::remove_file(&path).ok().and(None),
        };
        self.files_in("holds").filter_map(held).collect()
    }

    pub fn forget_old_runs(&self) {
        for path in ["started", "kept", "output"].into_iter().flat_map(|folder| self.files_in(folder)) {
            if age(&path).is_some_and(|age| age > KEPT_FOR) {
                // Whatever stays is tried again next time.
                let _ = remove_all(&path);
            }
        }
        self.holders();
    }

    pub fn files_in(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        self.state.join(folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn hold_path(&self, run: RunId) -> PathBuf {
        self.state.join("holds").join(run.to_string())
    }
}

fn age(path: &Path) -> Option<Duration> {
    SystemTime::now().duration_since(path.symlink_metadata().ok()?.modified().ok()?).ok()
}
