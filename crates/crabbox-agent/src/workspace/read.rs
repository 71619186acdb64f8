//! Reading the working folder for the client, after a command.

use std::collections::BTreeSet;

use crabbox_tree::{Cursor, Draft, Kind, RelPath, Result, subtree};
use crabbox_wire::{Changed, Edit, FailureKind, Found, MAX_PATHS, Search};
use glob::{MatchOptions, Pattern};

use super::Workspace;

/// How a path is matched to a glob, on either side.
pub const GLOBS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

impl Workspace {
    pub fn cursor(&self) -> Cursor<'_> {
        self.root.cursor()
    }

    /// What has changed since the last sync, as far as events have told.
    pub fn changed(&mut self) -> Result<Changed> {
        let steps = self.plan(&Draft::default(), false)?.steps.into_iter().take(MAX_PATHS);
        let edit = |step: super::plan::Step| Edit {
            is_deleted: step.found.is_none_or(|found| !found.stat.kind.has_content()),
            was: step.wanted,
            path: step.path,
        };
        let mut cursor = self.root.cursor();
        let new = self.monitor.take_new().into_iter();
        let new = new.filter_map(|path| Some((cursor.stat(&path).ok()??.kind, path))).map(|(kind, path)| (path, kind));
        let new = new.filter(|(path, kind)| self.is_unsynced(path, *kind == Kind::Folder));
        Ok(Changed { synced: steps.map(edit).collect(), new: new.collect() })
    }

    /// What no sync has placed in these folders, or with none given, in every folder that holds synced files.
    pub fn unsynced_in(&self, mut folders: Vec<RelPath>) -> Result<Vec<(RelPath, Kind)>> {
        if folders.is_empty() {
            folders.extend(super::monitor::folders_of(self.index.entries().keys()));
        }
        let (mut cursor, mut found) = (self.root.cursor(), Vec::new());
        for folder in &folders {
            for (path, is_folder) in cursor.children(folder)? {
                if self.is_unsynced(&path, is_folder) && found.len() < MAX_PATHS {
                    found.push((path, if is_folder { Kind::Folder } else { Kind::File }));
                }
            }
        }
        Ok(found)
    }

    pub fn find(&self, search: &Search) -> crabbox_wire::Result<Vec<Found>> {
        let parse = |glob: &String| {
            Pattern::new(glob.trim_start_matches("./"))
                .map_err(|error| FailureKind::Usage.because(format!("bad glob {glob:?}: {}", error.msg)))
        };
        let patterns = search.globs.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        // Matching `**` takes longer than listing the file, and most paths fail on their last letters.
        let endings: Vec<_> = search.globs.iter().filter_map(|glob| glob.rsplit(['*', '?', ']', '/']).next()).collect();
        let since = search.since.and_then(|run| self.layout.started_at(run)).unwrap_or(i64::MIN);
        let (mut cursor, mut folders, mut found) = (self.root.cursor(), BTreeSet::from([RelPath::root()]), Vec::new());
        while let Some(folder) = folders.pop_first().filter(|_| found.len() < MAX_PATHS) {
            // A folder that cannot be read holds nothing that could be fetched.
            for (path, is_folder) in cursor.children(&folder).unwrap_or_default() {
                if is_folder {
                    let is_skipped =
                        path.name() == b".git" || search.skip.iter().any(|name| name.as_bytes() == path.name());
                    folders.extend(
                        (!is_skipped && patterns.iter().any(|pattern| leads_below(pattern, &path))).then_some(path),
                    );
                    continue;
                }
                let text = String::from_utf8_lossy(path.as_bytes());
                let is_match = |&at: &usize| text.ends_with(endings[at]) && patterns[at].matches_with(&text, GLOBS);
                let globs: Vec<_> = (0..patterns.len()).filter(is_match).collect();
                if !globs.is_empty()
                    && let Some(stat) = cursor.stat(&path)?.filter(|stat| stat.kind.is_file() && stat.ctime >= since)
                    && !(search.since.is_some() && self.index.get(&path).is_some_and(|synced| synced.stat == stat))
                {
                    found.push(Found { path, size: stat.size, mtime: stat.mtime, globs });
                }
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// A folder in the place of a synced file is new, and so is the reverse.
    fn is_unsynced(&self, path: &RelPath, is_folder: bool) -> bool {
        let first = subtree(self.index.entries(), path).next();
        path.name() != b".git" && first.is_none_or(|(first, _)| (first == path) == is_folder)
    }
}

fn leads_below(pattern: &Pattern, folder: &RelPath) -> bool {
    let mut parts = pattern.as_str().split('/');
    for name in folder.names() {
        match parts.next() {
            Some("**") => return true,
            Some(part) if Pattern::new(part).is_ok_and(|part| part.matches(&String::from_utf8_lossy(name))) => {}
            _ => return false,
        }
    }
    parts.next().is_some()
}
