use std::io;

use crabbox_wire::{ObjectKind, Oid};
use sha1::Digest;

/// The hash function of a repository.
#[derive(Clone)]
pub enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn new(is_sha256: bool) -> Self {
        if is_sha256 { Self::Sha256(Digest::new()) } else { Self::Sha1(Digest::new()) }
    }

    pub fn for_object(is_sha256: bool, kind: ObjectKind, size: u64) -> Self {
        Self::new(is_sha256).with(format!("{} {size}\0", kind.name()).as_bytes())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub fn with(mut self, bytes: &[u8]) -> Self {
        self.update(bytes);
        self
    }

    pub fn finish(self) -> Oid {
        let id = match self {
            Self::Sha1(hasher) => Oid::new(&hasher.finalize()),
            Self::Sha256(hasher) => Oid::new(&hasher.finalize()),
        };
        id.expect("both have the length of an id")
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn id_length(is_sha256: bool) -> usize {
    if is_sha256 { 32 } else { 20 }
}
