//! The flags that make up the command, beyond its words.

use std::path::PathBuf;

use clap::Args;
use crabbox_config::is_made_of;

#[derive(Args)]
#[group(conflicts_with = "sync_only")]
#[command(next_help_heading = "Command")]
pub struct InvocationFlags {
    /// Run this local file on the box; the words after `--` are its arguments
    #[arg(long, value_name = "FILE", conflicts_with_all = ["shell", "script_stdin"])]
    pub script: Option<PathBuf>,
    /// The same, read from stdin
    #[arg(long, conflicts_with = "shell")]
    pub script_stdin: bool,
    /// Run an entry of `presets`; the words after `--` are added to its command
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// The value of `{{scenario}}`
    #[arg(long, value_name = "VALUE")]
    pub scenario: Option<String>,
    /// The value of `{{NAME}}`
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub preset_var: Vec<(String, String)>,
    /// Take allowed variables from a file of `NAME=value` lines
    #[arg(long, value_name = "FILE")]
    pub env_from_profile: Vec<PathBuf>,
    /// Leave those variables on the box, with a wrapper `.crabbox/env/NAME` that sets them
    #[arg(long, value_name = "NAME", requires = "env_from_profile", value_parser = file_name)]
    pub env_helper: Option<String>,
    /// Print the versions of the box's tools first
    #[arg(long)]
    pub preflight: bool,
    /// Which tools, separated by commas: names, `default` or `none`
    #[arg(long, value_name = "TOOLS")]
    pub preflight_tools: Option<String>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    pair.map(|(name, value)| (name.trim().into(), value.into())).ok_or("it must be NAME=VALUE")
}

fn file_name(text: &str) -> Result<String, &'static str> {
    let is_plain = is_made_of(text, "_-");
    (is_plain && (1..=64).contains(&text.len()))
        .then(|| text.into())
        .ok_or("it must be 1 to 64 letters, digits, `_` or `-`")
}
