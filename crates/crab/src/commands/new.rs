use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{files, output};

/// Files of the repository, by their path in a new service.
macro_rules! embed {
    ($($path:literal from $source:literal),* $(,)?) => {
        [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $source)))),*]
    };
}

/// `NAME` in these stands for the service's name.
const TEMPLATE: [(&str, &str); 5] = embed![
    ".gitignore" from "template/gitignore",
    "Cargo.toml" from "template/Cargo.toml.in",
    "cases.jsonl" from "template/cases.jsonl",
    "crab.toml" from "template/crab.toml",
    "src/lib.rs" from "template/src/lib.rs",
];

/// The SDK travels with the service, so that a clone of it builds anywhere with nothing but crates.io.
const SDK: [(&str, &str); 8] = embed![
    "sdk/crab-sdk/Cargo.toml" from "../crab-sdk/Cargo.toml",
    "sdk/crab-sdk/src/db.rs" from "../crab-sdk/src/db.rs",
    "sdk/crab-sdk/src/export.rs" from "../crab-sdk/src/export.rs",
    "sdk/crab-sdk/src/http.rs" from "../crab-sdk/src/http.rs",
    "sdk/crab-sdk/src/lib.rs" from "../crab-sdk/src/lib.rs",
    "sdk/crab-sdk/wit/service.wit" from "../crab-sdk/wit/service.wit",
    "sdk/crab-sdk-macros/Cargo.toml" from "../crab-sdk-macros/Cargo.toml",
    "sdk/crab-sdk-macros/src/lib.rs" from "../crab-sdk-macros/src/lib.rs",
];

/// Make a service with one tool, `hello`, and cases for it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crab new hello")]
pub struct New {
    /// A new or empty directory, whose name becomes the service's
    directory: PathBuf,
}

impl New {
    pub fn run(self) -> Result<()> {
        let shown = self.directory.display().to_string();
        let name = name_of(&self.directory)?;
        if self.directory.exists() {
            let mut entries = self.directory.read_dir().with_context(|| format!("{shown} is not a directory"))?;
            let is_empty = entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"));
            ensure!(is_empty, "{shown} already exists and is not empty; choose another directory");
        }
        for (path, text) in TEMPLATE {
            files::write(&self.directory.join(path), text.replace("NAME", &name))?;
        }
        for (path, text) in SDK {
            files::write(&self.directory.join(path), text)?;
        }
        let cases = self.directory.join("cases.jsonl").display().to_string();
        let next = shlex::try_join(["crab", "bench", &shown, "hello", "--cases", &cases, "--offline"])?;
        output::text(&format!("Created `{name}` in {shown}. Measure it with:\n\n  {next}"))
    }
}

fn name_of(directory: &Path) -> Result<String> {
    let resolved = directory.canonicalize().unwrap_or_else(|_| directory.into());
    let name = resolved.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_plain),
        "`{name}` cannot name a service: start with a letter, and use only letters, digits, `-` and `_`"
    );
    Ok(name.into())
}
