//! The patterns of `sync.exclude`, `sync.include`, `sync.extra` and `.crabboxignore`. This is not gitignore syntax.

use crabbox_tree::{RelPath, Shown};
use gix_glob::wildmatch;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A pattern as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub text: Vec<u8>,
    /// The file and line, for errors.
    pub origin: String,
}

/// One name or glob for each part of a path. `*` never crosses a slash.
#[derive(Debug)]
pub struct Pattern(Vec<Part>);

#[derive(Debug)]
struct Part {
    text: Vec<u8>,
    is_glob: bool,
}

impl Part {
    fn matches(&self, name: &[u8]) -> bool {
        self.text == name || (self.is_glob && wildmatch(self.text[..].into(), name.into(), wildmatch::Mode::empty()))
    }
}

impl Pattern {
    /// None if only slashes were written.
    pub fn parse(text: &[u8], origin: &str) -> Result<Option<Self>> {
        let bad = |why| Error::Pattern { origin: origin.to_owned(), pattern: Shown(text).to_string(), why };
        let part = |name: &[u8]| {
            check_glob(name).map_err(bad)?;
            Ok(Part { text: name.to_vec(), is_glob: name.iter().any(|byte| br"*?[\".contains(byte)) })
        };
        let names = text.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
        let parts: Vec<_> = names.map(part).collect::<Result<_>>()?;
        Ok((!parts.is_empty()).then_some(Self(parts)))
    }

    /// As an exclude: one name matches at any depth, and more are rooted.
    pub fn excludes(&self, path: &RelPath, name: &[u8]) -> bool {
        match &self.0[..] {
            [only] => only.matches(name),
            parts => parts.last().is_some_and(|last| last.matches(name)) && self.compare(path) == Some(0),
        }
    }

    pub fn may_exclude_below(&self, folder: &RelPath) -> bool {
        self.0.len() == 1 || self.leads_below(folder)
    }

    /// As an include: always rooted, and only a path written out in full takes a whole folder.
    pub fn includes(&self, path: &RelPath, is_folder: bool) -> bool {
        if is_folder {
            self.0.iter().map(|part| &part.text[..]).eq(path.names())
        } else {
            self.compare(path) == Some(0)
        }
    }

    pub fn leads_below(&self, folder: &RelPath) -> bool {
        self.compare(folder).is_some_and(|left| left > 0)
    }

    /// How many parts are left after `path` has matched the first ones.
    fn compare(&self, path: &RelPath) -> Option<usize> {
        let mut parts = self.0.iter();
        path.names().all(|name| parts.next().is_some_and(|part| part.matches(name))).then_some(parts.len())
    }
}

fn check_glob(name: &[u8]) -> Result<(), &'static str> {
    let (mut bytes, mut class) = (name.iter(), None);
    while let Some(byte) = bytes.next() {
        class = match (byte, class) {
            (b'\\', _) => bytes.next().ok_or("it ends in `\\`").map(|_| class.map(|_| 1))?,
            (b'[', None) => Some(0),
            (b']', Some(0)) => return Err("its `[]` is empty"),
            (b']', _) => None,
            (b'^', Some(0)) => Some(0),
            (_, class) => class.map(|_| 1),
        };
    }
    class.map_or(Ok(()), |_| Err("its `[` is not closed"))
}
