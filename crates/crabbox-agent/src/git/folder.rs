//! One repository's `.git` folder: writing a state into it, and telling whether a command has changed that.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crabbox_tree::{Context, Cursor, Digest, RelPath, Result, Root, Stat, remove_all};
use crabbox_wire::RepoState;
use rustix::fs::{self, AtFlags};
use serde::{Deserialize, Serialize};

use super::{index, lfs};
use crate::Launcher;

/// What Git leaves while an operation is under way, or that holds refs or changes its answers.
/// Any that the state lacks must go.
const STATEFUL: [&str; 13] = [
    "packed-refs",
    "shallow",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "commondir",
    "config.worktree",
    "info/sparse-checkout",
    "info/attributes",
];
/// A second name for the index as it was written. Git replaces the first by renaming.
const INDEX_AS_WRITTEN: &str = "crabbox/index";
/// Its size and time, since a write in place would change it under both names.
const INDEX_STAT: &[u8] = b"crabbox/index-stat";
/// Git asks this remote for a missing object, and fails with its name in the message.
const NO_REMOTE: &str = "not-synced-by-crabbox";

/// What was written to a repository.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    pub path: RelPath,
    files: Vec<(RelPath, Vec<u8>)>,
}

pub struct Folder<'a> {
    root: &'a Root,
    cursor: Cursor<'a>,
    path: RelPath,
}

impl<'a> Folder<'a> {
    pub fn of(root: &'a Root, repo: &RelPath) -> Result<Self> {
        Ok(Self { root, cursor: root.cursor(), path: repo.join(b".git")? })
    }

    /// Makes a folder inside, in place of any file or symlink, and returns its path.
    pub fn make(&mut self, name: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.at(name.as_ref())?;
        self.make_way(path.as_bytes()).map(|()| self.root.path_of(&path))
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<()> {
        let path = self.at(name)?;
        self.cursor.stat(&path)?.map_or(Ok(()), |_| remove_all(&self.root.path_of(&path)))
    }

    pub fn put(&mut self, name: &[u8], bytes: &[u8]) -> Result<()> {
        let path = self.at(name)?;
        self.make_way(path.split().0)?;
        let path = self.root.path_of(&path);
        // ext4 flushes a file that is renamed over another, which for a large index takes longer than writing it.
        remove_all(&path)?;
        crabbox_tree::sys::write_private(&path, bytes)
    }

    pub fn get(&mut self, name: &[u8]) -> Option<Vec<u8>> {
        self.cursor.read(&self.at(name).ok()?).ok()?
    }

    pub fn write(
        &mut self,
        id: Digest,
        repo: &RepoState,
        index: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        is_sha256: bool,
        launcher: Launcher,
    ) -> Result<Written> {
        let mut files: Vec<_> = repo.files.iter().map(|(name, bytes)| (name.clone(), bytes.to_vec())).collect();
        // If a crash leaves the new index beside the old record, only this tells that they do not belong together.
        files.extend(RelPath::new(b"crabbox/id").map(|name| (name, id.0.to_vec())));
        if !repo.path.is_root() {
            let up = "../".repeat(repo.path.names().count() + 2);
            files.extend(
                RelPath::new(b"objects/info/alternates").map(|name| (name, format!("{up}.git/objects\n").into())),
            );
        }
        let has = |name: &[u8]| files.iter().any(|(file, _)| file.as_bytes() == name);
        STATEFUL
            .into_iter()
            .chain(["index.lock", "logs"])
            .filter(|name| !has(name.as_bytes()))
            .try_for_each(|name| self.remove(name.as_bytes()))?;
        self.loose_refs().iter().filter(|name| !has(name)).try_for_each(|name| self.remove(name))?;
        ["refs/heads", "refs/tags", "objects/pack"].into_iter().try_for_each(|name| self.make(name).map(drop))?;
        files.extend(
            RelPath::new(b"crabbox/filters")
                .map(|name| (name, if repo.uses_lfs { lfs::filter(launcher) } else { Vec::new() })),
        );
        for (name, bytes) in &files {
            if self.get(name.as_bytes()).as_ref() != Some(bytes) {
                self.put(name.as_bytes(), bytes)?;
            }
        }
        // Tools on the box may add to this one, so it is written only once.
        if !self.is_configured() {
            self.put(b"config", config(is_sha256).as_bytes())?;
        }
        let (lock, path) = self.make("").map(|folder| (folder.join("index.lock"), folder.join("index")))?;
        let written = File::create_new(&lock).and_then(|mut file| index(&mut file));
        self.remove(b"index")?;
        written.and_then(|()| std::fs::rename(&lock, &path)).context("write", path.display())?;
        self.remember_index()?;
        Ok(Written { path: repo.path.clone(), files })
    }

    /// `is_in_use` says that a command may be running Git right now.
    pub fn is_as(&mut self, written: &Written, is_sha256: bool, is_in_use: bool) -> bool {
        let is_written = |name: &[u8]| written.files.iter().any(|(file, _)| file.as_bytes() == name);
        let names = [self.children(b""), self.children(b"info")].into_iter().flatten().map(|(name, _)| name);
        let mut leftovers = names
            .filter(|name| {
                STATEFUL.iter().any(|known| known.as_bytes() == name) || (name == b"index.lock" && !is_in_use)
            })
            .chain(self.loose_refs());
        leftovers.all(|name| is_written(&name))
            && written.files.iter().all(|(name, bytes)| self.get(name.as_bytes()).as_ref() == Some(bytes))
            && self.is_configured()
            && self.has_our_index(is_sha256)
    }

    fn has_our_index(&mut self, is_sha256: bool) -> bool {
        let Some(ours) = self.stat(INDEX_AS_WRITTEN).filter(|ours| self.get(INDEX_STAT) == Some(brief(ours))) else {
            return false;
        };
        if self.stat("index").is_some_and(|current| current.inode == ours.inode) {
            return true;
        }
        let both = self.get(INDEX_AS_WRITTEN.as_bytes()).zip(self.get(b"index"));
        both.is_some_and(|(ours, theirs)| index::says_the_same(&ours, &theirs, is_sha256))
            && self.remember_index().is_ok()
    }

    fn remember_index(&mut self) -> Result<()> {
        // Freeing a large file's pages takes milliseconds, which the command need not wait for.
        let old = self.at(INDEX_AS_WRITTEN.as_bytes()).and_then(|path| self.cursor.open(&path));
        self.remove(INDEX_AS_WRITTEN.as_bytes())?;
        std::thread::spawn(move || drop(old));
        let folder = self.make("")?;
        let (index, second) = (folder.join("index"), folder.join(INDEX_AS_WRITTEN));
        let linked = fs::linkat(fs::CWD, &index, fs::CWD, &second, AtFlags::empty());
        linked.or_else(|_| std::fs::copy(&index, &second).map(drop)).context("write", second.display())?;
        let stat = self.stat(INDEX_AS_WRITTEN).unwrap_or_default();
        self.put(INDEX_STAT, &brief(&stat))
    }

    fn stat(&mut self, name: &str) -> Option<Stat> {
        self.cursor.stat(&self.at(name.as_bytes()).ok()?).ok()?
    }

    fn is_configured(&mut self) -> bool {
        self.get(b"config").is_some_and(|text| String::from_utf8_lossy(&text).contains("path = crabbox/config"))
    }

    fn loose_refs(&mut self) -> Vec<Vec<u8>> {
        let (mut folders, mut files) = (vec![b"refs".to_vec()], Vec::new());
        while let Some(folder) = folders.pop() {
            for (name, is_folder) in self.children(&folder) {
                if is_folder { &mut folders } else { &mut files }.push(name);
            }
        }
        files
    }

    /// By their paths from this folder, each with whether it is a folder.
    fn children(&mut self, folder: &[u8]) -> Vec<(Vec<u8>, bool)> {
        let children = self.at(folder).and_then(|folder| self.cursor.children(&folder)).unwrap_or_default();
        let inside =
            |(path, is_folder): (RelPath, bool)| Some((self.path.strip_from(path.as_bytes())?.to_vec(), is_folder));
        children.into_iter().filter_map(inside).collect()
    }

    fn make_way(&mut self, folder: &[u8]) -> Result<()> {
        self.cursor.make(folder, |obstacle| remove_all(&self.root.path_of(obstacle))).map(drop)
    }

    fn at(&self, name: &[u8]) -> Result<RelPath> {
        if name.is_empty() { Ok(self.path.clone()) } else { self.path.join(name) }
    }
}

fn brief(stat: &Stat) -> Vec<u8> {
    format!("{} {}", stat.size, stat.mtime).into()
}

fn config(is_sha256: bool) -> String {
    let format = if is_sha256 { "\tobjectformat = sha256\n" } else { "" };
    format!(
        "[core]\n\trepositoryformatversion = 1\n\tbare = false\n\tsplitIndex = false\n\
         [extensions]\n\tpartialclone = {NO_REMOTE}\n{format}\
         [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[submodule]\n\tactive = .\n\
         [include]\n\tpath = crabbox/config\n\tpath = crabbox/filters\n"
    )
}
