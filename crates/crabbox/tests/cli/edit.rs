//! Random edits to a folder. They draw on few names, so that they often collide.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

#[derive(Clone, Debug)]
pub enum Edit {
    Write(PathBuf, u8),
    Link(PathBuf, &'static str),
    ToggleRunBit(Existing),
    Overwrite(Existing, u8),
    Remove(Existing),
    Rename(Existing, PathBuf),
}

/// Picks a file, link or folder from those that exist when the edit is made.
#[derive(Clone, Debug)]
pub struct Existing(Index);

pub fn path(names: &'static [&'static str]) -> impl Strategy<Value = PathBuf> {
    vec(select(names), 1..=3).prop_map(|names| names.iter().collect())
}

pub fn existing() -> impl Strategy<Value = Existing> {
    any::<Index>().prop_map(Existing)
}

pub fn edit(names: &'static [&'static str]) -> impl Strategy<Value = Edit> {
    prop_oneof![
        6 => (path(names), any::<u8>()).prop_map(|(path, byte)| Edit::Write(path, byte)),
        1 => (path(names), select(&["nowhere", ".", "a"][..])).prop_map(|(path, target)| Edit::Link(path, target)),
        1 => existing().prop_map(Edit::ToggleRunBit),
        2 => (existing(), any::<u8>()).prop_map(|(path, byte)| Edit::Overwrite(path, byte)),
        2 => existing().prop_map(Edit::Remove),
        2 => (existing(), path(names)).prop_map(|(from, to)| Edit::Rename(from, to)),
    ]
}

impl Existing {
    /// A path relative to `root`. Dotfiles hold the rules, and are left alone.
    pub fn pick(&self, root: &Path) -> Option<PathBuf> {
        let tree = crabbox_testbed::Tree::read(root);
        let is_plain = |path: &&Path| path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.'));
        let paths: Vec<_> = tree.0.keys().flat_map(|path| path.ancestors()).filter(is_plain).collect();
        (!paths.is_empty()).then(|| self.0.get(&paths).into())
    }

    fn pick_file(&self, root: &Path) -> Option<PathBuf> {
        self.pick(root).map(|path| root.join(path)).filter(|path| path.is_file() && !path.is_symlink())
    }
}

impl Edit {
    pub fn apply(&self, root: &Path) {
        // `None` means that there was nothing to edit.
        let done = match self {
            Self::Write(path, byte) => Some(fs::write(make_way(root, path), [*byte])),
            Self::Link(path, target) => Some(symlink(target, make_way(root, path))),
            Self::Overwrite(file, byte) => file.pick_file(root).map(|file| fs::write(file, [*byte])),
            Self::ToggleRunBit(file) => file.pick_file(root).map(|file| {
                fs::set_permissions(&file, Permissions::from_mode(file.metadata()?.permissions().mode() ^ 0o100))
            }),
            Self::Remove(path) => path.pick(root).map(|path| remove(&root.join(path))),
            Self::Rename(from, to) => (from.pick(root))
                .filter(|from| !from.starts_with(to) && !to.starts_with(from))
                .map(|from| fs::rename(root.join(from), make_way(root, to))),
        };
        done.transpose().unwrap_or_else(|error| panic!("{self:?}: {error}"));
    }
}

/// Makes real folders down to `path`, with nothing at `path` itself.
pub fn make_way(root: &Path, path: &Path) -> PathBuf {
    let mut at = root.to_owned();
    for name in path {
        if !at.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            remove(&at).and_then(|()| fs::create_dir(&at)).unwrap();
        }
        at.push(name);
    }
    remove(&at).unwrap();
    at
}

fn remove(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
