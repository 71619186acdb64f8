//! Fresh databases for a service: migrated once, seeded once for each list of seed files, and then copied.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use crab_host::{Database, Seed};

use crate::files;
use crate::manifest::Manifest;

/// Past this, seeded databases are dropped and made again when they are needed.
const MAX_KEPT_BYTES: u64 = 1 << 30;

pub struct Databases {
    migrated: Option<Database>,
    seeded: HashMap<Vec<PathBuf>, Database>,
    kept_bytes: u64,
    /// What `'now'` and `random()` give in the scripts.
    seed: Seed,
}

impl Databases {
    pub fn migrate(manifest: &Manifest, seed: Seed) -> Result<Self> {
        let apart = Seed { random: seed.random ^ (1 << 63), ..seed };
        let migrated = manifest.database.as_ref().map(|_| apply(Database::empty()?, &migrations(manifest)?, apart));
        Ok(Self { migrated: migrated.transpose()?, seeded: HashMap::new(), kept_bytes: 0, seed })
    }

    /// `None` for a service without a database.
    pub fn fresh(&mut self, seed_files: &[PathBuf]) -> Result<Option<Database>> {
        let Some(migrated) = &self.migrated else {
            ensure!(
                seed_files.is_empty(),
                "a seed needs a database; add `[database] migrations = \"DIR\"` to crab.toml"
            );
            return Ok(None);
        };
        if !self.seeded.contains_key(seed_files) {
            if self.kept_bytes > MAX_KEPT_BYTES {
                (self.seeded, self.kept_bytes) = Default::default();
            }
            let seeded = apply(migrated.copy()?, seed_files, self.seed)?;
            self.kept_bytes += seeded.size_in_bytes()?;
            self.seeded.insert(seed_files.into(), seeded);
        }
        Ok(Some(self.seeded[seed_files].copy()?))
    }
}

/// In the order in which they are applied.
pub fn migrations(manifest: &Manifest) -> Result<Vec<PathBuf>> {
    let Some(database) = &manifest.database else { return Ok(Vec::new()) };
    let directory = &manifest.directory.join(&database.migrations);
    let entries = std::fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read the migrations in {}", directory.display()))?;
    // Editors and macOS leave hidden files beside the real ones, with the same ending.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql")) && !is_hidden(path));
    paths.sort();
    Ok(paths)
}

/// Each script draws numbers that no other script or call does, or their random keys would collide.
fn apply(database: Database, scripts: &[PathBuf], seed: Seed) -> Result<Database> {
    for (path, position) in scripts.iter().zip(1..) {
        let seed = Seed { random: seed.random.wrapping_sub(position), ..seed };
        database
            .run_script(&files::read_text(path)?, seed)
            .with_context(|| format!("cannot apply {}", path.display()))?;
    }
    Ok(database)
}
