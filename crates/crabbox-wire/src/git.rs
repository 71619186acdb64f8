//! Messages that give the box a Git repository: a shallow, partial clone that the client supplies.

use std::collections::BTreeSet;
use std::fmt;

use crabbox_tree::{Digest, RelPath};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A Git object's id, SHA-1 or SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oid {
    bytes: [u8; 32],
    length: u8,
}

impl Oid {
    pub fn new(id: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        matches!(id.len(), 20 | 32).then(|| bytes[..id.len()].copy_from_slice(id))?;
        Some(Self { bytes, length: id.len() as u8 })
    }

    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let byte = |pair: &[u8]| {
            Some((char::from(pair[0]).to_digit(16)? * 16 + char::from(*pair.get(1)?).to_digit(16)?) as u8)
        };
        Self::new(&text.chunks(2).map(byte).collect::<Option<Vec<_>>>()?)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    /// One id a line, as Git's commands and files have them.
    pub fn lines<'a>(ids: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        ids.into_iter().map(|id| format!("{id}\n")).collect::<String>().into_bytes()
    }
}

/// It is a hash already, so a part of it will do.
impl std::hash::Hash for Oid {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write(&self.bytes[..8]);
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for Oid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Oid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(<&[u8]>::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("an object id has 20 or 32 bytes"))
    }
}

/// What a box's object store is known to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    /// Names the rules that the objects were chosen under. Under others, they are thrown away.
    pub scope: Option<Digest>,
    /// Commits, tags and staged blobs, and the trees that are there with all that is in scope below them.
    pub objects: BTreeSet<Oid>,
    /// Commits and tags that are there with their whole history.
    pub histories: BTreeSet<Oid>,
}

impl Holdings {
    pub fn id(&self) -> Digest {
        Digest::of(&postcard::to_stdvec(self).expect("holdings serialize"))
    }

    pub fn add(&mut self, more: &Self) {
        self.scope = more.scope;
        self.objects.extend(&more.objects);
        self.histories.extend(&more.histories);
    }
}

/// The Git state that a round wants. A round without one wants no repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitRound {
    pub id: Digest,
    /// The id of the holdings that the client believes in. If that is wrong, the box sends the real ones.
    pub assumes: Option<Digest>,
    /// Left out if the box is thought to be in that state.
    pub state: Option<GitState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GitState {
    /// Throw every object away first: the box may hold some that it no longer should.
    pub starts_over: bool,
    pub is_sha256: bool,
    /// The checkout's own, then its submodules and nested repositories, which share its objects.
    pub repos: Vec<RepoState>,
    /// What the objects that follow add to the holdings.
    pub brings: Holdings,
    pub origin: Option<String>,
    /// A commit with most of the files, which the box may fetch from there.
    pub seed: Option<Oid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepoState {
    pub path: RelPath,
    /// Small files for `.git`, such as `HEAD` and `packed-refs`.
    pub files: Vec<(RelPath, serde_bytes::ByteBuf)>,
    pub head_tree: Option<Oid>,
    /// Where the index differs from that tree. A path without entries is removed.
    pub staged: Vec<(RelPath, Vec<IndexEntry>)>,
    pub uses_lfs: bool,
    /// The tracked paths whose file differs from the index, or is deleted.
    pub unstaged: Vec<RelPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub id: Oid,
    pub mode: u32,
    /// As in Git's index: the low half has the stage, and the high half the extended flags.
    pub flags: u32,
}

impl IndexEntry {
    pub const STAGE: u32 = 0x3000;
    pub const ASSUME_VALID: u32 = 0x8000;
    pub const INTENT_TO_ADD: u32 = 1 << 29;
    pub const SKIP_WORKTREE: u32 = 1 << 30;
    pub const TREE: u32 = 0o040_000;
    pub const SUBMODULE: u32 = 0o160_000;
}

/// Numbered as in a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectKind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

impl ObjectKind {
    pub const ALL: [Self; 4] = [Self::Commit, Self::Tree, Self::Blob, Self::Tag];

    pub fn name(self) -> &'static str {
        ["commit", "tree", "blob", "tag"][self as usize - 1]
    }
}

/// An object, or the next part of one.
#[derive(Debug, Serialize, Deserialize)]
pub struct ObjectPiece {
    /// Its kind and size, on the first piece.
    pub header: Option<(ObjectKind, u64)>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}
