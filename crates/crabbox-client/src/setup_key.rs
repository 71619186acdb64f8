//! The key of a workspace's set-up, worked out from the index, so that it describes the very tree that is synced.

use crabbox_agent::GLOBS;
use crabbox_tree::{Digest, History, Index, RelPath, TreeId};
use glob::Pattern;
use serde::{Deserialize, Serialize};

/// What a set-up depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupInputs {
    /// Stands for whatever is not a synced file.
    pub settings: Digest,
    /// From the checkout's root. A malformed one matches nothing.
    pub globs: Vec<String>,
}

/// The last key, which holds for as long as no matching path changes.
pub struct SetupKey {
    inputs: SetupInputs,
    globs: Vec<Glob>,
    tree: TreeId,
    pub digest: Digest,
}

struct Glob {
    pattern: Pattern,
    /// How every match starts and ends, which rules out most paths cheaply.
    start: String,
    end: String,
}

impl SetupKey {
    pub fn of(earlier: Option<Self>, inputs: &SetupInputs, index: &Index, history: &History) -> Self {
        let holds = |key: &Self| {
            let changes = history.since(key.tree, index);
            changes.is_some_and(|changes| !changes.iter().any(|(path, _)| matches(&key.globs, path)))
        };
        if let Some(key) = earlier.filter(|key| key.inputs == *inputs && holds(key)) {
            return Self { tree: index.id(), ..key };
        }
        let globs: Vec<_> = inputs.globs.iter().filter_map(|text| Glob::new(text)).collect();
        let mut subject = inputs.settings.0.to_vec();
        for (path, blob) in index.blobs().filter(|(path, _)| matches(&globs, path)) {
            subject.extend([path.as_bytes(), &[0, blob.kind as u8], &blob.digest.0].concat());
        }
        Self { inputs: inputs.clone(), globs, tree: index.id(), digest: Digest::of(&subject) }
    }
}

impl Glob {
    fn new(text: &str) -> Option<Self> {
        let mut plain = text.split(['*', '?', '[', ']']);
        // `**/` may stand for nothing.
        let (start, end) =
            (plain.next()?.trim_end_matches('/'), plain.next_back().unwrap_or_default().trim_start_matches('/'));
        Some(Self { pattern: Pattern::new(text).ok()?, start: start.into(), end: end.into() })
    }
}

fn matches(globs: &[Glob], path: &RelPath) -> bool {
    let path = path.as_bytes();
    let mut likely =
        globs.iter().filter(|glob| path.ends_with(glob.end.as_bytes()) && path.starts_with(glob.start.as_bytes()));
    likely.any(|glob| glob.pattern.matches_with(&String::from_utf8_lossy(path), GLOBS))
}
