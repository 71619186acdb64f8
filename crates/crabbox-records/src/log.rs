//! A command's output, as the chunks in which it arrived.

use jiff::Timestamp;

use crate::Event;

/// Of more than this, the first half and the last half are kept. Each chunk also counts with its header.
pub const MAX_LOG_BYTES: usize = 8 << 20;
pub(crate) const HALF: usize = MAX_LOG_BYTES / 2;

const HEADER: usize = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
    /// Our own note of what was left out.
    Gap,
}

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub stream: Stream,
    pub seq: u64,
    pub at: Timestamp,
    pub bytes: &'a [u8],
}

impl Chunk<'_> {
    pub(crate) fn size(&self) -> usize {
        HEADER + self.bytes.len()
    }
}

/// The same bytes in memory as in the file.
#[derive(Default)]
pub struct Log(pub(crate) Vec<u8>);

impl Log {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Both streams, in the order of arrival.
    pub fn text(&self) -> Vec<u8> {
        self.chunks().map(|chunk| chunk.bytes).collect::<Vec<_>>().concat()
    }

    /// The last `count` lines.
    pub fn tail(&self, count: usize) -> Vec<u8> {
        last_lines(self.text(), count)
    }

    /// A run's other events and its output, as one sequence.
    pub fn merge_with(&self, mut events: Vec<Event>) -> Vec<Event> {
        let (mut output, mut cut) = (Vec::new(), [Vec::new(), Vec::new(), Vec::new()]);
        for Chunk { stream, seq, at, bytes } in self.chunks() {
            // A character may be cut in two by the end of a chunk.
            let whole = [&cut[stream as usize], bytes].concat();
            let last = whole.utf8_chunks().last().map_or(&[][..], |piece| piece.invalid());
            let is_cut = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
            let (text, rest) = whole.split_at(whole.len() - if is_cut { last.len() } else { 0 });
            cut[stream as usize] = rest.to_vec();

            let before = events.partition_point(|event| event.created_at.as_microsecond() <= at.as_microsecond());
            let phase = events[..before].last().map(|event| event.phase.clone()).unwrap_or_default();
            let (data, event) =
                (String::from_utf8_lossy(text), Event { seq, phase, created_at: at, ..Event::default() });
            let name = if stream == Stream::Stdout { "stdout" } else { "stderr" };
            output.push(match stream {
                Stream::Gap => Event { kind: "output.truncated".into(), message: data.trim().into(), ..event },
                _ => Event { kind: name.into(), stream: name.into(), data: data.into(), ..event },
            });
        }
        events.extend(output);
        events.sort_by_key(|event| event.seq);
        events
    }

    pub(crate) fn push(&mut self, chunk: Chunk) {
        self.0.push(chunk.stream as u8);
        self.0.extend(chunk.seq.to_le_bytes());
        self.0.extend(chunk.at.as_microsecond().to_le_bytes());
        self.0.extend((chunk.bytes.len() as u32).to_le_bytes());
        self.0.extend_from_slice(chunk.bytes);
    }

    /// It ends early at a chunk that is half written or damaged.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (stream, after) = rest.split_first()?;
            let (seq, after) = after.split_first_chunk()?;
            let (at, after) = after.split_first_chunk()?;
            let (length, after) = after.split_first_chunk()?;
            let bytes;
            (bytes, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(Chunk {
                stream: *[Stream::Stdout, Stream::Stderr, Stream::Gap].get(*stream as usize)?,
                seq: u64::from_le_bytes(*seq),
                at: Timestamp::from_microsecond(i64::from_le_bytes(*at)).ok()?,
                bytes,
            })
        })
    }
}

pub fn last_lines(mut text: Vec<u8>, count: usize) -> Vec<u8> {
    let ends = memchr::memrchr_iter(b'\n', &text[..text.len().saturating_sub(1)]);
    let start = ends.take(count).enumerate().last().filter(|(index, _)| index + 1 == count);
    text.drain(..start.map_or(0, |(_, end)| end + 1));
    text
}

/// The newest output past a log's first half. Two buffers take turns, so a flood costs one copy and no allocation.
#[derive(Default)]
pub(crate) struct Tail {
    older: Log,
    newer: Log,
    /// Bytes of output pushed in all.
    pushed: u64,
}

impl Tail {
    pub fn push(&mut self, chunk: Chunk) {
        if self.newer.0.len() >= HALF {
            std::mem::swap(&mut self.older, &mut self.newer);
            self.newer.0.clear();
        }
        self.newer.push(chunk);
        self.pushed += chunk.bytes.len() as u64;
    }

    /// How many bytes are left out, and the chunks that follow them.
    pub fn last_half(&self) -> (u64, Vec<Chunk<'_>>) {
        let mut left = self.older.0.len() + self.newer.0.len();
        let is_spare = |chunk: &Chunk| {
            left -= chunk.size();
            left >= HALF
        };
        let kept: Vec<_> = self.older.chunks().chain(self.newer.chunks()).skip_while(is_spare).collect();
        (self.pushed - kept.iter().map(|chunk| chunk.bytes.len() as u64).sum::<u64>(), kept)
    }
}
