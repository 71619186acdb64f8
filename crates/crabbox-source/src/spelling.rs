//! A disk that folds case or Unicode forms may spell a name otherwise than Git does. The box gets Git's spelling.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::fd::BorrowedFd;

use crabbox_tree::{Digest, Kind, Stat};
use itertools::Itertools;
use rustix::fs::{AtFlags, statat};
use unicode_normalization::UnicodeNormalization;

use crate::repo::Repo;
use crate::tracked::Tracked;
use crate::walk::Names;

pub fn respell(names: &mut Names, folder: BorrowedFd, tracked: Tracked, repo: &Repo) {
    let listed: HashSet<_> = names.iter().map(|(name, _)| name.as_bytes().to_vec()).collect();
    let stat = |name: &[u8]| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(Stat::from);
    // A tracked name that is found although it is not listed is on the disk under another spelling.
    let unlisted = tracked.children().filter(|name| !listed.contains(*name));
    let found: Vec<_> = unlisted.filter_map(|name| Some((CString::new(name).ok()?, stat(name)?.kind))).collect();
    let taken: HashSet<_> = found.iter().map(|(name, _)| fold(name.as_bytes())).collect();
    let is_tracked = |name: &[u8]| tracked.get(name).is_some() || !tracked.below(name).is_empty();
    let before = names.len();
    names
        .retain(|(name, _)| taken.is_empty() || is_tracked(name.as_bytes()) || !taken.contains(&fold(name.as_bytes())));
    if before - names.len() < found.len() {
        repo.folded.get_or_init(|| repo.tracked().iter().map(|(path, _)| fold(path)).collect());
    }
    if repo.config.flag("core.precomposeunicode") == Some(true) {
        for (name, _) in
            names.iter_mut().filter(|(name, _)| !name.as_bytes().is_ascii() && !is_tracked(name.as_bytes()))
        {
            let composed = name.to_str().ok().and_then(|text| CString::new(text.nfc().collect::<String>()).ok());
            let is_same_file = |composed: &CString| stat(composed.as_bytes()) == stat(name.as_bytes());
            composed.filter(is_same_file).into_iter().for_each(|composed| *name = composed);
        }
    }
    names.extend(found.into_iter().map(|(name, kind)| (name, Some(kind == Kind::Folder))));
}

/// Whether an untracked path is only another spelling of a tracked one, in a folder that Git has under two names.
pub fn is_alias(path: &[u8], repo: &Repo) -> bool {
    repo.folded.get().is_some_and(|folded| folded.contains(&fold(path)))
}

pub fn names_id(names: &Names) -> Digest {
    Digest::of(&names.iter().map(|(name, _)| name.as_bytes_with_nul()).sorted().flatten().copied().collect_vec())
}

fn fold(name: &[u8]) -> String {
    String::from_utf8_lossy(name).nfc().collect::<String>().to_lowercase()
}
