//! Times and amounts, as people read them.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

/// In its two largest units.
pub fn span(span: SignedDuration) -> String {
    let millis = span.as_millis().max(0);
    match millis / 1000 {
        0 => format!("{millis}ms"),
        seconds @ 1..60 => format!("{seconds}.{}s", millis % 1000 / 100),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..360_000 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

pub fn ago(at: Timestamp, now: Timestamp) -> Markup {
    let words = match now.duration_since(at).as_mins() {
        ..1 => "just now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    };
    html! { time datetime=(format!("{at:.0}")) title=(at.strftime("%F %T UTC")) { (words) } }
}

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<$0.01".into() } else { format!("${:.2}", amount.abs()) }
}

/// For SVG, which the policy lets take sizes as attributes where it lets no element take a style.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (part / whole).clamp(0.0, 1.0) * 100.0 } else { 0.0 })
}

/// The first, unless it is empty.
pub fn either<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

/// Those of the words that are not empty, with a dot between them.
pub fn dotted(words: &[&str]) -> String {
    Vec::from_iter(words.iter().copied().filter(|word| !word.is_empty())).join(" · ")
}

/// A refusal's message, to stand alone.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_two_units_and_is_never_negative() {
        let spans = [-5, 999, 59_999, 61_000, 5_400_000, 400_000_000].map(SignedDuration::from_millis).map(span);
        assert_eq!(spans, ["0ms", "999ms", "59.9s", "1m 1s", "1h 30m", "4d 15h"]);
    }
}
