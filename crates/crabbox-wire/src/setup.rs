//! What a box offers a command besides its files: a finished set-up, and caches.

use std::ffi::OsString;

use crabbox_tree::{Digest, Kind, RelPath};
use serde::{Deserialize, Serialize};

use crate::Variables;

/// What a workspace's set-up leaves to later commands. The box stores it, so a change needs a new version there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// Stands for all that the set-up depended on.
    pub key: Digest,
    pub variables: Variables,
    /// Folders that go before the box's `PATH`, in this order.
    pub path: Vec<OsString>,
    /// An absolute one takes the working folder's place. A relative one is where a command starts that would otherwise
    /// start at the working folder's top.
    pub folder: Option<OsString>,
    /// A shell file that is sourced before each command.
    pub env_file: Option<OsString>,
}

/// What a command makes of its workspace's [`Setup`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SetupUse {
    #[default]
    IfAny,
    /// Without one that has this key, the tree is synced and the command is not started.
    Require(Digest),
    Ignore,
}

/// A workspace's surroundings. Its paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub workdir: OsString,
    /// A folder of this workspace's, outside the working folder. It goes when the working folder is wiped.
    pub scratch: OsString,
    /// The folder of [`Cache::Actions`].
    pub actions_cache: OsString,
    /// As Rust names them, such as `linux` and `x86_64`.
    pub os: String,
    pub arch: String,
    /// The login environment.
    pub variables: Variables,
    pub setup: Option<Setup>,
}

/// The next bytes of a file in a folder that is being sent, or a symlink's target.
#[derive(Debug, Serialize, Deserialize)]
pub struct ParcelPiece {
    pub path: RelPath,
    pub kind: Kind,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// A kind of cache. All workspaces under a work root share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cache {
    Pnpm,
    Npm,
    Pip,
    Uv,
    Go,
    Git,
    Actions,
    /// The engine's own store, which is no folder of ours.
    Docker,
}

impl Cache {
    pub const ALL: [Self; 8] =
        [Self::Pnpm, Self::Npm, Self::Pip, Self::Uv, Self::Go, Self::Git, Self::Actions, Self::Docker];

    pub fn name(self) -> &'static str {
        ["pnpm", "npm", "pip", "uv", "go", "git", "actions", "docker"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheUse {
    pub cache: Cache,
    pub path: Option<OsString>,
    pub bytes: Option<u64>,
    pub note: Option<String>,
}
