//! Keeps given values out of text, however the text is cut into chunks.
//!
//! ```
//! use crabbox_secrets::{Masker, Secrets};
//!
//! let (secrets, mut masker) = (Secrets::new([b"sesame".to_vec()]), Masker::default());
//! assert_eq!(masker.push(&secrets, b"open ses", false), b"open ");
//! assert_eq!(masker.push(&secrets, b"ame!", true), b"***!");
//! ```

use memchr::memmem;

pub const MASK: &str = "***";

#[derive(Clone, Default)]
pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut secrets = Self::default();
        secrets.extend(values);
        secrets
    }

    pub fn extend(&mut self, values: impl IntoIterator<Item = Vec<u8>>) {
        self.0.extend(values.into_iter().filter(|value| !value.is_empty()));
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| memmem::find(text.as_bytes(), secret).is_some())
    }

    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&Masker::default().push(self, text.as_bytes(), true)).into_owned()
    }

    /// How many bytes at the end of `text` may turn out to start a secret.
    fn unsettled(&self, text: &[u8]) -> usize {
        let overlap = |secret: &Vec<u8>| {
            let end = &text[text.len().saturating_sub(secret.len() - 1)..];
            let start = memchr::memchr_iter(secret[0], end).find(|&start| secret.starts_with(&end[start..]))?;
            Some(end.len() - start)
        };
        self.0.iter().filter_map(overlap).max().unwrap_or(0)
    }

    /// Where each secret starts and ends, in order. They may overlap.
    fn spans(&self, text: &[u8]) -> Vec<(usize, usize)> {
        let mut spans = Vec::new();
        for secret in &self.0 {
            let (finder, mut from) = (memmem::Finder::new(secret), 0);
            while let Some(offset) = finder.find(&text[from..]) {
                spans.push((from + offset, from + offset + secret.len()));
                from += offset + 1;
            }
        }
        spans.sort_unstable();
        spans
    }
}

/// The state of masking one stream.
#[derive(Default)]
pub struct Masker {
    held: Vec<u8>,
    /// How many of the next bytes belong to a secret that began earlier.
    covered: usize,
    /// The last thing given out was a mask, which also stands for a secret that follows at once.
    is_masking: bool,
}

impl Masker {
    /// What is safe to give out now.
    pub fn push(&mut self, secrets: &Secrets, chunk: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let settled = self.held.len() - if is_last { 0 } else { secrets.unsettled(&self.held) };
        let carried = (self.covered > 0).then_some((0, self.covered));
        let spans = carried.into_iter().chain(secrets.spans(&self.held)).filter(|(start, _)| *start < settled);
        let (mut masked, mut done) = (Vec::with_capacity(settled), 0);
        for (start, end) in spans {
            if start > done {
                masked.extend_from_slice(&self.held[done..start]);
            }
            if start > done || !self.is_masking {
                masked.extend_from_slice(MASK.as_bytes());
            }
            (done, self.is_masking) = (done.max(end), true);
        }
        if done < settled {
            masked.extend_from_slice(&self.held[done..settled]);
            self.is_masking = false;
        }
        self.covered = done.max(self.covered).saturating_sub(settled);
        self.held.drain(..settled);
        masked
    }

    /// After a part of the stream was dropped, what comes next may be the rest of a secret.
    pub fn after_gap(secrets: &Secrets) -> Self {
        Self { covered: secrets.0.iter().map(|secret| secret.len() - 1).max().unwrap_or(0), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Marks every byte of every occurrence, then writes one mask for each marked stretch.
    fn model(secrets: &[String], text: &str) -> String {
        let is_hidden = |at: usize| {
            secrets
                .iter()
                .any(|secret| (0..=at).any(|start| text[start..].starts_with(secret) && at < start + secret.len()))
        };
        let piece = |at: usize| match is_hidden(at) {
            true if at > 0 && is_hidden(at - 1) => "",
            true => MASK,
            false => &text[at..=at],
        };
        (0..text.len()).map(piece).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_cuts_between_chunks_change_nothing(
            values in prop::collection::vec("[ab]{1,5}", 0..3),
            chunks in prop::collection::vec("[abc]{0,6}", 0..8),
        ) {
            let (secrets, mut masker) = (Secrets::new(values.iter().map(|value| value.clone().into())), Masker::default());
            let mut masked: Vec<_> = chunks.iter().flat_map(|chunk| masker.push(&secrets, chunk.as_bytes(), false)).collect();
            masked.extend(masker.push(&secrets, &[], true));
            prop_assert_eq!(String::from_utf8(masked).unwrap(), model(&values, &chunks.concat()));
        }
    }

    #[test]
    fn the_rest_of_a_secret_is_hidden_after_a_gap() {
        let secrets = Secrets::new([b"sesame".to_vec()]);
        assert_eq!(Masker::after_gap(&secrets).push(&secrets, b"esame and on", true), b"*** and on");
    }
}
