//! Where the user stands: a folder and an environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Outcome, Running, Tree};

#[derive(Clone)]
pub struct Checkout {
    pub(crate) path: PathBuf,
    pub(crate) binary: PathBuf,
    pub(crate) env: BTreeMap<String, OsString>,
}

impl Checkout {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same environment in another folder, named absolutely or from this one.
    pub fn at(&self, folder: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(folder), ..self.clone() }
    }

    pub fn with_env(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut changed = self.clone();
        changed.env.insert(name.into(), value.into());
        changed
    }

    pub fn without_env(&self, name: &str) -> Self {
        let mut changed = self.clone();
        changed.env.remove(name);
        changed
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path.join(path);
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&path, content))
            .unwrap_or_else(|error| panic!("write {path:?}: {error}"));
    }

    /// Writes a shell script that can be run. A child writes it: were it open here while another test forks, running
    /// it would fail.
    pub fn write_program(&self, path: &str, script: &str) {
        let write = r#"mkdir -p "$(dirname "$FILE")"; printf '#!/bin/sh\n%s\n' "$SCRIPT" >"$FILE"; chmod +x "$FILE""#;
        self.with_env("FILE", path).with_env("SCRIPT", script).sh(write);
    }

    /// Runs a local script that must succeed, and returns its stdout. It can call `put PATH...` to make files that
    /// hold their own names, and `crabbox`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.spawn_sh(script).finish().succeeds().stdout
    }

    pub fn spawn_sh(&self, script: &str) -> Running {
        const PUT: &str = r#"put() { for f; do case $f in */*) mkdir -p -- "${f%/*}"; esac; echo "$f" >"$f"; done; }"#;
        Running::start(self.command("sh", &["-ec", &format!("{PUT}\n{script}")]))
    }

    /// Any program, in this folder and with only this environment.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.path).env_clear().envs(&self.env);
        command
    }

    pub fn crabbox_command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        self.command(&self.binary, args)
    }

    pub fn spawn(&self, args: &[impl AsRef<OsStr>]) -> Running {
        Running::start(self.crabbox_command(args))
    }

    #[track_caller]
    pub fn crabbox(&self, args: &[impl AsRef<OsStr>]) -> Outcome {
        self.spawn(args).finish()
    }

    /// Makes a lease, and returns its id.
    #[track_caller]
    pub fn warmup(&self, flags: &[&str]) -> String {
        self.crabbox(&[&["warmup"], flags].concat()).succeeds().lease()
    }

    /// Starts `crabbox run FLAGS -- sh -c SCRIPT`.
    pub fn spawn_run(&self, flags: &[&str], script: &str) -> Running {
        self.spawn(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
    }

    #[track_caller]
    pub fn run(&self, flags: &[&str], script: &str) -> Outcome {
        self.spawn_run(flags, script).finish()
    }

    /// The stdout of a script that must succeed on the box.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        self.run(&[], script).succeeds().stdout
    }

    /// Syncs, and returns the workspace. The box shares this machine's disk, so a test can look and meddle there.
    #[track_caller]
    pub fn sync(&self) -> Self {
        self.at(self.output("pwd").trim_end_matches('\n'))
    }

    /// Everything in this folder.
    pub fn tree(&self) -> Tree {
        Tree::read(&self.path)
    }

    /// What Git says belongs here: tracked files that exist, and untracked ones that are not ignored.
    #[track_caller]
    pub fn git_tree(&self) -> Tree {
        let listed = self.spawn_sh("git ls-files -z --cached --others --exclude-standard").finish().succeeds();
        let names = listed.bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Tree::of(&self.path, names.map(|name| OsStr::from_bytes(name).into()))
    }
}
