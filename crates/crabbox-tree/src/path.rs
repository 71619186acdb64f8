//! Paths inside a tree. Names are bytes, and order is Git's.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result};

/// A path that cannot leave its tree: it has no empty, `.` or `..` part. The empty path is the root.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Arc<[u8]>);

impl RelPath {
    /// Linux's `PATH_MAX`.
    pub const MAX_LEN: usize = 4096;
    /// A cursor holds one descriptor for each level.
    pub const MAX_DEPTH: usize = 128;

    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(bytes: &[u8]) -> Option<Self> {
        let plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
        let valid = bytes.is_empty() || (fits(bytes) && !bytes.contains(&0) && names(bytes).all(plain));
        valid.then(|| Self(bytes.into()))
    }

    /// Appends one name, as a folder listing or a file event gives it.
    pub fn join(&self, name: &[u8]) -> Result<Self> {
        let joined: Arc<[u8]> = if self.is_root() { name.into() } else { [&self.0[..], name].join(&b'/').into() };
        if fits(&joined) { Ok(Self(joined)) } else { Err(Error::TooDeep(Shown(&joined).to_string())) }
    }

    /// Appends a path that nothing has checked yet, such as one from Git's index.
    pub fn join_checked(&self, path: &[u8]) -> Option<Self> {
        Self::new(self.join(path).ok()?.as_bytes())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// The folder's path and the last name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match self.0.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.split().0.into()))
    }

    /// The folders above this path, nearest first, ending with the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        names(&self.0).filter(|name| !name.is_empty())
    }

    /// The rest of `path`, if it is this path or lies below it.
    pub fn strip_from<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        match path.strip_prefix(self.as_bytes())? {
            rest if self.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

fn fits(path: &[u8]) -> bool {
    path.len() <= 2 * RelPath::MAX_DEPTH
        || (path.len() <= RelPath::MAX_LEN && names(path).count() - 1 <= RelPath::MAX_DEPTH)
}

/// The entries at `top` and below it, in order.
pub fn subtree<'a, V>(
    map: &'a BTreeMap<RelPath, V>,
    top: &RelPath,
) -> impl Iterator<Item = (&'a RelPath, &'a V)> + use<'a, V> {
    if top.is_root() {
        return None.into_iter().chain(map.range::<[u8], _>(..));
    }
    // `0` is the byte after `/`.
    let (first, end) = ([top.as_bytes(), b"/"].concat(), [top.as_bytes(), b"0"].concat());
    let below = map.range::<[u8], _>((Bound::Included(&first[..]), Bound::Excluded(&end[..])));
    map.get_key_value(top).into_iter().chain(below)
}

/// Bytes as one line of valid text: control characters and stray bytes are escaped.
pub struct Shown<'a>(pub &'a [u8]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(out, "{}", character.escape_default())?;
                } else {
                    out.write_char(character)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Shown(if self.is_root() { b"." } else { &self.0 }).fmt(out)
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{self}`")
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(<&[u8]>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("a path leaves its tree"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_from_the_other_side_cannot_leave_the_tree() {
        for bad in [&b"/etc"[..], b"..", b"a/../b", b"a//b", b"a/", b"./a", b"a\0b"] {
            let encoded = postcard::to_stdvec(serde_bytes::Bytes::new(bad)).unwrap();
            assert!(postcard::from_bytes::<RelPath>(&encoded).is_err(), "{}", Shown(bad));
        }
    }

    #[test]
    fn a_file_may_lie_in_as_many_folders_as_the_limit_says() {
        let fits = |folders| RelPath::new(("d/".repeat(folders) + "f").as_bytes()).is_some();
        assert!(fits(RelPath::MAX_DEPTH) && !fits(RelPath::MAX_DEPTH + 1));
    }

    #[test]
    fn a_subtree_leaves_out_names_that_only_start_alike() {
        let paths = ["a", "a-b", "a.c", "a/b", "a/c/d", "a0", "ab"];
        let map: BTreeMap<_, _> = paths.map(|path| (RelPath::new(path.as_bytes()).unwrap(), path)).into();
        let found: Vec<_> = subtree(&map, &RelPath::new(b"a").unwrap()).map(|(_, path)| *path).collect();
        assert_eq!(found, ["a", "a/b", "a/c/d"]);
    }

    #[test]
    fn any_name_shows_as_one_line_of_text() {
        assert_eq!(Shown(b"caf\xc3\xa9\n\xff\x1b").to_string(), "café\\n\\xff\\u{1b}");
    }
}
