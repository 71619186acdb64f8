//! Sends files' content. Reading, compressing and sending overlap, in bounded memory.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crabbox_tree::{Blob, Chunk, Cursor, RelPath, Root, chunks_of};
use crabbox_wire::frame::{self, Level};
use crabbox_wire::{Part, Piece, Request};
use rayon::prelude::*;

/// Small files are compressed together up to this size, and large ones are cut to it.
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_FILES: usize = 1024;
/// How many batches are made at once. As many again may wait to be sent.
const WINDOW: usize = 8;

struct Span<'a> {
    path: &'a RelPath,
    blob: Blob,
    offset: u64,
    length: u64,
    /// Where the box's earlier version has the same bytes.
    in_basis: Option<u64>,
}

/// Passes `send` one frame at a time, with how many bytes of content it holds.
///
/// A file that has changed since it was digested is sent as it is now. The box finds that it does not match, and asks
/// again.
pub fn upload<E>(
    root: &Root,
    files: &[(RelPath, Blob)],
    bases: &HashMap<RelPath, Vec<Chunk>>,
    compress: bool,
    mut send: impl FnMut(&[u8], u64) -> Result<(), E>,
) -> Result<(), E> {
    let level = AtomicI32::new(if compress { frame::FAST } else { frame::PLAIN });
    let encode = |batch: &Vec<Span>| {
        let mut cursor = root.cursor();
        let pieces = batch.iter().map(|part| part.read(&mut cursor)).collect();
        (
            frame::encode(&Request::Part(Part::Content(pieces)), level.load(Ordering::Relaxed)),
            batch.iter().map(|part| part.length).sum(),
        )
    };
    let batches = batches(
        files
            .par_iter()
            .with_min_len(64)
            .flat_map_iter(|(path, blob)| spans(root, path, *blob, bases.get(path)))
            .collect(),
    );
    if batches.len() <= 1 {
        return batches.iter().map(encode).try_for_each(|(frame, content)| send(&frame, content));
    }
    std::thread::scope(|threads| {
        let (ready, frames) = mpsc::sync_channel(WINDOW);
        threads.spawn(move || {
            let mut encoded =
                batches.chunks(WINDOW).flat_map(|window| window.par_iter().map(encode).collect::<Vec<_>>());
            encoded.try_for_each(|frame| ready.send(frame))
        });
        let (mut sent, mut blocked) = (0, Duration::ZERO);
        frames.into_iter().try_for_each(|(frame, content)| {
            let started = Instant::now();
            send(&frame, content)?;
            (sent, blocked) = (sent + frame.len(), blocked + started.elapsed());
            // Over the whole transfer, since a box that stalls on its disk for a moment is no slow link.
            if compress && blocked > Duration::from_secs(1) {
                level.store(level_for(sent as f64 / blocked.as_secs_f64()), Ordering::Relaxed);
            }
            Ok(())
        })
    })
}

/// The highest level at which two cores still compress source code faster than the link carries it.
fn level_for(bytes_per_second: f64) -> Level {
    match bytes_per_second / 1e6 {
        ..5.0 => 6,
        ..16.0 => 3,
        _ => frame::FAST,
    }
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
                        && last.sent() + next.sent() <= BATCH_BYTES =>
                {
                    last.length += next.length
                }
                _ => spans.push(next),
            }
        }
        spans.last().is_some_and(|last| last.offset + last.length == blob.size).then_some(spans)
    });
    let whole = (0..blob.size.max(1))
        .step_by(BATCH_BYTES as usize)
        .map(|offset| span(offset, BATCH_BYTES.min(blob.size - offset), None));
    compared.unwrap_or_else(|| whole.collect())
}

fn batches(spans: Vec<Span>) -> Vec<Vec<Span>> {
    let (mut batches, mut filled) = (Vec::<Vec<Span>>::new(), 0);
    for span in spans {
        filled += span.sent();
        match batches.last_mut() {
            Some(batch) if filled <= BATCH_BYTES && batch.len() < BATCH_FILES => batch.push(span),
            _ => {
                filled = span.sent();
                batches.push(vec![span]);
            }
        }
    }
    batches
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
