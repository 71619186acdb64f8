//! Questions about the checkout alone, which need no box.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crabbox_source::Limits;
use crabbox_tree::{RelPath, TreeId, sys};
use crabbox_wire::{Result, Verify};
use serde::{Deserialize, Serialize};

use super::Keeper;
use crate::{Source, Tree};

/// How often a checkout that cannot be watched is scanned for changes.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Serialize, Deserialize)]
pub enum Query {
    NextTree { seen: TreeId, base: TreeId, timeout: Duration },
    Admits { paths: Vec<(RelPath, bool)>, ignore_files: BTreeMap<RelPath, Vec<u8>> },
    CheckSize(Limits),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Tree(Tree),
    Admitted(Vec<bool>),
    Fits,
}

/// Rings when the checkout may have changed.
#[derive(Default)]
pub struct Bell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *sys::locked(&self.rings) += 1;
        self.rung.notify_all();
    }
}

impl Keeper {
    pub fn answer(self: &Arc<Self>, source: &Source, query: Query) -> Result<Answer> {
        match query {
            Query::NextTree { seen, base, timeout } => self.next_tree(source, seen, base, timeout).map(Answer::Tree),
            Query::CheckSize(limits) => {
                let mut mirror = self.mirror(source)?;
                mirror.list(Verify::Events)?;
                crate::sync::check_size(&mirror.checkout, &limits).map(|()| Answer::Fits)
            }
            Query::Admits { paths, ignore_files } => {
                let mut mirror = self.mirror(source)?;
                if mirror.checkout.listing().files().is_empty() {
                    mirror.list(Verify::Events)?;
                }
                Ok(Answer::Admitted(mirror.checkout.would_admit(&paths, &ignore_files)))
            }
        }
    }

    fn next_tree(self: &Arc<Self>, source: &Source, seen: TreeId, base: TreeId, timeout: Duration) -> Result<Tree> {
        let deadline = Instant::now() + timeout;
        loop {
            let (rings, started) = (*sys::locked(&self.bell.rings), Instant::now());
            let mut mirror = self.mirror(source)?;
            mirror.list(Verify::Events)?;
            mirror.digest()?;
            let (id, left) = (mirror.index.id(), deadline.saturating_duration_since(Instant::now()));
            if id != seen || left.is_zero() {
                // What a pull made of the tree may never have been seen here.
                let since = |earlier| mirror.history.since(earlier, &mirror.index);
                let changed = since(base).or_else(|| since(seen)).unwrap_or_default();
                let bytes = changed.iter().filter_map(|(path, _)| mirror.index.blob(path)).map(|blob| blob.size).sum();
                return Ok(Tree {
                    id,
                    changes: changed.len(),
                    bytes,
                    advice: mirror.checkout.take_advice().map(str::to_owned),
                });
            }
            // A large tree is scanned less often, so that scanning takes at most a fifth of the time.
            let pause = if mirror.checkout.is_watched() { left } else { left.min(POLL.max(started.elapsed() * 4)) };
            drop(mirror);
            drop(self.bell.rung.wait_timeout_while(sys::locked(&self.bell.rings), pause, |now| *now == rings));
        }
    }
}
