//! `completions` and `man`, both made from the flags' own declarations.

use crabbox_wire::{FailureKind, Result};

use crate::args::{self, CompletionsArgs, ManArgs};
use crate::output;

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
