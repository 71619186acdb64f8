//! The keeper: one checkout's index and idle connections. It only saves time, and the same code runs inside the CLI
//! where a daemon cannot.

mod caller;
mod daemon;
mod query;
pub(crate) mod socket;

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use crabbox_providers::Pipe;
use crabbox_tree::{Digest, TreeId, sys};
use crabbox_wire::{Result, Verify};

pub(crate) use self::caller::Caller;
pub use self::daemon::{close_inherited_files, serve};
use self::query::Bell;
pub(crate) use self::query::{Answer, Query};
use self::socket::Return;
pub use self::socket::folder as socket_folder;
use crate::connect::{Connection, Pool};
use crate::mirror::Mirror;
use crate::{Done, Job, Program, Request, Source, Target, sync};

/// Events are collected this often while they keep coming, which keeps the kernel's queue short.
const BATCHING: Duration = Duration::from_millis(5);

/// The listing is brought up to date after this long without events. A run that comes sooner would only wait for it.
const SETTLING: Duration = Duration::from_millis(100);

pub(crate) struct Keeper {
    pub program: Program,
    pub pool: Pool,
    mirror: Arc<Mutex<Option<Mirror>>>,
    bell: Bell,
    boxes: Mutex<HashMap<Pipe, Known>>,
}

/// What a box was last known to have.
#[derive(Clone)]
pub(crate) struct Known {
    pub tree: TreeId,
    /// Content that waits in its stage.
    pub staged: HashSet<Digest>,
    pub git: sync::KnownGit,
}

pub(crate) struct MirrorGuard<'a>(MutexGuard<'a, Option<Mirror>>);

impl Keeper {
    pub fn new(program: Program) -> Arc<Self> {
        Self::with(program, Arc::default())
    }

    /// A keeper of the same index, with no connections and no knowledge of any box.
    pub fn sibling(&self) -> Arc<Self> {
        Self::with(self.program.clone(), self.mirror.clone())
    }

    fn with(program: Program, mirror: Arc<Mutex<Option<Mirror>>>) -> Arc<Self> {
        Arc::new(Self { program, pool: Pool::default(), mirror, bell: Bell::default(), boxes: Mutex::default() })
    }

    /// Does the job, and hands over the connection that it was done on.
    pub fn work(self: &Arc<Self>, Request { target, job }: Request, caller: &mut Caller) -> Result<(Connection, Done)> {
        let connect = |caller: &mut Caller| {
            let connection =
                self.pool.take(&target).map_or_else(|| Connection::start(&self.program, &target, 0), Ok)?;
            connection.ready(&self.program, &target, caller)
        };
        let worked = match job {
            Job::Connect => connect(caller).map(|connection| (connection, Done::Connected)),
            Job::Sync(job) => {
                sync::sync(self, &target, *job, caller).map(|(connection, synced)| (connection, Done::Synced(synced)))
            }
            Job::Survey(source) => connect(caller).and_then(|mut connection| {
                sync::survey(self, &mut connection, &target, &source, caller)
                    .map(|survey| (connection, Done::Surveyed(survey)))
            }),
            Job::Attach(viewer, source) => connect(caller).and_then(|mut connection| {
                let workspace = source.map(|source| self.mirror(&source)?.workspace(&source)).transpose()?;
                sync::attach(&mut connection, &target, viewer, workspace, caller)
                    .map(|()| (connection, Done::Connected))
            }),
        };
        // The job may have taken the events that a waiter was listening for.
        self.bell.ring();
        worked
    }

    pub fn take_back(&self, target: &Target, mut connection: Connection, order: Return) {
        connection.is_lost = matches!(order, Return::Lost);
        if matches!(order, Return::Keep) { self.pool.put(target, connection) } else { self.pool.close(target) }
    }

    pub fn mirror(self: &Arc<Self>, source: &Source) -> Result<MirrorGuard<'_>> {
        let mut slot = self.mirror.lock().unwrap_or_else(|poisoned| {
            // An index that a panic left half changed cannot be believed.
            self.mirror.clear_poison();
            let mut slot = poisoned.into_inner();
            *slot = None;
            slot
        });
        let is_new = match &mut *slot {
            Some(mirror) => mirror.configure(source)?,
            None => slot.replace(Mirror::open(source)?).is_none(),
        };
        let mirror = MirrorGuard(slot);
        if let Some(events) = mirror.checkout.readiness().filter(|_| is_new) {
            let (keeper, events) = (Arc::downgrade(self), Arc::downgrade(&events));
            std::thread::spawn(move || follow(&keeper, &events));
        }
        Ok(mirror)
    }

    pub fn known(self: &Arc<Self>, target: &Target, source: &Source) -> Result<Known> {
        let known = sys::locked(&self.boxes).get(&target.pipe).cloned();
        known.map_or_else(
            || Ok(Known { tree: self.mirror(source)?.saved, staged: HashSet::new(), git: Default::default() }),
            Ok,
        )
    }

    pub fn learn(&self, target: &Target, known: Known) {
        sys::locked(&self.boxes).insert(target.pipe.clone(), known);
    }

    pub fn save(&self) {
        self.tend(Mirror::save);
    }

    /// Finds the writes that raise no event, such as those through a hard link made elsewhere. It gives way as
    /// soon as `other` is readable, and says whether it finished.
    fn sweep(&self, other: BorrowedFd) -> bool {
        let must_stop = || sys::is_readable(other);
        self.tend(|mirror| {
            // Otherwise every listing is a sweep already.
            if mirror.checkout.is_watched() {
                mirror.checkout.sweep(must_stop);
            }
        });
        if must_stop() {
            return false;
        }
        // An error will meet the next run, which has someone to tell.
        self.tend(|mirror| drop(mirror.list(Verify::Events)));
        rayon::broadcast(|_| crabbox_wire::frame::release_compressor());
        sys::release_memory();
        true
    }

    fn tend(&self, chore: impl FnOnce(&mut Mirror)) {
        if let Ok(Some(mirror)) = self.mirror.lock().as_deref_mut() {
            chore(mirror);
        }
    }
}

/// Keeps the listing current between runs, so that a run finds little left to do.
fn follow(keeper: &Weak<Keeper>, events: &Weak<OwnedFd>) -> Option<()> {
    loop {
        let (keeper, events) = (keeper.upgrade()?, events.upgrade()?);
        let arrives = |timeout| sys::readable([Some(events.as_fd())], timeout) == [true];
        // The timeout lets this thread end once its checkout has been replaced.
        if !arrives(Some(Duration::from_secs(60))) {
            continue;
        }
        loop {
            let mut is_ours = false;
            keeper.tend(|mirror| {
                is_ours = mirror.checkout.readiness().is_some_and(|current| Arc::ptr_eq(&current, &events));
                mirror.checkout.take_events();
            });
            keeper.bell.ring();
            is_ours.then(|| std::thread::sleep(BATCHING))?;
            if !arrives(Some(SETTLING)) {
                break;
            }
        }
        keeper.tend(|mirror| drop(mirror.list(Verify::Events)));
        keeper.bell.ring();
    }
}

impl Deref for MirrorGuard<'_> {
    type Target = Mirror;

    fn deref(&self) -> &Mirror {
        self.0.as_ref().expect("a guard is made for an open mirror")
    }
}

impl DerefMut for MirrorGuard<'_> {
    fn deref_mut(&mut self) -> &mut Mirror {
        self.0.as_mut().expect("a guard is made for an open mirror")
    }
}
