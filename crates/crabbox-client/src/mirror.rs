//! The client's index: the digest of every file that the checkout lists.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use crabbox_source::{Checkout, Parcel};
use crabbox_tree::{Digest, Error, History, Index, Journal, RelPath, Root, TreeId, observe_all, subtree};
use crabbox_wire::{Holdings, Oid, Result, Verify, Workspace};
use itertools::{EitherOrBoth, Itertools};

use crate::setup_key::{SetupInputs, SetupKey};
use crate::upload::{Frames, HeadStart};
use crate::{Source, source_failure};

pub struct Mirror {
    pub checkout: Checkout,
    pub index: Index,
    pub history: History,
    /// The tree that the last keeper saved, which a box is likely to hold.
    pub saved: TreeId,
    journal: Journal,
    /// Where the index may be behind the listing.
    stale: BTreeSet<RelPath>,
    unsaved: BTreeSet<RelPath>,
    frozen: Option<Frozen>,
    setup_key: Option<SetupKey>,
}

/// The index and Git's state stay as they are, for a [`crate::Snapshot`].
struct Frozen {
    git: Option<Digest>,
    /// What an empty box needs.
    first_parcel: Option<Parcel>,
    frames: Arc<Frames>,
    is_sealed: bool,
}

impl Mirror {
    pub fn open(source: &Source) -> Result<Self> {
        let (mut journal, mut index) = (Journal::new(&source.index_file), Index::default());
        // The saved index only spares reading every file, so one that cannot be read is done without.
        let _ = journal.catch_up(&mut index);
        let (checkout, saved) = (open_checkout(source)?, index.id());
        Ok(Self {
            checkout,
            index,
            history: History::default(),
            saved,
            journal,
            stale: [].into(),
            unsaved: [].into(),
            frozen: None,
            setup_key: None,
        })
    }

    /// Starts over with another checkout if the settings have changed, and says whether it did. The digests stay.
    pub fn configure(&mut self, source: &Source) -> Result<bool> {
        let is_stale = *self.checkout.settings() != source.settings || !self.checkout.root().is_in_place();
        if is_stale {
            self.checkout = open_checkout(source)?;
        }
        Ok(is_stale)
    }

    pub fn workspace(&mut self, source: &Source) -> Result<Workspace> {
        let name = self.checkout.name().map_err(source_failure)?;
        Ok(Workspace { key: source.key.clone(), name, client: source.client.clone(), checkout: source.root.clone() })
    }

    pub fn list(&mut self, verify: Verify) -> Result<()> {
        if self.frozen.is_some() {
            return Ok(());
        }
        if verify != Verify::Events {
            self.checkout.suspect_everything();
        }
        if verify == Verify::Content {
            self.index.distrust_all();
        }
        self.checkout.refresh_with_git().map(drop).map_err(source_failure)
    }

    /// Reads the files that are new or may have changed.
    pub fn digest(&mut self) -> Result<()> {
        if self.frozen.is_some() {
            return Ok(());
        }
        // A file that has changed since it was listed may have left the set, or become a folder.
        for _ in 0..3 {
            let moved_on = self.follow_listing()?;
            if moved_on.is_empty() {
                break;
            }
            self.checkout.suspect(moved_on);
            self.list(Verify::Events)?;
        }
        Ok(())
    }

    pub fn setup_key(&mut self, inputs: &SetupInputs) -> Digest {
        let key = SetupKey::of(self.setup_key.take(), inputs, &self.index, &self.history);
        self.setup_key.insert(key).digest
    }

    /// The id of Git's state; none if the box gets no repository.
    pub fn git_state(&mut self) -> Result<Option<Digest>> {
        match &self.frozen {
            Some(frozen) => Ok(frozen.git),
            None => self.checkout.git_state().map_err(source_failure),
        }
    }

    pub fn git_parcel(&mut self, held: Option<&Holdings>, asked: &HashSet<Oid>) -> Result<Parcel> {
        let make = || self.checkout.git_parcel(held, asked).map_err(source_failure);
        match self.frozen.as_mut().filter(|_| held.is_none() && asked.is_empty()) {
            Some(Frozen { first_parcel: Some(parcel), .. }) => Ok(parcel.clone()),
            Some(Frozen { first_parcel, .. }) => Ok(first_parcel.insert(make()?).clone()),
            None => make(),
        }
    }

    /// Notes that these files no longer matched their digests when they were sent.
    pub fn distrust(&mut self, paths: &[&RelPath]) -> Result<()> {
        paths.iter().for_each(|path| self.index.distrust(path));
        match self.frozen.as_ref().zip(paths.first()) {
            Some((frozen, &path)) if frozen.is_sealed => Err(Error::Unstable(path.clone()).into()),
            Some(_) => self.refreeze(),
            None => Ok(()),
        }
    }

    /// Digests what is listed, and then looks at the checkout no more.
    pub fn freeze(&mut self) -> Result<()> {
        self.digest()?;
        self.frozen =
            Some(Frozen { git: self.git_state()?, first_parcel: None, frames: Arc::default(), is_sealed: false });
        Ok(())
    }

    pub fn refreeze(&mut self) -> Result<()> {
        self.frozen = None;
        self.list(Verify::Events).and_then(|()| self.freeze())
    }

    pub fn seal(&mut self) -> Result<()> {
        // A scan that failed has left it thawed.
        if self.frozen.is_none() {
            self.refreeze()?;
        }
        self.frozen.iter_mut().for_each(|frozen| frozen.is_sealed = true);
        Ok(())
    }

    /// What the syncs of a frozen index share.
    pub fn frames(&self) -> Option<Arc<Frames>> {
        self.frozen.as_ref().map(|frozen| frozen.frames.clone())
    }

    /// None for a frozen index, whose syncs share their frames.
    pub fn head_start(&self) -> Option<HeadStart> {
        let root = Root::open(self.checkout.root().path()).ok().filter(|_| self.frozen.is_none())?;
        Some(HeadStart::begin(root, self.index.blobs()))
    }

    pub fn save(&mut self) {
        if !self.unsaved.is_empty() {
            let _ = self.journal.save(&self.index, &std::mem::take(&mut self.unsaved));
        }
    }

    /// Returns the paths that were no longer as listed.
    fn follow_listing(&mut self) -> Result<Vec<RelPath>> {
        let (changed, written) = self.checkout.take_changes();
        self.stale.extend(changed);
        written.iter().for_each(|path| self.index.distrust(path));
        let listed = self.checkout.listing().files();
        let differing = self.stale.iter().flat_map(|top| {
            let pairs = subtree(listed, top).merge_join_by(subtree(self.index.entries(), top), |a, b| a.0.cmp(b.0));
            pairs.filter_map(|pair| match pair {
                EitherOrBoth::Both((_, listed), (_, known)) if listed.stat == known.stat => None,
                EitherOrBoth::Both((path, _), _) | EitherOrBoth::Left((path, _)) | EitherOrBoth::Right((path, _)) => {
                    Some(path)
                }
            })
        });
        let paths = differing.chain(self.index.doubtful()).cloned().sorted().dedup();
        let (present, gone): (Vec<_>, Vec<_>) = paths.partition(|path| listed.contains_key(path));

        let mut updates = gone.into_iter().map(|path| (path, None)).collect_vec();
        let (mut moved_on, mut failure) = (Vec::new(), None);
        for (seen, path) in observe_all(self.checkout.root(), &self.index, &present).into_iter().zip(present) {
            match seen.map(|entry| entry.filter(|entry| entry.digest.is_some())) {
                Ok(entry) => {
                    if entry.map(|entry| entry.stat) != Some(listed[&path].stat) {
                        moved_on.push(path.clone());
                    }
                    updates.push((path, entry));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        updates.retain(|(path, entry)| self.index.get(path) != entry.as_ref());
        let replaced =
            updates.iter().map(|(path, entry)| (path, self.index.blob(path), entry.and_then(|entry| entry.blob())));
        let before = replaced.filter(|(_, old, new)| old != new).map(|(path, old, _)| (path.clone(), old));
        self.history.record(self.index.id(), before.collect());
        self.unsaved.append(&mut updates.iter().map(|(path, _)| path.clone()).collect());
        self.index.set_all(updates);
        failure.map_or(Ok(()), Err)?;
        self.stale.clear();
        Ok(moved_on)
    }
}

fn open_checkout(source: &Source) -> Result<Checkout> {
    Checkout::open(Path::new(&source.root), source.settings.clone()).map_err(source_failure)
}
