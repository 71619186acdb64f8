//! The user's Git, with the whole environment that their credentials may need.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crabbox_config::is_made_of;
use crabbox_tree::Shown;
use crabbox_wire::{FailureKind, Result};

use crate::app::App;

pub const GITHUB: &str = "https://github.com";
/// Set in a hook, these would point every command at the user's own repository.
const LOCATING: &str = "GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_NAMESPACE \
    GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_PREFIX GIT_CONFIG";

#[derive(Clone)]
pub struct Git {
    pub folder: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Git {
    pub fn of_user(app: &App) -> Self {
        let mut variables = app.around.variables.clone();
        variables.retain(|name, _| LOCATING.split_whitespace().all(|locating| name != locating));
        let git = Self { folder: app.root.clone().unwrap_or_else(|| "/".into()), variables };
        // A relative `core.hooksPath` or monitor would be a program that the pull request supplies.
        git.with_setting("core.hooksPath", "/dev/null")
            .with_setting("core.fsmonitor", "false")
            .with_setting("core.splitIndex", "false")
            .with_setting("core.sparseCheckout", "false")
            .with_variable("GIT_OPTIONAL_LOCKS", "0")
            .with_variable("LANGUAGE", "en")
    }

    /// Git in exactly this checkout: were it damaged, a search would find a repository around the state folder.
    pub fn at(&self, root: &Path) -> Self {
        let git = Self { folder: root.to_owned(), variables: self.variables.clone() };
        git.with_variable("GIT_DIR", root.join(".git"))
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Settings can hold credentials, so they go in the environment and not on a command line.
    pub fn with_setting(self, key: &str, value: impl Into<OsString>) -> Self {
        let count = self.variables.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse().ok());
        let count: usize = count.unwrap_or(0);
        self.with_variable(&format!("GIT_CONFIG_KEY_{count}"), key)
            .with_variable(&format!("GIT_CONFIG_VALUE_{count}"), value)
            .with_variable("GIT_CONFIG_COUNT", (count + 1).to_string())
    }

    /// Every key and value, weakest first.
    pub fn settings(&self) -> Result<Vec<(String, String)>> {
        let listed = self.text(&["config", "--list", "-z"])?;
        let pairs = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub fn branch(&self) -> Option<String> {
        self.text(&["symbolic-ref", "--quiet", "HEAD"]).ok()?.strip_prefix("refs/heads/").map(str::to_owned)
    }

    pub fn text(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        self.feed(arguments, &[]).map(|printed| String::from_utf8_lossy(&printed).trim_end_matches('\n').to_owned())
    }

    /// What the command prints. A failure's message is what Git said, on one line.
    pub fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let cannot_run = |error| FailureKind::Sync.because(format!("cannot run git: {error}")).hint("install Git");
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.folder).env_clear().envs(&self.variables);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(cannot_run)?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let output = std::thread::scope(|scope| {
            // If Git stops reading, its exit code and stderr say why.
            scope.spawn(move || drop(stdin.write_all(input)));
            child.wait_with_output().map_err(cannot_run)
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let lines = output.stderr.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let said: Vec<_> = lines.map(|line| Shown(line.strip_prefix(b"error: ").unwrap_or(line)).to_string()).collect();
        Err(FailureKind::Sync.because(format!("git {}: {}", arguments[0].as_ref().display(), said.join("; "))))
    }
}

/// A URL up to its `owner/repo`, and that.
pub fn split_repository(url: &str) -> Option<(&str, &str)> {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    Some(url.split_at(url.rmatch_indices(['/', ':']).nth(1)?.0 + 1))
}

/// Whether this can be the name of an owner, a repository or a host.
pub fn is_word(text: &str) -> bool {
    is_made_of(text, "-_.") && text.bytes().any(|byte| byte != b'.')
}
