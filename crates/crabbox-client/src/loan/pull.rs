//! Brings back what a command changed in the synced set. Every path comes from the box, so each is held against the
//! checkout's own rules, and written through folder handles.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crabbox_tree::{Context, Cursor, Kind, RelPath, Root, TreeId, observe};
use crabbox_wire::{Edit, FailureKind, MAX_PATHS, Reply, Request, Result};
use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::{Loan, confused};
use crate::Source;

const MAX_IGNORE_FILE: u64 = 1 << 20;

#[derive(Default)]
pub struct Pulled {
    pub updated: Vec<RelPath>,
    /// Edited here since the sync. The box's version, if it has one, was put aside.
    pub conflicts: Vec<RelPath>,
    /// The synced tree with the updates in it.
    pub tree: TreeId,
}

impl Loan {
    /// The paths of the synced set that the command changed, made or deleted. Unless it is `thorough`, this costs no
    /// round trip, and misses new files in folders that an earlier command made.
    pub fn edits(&mut self, thorough: bool) -> Result<Vec<Edit>> {
        let changed = std::mem::take(&mut self.changed);
        let mut new = if thorough { self.unsynced(Vec::new())? } else { changed.new };
        let (mut edits, mut ignore_files) = (changed.synced, BTreeMap::new());
        self.keep_admitted(&mut edits, |edit| (edit.path.clone(), false), &ignore_files)?;
        while !new.is_empty() {
            self.keep_admitted(&mut new, |(path, kind)| (path.clone(), *kind == Kind::Folder), &ignore_files)?;
            let (folders, files): (Vec<_>, Vec<_>) = new.into_iter().partition(|(_, kind)| *kind == Kind::Folder);
            let files = files.into_iter().filter(|(_, kind)| kind.has_content());
            edits.extend(files.map(|(path, _)| Edit { path, was: None, is_deleted: false }));
            if edits.len() + folders.len() >= MAX_PATHS {
                let failure = FailureKind::Remote
                    .because(format!("the command changed more than {MAX_PATHS} files of the synced set"));
                return Err(failure.hint("add its output to .gitignore"));
            }
            new = if folders.is_empty() {
                Vec::new()
            } else {
                self.unsynced(folders.into_iter().map(|(path, _)| path).collect())?
            };
            let rules: Vec<_> =
                new.iter().map(|(path, _)| path.clone()).filter(|path| path.name() == b".gitignore").collect();
            self.fetch_all(&rules, |path, content| {
                let text = ignore_files.entry(path.parent().unwrap_or_default()).or_default();
                Ok(content
                    .map_or(Ok(0), |(_, bytes)| bytes.take(MAX_IGNORE_FILE).read_to_end(text))
                    .map(drop)
                    .context("read", path)?)
            })?;
        }
        edits.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(edits)
    }

    /// Applies edits to the checkout, which held `synced`. `aside` is where a version goes that cannot be applied.
    pub fn pull(&mut self, edits: &[Edit], synced: TreeId, aside: &RelPath) -> Result<Pulled> {
        let root = Root::open(Path::new(&self.checkout()?.root))?;
        let mut pulled = Pulled { tree: synced, ..Pulled::default() };
        // Deletions go first, since a file may have become a folder or the reverse.
        for edit in edits.iter().filter(|edit| edit.is_deleted) {
            pulled.apply(&root, edit, None, aside)?;
        }
        let written: BTreeMap<_, _> =
            edits.iter().filter(|edit| !edit.is_deleted).map(|edit| (edit.path.clone(), edit)).collect();
        self.fetch_all(&Vec::from_iter(written.keys().cloned()), |path, content| {
            let Some((kind, bytes)) = content else { return Ok(()) };
            let copy = aside.join(path.as_bytes())?;
            write(&mut root.cursor(), &copy, kind, bytes)?;
            pulled.apply(&root, written[path], Some(&copy), aside)
        })?;
        Ok(pulled)
    }

    fn checkout(&self) -> Result<&Source> {
        self.source.as_ref().ok_or_else(confused)
    }

    fn unsynced(&mut self, folders: Vec<RelPath>) -> Result<Vec<(RelPath, Kind)>> {
        let Reply::Unsynced(paths) = self.ask(&Request::Unsynced(folders))? else { return Err(confused()) };
        Ok(paths)
    }

    fn keep_admitted<T>(
        &self,
        items: &mut Vec<T>,
        path: impl Fn(&T) -> (RelPath, bool),
        ignore_files: &BTreeMap<RelPath, Vec<u8>>,
    ) -> Result<()> {
        if !items.is_empty() {
            let mut admitted =
                self.access.admits(self.checkout()?, items.iter().map(path).collect(), ignore_files)?.into_iter();
            items.retain(|_| admitted.next() == Some(true));
        }
        Ok(())
    }
}

impl Pulled {
    /// Moves the box's `copy` into place, or deletes the path, unless it has been edited here since the sync.
    fn apply(&mut self, root: &Root, edit: &Edit, copy: Option<&RelPath>, aside: &RelPath) -> Result<()> {
        let (path, (folder, name)) = (&edit.path, edit.path.split());
        let (mut here, mut there) = (root.cursor(), root.cursor());
        let theirs =
            copy.map(|copy| observe(&mut there, copy, None)).transpose()?.flatten().and_then(|entry| entry.blob());
        let found = observe(&mut here, path, None)?;
        let ours = found.and_then(|entry| entry.blob());
        let is_blocked = || {
            found.is_some() != ours.is_some()
                || path.ancestors().any(|above| {
                    root.cursor().stat(&above).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind != Kind::Folder))
                })
        };
        if ours != theirs && (ours != edit.was || is_blocked()) {
            self.conflicts.push(path.clone());
            return Ok(());
        }
        match copy {
            Some(copy) => {
                let (from, to) = (there.make(copy.split().0, |_| Ok(()))?, here.make(folder, |_| Ok(()))?);
                if ours == theirs {
                    fs::unlinkat(from, name, AtFlags::empty())
                } else {
                    replace(from, to, name, ours.zip(theirs).is_some_and(|(a, b)| a.kind == b.kind && a.kind.is_file()))
                }
                .context("write", path)?;
                prune(root, copy, aside);
            }
            None if ours.is_some() => {
                here.enter(folder)?
                    .map_or(Ok(()), |folder| fs::unlinkat(folder, name, AtFlags::empty()))
                    .context("remove", path)?;
                prune(root, path, &RelPath::root());
            }
            None => {}
        }
        self.tree = self.tree.changed(path, edit.was, theirs);
        self.updated.extend((ours != theirs).then(|| path.clone()));
        Ok(())
    }
}

/// The file keeps its permissions if it keeps its kind.
fn replace(
    from: std::os::fd::BorrowedFd,
    to: std::os::fd::BorrowedFd,
    name: &[u8],
    keeps_mode: bool,
) -> rustix::io::Result<()> {
    if keeps_mode {
        let mode = fs::statat(to, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        fs::chmodat(from, name, Mode::from_raw_mode(mode), AtFlags::empty())?;
    }
    fs::renameat(from, name, to, name)
}

fn write(cursor: &mut Cursor, path: &RelPath, kind: Kind, bytes: &mut dyn Read) -> crabbox_tree::Result<()> {
    let (folder, name) = path.split();
    let folder = cursor.make(folder, |_| Ok(()))?;
    let mut write = || {
        if kind == Kind::Symlink {
            let mut target = Vec::new();
            bytes.take(RelPath::MAX_LEN as u64).read_to_end(&mut target)?;
            return Ok(fs::symlinkat(target, folder, name)?);
        }
        let mode = Mode::from_raw_mode(if kind == Kind::Executable { 0o777 } else { 0o666 });
        let file = fs::openat(folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)?;
        io::copy(bytes, &mut File::from(file)).map(drop)
    };
    write().context("write", path)
}

/// Removes the folders between `path` and `top` that are now empty.
fn prune(root: &Root, path: &RelPath, top: &RelPath) {
    let mut cursor = root.cursor();
    path.ancestors().take_while(|folder| folder != top && !folder.is_root()).all(|folder| {
        let (above, name) = folder.split();
        cursor
            .enter(above)
            .is_ok_and(|above| above.is_some_and(|above| fs::unlinkat(above, name, AtFlags::REMOVEDIR).is_ok()))
    });
}
