//! Lease ids, and the slugs that people type instead.

use crabbox_wire::{FailureKind, Result};

const ADJECTIVES: [&str; 14] = [
    "amber", "blue", "brisk", "coral", "crimson", "golden", "harbor", "jade", "pearl", "quick", "silver", "swift",
    "tidal", "violet",
];
const NOUNS: [&str; 8] = ["barnacle", "crab", "crayfish", "hermit", "krill", "lobster", "prawn", "shrimp"];
const MAX_SLUG: usize = 41;

pub fn mint_id() -> String {
    format!("cbx_{:012x}", fastrand::u64(..1 << 48))
}

/// Whether [`mint_id`] could have given it.
pub fn is_minted(id: &str) -> bool {
    is_minted_with("cbx_", id)
}

/// The same for another kind of id: `prefix` and 12 hex digits.
pub fn is_minted_with(prefix: &str, id: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    id.strip_prefix(prefix).is_some_and(|digits| digits.len() == 12 && digits.bytes().all(is_digit))
}

/// The name of a lease's key at a cloud.
pub fn key(id: &str) -> String {
    format!("crabbox-{}", normalize(id))
}

/// The slug that the user asked for, or the one that the id gives.
pub fn slug(id: &str, requested: Option<&str>) -> Result<String> {
    match requested.map(normalize) {
        Some(slug) if (1..=MAX_SLUG).contains(&slug.len()) => Ok(slug),
        Some(_) => Err(FailureKind::Usage.because(format!("--slug needs 1 to {MAX_SLUG} letters, digits or dashes"))),
        None => {
            let hash = fnv1a(id) as usize;
            Ok(format!("{}-{}", ADJECTIVES[hash % ADJECTIVES.len()], NOUNS[hash / ADJECTIVES.len() % NOUNS.len()]))
        }
    }
}

pub fn machine(id: &str, slug: &str) -> String {
    format!("crabbox-{slug}-{:08x}", fnv1a(id))
}

pub fn normalize(name: &str) -> String {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slug_follows_from_the_id() {
        assert_eq!(fnv1a("a"), 0xe40c_292c);
        assert_eq!(
            slug("a", None).unwrap(),
            format!("{}-{}", ADJECTIVES[0xe40c_292c % 14], NOUNS[0xe40c_292c / 14 % 8])
        );
    }

    #[test]
    fn a_requested_slug_is_normalized() {
        assert_eq!(slug("", Some("--My  Box_1!")).unwrap(), "my-box-1");
        assert!(slug("", Some("!!")).is_err() && slug("", Some(&"a".repeat(42))).is_err());
    }
}
