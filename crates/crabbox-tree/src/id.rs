//! Names for whole trees, which follow a change without a walk.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Blob, RelPath};

/// A tree's fingerprint: the sum of one hash for each path and its blob.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeId(u128);

impl TreeId {
    pub const EMPTY: Self = Self(0);

    /// The tree that holds only this path.
    pub fn of(path: &RelPath, blob: Option<Blob>) -> Self {
        let Some(blob) = blob else { return Self::EMPTY };
        let hash =
            blake3::Hasher::new().update(&blob.digest.0).update(&[blob.kind as u8]).update(path.as_bytes()).finalize();
        Self(u128::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")))
    }

    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    /// This tree after `path` goes from `old` to `new`.
    #[must_use]
    pub fn changed(self, path: &RelPath, old: Option<Blob>, new: Option<Blob>) -> Self {
        if old == new { self } else { Self(self.0.wrapping_sub(Self::of(path, old).0)).with(Self::of(path, new)) }
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

/// In a tree of 100,000 files, one differing file then costs about 100 manifest entries.
const BUCKETS: usize = 1024;

/// A tree's paths dealt into buckets, with each bucket's id. Two sides that share no history compare these, and
/// exchange only the buckets that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets(Vec<TreeId>);

impl Buckets {
    pub fn of<'a>(blobs: impl Iterator<Item = (&'a RelPath, Blob)>) -> Self {
        let mut sums = vec![TreeId::EMPTY; BUCKETS];
        for (path, blob) in blobs {
            let sum = &mut sums[bucket(path)];
            *sum = sum.with(TreeId::of(path, Some(blob)));
        }
        Self(sums)
    }

    pub fn id(&self) -> TreeId {
        self.0.iter().copied().fold(TreeId::EMPTY, TreeId::with)
    }

    pub fn differing(&self, other: &Self) -> BucketSet {
        BucketSet((0..BUCKETS).map(|at| self.0.get(at) != other.0.get(at)).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketSet(Vec<bool>);

impl BucketSet {
    pub fn contains(&self, path: &RelPath) -> bool {
        self.0.get(bucket(path)) == Some(&true)
    }
}

fn bucket(path: &RelPath) -> usize {
    let [low, high, ..] = *blake3::hash(path.as_bytes()).as_bytes();
    usize::from(u16::from_le_bytes([low, high])) % BUCKETS
}
