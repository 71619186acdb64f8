//! The flags of the commands that read the history.

use clap::Args;
use crabbox_records::State;

use crate::args::{one_of, positive};

const STATES: [State; 3] = [State::Running, State::Succeeded, State::Failed];

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox history --limit 10\n  crabbox history --here --state failed --json")]
pub struct HistoryArgs {
    /// Only runs of this checkout
    #[arg(long)]
    pub here: bool,
    /// Only this machine's own records, even if a coordinator is set
    #[arg(long)]
    pub local: bool,
    /// Only runs on this lease, by id or slug
    #[arg(long, value_name = "LEASE")]
    pub lease: Option<String>,
    /// Only this owner's runs
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// Only this organisation's runs
    #[arg(long, value_name = "NAME")]
    pub org: Option<String>,
    /// Only runs in this state
    #[arg(long, value_name = "STATE", ignore_case = true, value_parser = one_of(STATES, State::name))]
    pub state: Option<State>,
    /// How many runs to show
    #[arg(long, value_name = "N", default_value_t = 50, allow_negative_numbers = true, value_parser = positive)]
    pub limit: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RunChoice {
    /// The run's id [default: this checkout's latest run]
    #[arg(value_name = "RUN")]
    run: Option<String>,
    /// The same, as a flag
    #[arg(long, value_name = "RUN", conflicts_with = "run")]
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl RunChoice {
    pub fn id(&self) -> Option<&str> {
        self.run.as_deref().or(self.id.as_deref())
    }
}

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox logs --tail 40\n  crabbox logs run_5f3a9c01d2e4")]
pub struct LogsArgs {
    #[command(flatten)]
    pub choice: RunChoice,
    /// Only the last N lines; 0 is all
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub tail: usize,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox events\n  crabbox events run_5f3a9c01d2e4 --type stderr --json")]
pub struct EventsArgs {
    #[command(flatten)]
    pub choice: RunChoice,
    /// Only events whose number is above this
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub after: u64,
    /// How many events to show
    #[arg(long, value_name = "N", default_value_t = 500, allow_negative_numbers = true, value_parser = positive)]
    pub limit: usize,
    /// Only events of this type, such as `stdout` or `command.finished`
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<String>,
    /// Only events in this phase, such as `sync` or one that the command named
    #[arg(long, value_name = "PHASE")]
    pub phase: Option<String>,
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  crabbox run --junit junit.xml -- pytest --junitxml junit.xml\n  crabbox results --failed-only"
)]
pub struct ResultsArgs {
    #[command(flatten)]
    pub choice: RunChoice,
    /// Only the failed tests
    #[arg(long)]
    pub failed_only: bool,
}
