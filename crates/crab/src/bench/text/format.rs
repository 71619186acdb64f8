//! Numbers, one-line text and columns for a terminal.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use crate::output::{DIM, inert};

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

pub fn milliseconds(micros: u64) -> String {
    format!("{}.{:02}", count(micros / 1000), micros % 1000 / 10)
}

pub fn dollars(amount: f64) -> String {
    if amount < 10.0 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// The user's or the guest's text on one line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    truncate_str(&inert(&text.split_whitespace().collect::<Vec<_>>().join(" ")), width, "…").into_owned()
}

/// The first column is aligned left, and the others, being numbers, right.
pub fn table<const COLUMNS: usize>(heading: [&str; COLUMNS], rows: Vec<[String; COLUMNS]>) -> Vec<String> {
    let rows = [vec![heading.map(String::from)], rows].concat();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let alignment = |column| if column == 0 { Alignment::Left } else { Alignment::Right };
        let cells: [_; COLUMNS] =
            std::array::from_fn(|column| pad_str(&row[column], widths[column], alignment(column), None));
        cells.join("  ").trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines[0] = format!("{DIM}{}{DIM:#}", lines[0]);
    lines
}

/// The first `limit` items' lines, and a count of the rest.
pub fn at_most<T>(limit: usize, items: &[T], lines: impl FnMut(&T) -> Vec<String>) -> Vec<String> {
    items.iter().take(limit).flat_map(lines).chain(rest(limit, items.len())).collect()
}

pub fn rest(shown: usize, total: usize) -> Option<String> {
    (total > shown).then(|| format!("{DIM}… and {} more; --json has them all{DIM:#}", count((total - shown) as u64)))
}
