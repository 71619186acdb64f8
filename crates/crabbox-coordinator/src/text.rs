//! Checking and cutting the text that callers send, and minting ids.

use crabbox_config::is_made_of;
use crabbox_providers::names;

use crate::{Refusal, Result};

const LONGEST_NAME: usize = 200;

/// A user's or an org's name, in the one spelling that is stored.
pub fn name(what: &str, written: &str) -> Result<String> {
    let name = written.trim().to_lowercase();
    if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Refusal::invalid(format!("{what} must be one line of 1 to {LONGEST_NAME} bytes")));
    }
    Ok(name)
}

/// The same, for one that may be left out.
pub fn optional_name(what: &str, written: &str) -> Result<Option<String>> {
    nonempty(written.trim()).map(|written| name(what, written)).transpose()
}

/// Refuses a value that could mean anything but itself in a host name, a script or a command line. It may be empty.
pub fn check_word(what: &str, value: &str, punctuation: &str) -> Result<()> {
    if value.len() > LONGEST_NAME || value.starts_with('-') || !is_made_of(value, punctuation) {
        return Err(Refusal::invalid(format!(
            "{what} may have at most {LONGEST_NAME} letters, digits or any of {punctuation:?}, and no dash first"
        )));
    }
    Ok(())
}

/// Refuses a value that is not one line of at most `limit` bytes.
pub fn check_line(what: &str, value: &str, limit: usize) -> Result<()> {
    if value.len() > limit || value.contains(char::is_control) {
        return Err(Refusal::invalid(format!("{what} must be one line of at most {limit} bytes")));
    }
    Ok(())
}

pub fn check_id(prefix: &str, id: &str) -> Result<()> {
    match names::is_minted_with(prefix, id) {
        true => Ok(()),
        false => Err(Refusal::invalid(format!("the id must be {prefix} and 12 lowercase hex digits"))),
    }
}

pub fn nonempty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn clipped(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub fn clip(text: &mut String, bytes: usize) {
    text.truncate(text.floor_char_boundary(bytes));
}

/// Fit to be a secret.
pub fn random_hex(digits: usize) -> String {
    let mut bytes = vec![0; digits / 2];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    hex::encode(bytes)
}

/// What is stored in place of a random secret.
pub fn hash(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

/// It takes the same time wherever the two differ.
pub fn has_hash(secret: &str, hash: &str) -> bool {
    blake3::Hash::from_hex(hash).is_ok_and(|hash| hash == blake3::hash(secret.as_bytes()))
}
