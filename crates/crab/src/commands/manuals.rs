//! `completions` and `man`, both made from the flags' own declarations.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};

use super::Cli;
use crate::output;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "\
Example:
  mkdir -p ~/.local/share/bash-completion/completions
  crab completions bash >~/.local/share/bash-completion/completions/crab")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "crab", &mut script);
        output::data(String::from_utf8_lossy(&script).trim_end())
    }
}

/// Write the man pages
#[derive(Args)]
#[command(after_help = "Example:\n  crab man ~/.local/share/man/man1")]
pub struct Man {
    /// Where the pages go
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}
