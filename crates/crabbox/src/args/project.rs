//! The flags of the commands that set a project up, and of its jobs.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use crabbox_config::entries::job::Stop;

use super::BoxFlags;
use super::evidence::checked;

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox init\n  crabbox init --detect --skill .claude/skills/crabbox/SKILL.md")]
pub struct InitArgs {
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    /// Also add the job `detected`, which installs dependencies and runs the tests
    #[arg(long)]
    pub detect: bool,
    /// Where the config goes, from the checkout's root
    #[arg(long, value_name = "FILE", default_value = ".crabbox.yaml")]
    pub config: PathBuf,
    /// Where the guide for coding agents goes; repeat it for more copies
    #[arg(long, value_name = "FILE", default_value = ".agents/skills/crabbox/SKILL.md")]
    pub skill: Vec<PathBuf>,
    /// Also write a workflow that sets a box up, and name it in the config [default: .github/workflows/crabbox.yml]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = ".github/workflows/crabbox.yml")]
    pub workflow: Option<PathBuf>,
}

#[derive(Args)]
#[command(
    after_help = "Exits 1 if a check fails.\n\nExamples:\n  crabbox doctor\n  crabbox doctor --host build --json"
)]
pub struct DoctorArgs {
    /// Check this lease's box
    #[arg(long, value_name = "LEASE")]
    pub id: Option<String>,
    /// Check the box that this run used
    #[arg(long, value_name = "RUN", conflicts_with = "id")]
    pub from_run: Option<String>,
    /// Also check what every provider needs; one that is not ready is only a warning
    #[arg(long)]
    pub all: bool,
    /// Also check what these providers need, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "all")]
    pub providers: Vec<String>,
    /// Also connect to those of them that are hosts of your own, as is always done for the configured box
    #[arg(long)]
    pub doctor_probe_ssh: bool,
    /// Also check what this profile needs on the box
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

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

#[derive(Subcommand)]
#[command(after_help = "Examples:\n  crabbox job list\n  crabbox job run test --id swift-crab")]
pub enum JobCommand {
    /// List the config's jobs
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run one, from the checkout's root
    Run(JobArgs),
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox job run test --dry-run")]
pub struct JobArgs {
    /// The job's name under `jobs`
    pub name: String,
    /// Use this lease, by id or slug
    #[arg(long, value_name = "LEASE")]
    pub id: Option<String>,
    /// When to end the lease: auto, always, success, failure or never. `auto` ends only one that the job made
    #[arg(long, value_name = "WHEN", value_parser = checked::<Stop>)]
    pub stop: Option<Stop>,
    /// Run a job that sets `hydrate.actions` without that step
    #[arg(long)]
    pub no_hydrate: bool,
    /// Have GitHub run that step, with the box as a self-hosted runner
    #[arg(long, conflicts_with = "no_hydrate")]
    pub github_runner: bool,
    /// Only print the commands that the job stands for
    #[arg(long)]
    pub dry_run: bool,
}
