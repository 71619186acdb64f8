//! Whether paths that exist only on a box would belong in the set if they were here.

use std::collections::BTreeMap;
use std::sync::Arc;

use crabbox_tree::RelPath;

use super::Checkout;
use crate::scope::{Ignores, Scope};

/// The text of the `.gitignore` in folders that exist only on the box.
type IgnoreFiles = BTreeMap<RelPath, Vec<u8>>;

impl Checkout {
    /// For a folder: whether anything in it could belong.
    pub fn would_admit(&self, paths: &[(RelPath, bool)], ignore_files: &IgnoreFiles) -> Vec<bool> {
        let mut scopes = BTreeMap::new();
        let mut admits = |(path, is_folder): &(RelPath, bool)| {
            // On a disk that folds case, `.GIT` is the repository too.
            path.names().all(|name| !name.eq_ignore_ascii_case(b".git")).then_some(())?;
            if *is_folder {
                return self.scope_of(path, ignore_files, &mut scopes).map(drop);
            }
            let scope = self.scope_of(&path.parent()?, ignore_files, &mut scopes)?;
            let repo = &self.repos[&scope.repo_root];
            let is_tracked = repo.tracked().get(scope.repo_root.strip_from(path.as_bytes())?).is_some();
            let verdict = self.rules.step(scope.verdict, path, false);
            self.rules.admit(verdict, is_tracked, || scope.ignores(path, false, repo)).map(drop)
        };
        paths.iter().map(|path| admits(path).is_some()).collect()
    }

    /// None if a walk would not enter the folder.
    fn scope_of(
        &self,
        folder: &RelPath,
        ignore_files: &IgnoreFiles,
        made: &mut BTreeMap<RelPath, Option<Arc<Scope>>>,
    ) -> Option<Arc<Scope>> {
        if let Some(known) =
            self.folders.get(folder).map(|known| Some(&known.scope)).or_else(|| made.get(folder).map(Option::as_ref))
        {
            return known.cloned();
        }
        let outer = self.scope_of(&folder.parent()?, ignore_files, made)?;
        let (repo, verdict) = (&self.repos[&outer.repo_root], self.rules.step(outer.verdict, folder, true));
        let holds_tracked = !repo.tracked().below(outer.repo_root.strip_from(folder.as_bytes())?).is_empty();
        let scope =
            self.rules.enters(verdict, folder, holds_tracked, || outer.ignores(folder, true, repo)).then(|| {
                let mut ignores = Ignores::default();
                ignore_files.get(folder).into_iter().for_each(|text| ignores.extend(text));
                Arc::new(Scope::new(folder.clone(), verdict, Some(outer), ignores))
            });
        made.entry(folder.clone()).or_insert(scope).clone()
    }
}
