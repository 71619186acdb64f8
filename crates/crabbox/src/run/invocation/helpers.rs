//! The small files that travel with a command, under `.crabbox` in the workspace.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use crabbox_tree::{Digest, RelPath};
use crabbox_wire::{FailureKind, HelperFile, Program, Result, Variables};

use super::{probe, shell_words};
use crate::args::InvocationFlags;
use crate::files;

pub const MAX_INPUT: u64 = 1 << 20;

pub struct Helpers {
    /// Where the command starts.
    pub folder: RelPath,
    pub files: Vec<HelperFile>,
}

impl Helpers {
    pub fn new(folder: RelPath) -> Self {
        Self { folder, files: Vec::new() }
    }

    /// The words that run it.
    pub fn script(&mut self, bytes: Vec<u8>) -> Vec<OsString> {
        let has_shebang = bytes.starts_with(b"#!");
        let path = self.add_script(bytes);
        // Shell source runs in bash where the box has it.
        let words = if has_shebang { &[&*path][..] } else { &["sh", "-c", BASH_OR_SH, &path] };
        words.iter().map(OsString::from).collect()
    }

    /// The program, after a look at the box that may end the run.
    pub fn probe_before(&mut self, program: &Program, checks: &[String]) -> Program {
        let path = self.add_script(probe::SCRIPT.into());
        let mut source = shell_words(&[&["sh".into(), path], checks].concat());
        source.push(format!(" </dev/null >&2 || exit {}; ", FailureKind::Remote as u8));
        source.push(match program {
            Program::Shell(source) => source.clone(),
            Program::Words(words) => shell_words(words),
        });
        Program::Shell(source)
    }

    pub fn env_helper(&mut self, name: &str, variables: &Variables) {
        let line = |(name, value): &(OsString, OsString)| {
            [OsStr::new("export "), name, OsStr::new("="), &shell_words(&[value]), OsStr::new("\n")]
                .join(OsStr::new(""))
        };
        let lines: OsString = variables.iter().map(line).collect();
        self.add("env", &format!("{name}.env"), lines.into_vec(), false);
        self.add("env", name, b"#!/bin/sh\n. \"$0.env\" && exec \"$@\"\n".into(), true);
    }

    fn add_script(&mut self, bytes: Vec<u8>) -> String {
        self.add("scripts", &Digest::of(&bytes).short(), bytes, true)
    }

    /// Returns its path from where the command starts.
    fn add(&mut self, kind: &str, name: &str, bytes: Vec<u8>, is_executable: bool) -> String {
        let path = |name| RelPath::new(format!(".crabbox/{kind}/{name}").as_bytes()).expect("it is a plain path");
        self.files.push(HelperFile { path: path(".gitignore"), is_executable: false, bytes: b"*\n".into() });
        self.files.push(HelperFile { path: path(name), is_executable, bytes });
        let depth = if self.folder.is_root() { 0 } else { self.folder.names().count() };
        format!("{}{}", "../".repeat(depth), path(name))
    }
}

const BASH_OR_SH: &str = r#"exec "$(command -v bash || echo sh)" "$0" "$@""#;

pub fn read_script(flags: &InvocationFlags) -> Result<Option<Vec<u8>>> {
    let bytes = match &flags.script {
        Some(path) => files::read(path, MAX_INPUT)?,
        None if flags.script_stdin => files::read_from(Ok(std::io::stdin()), "stdin", MAX_INPUT)?,
        None => return Ok(None),
    };
    if bytes.trim_ascii().is_empty() {
        return Err(FailureKind::Usage.because("the script is empty").hint("check the file, or what is piped in"));
    }
    // No shell takes a byte order mark or Windows line ends. What is not UTF-8 may hold data, and is left as it is.
    let for_unix = |text: String| {
        let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
        text.trim_start_matches('\u{feff}').replace(line_end, "\n").into_bytes()
    };
    Ok(Some(String::from_utf8(bytes).map_or_else(|error| error.into_bytes(), for_unix)))
}
