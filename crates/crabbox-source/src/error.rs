use std::path::PathBuf;

use crabbox_tree::RelPath;
use itertools::Itertools;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tree(#[from] crabbox_tree::Error),
    #[error("{} is not in a Git checkout", .0.display())]
    NoCheckout(PathBuf),
    #[error("{origin}: bad pattern `{pattern}`: {why}")]
    Pattern { origin: String, pattern: String, why: &'static str },
    #[error("{0} is not UTF-8 text")]
    NotText(&'static str),
    #[error("cannot read the repository in {}: {why}", folder.display())]
    Git { folder: PathBuf, why: String },
    #[error("sparse checkout or skip-worktree hides {count} tracked paths that the sync must send: {}",
        first.iter().join(", "))]
    Hidden { count: usize, first: Vec<RelPath> },
    #[error("{0} is a repository, and sync.source: directory does not enter one")]
    NestedRepository(RelPath),
    #[error("this is a Jujutsu workspace without a Git repository beside it")]
    Jujutsu,
    #[error("cannot send the whole history: {0}")]
    WholeHistory(String),
}

impl Error {
    /// Whether the user wrote something wrong, as opposed to the checkout being in a bad state.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::NoCheckout(_) | Self::Pattern { .. } | Self::NotText(_))
    }

    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::Tree(_) => return None,
            Self::NoCheckout(_) => "change to a checkout, run `git init`, or set `sync.source: directory`",
            Self::Pattern { .. } => "write `\\[` for a literal `[`, and `\\\\` for a literal `\\`",
            Self::NotText(_) => "save it as UTF-8",
            Self::Git { .. } => "check that `git status` works there",
            Self::Hidden { .. } => {
                "check them out, or leave them out with sync.include, sync.exclude or .crabboxignore"
            }
            Self::Jujutsu => "run `jj git colocation enable`, and leave sync.source at git",
            Self::WholeHistory(_) => "leave out `--git-seed-source local`, and name an older base with sync.baseRef",
            Self::NestedRepository(_) => "leave it out with sync.include or sync.exclude, or run crabbox inside it",
        })
    }
}
