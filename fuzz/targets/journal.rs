//! A journal with any record and any tail opens, and holds the same after it is rewritten.
#![no_main]

use crabbox_tree::{Digest, Index, Journal};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The record gets a true checksum, which no fuzzer would guess.
    let length = (bytes.len() as u64).to_le_bytes();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [b"crabbox index 1\n", &length[..], &Digest::of(bytes).0, bytes, bytes].concat()).unwrap();

    let (mut journal, mut index) = (Journal::new(file.path()), Index::default());
    journal.catch_up(&mut index).unwrap();
    assert!(journal.exists());
    journal.rewrite(&index).unwrap();
    let again = Journal::peek(file.path());
    assert!(again.entries() == index.entries() && again.id() == index.id());
});
