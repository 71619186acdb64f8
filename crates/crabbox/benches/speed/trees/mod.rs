//! Repositories to measure: the Linux kernel from Debian, whole and in part, and generated ones of other shapes.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tree {
    Small,
    Medium,
    Large,
    /// 200 JavaScript packages, with an ignored `node_modules` on both sides.
    Monorepo,
    /// 50,000 files in one folder.
    Flat,
    /// Ten times the large one's files and folders.
    Vast,
}

impl Tree {
    pub const ALL: [Self; 6] = [Self::Small, Self::Medium, Self::Large, Self::Monorepo, Self::Flat, Self::Vast];

    pub fn name(self) -> &'static str {
        ["small", "medium", "large", "monorepo", "flat", "vast"][self as usize]
    }

    pub fn repository(self) -> PathBuf {
        let name = self.name();
        if self > Self::Large {
            return generated(name);
        }
        made("kernel", name, include_str!("kernel.sh"))
            .unwrap_or_else(|| panic!("could not make the tree; name a checkout with --{name}"))
    }
}

/// 500 small files, of which each commit after the first changes one.
pub fn history(commits: usize) -> PathBuf {
    generated(&commits.to_string())
}

fn generated(shape: &str) -> PathBuf {
    made("generated", shape, include_str!("generated.sh")).expect("generate the repository")
}

/// A repository to clone, made on first use under the target folder.
fn made(kind: &str, name: &str, script: &str) -> Option<PathBuf> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(kind);
    let tree = cache.join(name);
    if !tree.exists() {
        eprintln!("making {}", tree.display());
        std::fs::create_dir_all(&cache).expect("make the cache folder");
        let status = Command::new("sh").args(["-ec", script, "sh", name]).current_dir(&cache).status();
        status.ok().filter(|status| status.success())?;
    }
    Some(tree)
}
