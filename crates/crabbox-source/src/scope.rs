//! What a folder inherits: its repository, the `.gitignore` files above it, and the rules that match it.

use std::sync::{Arc, OnceLock};

use crabbox_tree::RelPath;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use crate::repo::Repo;
use crate::rules::Verdict;

/// Patterns in gitignore syntax.
#[derive(Default, PartialEq, Eq)]
pub struct Ignores(Vec<gix_glob::Pattern>);

impl Ignores {
    pub fn extend(&mut self, text: &[u8]) {
        self.0.extend(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern));
    }

    /// What the last matching pattern says of a path below `base`.
    fn decide(&self, base: &RelPath, path: &RelPath, is_folder: bool, repo: &Repo) -> Option<bool> {
        let relative = base.strip_from(path.as_bytes()).filter(|_| !self.0.is_empty())?;
        let name_at = relative.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
        let case = if repo.folds_case { Case::Fold } else { Case::Sensitive };
        let matches = |pattern: &&gix_glob::Pattern| {
            pattern.matches_repo_relative_path(
                relative.into(),
                name_at,
                Some(is_folder),
                case,
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        };
        self.0.iter().rfind(matches).map(|pattern| !pattern.is_negative())
    }
}

pub struct Scope {
    pub path: RelPath,
    pub verdict: Verdict,
    pub repo_root: RelPath,
    /// None at a repository's root, which outer ignore files do not reach into.
    outer: Option<Arc<Scope>>,
    ignores: Ignores,
    /// Most folders hold only tracked files, and never need to know.
    is_ignored: OnceLock<bool>,
}

impl Scope {
    pub fn new(path: RelPath, verdict: Verdict, outer: Option<Arc<Scope>>, ignores: Ignores) -> Self {
        let repo_root = outer.as_ref().map_or(&path, |outer| &outer.repo_root).clone();
        Self { path, verdict, repo_root, outer, ignores, is_ignored: OnceLock::new() }
    }

    /// Whether Git ignores this child of the folder.
    pub fn ignores(&self, child: &RelPath, is_folder: bool, repo: &Repo) -> bool {
        let is_ignored = || self.outer.as_ref().is_some_and(|outer| outer.ignores(&self.path, true, repo));
        *self.is_ignored.get_or_init(is_ignored)
            || std::iter::successors(Some(self), |scope| scope.outer.as_deref())
                .find_map(|scope| scope.ignores.decide(&scope.path, child, is_folder, repo))
                .or_else(|| repo.ignores.decide(&self.repo_root, child, is_folder, repo))
                .unwrap_or(false)
    }
}
