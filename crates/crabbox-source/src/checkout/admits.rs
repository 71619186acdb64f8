//! Whether paths that exist only on a box would belong in the set if they were here.

use std::collections::BTreeMap;
use std::sync::Arc;

use crabbox_tree::RelPath;

use super::Checkout;
use crate::scope::{Ignores, Scope};
use crate::walk::{DOT_GIT, GITIGNORE};

/// The text of each `.gitignore` that was written on the box, by its folder.
type IgnoreFiles = BTreeMap<RelPath, Vec<u8>>;

struct Judge<'a> {
    checkout: &'a Checkout,
    ignore_files: &'a IgnoreFiles,
    /// The box's ignore files count in folders that are here too.
    prefers_box: bool,
    scopes: BTreeMap<RelPath, Option<Arc<Scope>>>,
}

impl Checkout {
    /// For a folder: whether anything in it could belong. An ignore file that the box has edited can keep a path out,
    /// and cannot let in one that is ignored here.
    pub fn would_admit(&self, paths: &[(RelPath, bool)], ignore_files: &IgnoreFiles) -> Vec<bool> {
        let mut judges =
            [false, true].map(|prefers_box| Judge { checkout: self, ignore_files, prefers_box, scopes: [].into() });
        let mut admits = |path, is_folder| judges.iter_mut().all(|judge| judge.admit(path, is_folder).is_some());
        paths.iter().map(|(path, is_folder)| admits(path, *is_folder)).collect()
    }
}

impl Judge<'_> {
    fn admit(&mut self, path: &RelPath, is_folder: bool) -> Option<()> {
        // On a disk that folds case, `.GIT` is the repository too.
        path.names().all(|name| !name.eq_ignore_ascii_case(DOT_GIT)).then_some(())?;
        if is_folder {
            return self.scope_of(path).map(drop);
        }
        let (scope, Checkout { repos, rules, .. }) = (self.scope_of(&path.parent()?)?, self.checkout);
        let repo = &repos[&scope.repo_root];
        let is_tracked = repo.entry(&scope.repo_root, path).is_some();
        rules.admit(rules.step(scope.verdict, path, false), is_tracked, || scope.ignores(path, false, repo)).map(drop)
    }

    /// None if a walk would not enter the folder.
    fn scope_of(&mut self, folder: &RelPath) -> Option<Arc<Scope>> {
        if let Some(made) = self.scopes.get(folder) {
            return made.clone();
        }
        let is_overruled =
            self.prefers_box && self.ignore_files.keys().any(|top| top.strip_from(folder.as_bytes()).is_some());
        let scope = match self.checkout.folders.get(folder).map(|known| &known.scope) {
            Some(known) if !is_overruled => Some(known.clone()),
            Some(known) if known.repo_root == *folder => {
                Some(Arc::new(Scope::new(folder.clone(), known.verdict, None, self.ignores_in(folder))))
            }
            _ => self.enter(folder),
        };
        self.scopes.entry(folder.clone()).or_insert(scope).clone()
    }

    fn enter(&mut self, folder: &RelPath) -> Option<Arc<Scope>> {
        let (outer, Checkout { repos, rules, .. }) = (self.scope_of(&folder.parent()?)?, self.checkout);
        let (repo, verdict) = (&repos[&outer.repo_root], rules.step(outer.verdict, folder, true));
        let holds_tracked = !repo.tracked().below(outer.repo_root.strip_from(folder.as_bytes())?).is_empty();
        let is_entered = rules.enters(verdict, folder, holds_tracked, || outer.ignores(folder, true, repo));
        is_entered.then(|| Arc::new(Scope::new(folder.clone(), verdict, Some(outer), self.ignores_in(folder))))
    }

    fn ignores_in(&self, folder: &RelPath) -> Ignores {
        let ours = || self.checkout.root().cursor().read(&folder.join(GITIGNORE).ok()?).ok()?;
        let mut ignores = Ignores::default();
        ignores.extend(&self.ignore_files.get(folder).cloned().or_else(ours).unwrap_or_default());
        ignores
    }
}
