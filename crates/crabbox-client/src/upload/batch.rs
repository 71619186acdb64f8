//! Cuts files' content into batches, each of which makes one frame.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use crabbox_tree::{Blob, Chunk, Cursor, Digest, RelPath, Root, chunks_of};
use crabbox_wire::{Part, Piece, Request, frame};
use itertools::Itertools;
use rayon::prelude::*;

/// Small files are compressed together up to this size.
const BATCH_BYTES: u64 = 4 << 20;
/// A large file is cut to this size, and each part goes alone: it gains little by more, and a cut link loses less.
const PART_BYTES: u64 = 1 << 20;
const BATCH_FILES: usize = 1024;

pub struct Batch<'a>(Vec<Span<'a>>);

struct Span<'a> {
    path: &'a RelPath,
    blob: Blob,
    offset: u64,
    length: u64,
    /// Where the box's earlier version has the same bytes.
    in_basis: Option<u64>,
}

impl<'a> Batch<'a> {
    /// In the order in which they are sent.
    pub fn all(root: &Root, files: &'a [(RelPath, Blob)], bases: &HashMap<RelPath, Vec<Chunk>>) -> Vec<Self> {
        let files = files.par_iter().with_min_len(64);
        let spans = files.flat_map_iter(|(path, blob)| spans(root, path, *blob, bases.get(path))).collect();
        spread(batches(spans)).into_iter().map(Self).collect()
    }

    /// How many bytes of content it stands for.
    pub fn size(&self) -> u64 {
        self.0.iter().map(|span| span.length).sum()
    }

    pub fn frame(&self, root: &Root, level: frame::Level) -> Vec<u8> {
        let mut cursor = root.cursor();
        let (whole, parts): (Vec<_>, Vec<_>) =
            self.0.iter().map(|span| span.read(&mut cursor)).partition(Piece::is_whole);
        let content = Part::Content(whole.into_iter().map(|piece| piece.bytes.into()).collect(), parts);
        frame::encode(&Request::Part(content), level)
    }

    /// The same for batches that make the same frame.
    pub fn key(&self) -> Digest {
        let spans: Vec<_> =
            self.0.iter().map(|span| (span.path, span.blob, span.offset, span.length, span.in_basis)).collect();
        Digest::of(&frame::encode(&spans, frame::PLAIN))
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
