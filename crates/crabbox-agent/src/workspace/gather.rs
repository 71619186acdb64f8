//! Finds content on the box before the client is asked for it: in the stage, the workspace, its Git objects, the
//! user's other workspaces, and the origin.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use crabbox_tree::{Blob, Chunk, Context, Digest, Index, Journal, RelPath, Result, Root};
use crabbox_wire::Oid;
use rayon::prelude::*;

use super::plan::Plan;
use super::{Transaction, Workspace};
use crate::git::seed::{self, Seed};
use crate::inventory;

/// Less than this is sent sooner than it is looked for further afield.
const WORTH_SEARCHING: u64 = 64 << 10;
const WORTH_FETCHING: u64 = 1 << 20;
const NEIGHBOURS: usize = 4;
/// The upload waits for a fetch about as long as a slow uplink would need itself, up to this.
const HEAD_START: Duration = Duration::from_secs(3);
const SLOW_UPLINK: f64 = 2e6;

/// What the client must send.
#[derive(Default)]
pub struct Needs {
    pub paths: Vec<RelPath>,
    /// For a large file, the chunks of an earlier version that the box has.
    pub bases: Vec<(RelPath, Vec<Chunk>)>,
}

/// One path for each content that is not staged.
type Lacking<'a> = HashMap<Digest, (&'a RelPath, Blob)>;

impl Workspace {
    pub(super) fn gather(&mut self, transaction: &mut Transaction, plan: &Plan) -> Result<Needs> {
        let mut lacking: Lacking = plan.content().map(|(path, blob)| (blob.digest, (path, blob))).collect();
        lacking.retain(|digest, _| !transaction.stage.has(*digest));
        if lacking.is_empty() {
            return Ok(Needs::default());
        }
        transaction.stage.resume(|digest| lacking.contains_key(digest))?;
        let in_git = |(path, blob): (&RelPath, Blob)| Some((blob.digest, (transaction.git.blob_at(path)?, blob.size)));
        transaction.blobs = plan.content().filter_map(in_git).collect();
        self.search(transaction, &mut lacking).context("write to", transaction.stage.path().display())?;
        let lacking: Vec<_> = plan.content().filter_map(|(_, blob)| lacking.remove(&blob.digest)).collect();
        let bases = transaction.stage.offer_bases(&lacking, &self.root);
        Ok(Needs { paths: lacking.into_iter().map(|(path, _)| path.clone()).collect(), bases })
    }

    fn search(&mut self, transaction: &mut Transaction, lacking: &mut Lacking) -> io::Result<()> {
        let Transaction { stage, git, blobs, seed, .. } = transaction;
        let bytes_left = |lacking: &mut Lacking| {
            lacking.retain(|digest, _| !stage.has(*digest));
            lacking.values().map(|(_, blob)| blob.size).sum::<u64>()
        };
        let copy_from = |root: &Root, index: &Index, lacking: &Lacking| {
            let twins: HashMap<_, _> = index
                .blobs()
                .filter(|(_, blob)| lacking.contains_key(&blob.digest))
                .map(|found| (found.1.digest, found))
                .collect();
            let mut twins: Vec<_> = twins.into_values().collect();
            twins.sort_by_key(|(path, _)| *path);
            twins.par_iter().try_for_each_init(
                || root.cursor(),
                |cursor, (path, blob)| {
                    cursor
                        .content(path, blob.kind)
                        .ok()
                        .flatten()
                        .map_or(Ok(()), |mut content| stage.copy_in(blob.digest, &mut content))
                },
            )
        };
        let in_git = |lacking: &Lacking| -> Vec<(Oid, Digest)> {
            lacking.keys().filter_map(|digest| Some((blobs.get(digest)?.0, *digest))).collect()
        };

        bytes_left(lacking);
        copy_from(&self.root, &self.index, lacking)?;
        bytes_left(lacking);
        if let Some(store) = self.git.store() {
            let copy = |(id, digest): &(Oid, Digest)| {
                store.read(*id).map_or(Ok(()), |(.., mut content)| stage.copy_in(*digest, &mut content))
            };
            in_git(lacking).par_iter().try_for_each(copy)?;
        }
        let work_root = self.layout.work_root();
        if !std::mem::replace(&mut transaction.has_searched, true) {
            for (layout, workdir) in inventory::neighbours(work_root, &self.layout, self.root.path()).take(NEIGHBOURS) {
                if bytes_left(lacking) >= WORTH_SEARCHING
                    && let Ok(root) = Root::open(&workdir)
                {
                    copy_from(&root, &Journal::peek(&layout.journal()), lacking)?;
                }
            }
            let origin = git
                .state
                .as_ref()
                .and_then(|state| state.origin.as_ref().zip(state.seed))
                .filter(|_| bytes_left(lacking) >= WORTH_FETCHING);
            *seed = origin.and_then(|(url, commit)| Seed::start(seed::cache(&self.root, url), url, commit));
            seed.iter_mut().for_each(|seed| {
                _ = seed.outcome(HEAD_START.min(Duration::from_secs_f64(bytes_left(lacking) as f64 / SLOW_UPLINK)))
            });
        }
        if let Some(fetched) = seed.take_if(|seed| seed.outcome(Duration::ZERO).is_some()) {
            let before = bytes_left(lacking);
            let (ids, digests): (Vec<_>, Vec<_>) = in_git(lacking).into_iter().unzip();
            fetched.read(&ids, |position, content| stage.copy_in(digests[position], content))?;
            transaction.applied.seeded = before - bytes_left(lacking);
        }
        bytes_left(lacking);
        Ok(())
    }
}
