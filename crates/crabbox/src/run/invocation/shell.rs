//! Just enough of a shell's grammar to tell what text that is added to some source would become.

use std::collections::VecDeque;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Bare,
    SingleQuotes,
    DoubleQuotes,
    Comment,
    /// In its text, or on the line that ends it.
    HereDocument,
    /// One whose delimiter is quoted, so that nothing in it is expanded.
    LiteralHereDocument,
}

/// Where `source` ends.
pub fn end_of(source: &str) -> Place {
    scan(source, Place::Bare)
}

fn scan(source: &str, start: Place) -> Place {
    // One level for the source, and one for each `$(` that is open in it.
    let (mut levels, mut rest, mut previous) = (vec![start], source, ' ');
    let mut documents = VecDeque::new();
    while let Some(character) = rest.chars().next() {
        let (depth, before) = (levels.len() - 1, &source[..source.len() - rest.len()]);
        rest = &rest[character.len_utf8()..];
        match (levels[depth], character) {
            (Place::SingleQuotes, '\'') | (Place::DoubleQuotes, '"') => levels[depth] = Place::Bare,
            (Place::SingleQuotes, _) => {}
            (_, '\\') => rest = rest.strip_prefix(|_| true).unwrap_or(rest),
            (Place::Bare, '\'') => levels[depth] = Place::SingleQuotes,
            (Place::Bare, '"') => levels[depth] = Place::DoubleQuotes,
            (Place::Bare, '#') if ends_word(previous) && previous != ')' => match rest.find('\n') {
                Some(end) => rest = &rest[end..],
                None => return Place::Comment,
            },
            (Place::Bare, '<') if rest.starts_with("<<") => rest = &rest[2..],
            // Between `((` and `))` it is a shift.
            (Place::Bare, '<') if rest.starts_with('<') && before.rfind("((") <= before.rfind("))") => {
                documents.push_back(Document::opened_by(&rest[1..]));
            }
            (Place::Bare, '\n') => {
                while let Some(document) = documents.pop_front() {
                    match document.skip(rest) {
                        Some(after) => rest = after,
                        None if document.is_literal => return Place::LiteralHereDocument,
                        None => return scan(rest, Place::HereDocument),
                    }
                }
            }
            (place, '(') if place == Place::Bare || previous == '$' => levels.push(Place::Bare),
            (Place::Bare, ')') if depth > 0 => drop(levels.pop()),
            _ => {}
        }
        previous = character;
    }
    levels[levels.len() - 1]
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || ";&|<>()".contains(character)
}

struct Document {
    delimiter: String,
    is_literal: bool,
    strips_tabs: bool,
}

impl Document {
    /// `text` follows a `<<`.
    fn opened_by(text: &str) -> Self {
        let (word, mut is_quoted) = (text.strip_prefix('-').unwrap_or(text).trim_start(), false);
        let is_end = |character| {
            is_quoted ^= matches!(character, '\'' | '"');
            !is_quoted && ends_word(character)
        };
        let word = &word[..word.find(is_end).unwrap_or(word.len())];
        let delimiter = word.replace(['\'', '"', '\\'], "");
        Self { is_literal: delimiter != word, delimiter, strips_tabs: text.starts_with('-') }
    }

    /// What follows the line that ends it.
    fn skip<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            let line;
            (line, text) = text.split_once('\n')?;
            if self.delimiter == if self.strips_tabs { line.trim_start_matches('\t') } else { line } {
                return Some(text);
            }
        }
    }
}
