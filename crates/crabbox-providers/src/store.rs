//! The leases that this user holds: one JSON file each.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crabbox_config::is_made_of;
use crabbox_tree::{remove_all, sys};
use crabbox_wire::{FailureKind, Result};
use jiff::Timestamp;

use crate::lease::FORMAT;
use crate::{Ending, Lease, names};

const LINGERING: &str = "lingering";
const IN_USE: &str = "in-use";
const DETACHED: &str = "detached";

pub struct Store(PathBuf);

/// While this exists, the lease is not idle.
pub struct InUse {
    record: PathBuf,
    /// A file of its own, since a record that is saved meanwhile is a new file.
    _lock: File,
}

impl Drop for InUse {
    fn drop(&mut self) {
        // If this fails, the lease only expires sooner.
        let _ = set_last_use(&self.record, SystemTime::now());
    }
}

impl Store {
    pub fn new(state: &Path) -> Self {
        Self(state.join("leases"))
    }

    /// Every lease, oldest first, and what was wrong with any record that could not be read.
    pub fn all(&self) -> (Vec<Lease>, Vec<String>) {
        self.those(|_| true)
    }

    /// A warm run may ask this, so only the records that hold the word are parsed.
    fn called(&self, slug: &str) -> Vec<Lease> {
        let word = serde_json::to_string(slug).expect("text serializes");
        let (mut leases, _) = self.those(|path| std::fs::read_to_string(path).is_ok_and(|text| text.contains(&word)));
        leases.retain(|lease| lease.slug == slug);
        leases
    }

    fn those(&self, is_wanted: impl Fn(&Path) -> bool) -> (Vec<Lease>, Vec<String>) {
        let paths = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let (mut leases, mut problems) = (Vec::new(), Vec::new());
        for path in
            paths.filter(|path| path.extension().is_some_and(|extension| extension == "json") && is_wanted(path))
        {
            match read(&path) {
                Ok(lease) => leases.extend(lease),
                Err(failure) => problems.push(failure.message),
            }
        }
        leases.sort_by_key(|lease| lease.claimed_at);
        (leases, problems)
    }

    pub fn get(&self, id: &str) -> Result<Option<Lease>> {
        if is_id(id) { read(&self.path(id)) } else { Ok(None) }
    }

    /// By id, or else by slug.
    pub fn find(&self, name: &str) -> Result<Option<Lease>> {
        if let Some(lease) = self.get(name)? {
            return Ok(Some(lease));
        }
        let mut named = self.called(&names::normalize(name));
        if named.iter().any(|lease| !lease.has_expired()) {
            named.retain(|lease| !lease.has_expired());
        }
        match &named[..] {
            [first, second, ..] if !first.has_expired() => Err(FailureKind::NotFound
                .because(format!("more than one lease is called {name}"))
                .hint(format!("name it by its id, such as {} or {}", first.id, second.id))),
            _ => Ok(named.pop()),
        }
    }

    /// Gives the lease a slug that no other live one has.
    pub fn make_slug_unique(&self, lease: &mut Lease) {
        if self.called(&lease.slug).iter().any(|other| other.id != lease.id && !other.has_expired()) {
            lease.slug = format!("{}-{:04x}", lease.slug, fastrand::u16(..));
        }
    }

    /// The leases whose boxes only a release removes. Every command asks, so they have an index of their own.
    pub fn lingering(&self) -> Vec<Lease> {
        let markers = self.0.join(LINGERING).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        markers.filter_map(|marker| self.get(marker.file_stem()?.to_str()?).ok()?).collect()
    }

    /// Waits until no other process is making the lease with this id. The turn ends when the file is closed.
    pub fn take_turn(&self, id: &str) -> Result<File> {
        sys::make_private(&self.0)?;
        let turn = File::create(self.turn(id)).and_then(|file| file.lock().map(|()| file));
        turn.map_err(|error| FailureKind::Other.because(format!("cannot lock {}: {error}", self.turn(id).display())))
    }

    pub fn save(&self, lease: &Lease) -> Result<()> {
        let json = serde_json::to_vec_pretty(lease).expect("a lease serializes");
        let marker = (lease.ending == Ending::Lingers).then(|| (self.marker(&lease.id), Vec::new()));
        let mut files = marker.into_iter().chain([(self.path(&lease.id), json)]);
        files
            .try_for_each(|(path, bytes)| sys::write_private(&path, &bytes))
            .map_err(|error| FailureKind::Other.because(error))
    }

    /// Saves a lease whose last use was not now, but when it says.
    pub fn save_unused(&self, lease: &Lease) -> Result<()> {
        self.save(lease)?;
        let last_used = lease.last_used_at.try_into().unwrap_or(SystemTime::UNIX_EPOCH);
        set_last_use(&self.path(&lease.id), last_used).map_err(|error| FailureKind::Other.because(error))
    }

    pub fn remove(&self, lease: &Lease) -> Result<()> {
        let paths = [
            self.path(&lease.id),
            self.marker(&lease.id),
            self.turn(&lease.id),
            self.detached(&lease.id),
            self.path(&lease.id).with_extension(IN_USE),
        ];
        paths.iter().try_for_each(|path| remove_all(path)).map_err(|error| FailureKind::Other.because(error))
    }

    pub fn mark_in_use(&self, lease: &Lease) -> Option<InUse> {
        let record = self.path(&lease.id);
        set_last_use(&record, SystemTime::now()).ok()?;
        let lock = File::options().read(true).append(true).create(true).open(record.with_extension(IN_USE)).ok()?;
        lock.lock_shared().ok().map(|()| InUse { record, _lock: lock })
    }

    /// Notes that a command runs on the box with no client here to keep the record fresh.
    pub fn mark_detached(&self, lease: &Lease) -> Result<()> {
        if self.path(&lease.id).exists() { Ok(sys::write_private(&self.detached(&lease.id), &[])?) } else { Ok(()) }
    }

    /// Takes the box's word for how long the lease has been idle.
    pub fn settle(&self, lease: &mut Lease, idle_for: Duration) {
        let last_used = SystemTime::now().checked_sub(idle_for).unwrap_or(SystemTime::UNIX_EPOCH);
        lease.last_used_at = Timestamp::try_from(last_used).unwrap_or(Timestamp::UNIX_EPOCH);
        // If either fails, the box is only asked again.
        let _ = set_last_use(&self.path(&lease.id), last_used);
        // Not by the clock, which may have moved on by now while the command still runs.
        if idle_for >= lease.idle_timeout() {
            let _ = remove_all(&self.detached(&lease.id));
        }
    }

    fn detached(&self, id: &str) -> PathBuf {
        self.path(id).with_extension(DETACHED)
    }

    fn marker(&self, id: &str) -> PathBuf {
        self.0.join(LINGERING).join(format!("{id}.{LINGERING}"))
    }

    fn turn(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.lock"))
    }

    pub(crate) fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.json"))
    }
}

pub fn is_id(text: &str) -> bool {
    (1..=200).contains(&text.len()) && is_made_of(text, "_-.")
}

fn set_last_use(record: &Path, time: SystemTime) -> std::io::Result<()> {
    File::open(record)?.set_modified(time)
}

fn read(path: &Path) -> Result<Option<Lease>> {
    let fail = |why: &dyn std::fmt::Display| {
        FailureKind::Other
            .because(format!("cannot read {}: {why}", path.display()))
            .hint("remove it to forget that lease")
    };
    let file = match File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|error| fail(&error))?,
    };
    let mut lease: Lease = serde_json::from_reader(std::io::BufReader::new(&file)).map_err(|error| fail(&error))?;
    if lease.format > FORMAT {
        return Err(fail(&"a newer crabbox wrote it").hint("upgrade crabbox"));
    }
    let is_locked = |lock: File| matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    if !File::open(path.with_extension(IN_USE)).is_ok_and(is_locked) {
        let modified = file.metadata().and_then(|data| data.modified()).map_err(|error| fail(&error))?;
        lease.last_used_at = Timestamp::try_from(modified).map_err(|error| fail(&error))?;
    }
    if lease.has_expired() && !lease.is_past_ttl() && path.with_extension(DETACHED).exists() {
        (lease.is_in_doubt, lease.last_used_at) = (true, Timestamp::now());
    }
    Ok(Some(lease))
}
