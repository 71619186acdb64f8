//! What one round sends.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use crabbox_source::{Amount, human_bytes};
use crabbox_tree::{Blob, BucketSet, Buckets, Change, Digest, RelPath, Root, TreeId};
use crabbox_wire::{BATCH, Failure, Request};

use super::exchange::{Exchange, Stop};
use crate::Event;
use crate::mirror::Mirror;
use crate::upload::upload;

/// Up to this much changed content goes unasked. Beyond it, a round trip to learn what the box lacks is cheap.
const UNASKED: u64 = 4 << 20;

/// What the box holds, as far as is known.
pub enum Base {
    Tree(TreeId),
    Buckets(Buckets),
}

/// The default leaves the workspace alone.
#[derive(Default)]
pub struct Round {
    pub tree: Option<TreeId>,
    /// The files that are new to the box's tree.
    pub changed: Amount,
    pub content: Vec<(RelPath, Blob)>,
    emptied: Option<BucketSet>,
    changes: Vec<Change>,
}

impl Round {
    /// `needed` comes from the box, so only paths that are in the index are ever read.
    pub fn plan(mirror: &Mirror, base: &Base, needed: &[RelPath], staged: &HashSet<Digest>, may_guess: bool) -> Self {
        let index = &mirror.index;
        let id = match base {
            Base::Tree(id) => *id,
            Base::Buckets(buckets) => buckets.id(),
        };
        let (mut emptied, mut held) = (None, staged.clone());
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
        let new = || changes.iter().filter_map(|(path, blob)| Some((path.clone(), (*blob)?)));
        let changed = Amount { files: new().count() as u64, bytes: new().map(|(_, blob)| blob.size).sum() };
        let guesses = may_guess && id != TreeId::EMPTY && emptied.is_none() && changed.bytes <= UNASKED;
        let unasked = new().filter(|(_, blob)| guesses && !held.contains(&blob.digest));
        let asked = needed.iter().filter_map(|path| Some((path.clone(), index.blob(path)?)));
        let mut seen = HashSet::new();
        let content = asked.chain(unasked).filter(|(_, blob)| seen.insert(blob.digest)).collect();
        Self { tree: Some(index.id()), changed, content, emptied, changes }
    }

    pub fn send(self, exchange: &mut Exchange, root: &Path) -> Result<(), Stop> {
        self.emptied.map_or(Ok(()), |buckets| exchange.send(&Request::EmptyBuckets(buckets)))?;
        self.changes.chunks(BATCH).try_for_each(|batch| exchange.send(&Request::Changes(batch.to_vec())))?;
        if self.content.is_empty() {
            return Ok(());
        }
        let root = Root::open(root).map_err(Failure::from)?;
        let (mut sent, total) = (0, self.content.iter().map(|(_, blob)| blob.size).sum());
        upload(&root, &self.content, exchange.compresses, |frame, content| {
            exchange.send_frame(frame)?;
            sent += content;
            exchange.caller.tell(Event::Progress(sent, total));
            Ok(())
        })
    }
}

impl fmt::Display for Round {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(tree) = self.tree else { return write!(out, "round without a sync") };
        let bytes = human_bytes(self.content.iter().map(|(_, blob)| blob.size).sum());
        write!(out, "round tree={tree} changes={} content={} files, {bytes}", self.changes.len(), self.content.len())
    }
}
