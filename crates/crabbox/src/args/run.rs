use std::ffi::OsString;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use crabbox_config::parse_duration;

use super::evidence::EvidenceFlags;
use super::{InvocationFlags, LeaseFlags};

#[derive(Args)]
#[command(after_help = "\
Examples:
  crabbox run -- cargo test
  crabbox run --host build -- make -j32
  crabbox run --id swift-crab --allow-env 'AWS_*' -- pnpm test
  crabbox run --junit junit.xml -- pytest --junitxml junit.xml
  crabbox run --shell -- 'make && make check | tail'")]
pub struct RunArgs {
    /// The program and its arguments, which arrive unchanged. One argument with shell syntax is shell source
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub words: Vec<OsString>,
    /// Use this lease, by id or slug
    #[arg(long, value_name = "LEASE", conflicts_with_all = ["slug", "ttl"])]
    pub id: Option<String>,
    /// Run the arguments as shell source
    #[arg(long)]
    pub shell: bool,
    /// Also forward these variables: names or `PREFIX*`, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub allow_env: Vec<String>,
    /// Leave the command running, and print the run's id for `attach` and `cancel`
    #[arg(long, conflicts_with_all = ["sync_only", "live", "pull", "forward", "stop_after", "keep_on_failure"])]
    pub detach: bool,
    /// Keep syncing while the command runs
    #[arg(long, conflicts_with_all = ["sync_only", "no_sync", "pull"])]
    pub live: bool,
    /// Bring back the synced files that the command changes, makes or deletes
    #[arg(long, conflicts_with_all = ["sync_only", "no_sync"])]
    pub pull: bool,
    /// Lead a loopback port here to one on the box, while the command runs
    #[arg(long, value_name = "LOCAL:REMOTE", value_parser = ports, conflicts_with = "sync_only")]
    pub forward: Vec<(u16, u16)>,
    /// Give up if another run keeps the workspace this long [default: wait]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait_timeout: Option<Duration>,

    /// Print no status lines
    #[arg(long, short, help_heading = "Output")]
    pub quiet: bool,
    /// End with one line of JSON on stderr
    #[arg(long, help_heading = "Output")]
    pub timing_json: bool,
    /// Print each round of the sync
    #[arg(long, help_heading = "Output")]
    pub debug: bool,

    /// Use the workspace as it is
    #[arg(long, help_heading = "Sync",
        conflicts_with_all = ["sync_only", "full_resync", "checksum", "force_sync_large", "git_seed_source"])]
    pub no_sync: bool,
    /// Sync, and run nothing
    #[arg(long, help_heading = "Sync", conflicts_with_all = ["shell", "allow_env"])]
    pub sync_only: bool,
    /// Do not run the set-up steps of actions.workflow, even if the workspace lacks them
    #[arg(long, help_heading = "Sync")]
    pub no_hydrate: bool,
    /// A job may have GitHub run those steps.
    #[arg(skip)]
    pub on_github: Option<crate::actions::OnGitHub>,
    /// Empty the workspace first, build output included
    #[arg(long, help_heading = "Sync", visible_alias = "fresh-sync")]
    pub full_resync: bool,
    /// Read every file on both sides, whatever its times say
    #[arg(long, help_heading = "Sync", value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub checksum: Option<bool>,
    /// Lift the limits `sync.failFiles` and `sync.failBytes`
    #[arg(long, help_heading = "Sync")]
    pub force_sync_large: bool,

    #[command(flatten)]
    pub seed: super::SeedFlag,
    #[command(flatten)]
    pub fresh_pr: crate::fresh_pr::FreshPrFlags,

    #[command(flatten)]
    pub invocation: InvocationFlags,
    #[command(flatten)]
    pub evidence: EvidenceFlags,

    /// Keep a new lease
    #[arg(long, help_heading = "Lease")]
    pub keep: bool,
    /// Keep a new lease if the command fails
    #[arg(long, help_heading = "Lease")]
    pub keep_on_failure: bool,
    /// When to end the lease, new or not
    #[arg(long, help_heading = "Lease", value_name = "WHEN", ignore_case = true)]
    pub stop_after: Option<StopAfter>,
    #[command(flatten)]
    pub lease: LeaseFlags,
    #[command(flatten)]
    pub pool: crate::team::PoolFlags,
}

impl RunArgs {
    /// When the lease ends. `was_leased` if it is older than this run.
    pub fn stop_policy(&self, was_leased: bool) -> StopAfter {
        match self.stop_after {
            Some(policy) => policy,
            None if was_leased || self.keep || self.detach => StopAfter::Never,
            None if self.keep_on_failure => StopAfter::Success,
            None => StopAfter::Always,
        }
    }

    /// Whether a workspace that lacks its set-up gets it first.
    pub fn hydrates(&self) -> bool {
        !(self.no_hydrate || self.no_sync || self.sync_only || self.fresh_pr.is_given())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StopAfter {
    Success,
    Always,
    Failure,
    Never,
}

/// One port alone stands for the same at both ends.
fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    let port = |text: &str| text.parse().ok().filter(|&port| port > 0).ok_or("expected two ports, such as 8080:3000");
    Ok((port(local)?, port(remote)?))
}
