//! The installed `git`, which reads every kind of repository. It runs only after Git's own files have changed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde::{Deserialize, Serialize};

use crate::{Error, Location, Result};

/// The caller's variables that decide which config Git reads. Those that point Git at another repository or index, as
/// in a hook, are left out: the checkout is always the one on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitEnvironment {
    settings: Vec<(OsString, OsString)>,
    path: Option<OsString>,
}

impl GitEnvironment {
    pub fn from_variables(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut environment = Self::default();
        for (name, value) in variables {
            match name.as_bytes() {
                b"PATH" => environment.path = Some(value),
                b"HOME" | b"XDG_CONFIG_HOME" | b"SUDO_UID" | b"DEVELOPER_DIR" => {
                    environment.settings.push((name, value))
                }
                other if other.starts_with(b"GIT_CONFIG_") => environment.settings.push((name, value)),
                _ => {}
            }
        }
        environment.settings.sort();
        environment
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.settings.iter().find(|(set, value)| set == name && !value.is_empty()).map(|(_, value)| value.into())
    }

    fn user_file(&self, name: &str) -> Option<PathBuf> {
        Some(
            self.folder("XDG_CONFIG_HOME")
                .or_else(|| Some(self.folder("HOME")?.join(".config")))?
                .join("git")
                .join(name),
        )
    }
}

/// Another `PATH` finds a Git that gives the same answers, so it is no reason to ask again.
impl PartialEq for GitEnvironment {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub location: &'a Location,
    pub environment: &'a GitEnvironment,
}

impl Git<'_> {
    pub fn command(&self, arguments: &[&str]) -> Command {
        // With a full path it is started without a fork, which is slow in a process that holds a large index.
        let mut candidates =
            self.environment.path.iter().flat_map(std::env::split_paths).map(|folder| folder.join("git"));
        let is_program = |path: &PathBuf| {
            path.is_absolute() && path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
        };
        let mut command = Command::new(candidates.find(is_program).unwrap_or_else(|| "git".into()));
        command.current_dir(&self.location.root).stdin(Stdio::null()).env_clear();
        command
            .envs(self.environment.settings.iter().cloned())
            .envs(self.environment.path.iter().map(|path| ("PATH", path)));
        // Reading must not write the index, reach the network, or run a program that the repository names.
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs([("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
        command.args(["-c", "core.fsmonitor=false"]).args(arguments);
        command
    }

    /// What the command prints, or none if it exits 1, which is how Git says "no such thing".
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<Vec<u8>>> {
        let output =
            self.command(arguments).output().map_err(|error| self.error(format!("cannot run git: {error}")))?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    /// Feeds a command its input, and lets `read` take as much of the output as it wants. `read` must notice if that
    /// ends early.
    pub fn stream<T>(
        &self,
        arguments: &[&str],
        input: Vec<u8>,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        let mut command = self.command(arguments);
        // These commands read only objects, but some would load the index all the same.
        command.env("GIT_INDEX_FILE", self.location.git_dir.join("no-index"));
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.map_err(|error| self.error(format!("cannot run git: {error}")))?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        std::thread::spawn(move || stdin.write_all(&input));
        let result = read(&mut BufReader::with_capacity(64 << 10, stdout));
        let _ = child.kill();
        std::thread::spawn(move || child.wait());
        result
    }

    pub fn failure(&self, output: &Output) -> Error {
        self.error(String::from_utf8_lossy(&output.stderr).trim())
    }

    pub fn error(&self, why: impl ToString) -> Error {
        Error::Git { folder: self.location.root.clone(), why: why.to_string() }
    }

    pub fn config(&self) -> Result<Config> {
        let listed = self.ask(&["config", "--list", "-z", "--show-origin"])?.unwrap_or_default();
        let mut config = Config::default();
        let fields: Vec<_> = listed.split(|&byte| byte == 0).collect();
        for [origin, setting] in fields.as_chunks().0 {
            config
                .files
                .extend(origin.strip_prefix(b"file:").map(|file| self.location.root.join(OsStr::from_bytes(file))));
            let mut parts = setting.splitn(2, |&byte| byte == b'\n');
            let key = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
            config.values.entry(key).or_default().push(parts.next().unwrap_or(b"true").to_vec());
        }
        config.files.extend(self.environment.folder("HOME").map(|home| home.join(".gitconfig")));
        config.files.extend(
            self.environment.folder("GIT_CONFIG_GLOBAL").into_iter().chain(self.environment.user_file("config")),
        );
        config.files.extend([self.location.common_dir.join("config"), self.location.git_dir.join("config.worktree")]);
        config.files.sort();
        config.files.dedup();
        Ok(config)
    }

    /// The files of ignore patterns that apply to the whole repository, weakest first.
    pub fn exclude_files(&self, config: &Config) -> Vec<PathBuf> {
        let global = self.global_file(config, "core.excludesfile", "ignore");
        global.into_iter().chain([self.location.common_dir.join("info/exclude")]).collect()
    }

    /// The file that a setting names, or else the one of this name in the user's Git folder.
    pub fn global_file(&self, config: &Config, key: &str, name: &str) -> Option<PathBuf> {
        match config.get(key).map(|value| Path::new(OsStr::from_bytes(value))) {
            Some(path) => match path.strip_prefix("~") {
                Ok(in_home) => self.environment.folder("HOME").map(|home| home.join(in_home)),
                Err(_) => Some(self.location.root.join(path)).filter(|_| !path.as_os_str().is_empty()),
            },
            None => self.environment.user_file(name),
        }
    }
}

#[derive(Default)]
pub struct Config {
    values: HashMap<String, Vec<Vec<u8>>>,
    /// Every file that was read, or would be if it existed.
    pub files: Vec<PathBuf>,
}

impl Config {
    /// Git lists sections and names in lower case.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.all(key).last().map(Vec::as_slice)
    }

    pub fn all(&self, key: &str) -> &[Vec<u8>] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| !matches!(&value.to_ascii_lowercase()[..], b"false" | b"no" | b"off" | b"0" | b""))
    }
}
