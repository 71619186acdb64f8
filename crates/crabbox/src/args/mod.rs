//! Every command and flag.

mod dialect;
mod evidence;
mod invocation;
mod lease;
mod machine;
mod project;
mod records;
mod run;

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use crabbox_config::parse_duration;
use crabbox_wire::{FailureKind, Result};

pub use self::invocation::InvocationFlags;
pub use self::lease::{BoxFlags, LeaseFlags, LeaseName, SeedFlag};
pub use self::project::{CompletionsArgs, DoctorArgs, InitArgs, JobArgs, JobCommand, ManArgs};
pub use self::records::{EventsArgs, HistoryArgs, LogsArgs, ResultsArgs};
pub use self::run::{RunArgs, StopAfter};

/// Run a command on a remote box against your dirty checkout.
#[derive(Parser)]
#[command(
    name = "crabbox",
    version,
    arg_required_else_help = true,
    disable_version_flag = true,
    args_override_self = true
)]
#[command(after_help = "\
Examples:
  crabbox run -- make test               in a private copy on this machine
  crabbox run --host build -- make test  on any host that ssh reaches
  crabbox sync-plan                      see what would be sent")]
struct Cli {
    /// Print the version
    #[arg(short, short_alias = 'V', long, action = clap::ArgAction::Version)]
    version: (),
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Sync this checkout to a box and run a command there
    Run(Box<RunArgs>),
    /// Run a command, and again whenever a synced file changes
    Watch(Box<crate::watch::WatchArgs>),
    /// Run a command on several boxes at once, each with its own {{index}}
    Shard(Box<crate::shard::ShardArgs>),
    /// Replay and follow a run, and exit with its code; Ctrl-C leaves it running
    #[command(after_help = "Example:\n  crabbox attach \"$(crabbox run --detach -- make test)\"")]
    Attach(crate::commands::AttachArgs),
    /// End a run
    #[command(after_help = "Example:\n  crabbox cancel run_0123456789ab")]
    Cancel(crate::commands::RunName),
    /// List or run the config's jobs
    #[command(subcommand)]
    Job(JobCommand),
    /// Set a box up with the repository's GitHub Actions workflow
    #[command(subcommand)]
    Actions(crate::actions::ActionsCommand),
    /// List recorded runs, newest first
    History(HistoryArgs),
    /// Print a run's output
    Logs(LogsArgs),
    /// List what happened in a run, step by step
    Events(EventsArgs),
    /// Show a run's test results
    Results(ResultsArgs),
    /// Show what a sync would send, without a box
    SyncPlan(PlanArgs),
    /// Lease a box and keep it ready
    Warmup(Box<WarmupArgs>),
    /// End a lease: delete its box, or on a host of your own, end its commands and daemons
    #[command(visible_alias = "release")]
    Stop(StopArgs),
    /// List your leases and their workspaces
    List(ListArgs),
    /// Show whether a lease's box is ready
    Status(StatusArgs),
    /// Show a lease in full, and how its workspace differs from this checkout
    Inspect(InspectArgs),
    /// Print the command that opens a shell on a lease's box
    Ssh(SshArgs),
    /// Remove expired leases and boxes, and workspaces whose checkout is gone or unused for 30 days
    Cleanup(CleanupArgs),
    /// Show, fill or empty a box's package caches
    #[command(subcommand)]
    Cache(crate::commands::cache::CacheCommand),
    /// List where boxes can come from
    Providers(crate::commands::ProvidersArgs),
    #[command(flatten)]
    Team(crate::team::TeamCommand),
    /// Write a config that fits this project, and a guide for coding agents
    Init(InitArgs),
    /// Check everything that a run depends on, and say how to fix it
    Doctor(DoctorArgs),
    /// Show or change the config
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Approve the hosts, paths, variables and workflow steps that this repository's config names
    Trust(TrustArgs),
    /// Run a team's server
    #[command(subcommand)]
    Coordinator(crate::commands::CoordinatorCommand),
    /// Manage the agents that are uploaded to boxes
    #[command(subcommand)]
    Agent(crate::agents::AgentCommand),
    /// Print a shell's completion script
    Completions(CompletionsArgs),
    /// Write the man pages
    Man(ManArgs),
    /// Print the version
    Version,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox sync-plan --limit 10\n  crabbox sync-plan --json")]
pub struct PlanArgs {
    /// How many of the largest files and folders to show
    #[arg(long, value_name = "N", default_value_t = 20, allow_negative_numbers = true, value_parser = positive)]
    pub limit: usize,
    #[command(flatten)]
    pub seed: SeedFlag,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox warmup --host build --slug mybox\n  crabbox run --id mybox -- make test")]
pub struct WarmupArgs {
    /// With `--keep=false`, only check that the box comes up
    #[arg(long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(),
        hide_possible_values = true)]
    pub keep: bool,
    /// Also make the box a self-hosted runner of the repository, as `actions register` does
    #[arg(long)]
    pub actions_runner: bool,
    /// Give the lease this id, so that repeating the command gives the same box
    #[arg(long, value_name = "cbx_…")]
    pub lease_id: Option<String>,
    /// End with one line of JSON on stderr
    #[arg(long)]
    pub timing_json: bool,
    #[command(flatten)]
    pub lease: LeaseFlags,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox stop swift-crab")]
pub struct StopArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// End it even while another checkout has a run there, or if another client leased it
    #[arg(long, visible_alias = "reclaim")]
    pub force: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox list\n  crabbox list --all --host build")]
pub struct ListArgs {
    /// Add expired leases, and the provider's boxes that are not leased from here
    #[arg(long)]
    pub all: bool,
    /// Ask each lease's provider whether its box is still there
    #[arg(long)]
    pub refresh: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox status swift-crab --wait")]
pub struct StatusArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Wait until the box is ready
    #[arg(long)]
    pub wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration, requires = "wait")]
    pub wait_timeout: Duration,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox inspect swift-crab --json")]
pub struct InspectArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  eval \"$(crabbox ssh swift-crab)\"")]
pub struct SshArgs {
    #[command(flatten)]
    pub lease: LeaseName,
    /// Make this checkout the lease's owner
    #[arg(long)]
    pub reclaim: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox cleanup --host build --dry-run")]
pub struct CleanupArgs {
    /// Only show what would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

#[derive(Subcommand)]
#[command(after_help = "Examples:\n  crabbox config show\n  crabbox config set-host build")]
pub enum ConfigCommand {
    /// Print the settings in force, and where each comes from
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: BoxFlags,
    },
    /// Print the path of your own config file
    Path,
    /// Set your team's coordinator in your own config file
    SetBroker(crate::team::SetBrokerArgs),
    /// Remember a host for this checkout, outside the repository
    SetHost {
        /// As you would give it to ssh
        #[arg(required_unless_present = "unset")]
        host: Option<String>,
        /// Forget it
        #[arg(long, conflicts_with = "host")]
        unset: bool,
    },
}

#[derive(Args)]
#[command(
    after_help = "The approval covers all worktrees, and lapses when a value changes.\n\nExample:\n  crabbox trust"
)]
pub struct TrustArgs {
    /// Take the approval back
    #[arg(long)]
    pub revoke: bool,
}

/// Every command, as help, completions and man pages show it.
pub fn declaration() -> clap::Command {
    let watch = "Examples:\n  crabbox watch -- cargo test\n  crabbox watch --id swift-crab --restart -- pnpm dev";
    let shard = "Examples:\n  crabbox shard --count 4 -- npx vitest --shard {{index}}/{{total}}\n  \
        crabbox shard --count 8 --fail-fast --results-auto -- make test PART={{index}}";
    Cli::command()
        .mut_subcommand("watch", |command| with_run_flags::<crate::watch::WatchArgs>(command).after_help(watch))
        .mut_subcommand("shard", |command| with_run_flags::<crate::shard::ShardArgs>(command).after_help(shard))
}

/// For a command that takes only some of the flags of `run`.
fn with_run_flags<T: Args>(command: clap::Command) -> clap::Command {
    let name = command.get_name().to_owned();
    let is_rejected = |arg: &Arg| arg.get_long().is_some_and(|flag| dialect::rejects(&name, flag));
    with_flags::<T>(command).mut_args(|arg| if is_rejected(&arg) { arg.hide(true) } else { arg })
}

/// A command's flags are otherwise declared only once clap has chosen it.
fn with_flags<T: Args>(command: clap::Command) -> clap::Command {
    T::augment_args(command.defer(|command| command))
}

/// Help, the version and usage errors end the process here.
pub fn parse(arguments: &[OsString]) -> Result<Command> {
    let arguments = match arguments {
        [group, command, ..] if group == "machine" && command == "cleanup" => &arguments[1..],
        _ => arguments,
    };
    // Declaring the other commands' flags would cost every run some time.
    let mut cli;
    if arguments.first().is_some_and(|word| word == "run") {
        cli = Cli::command().mut_subcommand("run", with_flags::<RunArgs>);
    } else {
        cli = declaration();
        cli.build();
    }
    let words = dialect::translate(&cli, arguments)?;
    let parsed = cli.try_get_matches_from_mut(words).and_then(|matches| Cli::from_arg_matches(&matches));
    Ok(parsed.unwrap_or_else(|error| error.exit()).command)
}

/// For words that this program has put together itself, and that start with `run`.
pub fn parse_run(words: &[OsString]) -> Result<RunArgs> {
    let Command::Run(args) = parse(words)? else { unreachable!("the words start with `run`") };
    Ok(*args)
}

pub fn positive(text: &str) -> Result<usize> {
    text.parse()
        .ok()
        .filter(|&number| number > 0)
        .ok_or_else(|| FailureKind::Usage.because("it must be a positive whole number"))
}
