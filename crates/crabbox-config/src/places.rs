use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crabbox_wire::{FailureKind, Result};

/// Where this user's config and state are.
#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    pub user_file: PathBuf,
    /// `CRABBOX_CONFIG`: the only file to read.
    pub only_file: Option<PathBuf>,
    pub state: PathBuf,
}

impl Places {
    pub fn new(variables: &BTreeMap<OsString, OsString>, home: Option<PathBuf>, here: &Path) -> Result<Self> {
        let path =
            |name: &str| variables.get(std::ffi::OsStr::new(name)).filter(|value| !value.is_empty()).map(PathBuf::from);
        let base = |name: &str| path(name).filter(|path| path.is_absolute());
        let home = home.ok_or_else(|| FailureKind::Usage.because("there is no home directory").hint("set HOME"))?;
        let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
        let config = base("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(usual)).join("crabbox");
        Ok(Self {
            user_file: config.join("config.yaml"),
            only_file: path("CRABBOX_CONFIG").map(|file| here.join(file)),
            state: base("XDG_STATE_HOME").map_or_else(|| config.join("state"), |state| state.join("crabbox")),
            home,
        })
    }

    /// Where the history of runs is.
    pub fn records(&self) -> PathBuf {
        self.state.join("records")
    }

    /// A local path as the user wrote it, which may start with `~/` or be relative to `base`.
    pub fn resolve(&self, written: &str, base: &Path) -> PathBuf {
        Path::new(written).strip_prefix("~").map_or_else(|_| base.join(written), |rest| self.home.join(rest))
    }
}
