//! The list of commands, and the flags that several of them share.

mod dialect;
mod evidence;
mod invocation;
mod lease;
mod machine;
mod run;
mod values;

use std::ffi::OsString;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use crabbox_wire::{Failure, FailureKind, Result};

pub use self::invocation::InvocationFlags;
pub use self::lease::{BoxFlags, ExistingBox, LeaseFlags, LeaseName, SeedFlag};
pub use self::run::{RunArgs, StopAfter};
pub use self::values::{checked, one_of, positive};
use crate::commands;
use crate::shard::ShardArgs;
use crate::watch::WatchArgs;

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
    Watch(Box<WatchArgs>),
    /// Run a command on several boxes at once, each with its own {{index}}
    Shard(Box<ShardArgs>),
    /// Replay and follow a run, and exit with its code; Ctrl-C leaves it running
    #[command(after_help = "Example:\n  crabbox attach \"$(crabbox run --detach -- make test)\"")]
    Attach(commands::AttachArgs),
    /// End a run
    #[command(after_help = "Example:\n  crabbox cancel run_0123456789ab")]
    Cancel(commands::RunName),
    /// List or run the config's jobs
    #[command(subcommand)]
    Job(commands::JobCommand),
    /// Set a box up with the repository's GitHub Actions workflow
    #[command(subcommand)]
    Actions(crate::actions::ActionsCommand),
    /// List recorded runs, newest first
    History(commands::HistoryArgs),
    /// Print a run's output
    Logs(commands::LogsArgs),
    /// List what happened in a run, step by step
    Events(commands::EventsArgs),
    /// Show a run's test results
    Results(commands::ResultsArgs),
    /// Show what a sync would send, without a box
    SyncPlan(commands::PlanArgs),
    /// Lease a box and keep it ready
    Warmup(Box<commands::WarmupArgs>),
    /// End a lease: delete its box, or on a host of your own, end its commands and daemons
    #[command(visible_alias = "release")]
    Stop(commands::StopArgs),
    /// List your leases and their workspaces
    List(commands::ListArgs),
    /// Show whether a lease's box is ready
    Status(commands::StatusArgs),
    /// Show a lease in full, and how its workspace differs from this checkout
    Inspect(commands::InspectArgs),
    /// Print the command that opens a shell on a lease's box
    Ssh(commands::SshArgs),
    /// Remove expired leases and boxes, and workspaces whose checkout is gone or unused for 30 days
    Cleanup(commands::CleanupArgs),
    /// Show, fill or empty a box's package caches
    #[command(subcommand)]
    Cache(commands::CacheCommand),
    /// List where boxes can come from
    Providers(commands::ProvidersArgs),
    #[command(flatten)]
    Team(crate::team::TeamCommand),
    /// Write a config that fits this project, and a guide for coding agents
    Init(commands::InitArgs),
    /// Check everything that a run depends on, and say how to fix it
    Doctor(commands::DoctorArgs),
    /// Show or change the config
    #[command(subcommand)]
    Config(commands::ConfigCommand),
    /// Approve the hosts, paths, variables and workflow steps that this repository's config names
    Trust(commands::TrustArgs),
    /// Run a team's server
    #[command(subcommand)]
    Coordinator(commands::CoordinatorCommand),
    /// Manage the agents that are uploaded to boxes
    #[command(subcommand)]
    Agent(crate::agents::AgentCommand),
    /// Print a shell's completion script
    Completions(commands::CompletionsArgs),
    /// Write the man pages
    Man(commands::ManArgs),
    /// Print the version
    Version,
}

/// Every command, as help, completions and man pages show it.
pub fn declaration() -> clap::Command {
    const WATCH: &str =
        "Examples:\n  crabbox watch -- cargo test\n  crabbox watch --id swift-crab --restart -- pnpm dev";
    const SHARD: &str = "Examples:\n  crabbox shard --count 4 -- npx vitest --shard {{index}}/{{total}}\n  \
        crabbox shard --count 8 --fail-fast --results-auto -- make test PART={{index}}";
    Cli::command()
        .mut_subcommand("watch", |command| command.defer(|it| with_run_flags::<WatchArgs>(it).after_help(WATCH)))
        .mut_subcommand("shard", |command| command.defer(|it| with_run_flags::<ShardArgs>(it).after_help(SHARD)))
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
    // Only the chosen command's flags are declared, since all of them take a fifth of a quick command's time. Those of
    // `run` are declared in place, to spare it the copy.
    let cli = declaration();
    let (words, cli) = if arguments.first().is_some_and(|word| word == "run") {
        let cli = cli.mut_subcommand("run", with_flags::<RunArgs>);
        (dialect::translate(&cli, arguments)?, cli)
    } else {
        let chosen = arguments.first().and_then(|name| cli.find_subcommand(name));
        let mut chosen = clap::Command::new("crabbox").subcommands(chosen.cloned());
        chosen.build();
        (dialect::translate(&chosen, arguments)?, cli)
    };
    Ok(read::<Cli>(cli, words).command)
}

/// The words that would follow `crabbox NAME`.
pub fn parse_flags<T: Args>(name: &'static str, words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<T> {
    let command = clap::Command::new(name).bin_name(format!("crabbox {name}")).args_override_self(true);
    let command = T::augment_args(command);
    let words = dialect::translate(&command, &Vec::from_iter(words.into_iter().map(Into::into)))?;
    Ok(read(command, words))
}

/// For a command that does its work as a run.
pub fn parse_run(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<RunArgs> {
    parse_flags("run", words)
}

/// Two flags or settings that do not go together.
pub fn conflict(one: &str, other: &str) -> Failure {
    FailureKind::Usage.because(format!("{one} cannot be combined with {other}")).hint("leave one of them out")
}

fn read<T: FromArgMatches>(mut command: clap::Command, words: Vec<OsString>) -> T {
    let parsed = command.try_get_matches_from_mut(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.unwrap_or_else(|error| error.exit())
}
