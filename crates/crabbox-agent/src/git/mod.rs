//! Git in the workspace: a shallow, partial clone, written directly. The box need not have Git.
//!
//! The client sends commits, trees, and the blobs that are not also working files. Those that are, the box packs from
//! the files themselves, so that no byte crosses the link twice.

mod blobs;
mod draft;
mod entries;
mod folder;
mod hash;
mod history;
mod index;
pub mod lfs;
mod pack;
mod packer;
pub mod seed;
mod store;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use crabbox_tree::{Context, Digest, Index, RelPath, Result, Root, Stamp, remove_all};
use crabbox_wire::{GitRound, GitState, Holdings, IndexEntry, ObjectPiece, Oid};
use serde::{Deserialize, Serialize};

use self::entries::{Entries, Trees};
use self::folder::{Folder, Written};
use self::history::History;
pub use self::store::Store;

const RECORD: &[u8] = b"crabbox/state";
const RECORD_HEADER: &[u8] = b"crabbox git 1\n";
const OBJECTS: &str = "the repository's objects";

/// What the last sync left. A repository without one that this build reads is made afresh.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    id: Digest,
    is_sha256: bool,
    holdings: Holdings,
    repos: Vec<Written>,
}

pub struct Git {
    launcher: Vec<OsString>,
    record: Option<(Stamp, Option<(Record, Digest)>)>,
    store: Option<Store>,
    trees: Trees,
}

/// Git's part in one sync.
#[derive(Default)]
pub struct GitSync {
    wanted: Option<Digest>,
    pub state: Option<GitState>,
    /// As they will be if the sync completes.
    holdings: Option<Holdings>,
    entries: Vec<Entries>,
    /// The repository must be made afresh, and runs are using it.
    pub is_blocked: bool,
    has_asked: bool,
    history: History,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Current,
    /// The client must say what the state is.
    NeedsState,
    MustChange,
}

impl GitSync {
    /// The blob that the index will have at a path.
    pub fn blob_at(&self, path: &RelPath) -> Option<Oid> {
        self.entries.iter().rev().find_map(|entries| Some(entries.get(path.as_bytes())?.id))
    }
}

impl Git {
    pub fn new(launcher: &[OsString]) -> Self {
        Self { launcher: launcher.to_vec(), record: None, store: None, trees: Trees::default() }
    }

    pub fn store(&mut self) -> Option<&mut Store> {
        self.store.as_mut()
    }

    /// Takes a round's wishes, and returns the holdings if the client is wrong about them.
    pub fn announce(
        &mut self,
        root: &Root,
        sync: &mut GitSync,
        round: GitRound,
        is_in_use: bool,
    ) -> Result<Option<Holdings>> {
        let recorded = self.load(root);
        let held = sync.holdings.as_ref().map(Holdings::id).or(recorded.map(|(_, id)| *id));
        let is_known = held.is_some() && held == round.assumes;
        (sync.wanted, sync.state, sync.entries) = (Some(round.id), None, Vec::new());
        let Some(state) = round.state.filter(|state| is_known || state.starts_over) else {
            return Ok((!is_known).then(|| {
                sync.holdings.clone().or(recorded.map(|(record, _)| record.holdings.clone())).unwrap_or_default()
            }));
        };
        if state.starts_over && is_in_use {
            sync.is_blocked = true;
            return Ok(None);
        }
        let before = if state.starts_over {
            Some(Holdings::default())
        } else {
            sync.holdings.take().or(recorded.map(|(record, _)| record.holdings.clone()))
        };
        if state.starts_over {
            self.remove(root)?;
            // The cache has a whole tree, in which something may now be excluded.
            let origin = state.origin.as_ref().filter(|_| state.seed.is_none());
            origin.map_or(Ok(()), |url| remove_all(&seed::cache(root, url)))?;
        }
        let packs = Folder::of(root, &RelPath::root())?.make("objects/pack")?;
        let store = self.store.take().filter(|store| store.is_sha256 == state.is_sha256);
        self.store
            .insert(store.unwrap_or_else(|| Store::new(packs, state.is_sha256)))
            .flush()
            .context("read", OBJECTS)?;
        sync.holdings.insert(before.unwrap_or_default()).add(&state.brings);
        sync.state = Some(state);
        Ok(None)
    }

    pub fn receive(&mut self, sync: &GitSync, pieces: &[ObjectPiece]) -> Result<()> {
        let Some(store) = self.store.as_mut().filter(|_| sync.state.is_some()) else { return Ok(()) };
        pieces.iter().try_for_each(|piece| store.receive(piece)).context("write", OBJECTS)
    }

    pub fn receive_history(
        &mut self,
        root: &Root,
        sync: &mut GitSync,
        bytes: &[u8],
        end: Option<Digest>,
    ) -> Result<()> {
        if sync.state.is_none() {
            return Ok(());
        }
        let packs = Folder::of(root, &RelPath::root())?.make("objects/pack")?;
        sync.history.receive(&packs, bytes, end).context("write", "the repository's history")
    }

    pub fn prepare(&mut self, root: &Root, sync: &mut GitSync, is_in_use: bool) -> Result<Readiness> {
        let Some(wanted) = sync.wanted else {
            return Ok(if self.load(root).is_some() { Readiness::MustChange } else { Readiness::Current });
        };
        if self.is_intact(root, is_in_use) == Some(wanted) && !sync.has_asked {
            self.store.iter_mut().for_each(Store::abandon);
            return Ok(Readiness::Current);
        }
        let (Some(state), Some(store)) = (&sync.state, &mut self.store) else { return Ok(Readiness::NeedsState) };
        store.flush().context("write", OBJECTS)?;
        self.trees.start_listing();
        let entries: std::io::Result<_> =
            state.repos.iter().map(|repo| Entries::of(repo, store, &mut self.trees)).collect();
        if entries.is_err() && !state.starts_over {
            // Objects that were here have gone, so the client must send them all.
            Folder::of(root, &RelPath::root())?.remove(RECORD)?;
            (sync.holdings, sync.state) = (None, None);
            return Ok(Readiness::NeedsState);
        }
        sync.entries = entries.context("read", OBJECTS)?;
        Ok(Readiness::MustChange)
    }

    /// Writes the state over synced files. It returns the blobs that it needs first, if there are any.
    pub fn finish(&mut self, root: &Root, files: &Index, sync: &mut GitSync) -> Result<Vec<Oid>> {
        let earlier = self.load(root).map(|(record, _)| record.clone());
        let (Some(id), Some(state), Some(store)) = (sync.wanted, &sync.state, &mut self.store) else {
            return self.remove(root).map(|()| Vec::new());
        };
        let missing = blobs::pack_working_files(root, files, state, &sync.entries, store).context("write", OBJECTS)?;
        // A partial clone may lack them too, so they are asked for only once.
        if !missing.is_empty() && !std::mem::replace(&mut sync.has_asked, true) {
            return Ok(missing);
        }
        // The state is whole without it, so a full disk is no reason to fail.
        let _ = store.limit_packs();
        let owner =
            root.path().metadata().map(|data| [data.uid(), data.gid()]).context("read", root.path().display())?;
        // This comes first, as it takes away the empty folder that a deinitialised submodule must have.
        let is_gone = |old: &&Written| state.repos.iter().all(|new| new.path != old.path);
        for gone in earlier.iter().flat_map(|record| &record.repos).filter(is_gone) {
            remove_nested(root, &gone.path)?;
        }
        let mut repos = Vec::new();
        for (repo, entries) in state.repos.iter().zip(&sync.entries) {
            let index = |out: &mut dyn Write| index::write(repo, entries, files, owner, state.is_sha256, out);
            repos.push(Folder::of(root, &repo.path)?.write(id, repo, index, state.is_sha256, &self.launcher)?);
            for path in entries
                .iter()
                .filter(|(_, entry, _)| entry.mode == IndexEntry::SUBMODULE)
                .filter_map(|(path, ..)| RelPath::new(path))
            {
                // Git takes a submodule without a folder for a deleted one. Where a file stands, it is right.
                let _ = root.cursor().make(path.as_bytes(), |_| Ok(()));
            }
        }
        self.trees.settle();
        let record =
            Record { id, is_sha256: state.is_sha256, holdings: sync.holdings.take().unwrap_or_default(), repos };
        let bytes = [RECORD_HEADER, &postcard::to_stdvec(&record).expect("a record serializes")].concat();
        Folder::of(root, &RelPath::root())?.put(RECORD, &bytes).map(|()| Vec::new())
    }

    /// The id of the state that was last written, unless a command has changed it since.
    pub fn is_intact(&mut self, root: &Root, is_in_use: bool) -> Option<Digest> {
        let (record, _) = self.load(root)?;
        let is_as_written = |repo: &Written| {
            Folder::of(root, &repo.path).is_ok_and(|mut folder| folder.is_as(repo, record.is_sha256, is_in_use))
        };
        let has_objects =
            record.holdings.objects.is_empty() || Store::exists_in(&root.path().join(".git/objects/pack"));
        (has_objects && record.repos.iter().all(is_as_written)).then_some(record.id)
    }

    /// Whether a command has changed a state that was the wanted one.
    pub fn has_drifted(&mut self, root: &Root, sync: &GitSync) -> bool {
        self.load(root).is_some_and(|(record, _)| Some(record.id) == sync.wanted)
    }

    /// One step of compacting; false when there is nothing more to do.
    pub fn compact(&mut self, root: &Root, must_stop: impl Fn() -> bool) -> bool {
        let Some(is_sha256) = self.load(root).map(|(record, _)| record.is_sha256) else { return false };
        let Ok(packs) = Folder::of(root, &RelPath::root()).and_then(|mut folder| folder.make("objects/pack")) else {
            return false;
        };
        Store::new(packs, is_sha256).compact(must_stop).unwrap_or(false)
    }

    fn load(&mut self, root: &Root) -> Option<&(Record, Digest)> {
        let read = || {
            let stamp = Stamp::take_replaced(&root.path().join(".git/crabbox/state"));
            let bytes = Folder::of(root, &RelPath::root()).ok().and_then(|mut folder| folder.get(RECORD));
            let record =
                bytes.and_then(|bytes| postcard::from_bytes::<Record>(bytes.strip_prefix(RECORD_HEADER)?).ok());
            (stamp, record.map(|record| (record.holdings.id(), record)).map(|(id, record)| (record, id)))
        };
        self.record.take_if(|(stamp, _)| !stamp.is_proven_fresh());
        self.record.get_or_insert_with(read).1.as_ref()
    }

    /// Removes every repository.
    fn remove(&mut self, root: &Root) -> Result<()> {
        if let Some((record, _)) = self.load(root) {
            record
                .repos
                .iter()
                .filter(|repo| !repo.path.is_root())
                .try_for_each(|repo| remove_nested(root, &repo.path))?;
        }
        (self.store, self.trees) = (None, Trees::default());
        Folder::of(root, &RelPath::root())?.remove(b"")
    }
}

/// Removes a nested repository's `.git`, and the folders that this empties.
fn remove_nested(root: &Root, repo: &RelPath) -> Result<()> {
    Folder::of(root, repo)?.remove(b"")?;
    let mut cursor = root.cursor();
    if cursor.enter(repo.as_bytes())?.is_some() {
        let folders = std::iter::once(repo.clone()).chain(repo.ancestors());
        folders.filter(|folder| !folder.is_root()).all(|folder| cursor.remove_folder(&folder).is_ok());
    }
    Ok(())
}
