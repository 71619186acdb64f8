//! A stream cut into whole lines, each with a prefix, so that several can share a terminal.

/// A longer line is broken, so that one which never ends holds neither memory nor output back.
const MAX_LINE: usize = 64 << 10;

pub struct Lines {
    prefix: String,
    /// The line that has not ended yet.
    open: Vec<u8>,
}

impl Lines {
    pub fn new(prefix: String) -> Self {
        Self { prefix, open: Vec::new() }
    }

    /// Returns the lines that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            self.open.extend(text.unwrap_or(piece));
            while self.open.len() > MAX_LINE {
                let starts_character = |&at: &usize| self.open[at] & 0b1100_0000 != 0b1000_0000;
                self.emit((MAX_LINE - 3..=MAX_LINE).rfind(starts_character).unwrap_or(MAX_LINE), &mut lines);
            }
            if text.is_some() {
                self.emit(self.open.len(), &mut lines);
            }
        }
        lines
    }

    /// Returns the last line, if it was left open.
    pub fn finish(&mut self) -> Vec<u8> {
        if self.open.is_empty() { Vec::new() } else { self.push(b"\n") }
    }

    fn emit(&mut self, length: usize, lines: &mut Vec<u8>) {
        lines.extend(self.prefix.as_bytes());
        lines.extend(self.open.drain(..length));
        lines.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn prefixed<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> String {
        let mut lines = Lines::new("> ".into());
        let mut output: Vec<_> = chunks.flat_map(|chunk| lines.push(chunk)).collect();
        output.extend(lines.finish());
        String::from_utf8(output).unwrap()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_lines_do_not_depend_on_how_the_stream_is_cut(text in "[aé\r\n]{0,40}", size in 1..9usize) {
            let expected: String = text.split_terminator('\n').map(|line| format!("> {line}\n")).collect();
            prop_assert_eq!(prefixed(text.as_bytes().chunks(size)), expected);
        }
    }

    #[test]
    fn a_long_line_is_broken_between_characters() {
        let text = "€".repeat(MAX_LINE);
        let output = prefixed(text.as_bytes().chunks(1000));
        assert!(output.lines().all(|line| line.len() <= MAX_LINE + 2));
        assert_eq!(output.lines().map(|line| &line[2..]).collect::<String>(), text);
    }
}
