//! Sends files' content. Reading, compressing and sending overlap, in bounded memory.

mod frames;
mod level;

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::time::Instant;

use crabbox_tree::{Blob, Chunk, Cursor, Digest, RelPath, Root, chunks_of};
use crabbox_wire::frame;
use crabbox_wire::{Part, Piece, Request};
use itertools::Itertools;
use rayon::prelude::*;

pub use self::frames::Frames;
pub use self::level::Throttle;

/// Small files are compressed together up to this size.
const BATCH_BYTES: u64 = 4 << 20;
/// A large file is cut to this size, and each part goes alone: it gains little by more, and a cut link loses less.
const PART_BYTES: u64 = 1 << 20;
const BATCH_FILES: usize = 1024;
/// How many batches may be made at once, and how many may wait to be sent.
const WINDOW: usize = 6;
/// No one link can choose for a frame that several carry. This level costs little more than the fastest.
const SHARED_LEVEL: frame::Level = 3;

struct Span<'a> {
    path: &'a RelPath,
    blob: Blob,
    offset: u64,
    length: u64,
    /// Where the box's earlier version has the same bytes.
    in_basis: Option<u64>,
}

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
    mut send: impl FnMut(&[u8], u64) -> Result<(), E>,
) -> Result<(), E> {
    let level = AtomicI32::new(throttle.as_ref().map_or(frame::PLAIN, Throttle::level));
    let make = |batch: &[Span], level| {
        let mut cursor = root.cursor();
        let (whole, parts): (Vec<_>, Vec<_>) =
            batch.iter().map(|span| span.read(&mut cursor)).partition(Piece::is_whole);
        let content = Part::Content(whole.into_iter().map(|piece| piece.bytes.into()).collect(), parts);
        frame::encode(&Request::Part(content), level)
    };
    let encode = |batch: &Vec<Span>| {
        let frame = match shared {
            Some(frames) => frames.get_or_make(key(batch), || make(batch, SHARED_LEVEL)),
            None => make(batch, level.load(Ordering::Relaxed)),
        };
        (frame, batch.iter().map(|part| part.length).sum())
    };
    let batches = batches(
        files
            .par_iter()
            .with_min_len(64)
            .flat_map_iter(|(path, blob)| spans(root, path, *blob, bases.get(path)))
            .collect(),
    );
    if batches.len() <= 1 {
        level.fetch_min(frame::FAST, Ordering::Relaxed);
        return batches.iter().map(encode).try_for_each(|(frame, content)| send(&frame, content));
    }
    let (batches, workers) = (spread(batches), rayon::current_num_threads().min(WINDOW));
    std::thread::scope(|threads| {
        let start = |first| {
            let ((ready, frames), (batches, encode)) = (mpsc::sync_channel(WINDOW / workers), (&batches, &encode));
            threads.spawn(move || {
                batches.iter().skip(first).step_by(workers).try_for_each(|batch| ready.send(encode(batch)))
            });
            frames
        };
        let (queues, mut asked): (Vec<_>, _) = ((0..workers).map(start).collect(), Instant::now());
        queues.iter().cycle().map_while(|frames| frames.recv().ok()).try_for_each(|(frame, content)| {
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

/// Cuts a file into what must be sent and what the box can copy from its basis.
fn spans<'a>(root: &Root, path: &'a RelPath, blob: Blob, basis: Option<&Vec<Chunk>>) -> Vec<Span<'a>> {
    let span = |offset, length, in_basis| Span { path, blob, offset, length, in_basis };
    let compared = basis.and_then(|basis| {
        let offsets =
            basis.iter().scan(0, |end, chunk| Some((*chunk, std::mem::replace(end, *end + u64::from(chunk.length)))));
        let (offsets, mut spans): (HashMap<_, _>, Vec<Span>) = (offsets.collect(), Vec::new());
        for (offset, chunk) in chunks_of(root.cursor().open(path).ok()??.take(blob.size)).map_while(io::Result::ok) {
            let next = span(offset, u64::from(chunk.length), offsets.get(&chunk).copied());
            match spans.last_mut() {
                Some(last)
                    if last.in_basis.map(|start| start + last.length) == next.in_basis
                        && last.sent() + next.sent() <= PART_BYTES =>
                {
                    last.length += next.length
                }
                _ => spans.push(next),
            }
        }
        spans.last().is_some_and(|last| last.offset + last.length == blob.size).then_some(spans)
    });
    let whole = (0..blob.size.max(1))
        .step_by(PART_BYTES as usize)
        .map(|offset| span(offset, PART_BYTES.min(blob.size - offset), None));
    compared.unwrap_or_else(|| whole.collect())
}

fn batches(spans: Vec<Span>) -> Vec<Vec<Span>> {
    let (mut batches, mut filled) = (Vec::<Vec<Span>>::new(), 0);
    for span in spans {
        let weight = if span.sent() == PART_BYTES { BATCH_BYTES } else { span.sent() };
        filled += weight;
        match batches.last_mut() {
            Some(batch) if filled <= BATCH_BYTES && batch.len() < BATCH_FILES => batch.push(span),
            _ => {
                filled = weight;
                batches.push(vec![span]);
            }
        }
    }
    batches
}

/// Mixes the parts of the tree. In a stretch that compresses well the link would wait for the cores, and in one that
/// does not they would wait for it. The parts of one file stay together.
fn spread(batches: Vec<Vec<Span>>) -> Vec<Vec<Span>> {
    let mut group = 0u32;
    let place = |batch: &Vec<Span>| {
        group += u32::from(batch[0].offset == 0);
        group.reverse_bits()
    };
    let places: Vec<_> = batches.iter().map(place).collect();
    places.into_iter().zip(batches).sorted_by_key(|(place, _)| *place).map(|(_, batch)| batch).collect()
}

/// The same for batches that make the same frame.
fn key(batch: &[Span]) -> Digest {
    let spans: Vec<_> =
        batch.iter().map(|span| (span.path, span.blob, span.offset, span.length, span.in_basis)).collect();
    Digest::of(&frame::encode(&spans, frame::PLAIN))
}

impl Span<'_> {
    fn sent(&self) -> u64 {
        if self.in_basis.is_some() { 0 } else { self.length }
    }

    fn read(&self, cursor: &mut Cursor) -> Piece {
        let mut bytes = Vec::with_capacity(self.sent() as usize);
        let content = match self.offset {
            _ if self.in_basis.is_some() => None,
            0 => cursor.content(self.path, self.blob.kind).ok().flatten(),
            offset => cursor
                .open(self.path)
                .ok()
                .flatten()
                .and_then(|mut file| file.seek(SeekFrom::Start(offset)).ok().map(|_| Box::new(file) as _)),
        };
        // An error shows when the file is digested again, which names it.
        let _: Option<io::Result<_>> = content.map(|content| content.take(self.length).read_to_end(&mut bytes));
        Piece {
            digest: self.blob.digest,
            first: self.offset == 0,
            last: self.offset + self.length == self.blob.size,
            bytes,
            reuse: self.in_basis.map(|start| (self.path.clone(), start..start + self.length)),
        }
    }
}
