//! Finds the lines `CRABBOX_PHASE:<name>` in one stream of output.

use memchr::{memchr, memmem};

const MARKER: &[u8] = b"CRABBOX_PHASE:";
/// A longer line is no marker.
const MAX_LINE: usize = MARKER.len() + 80;

#[derive(Default)]
pub struct PhaseScanner {
    /// The unfinished line, if it may still be a marker.
    line: Vec<u8>,
    is_in_other_line: bool,
}

impl PhaseScanner {
    /// The phases that start in this chunk.
    pub fn push(&mut self, mut chunk: &[u8]) -> Vec<String> {
        let mut names = Vec::new();
        while !chunk.is_empty() {
            if self.is_in_other_line {
                // Only a line that starts with the marker matters, or a last one that is too short to tell.
                let end = chunk.len().saturating_sub(MARKER.len());
                let next =
                    memmem::find(chunk, b"\nCRABBOX_PHASE:").or_else(|| Some(end + memchr(b'\n', &chunk[end..])?));
                let Some(next) = next else { break };
                (chunk, self.is_in_other_line) = (&chunk[next + 1..], false);
                continue;
            }
            let room = &chunk[..chunk.len().min(MAX_LINE + 1 - self.line.len())];
            let end = memchr(b'\n', room);
            let piece = &room[..end.unwrap_or(room.len())];
            self.line.extend_from_slice(piece);
            chunk = &chunk[piece.len()..];
            if end.is_some() || self.line.len() > MAX_LINE {
                let name = self.line.strip_prefix(MARKER).filter(|_| end.is_some());
                names.extend(name.map(|name| crate::plain(&String::from_utf8_lossy(name)).trim().to_owned()));
                self.line.clear();
                self.is_in_other_line = true;
            }
        }
        names.retain(|name| !name.is_empty());
        names
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn markers_are_whole_lines_wherever_the_chunks_end(
            text in "(CRABBOX_PHASE:|CRABBOX_PHASE:test\r\n|\n|build|x{79,81}){0,12}",
            size in 1..60usize,
        ) {
            let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).filter(|line| line.len() <= MAX_LINE);
            let names = lines.filter_map(|line| line.strip_prefix("CRABBOX_PHASE:")).map(str::trim);
            let expected: Vec<_> = names.filter(|name| !name.is_empty()).collect();
            let mut scanner = PhaseScanner::default();
            let found: Vec<_> = text.as_bytes().chunks(size).flat_map(|chunk| scanner.push(chunk)).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
