//! Sends files' content. Reading, compressing and sending overlap, in bounded memory.

mod batch;
mod frames;
mod head_start;
mod level;

use std::collections::HashMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::time::Instant;

use crabbox_tree::{Blob, Chunk, RelPath, Root};
use crabbox_wire::frame;

use self::batch::Batch;
pub use self::frames::Frames;
pub use self::head_start::HeadStart;
pub use self::level::Throttle;

/// How many batches may be made at once, and how many may wait to be sent.
const WINDOW: usize = 6;
/// No one link can choose for a frame that several carry. This level costs little more than the fastest.
const SHARED_LEVEL: frame::Level = 3;

/// Passes `send` one frame at a time, with how many bytes of content it holds. Without a throttle, none is compressed.
///
/// A file that has changed since it was digested is sent as it is now. The box finds that it does not match, and asks
/// again.
pub fn upload<E>(
    root: &Root,
    files: &[(RelPath, Blob)],
    bases: &HashMap<RelPath, Vec<Chunk>>,
    mut throttle: Option<Throttle>,
    shared: Option<&Frames>,
    head_start: Option<HeadStart>,
    mut send: impl FnMut(&[u8], u64) -> Result<(), E>,
) -> Result<(), E> {
    let level = AtomicI32::new(throttle.as_ref().map_or(frame::PLAIN, Throttle::level));
    let encode = |batch: &Batch| {
        let frame = match shared {
            Some(frames) => frames.get_or_make(batch.key(), || batch.frame(root, SHARED_LEVEL)),
            None => batch.frame(root, level.load(Ordering::Relaxed)),
        };
        (frame, batch.size())
    };
    let batches = Batch::all(root, files, bases);
    if batches.len() <= 1 {
        level.fetch_min(frame::FAST, Ordering::Relaxed);
        return batches.iter().map(encode).try_for_each(|(frame, content)| send(&frame, content));
    }
    let made = head_start.filter(|_| bases.is_empty()).map(|ahead| ahead.frames_for(files)).unwrap_or_default();
    let (left, workers) = (&batches[made.len()..], rayon::current_num_threads().min(WINDOW));
    std::thread::scope(|threads| {
        let start = |first| {
            let ((ready, frames), encode) = (mpsc::sync_channel(WINDOW / workers), &encode);
            threads.spawn(move || {
                left.iter().skip(first).step_by(workers).try_for_each(|batch| ready.send(encode(batch)))
            });
            frames
        };
        let (queues, mut asked): (Vec<_>, _) = ((0..workers).map(start).collect(), Instant::now());
        let rest = queues.iter().cycle().map_while(|frames| frames.recv().ok());
        made.into_iter().zip(batches.iter().map(Batch::size)).chain(rest).try_for_each(|(frame, content)| {
            let (starved, started) = (asked.elapsed(), Instant::now());
            send(&frame, content)?;
            if let Some(throttle) = &mut throttle {
                throttle.sent(frame.len(), starved, started.elapsed());
                level.store(throttle.level(), Ordering::Relaxed);
            }
            asked = Instant::now();
            Ok(())
        })
    })
}
