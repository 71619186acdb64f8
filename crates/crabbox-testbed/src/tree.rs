//! A folder's content in memory, for comparing one side with the other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    File { len: usize, digest: u64, executable: bool },
    Link(PathBuf),
    EmptyFolder,
}

/// Nodes by relative path. A folder with content is implied by that content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(pub BTreeMap<PathBuf, Node>);

impl Tree {
    /// Everything under `root` but repositories' own `.git` folders. Links are not followed.
    pub fn read(root: &Path) -> Self {
        let mut tree = Self::default();
        let mut folders = vec![PathBuf::new()];
        let is_repository = |path: &Path| path.ends_with(".git") && root.join(path).join("HEAD").exists();
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(root.join(&folder)).unwrap_or_else(|error| panic!("list {folder:?}: {error}"));
            let paths: Vec<_> = entries.flatten().map(|entry| folder.join(entry.file_name())).collect();
            if paths.is_empty() && folder != Path::new("") {
                tree.0.insert(folder, Node::EmptyFolder);
            }
            for path in paths.into_iter().filter(|path| path != Path::new(".git") && !is_repository(path)) {
                match leaf(&root.join(&path)) {
                    Some(node) => drop(tree.0.insert(path, node)),
                    None => folders.push(path),
                }
            }
        }
        tree
    }

    /// Those of `paths` that are files or links under `root`, and are not reached through a link.
    pub fn of(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let is_direct = |path: &PathBuf| !path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink());
        Self(
            paths
                .into_iter()
                .filter(is_direct)
                .filter_map(|path| Some((path.clone(), leaf(&root.join(path))?)))
                .collect(),
        )
    }

    pub fn paths(&self) -> BTreeSet<String> {
        self.0.keys().map(|path| path.to_string_lossy().into_owned()).collect()
    }

    #[track_caller]
    pub fn assert_equals(&self, expected: &Self) {
        let paths: BTreeSet<_> = self.0.keys().chain(expected.0.keys()).collect();
        let differences: Vec<_> = (paths.into_iter())
            .map(|path| (path, self.0.get(path), expected.0.get(path)))
            .filter(|(_, found, expected)| found != expected)
            .map(|(path, found, expected)| format!("{path:?}: found {found:?}, expected {expected:?}"))
            .collect();
        assert!(differences.is_empty(), "the trees differ:\n{:.3000}", differences.join("\n"));
    }
}

fn leaf(path: &Path) -> Option<Node> {
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_symlink() {
        return fs::read_link(path).ok().map(Node::Link);
    }
    metadata.is_file().then(|| {
        let bytes = fs::read(path).unwrap_or_else(|error| panic!("read {path:?}: {error}"));
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        Node::File { len: bytes.len(), digest: hasher.finish(), executable: metadata.permissions().mode() & 0o100 != 0 }
    })
}
