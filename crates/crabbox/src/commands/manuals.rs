//! `completions` and `man`, both made from the flags' own declarations.

use std::path::PathBuf;

use clap::Args;
use crabbox_wire::{FailureKind, Result};

use crate::{args, output};

#[derive(Args)]
#[command(after_help = "\
Example:
  mkdir -p ~/.local/share/bash-completion/completions
  crabbox completions bash >~/.local/share/bash-completion/completions/crabbox")]
pub struct CompletionsArgs {
    #[arg(ignore_case = true)]
    pub shell: clap_complete::Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Where the pages go
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}

pub fn completions(args: &CompletionsArgs) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut args::declaration(), "crabbox", &mut script);
    output::print(script)
}

pub fn man(ManArgs { folder }: &ManArgs) -> Result<()> {
    std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(args::declaration(), folder)).map_err(
        |error| {
            FailureKind::Usage
                .because(format!("cannot write to {}: {error}", folder.display()))
                .hint("name a folder of your own")
        },
    )?;
    output::say(format_args!("wrote the pages to {}", folder.display()));
    Ok(())
}
