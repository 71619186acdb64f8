//! A first sync to a nearby box is held up by the cores, and one of them is idle until the box has said what it lacks.
//! So that one begins to compress the whole tree.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crabbox_tree::{Blob, RelPath, Root};
use crabbox_wire::frame;
use itertools::Itertools;

use super::batch::Batch;

/// About what a core makes in the second that the box needs for a large tree.
const MOST_BYTES: usize = 64 << 20;

/// It stops when it is dropped.
pub struct HeadStart {
    files: Arc<[(RelPath, Blob)]>,
    must_stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Vec<Vec<u8>>>>,
}

impl HeadStart {
    pub fn begin<'a>(root: Root, tree: impl Iterator<Item = (&'a RelPath, Blob)>) -> Self {
        let files: Arc<[_]> =
            tree.unique_by(|(_, blob)| blob.digest).map(|(path, blob)| (path.clone(), blob)).collect();
        let must_stop = Arc::<AtomicBool>::default();
        let (theirs, is_stopped) = (files.clone(), must_stop.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let (batches, mut bytes) = (Batch::all(&root, &theirs, &HashMap::new()), 0);
            let wanted = batches.iter().take_while(|_| !is_stopped.load(Ordering::Relaxed));
            let has_room = |frame: &Vec<u8>| {
                bytes += frame.len();
                bytes < MOST_BYTES
            };
            wanted.map(|batch| batch.frame(&root, frame::FAST)).take_while(has_room).collect()
        });
        Self { files, must_stop, thread: thread.ok() }
    }

    /// The frames of the first batches, if the box has turned out to lack just this content.
    pub fn frames_for(mut self, content: &[(RelPath, Blob)]) -> Vec<Vec<u8>> {
        self.must_stop.store(true, Ordering::Relaxed);
        let is_same = self.files.iter().map(|(_, blob)| blob.digest).eq(content.iter().map(|(_, blob)| blob.digest));
        self.thread.take().filter(|_| is_same).and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use crabbox_tree::{Digest, Kind};

    use super::*;
    use crate::upload::upload;

    #[test]
    fn it_changes_nothing_that_is_sent() {
        let scratch = tempfile::tempdir().unwrap();
        let write = |(name, byte): (&str, u8)| {
            let bytes = vec![byte; 3 << 20];
            std::fs::write(scratch.path().join(name), &bytes).unwrap();
            let blob = Blob { kind: Kind::File, size: bytes.len() as u64, digest: Digest::of(&bytes) };
            (RelPath::new(name.as_bytes()).unwrap(), blob)
        };
        let (tree, root) = ([("a", 1), ("b", 2), ("copy", 2)].map(write), || Root::open(scratch.path()).unwrap());
        let finished = || {
            let ahead = HeadStart::begin(root(), tree.iter().map(|(path, blob)| (path, *blob)));
            while !ahead.thread.as_ref().unwrap().is_finished() {
                std::thread::yield_now();
            }
            ahead
        };
        let sent = |content, ahead| {
            let (mut frames, throttle) = (Vec::new(), Some(crate::upload::Throttle::new(true)));
            let send = |frame: &[u8], size| {
                frames.push((frame.to_vec(), size));
                Ok::<_, ()>(())
            };
            upload(&root(), content, &HashMap::new(), throttle, None, ahead, send).map(|()| frames)
        };
        for (content, frames) in [(&tree[..2], 6), (&tree[1..2], 0)] {
            assert_eq!(finished().frames_for(content).len(), frames);
            assert_eq!(sent(content, Some(finished())), sent(content, None));
        }
    }
}
