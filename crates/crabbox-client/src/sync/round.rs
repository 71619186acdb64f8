//! What one round sends.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crabbox_source::{Amount, human_bytes};
use crabbox_tree::{Blob, BucketSet, Buckets, Change, Chunk, RelPath, Root, TreeId};
use crabbox_wire::{BATCH, Failure, Oid, Part, Result};

use super::exchange::{Exchange, Stop};
use super::git::{GitPlan, KnownGit};
use crate::Event;
use crate::keeper::Known;
use crate::mirror::Mirror;
use crate::upload::{Frames, HeadStart, Throttle, upload};

/// Up to this much changed content goes unasked. Beyond it, a round trip to learn what the box lacks is cheap.
const UNASKED: u64 = 4 << 20;
/// When Git's state changes too, the box may well have the content among its objects.
const UNASKED_WITH_GIT: u64 = 256 << 10;

/// What the box holds, as far as is known.
pub enum Base {
    Tree(TreeId),
    Buckets(Buckets),
}

/// What the box has asked for. It names only things to look up in the index, and never a file to read.
#[derive(Default)]
pub struct Asked {
    pub paths: Vec<RelPath>,
    pub bases: HashMap<RelPath, Vec<Chunk>>,
    pub objects: HashSet<Oid>,
}

/// The default leaves the workspace alone.
#[derive(Default)]
pub struct Round {
    pub tree: Option<TreeId>,
    /// The files that are new to the box's tree.
    pub changed: Amount,
    pub content: Vec<(RelPath, Blob)>,
    pub git: Option<GitPlan>,
    emptied: Option<BucketSet>,
    changes: Vec<Change>,
    bases: HashMap<RelPath, Vec<Chunk>>,
    shared: Option<Arc<Frames>>,
}

/// What a round is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// Content may be sent before the box asks for it.
    pub may_guess: bool,
    pub sets_git: bool,
}

impl Round {
    pub fn plan(mirror: &mut Mirror, base: &Base, asked: Asked, known: &mut Known, purpose: Purpose) -> Result<Self> {
        let index = &mirror.index;
        let id = match base {
            Base::Tree(id) => *id,
            Base::Buckets(buckets) => buckets.id(),
        };
        let (mut emptied, mut held) = (None, known.staged.clone());
        let changes: Vec<Change> = match (mirror.history.since(id, index), base) {
            (Some(before), _) => {
                held.extend(before.iter().filter_map(|(_, blob)| Some(blob.as_ref()?.digest)));
                before.into_iter().map(|(path, _)| (path.clone(), index.blob(&path))).collect()
            }
            (None, Base::Buckets(theirs)) => {
                let differing = emptied.insert(index.buckets().differing(theirs));
                index.blobs_in(differing).map(|(path, blob)| (path.clone(), Some(blob))).collect()
            }
            // The box will say what it holds.
            (None, Base::Tree(_)) => Vec::new(),
        };

        // A file that has left the set but is still here was excluded, and the box's objects may have its content.
        let mut cursor = mirror.checkout.root().cursor();
        let mut removed = changes.iter().filter(|(_, blob)| blob.is_none());
        let purges = removed
            .any(|(path, _)| cursor.stat(path).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind.has_content())));
        if id == TreeId::EMPTY && (matches!(base, Base::Buckets(_)) || known.git.is_unknown()) {
            known.git = KnownGit::holding(Default::default());
        }
        let git = if purpose.sets_git { GitPlan::make(mirror, &mut known.git, purges, &asked.objects)? } else { None };

        let (index, shared) = (&mirror.index, mirror.frames());
        let new = || changes.iter().filter_map(|(path, blob)| Some((path.clone(), (*blob)?)));
        let changed = Amount { files: new().count() as u64, bytes: new().map(|(_, blob)| blob.size).sum() };
        let limit =
            if git.as_ref().is_some_and(|git| known.git.state != Some(git.id)) { UNASKED_WITH_GIT } else { UNASKED };
        let unheld = || new().filter(|(_, blob)| !held.contains(&blob.digest));
        let guesses = purpose.may_guess
            && id != TreeId::EMPTY
            && emptied.is_none()
            && unheld().map(|(_, blob)| blob.size).sum::<u64>() <= limit;
        let wanted = asked
            .paths
            .into_iter()
            .filter_map(|path| Some((index.blob(&path)?, path)))
            .map(|(blob, path)| (path, blob));
        let mut seen = HashSet::new();
        let content = wanted.chain(unheld().filter(|_| guesses)).filter(|(_, blob)| seen.insert(blob.digest)).collect();
        Ok(Self { tree: Some(index.id()), changed, content, git, emptied, changes, bases: asked.bases, shared })
    }

    pub fn send(self, exchange: &mut Exchange, root: &Path, head_start: Option<HeadStart>) -> Result<(), Stop> {
        let (mut sent, total) = (0, self.content.iter().map(|(_, blob)| blob.size).sum());
        let is_nearby = head_start.is_some() || exchange.is_nearby_for(total)?;
        let throttle = exchange.is_remote.then(|| Throttle::new(is_nearby));
        self.emptied.map_or(Ok(()), |buckets| exchange.send_part(Part::EmptyBuckets(buckets)))?;
        self.changes.chunks(BATCH).try_for_each(|batch| exchange.send_part(Part::Changes(batch.to_vec())))?;
        self.git.map_or(Ok(()), |git| git.send(exchange))?;
        if self.content.is_empty() {
            return Ok(());
        }
        let root = Root::open(root).map_err(Failure::from)?;
        exchange.caller.tell(Event::Progress(sent, total));
        let shared = self.shared.as_deref().filter(|_| exchange.is_remote);
        let uploaded = upload(&root, &self.content, &self.bases, throttle, shared, head_start, |frame, content| {
            exchange.send_frame(frame).map_err(Some)?;
            sent += content;
            exchange.caller.tell(Event::Progress(sent, total));
            if exchange.has_had_enough().map_err(Some)? { Err(None) } else { Ok(()) }
        });
        uploaded.or_else(|stop| stop.map_or(Ok(()), Err))
    }
}

impl fmt::Display for Round {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(tree) = self.tree else { return write!(out, "round without a sync") };
        let bytes = human_bytes(self.content.iter().map(|(_, blob)| blob.size).sum());
        write!(out, "round tree={tree} changes={} content={} files, {bytes}", self.changes.len(), self.content.len())?;
        let parcel = self.git.as_ref().and_then(|git| git.parcel.as_ref());
        parcel.map_or(Ok(()), |parcel| {
            write!(out, " git_objects={}", parcel.objects.iter().map(|objects| objects.count()).sum::<usize>())
        })
    }
}
