//! Which of a command's values must stay out of our files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crabbox_records::{MASK, Secrets};
use crabbox_wire::Program;

use super::template::OUR_PREFIX;
use super::variables::assignment;

/// Masking `1` or `true` wherever it occurs would shred a log and hide nothing.
const SHORTEST: usize = 6;
const SHORTEST_IF_NAMED_SO: usize = 4;

#[derive(Default)]
pub struct Hidden(Vec<Vec<u8>>);

impl Hidden {
    pub fn add(&mut self, name: &OsStr, value: &OsStr) {
        let (value, shortest) = (value.as_bytes(), if is_secret_name(name) { SHORTEST_IF_NAMED_SO } else { SHORTEST });
        // Each line counts alone too, since a terminal or a logger puts its own text between them.
        let parts = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.len() < value.len());
        self.0.extend(parts.chain([value]).filter(|part| part.len() >= shortest).map(<[u8]>::to_vec));
    }

    /// The program's words, with the value masked in each `NAME=value` that leads it or is named like a secret.
    pub fn in_program(&mut self, program: &Program) -> Vec<String> {
        let mut is_leading = true;
        match program {
            Program::Shell(source) => vec![self.in_source(&source.to_string_lossy(), true)],
            Program::Words(words) => {
                // An argument may be shell source in its turn.
                let masked = |word: &std::ffi::OsString| {
                    self.in_word(word, &mut is_leading)
                        .unwrap_or_else(|| self.in_source(&word.to_string_lossy(), false))
                };
                words.iter().map(masked).collect()
            }
        }
    }

    pub fn into_secrets(self) -> Secrets {
        Secrets::new(self.0)
    }

    fn in_word(&mut self, word: &OsStr, is_leading: &mut bool) -> Option<String> {
        let found = assignment(word);
        *is_leading &= found.is_some();
        let is_ours = |name: &OsStr| name.as_bytes().starts_with(OUR_PREFIX.as_bytes());
        let (name, value) = found.filter(|(name, _)| !is_ours(name) && (*is_leading || is_secret_name(name)))?;
        self.add(&name, &value);
        Some(format!("{}={MASK}", name.display()))
    }

    fn in_source(&mut self, mut source: &str, mut is_leading: bool) -> String {
        let mut masked = String::new();
        while !source.is_empty() {
            let (written, rest) = source.split_at(word_length(source));
            let word = written.contains('=').then(|| shlex::split(written)?.pop()).flatten();
            let hidden = (!written.is_empty())
                .then(|| self.in_word(word.as_deref().unwrap_or(written).as_ref(), &mut is_leading));
            masked.push_str(hidden.flatten().as_deref().unwrap_or(written));
            source = rest.trim_start_matches(is_separator);
            masked.push_str(&rest[..rest.len() - source.len()]);
        }
        masked
    }
}

pub fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"].iter().any(|word| name.contains(word))
}

fn is_separator(character: char) -> bool {
    character.is_ascii_whitespace() || ";&|".contains(character)
}

/// Up to the first separator that is neither quoted nor escaped.
fn word_length(source: &str) -> usize {
    let (mut quote, mut characters) = (None, source.char_indices());
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (None, _) if is_separator(character) => return at,
            _ => {}
        }
    }
    source.len()
}
