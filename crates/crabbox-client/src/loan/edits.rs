//! Finds what a command changed in the synced set. Every path comes from the box, so each is held against the
//! checkout's own rules.

use std::collections::BTreeMap;
use std::io::Read;

use crabbox_tree::{Context, Kind, RelPath};
use crabbox_wire::{Edit, FailureKind, MAX_PATHS, Reply, Request, Result};

use super::{Loan, confused};

const MAX_IGNORE_FILE: u64 = 1 << 20;

/// The text of each `.gitignore` that the command wrote, by its folder.
type IgnoreFiles = BTreeMap<RelPath, Vec<u8>>;

impl Loan {
    /// The paths of the synced set that the command changed, made or deleted. Unless it is `thorough`, this costs no
    /// round trip when there are none, and misses new files that an earlier command made.
    pub fn edits(&mut self, thorough: bool) -> Result<Vec<Edit>> {
        let (changed, mut ignore_files) = (std::mem::take(&mut self.changed), IgnoreFiles::new());
        let mut is_cut_short = changed.synced.len() >= MAX_PATHS;
        let mut edits = self.admitted(changed.synced, |edit| (edit.path.clone(), false), &ignore_files)?;
        let mut new = if thorough { self.unsynced(Vec::new())? } else { changed.new };
        self.fetch_ignore_files(edits.iter().map(|edit| &edit.path), &mut ignore_files)?;
        // Each turn goes one level deeper into the new folders.
        while !new.is_empty() && !is_cut_short {
            is_cut_short = edits.len() + new.len() >= MAX_PATHS;
            self.fetch_ignore_files(new.iter().map(|(path, _)| path), &mut ignore_files)?;
            let mut folders = Vec::new();
            for (path, kind) in
                self.admitted(new, |(path, kind)| (path.clone(), *kind == Kind::Folder), &ignore_files)?
            {
                if kind == Kind::Folder {
                    folders.push(path);
                } else if kind.has_content() {
                    edits.push(Edit { path, was: None, is_deleted: false });
                }
            }
            new = if folders.is_empty() { Vec::new() } else { self.unsynced(folders)? };
        }
        if is_cut_short {
            let failure = FailureKind::Remote.because(format!("the command left {MAX_PATHS} or more files to look at"));
            return Err(failure.hint("have it write its output into an ignored folder"));
        }
        edits.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(edits)
    }

    fn unsynced(&mut self, folders: Vec<RelPath>) -> Result<Vec<(RelPath, Kind)>> {
        let Reply::Unsynced(paths) = self.ask(&Request::Unsynced(folders))? else { return Err(confused()) };
        Ok(paths)
    }

    fn fetch_ignore_files<'a>(
        &mut self,
        among: impl Iterator<Item = &'a RelPath>,
        into: &mut IgnoreFiles,
    ) -> Result<()> {
        let paths: Vec<_> = among.filter(|path| path.name() == b".gitignore").cloned().collect();
        self.fetch_all(&paths, |path, content| {
            let text = into.entry(path.parent().unwrap_or_default()).or_default();
            content
                .map(|(_, bytes)| bytes.take(MAX_IGNORE_FILE).read_to_end(text))
                .transpose()
                .context("read", path)?;
            Ok(())
        })
    }

    /// `describe` gives an item's path, and whether it is a folder.
    fn admitted<T>(
        &self,
        mut items: Vec<T>,
        describe: impl Fn(&T) -> (RelPath, bool),
        ignore_files: &IgnoreFiles,
    ) -> Result<Vec<T>> {
        if !items.is_empty() {
            let paths = items.iter().map(describe).collect();
            let mut verdicts = self.access.admits(self.checkout()?, paths, ignore_files)?.into_iter();
            items.retain(|_| verdicts.next() == Some(true));
        }
        Ok(items)
    }
}
