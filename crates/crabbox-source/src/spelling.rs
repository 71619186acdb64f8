//! A disk that folds case or Unicode forms may spell a name otherwise than Git does. The box gets Git's spelling.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::os::fd::BorrowedFd;

use crabbox_tree::Digest;
use itertools::Itertools;
use rustix::fs::{AtFlags, statat};
use unicode_normalization::UnicodeNormalization;

use crate::repo::Repo;
use crate::tracked::Tracked;
use crate::walk::Names;

pub fn respell(names: &mut Names, folder: BorrowedFd, tracked: Tracked, repo: &Repo) {
    let is_unknown =
        |name: &CString| tracked.get(name.as_bytes()).is_none() && tracked.below(name.as_bytes()).is_empty();
    if !names.iter().any(|(name, _)| is_unknown(name)) {
        return;
    }
    let listed: HashSet<_> = names.iter().map(|(name, _)| name.as_bytes().to_vec()).collect();
    let unlisted = tracked.children().filter(|name| !listed.contains(*name));
    let unlisted: HashMap<_, _> = unlisted.filter_map(|name| Some((composed(name)?.to_lowercase(), name))).collect();
    let inode = |name: &[u8]| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|stat| stat.st_ino);
    let precomposes = repo.config.flag("core.precomposeunicode") == Some(true);
    for (name, _) in names.iter_mut().filter(|(name, _)| is_unknown(name)) {
        let Some(composed) = composed(name.as_bytes()) else { continue };
        let spelling = unlisted.get(&composed.to_lowercase()).copied().or(precomposes.then_some(composed.as_bytes()));
        // Only a disk that really takes both spellings for one file has it under Git's.
        let spelling =
            spelling.filter(|spelling| *spelling != name.as_bytes() && inode(spelling) == inode(name.as_bytes()));
        spelling.and_then(|spelling| CString::new(spelling).ok()).into_iter().for_each(|spelling| *name = spelling);
    }
}

pub fn names_id(names: &Names) -> Digest {
    Digest::of(&names.iter().map(|(name, _)| name.as_bytes_with_nul()).sorted().flatten().copied().collect_vec())
}

fn composed(name: &[u8]) -> Option<String> {
    Some(std::str::from_utf8(name).ok()?.nfc().collect())
}
