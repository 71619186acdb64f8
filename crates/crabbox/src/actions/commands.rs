//! `actions hydrate`, `actions register` and `actions dispatch`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use crabbox_client::Interrupts;
use crabbox_config::{Config, Field, format_duration, keys, parse_duration};
use crabbox_wire::{Failure, FailureKind, Result};

use super::library::read_local;
use super::{GitHub, Hydration, OnGitHub, Recipe, Registration, recipe};
use crate::app::App;
use crate::args::{self, ExistingBox};
use crate::lease::Held;
use crate::output;
use crate::run::{self, Timing};

#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  crabbox actions hydrate --id swift-crab
  crabbox actions hydrate --id swift-crab --github-runner
  crabbox actions dispatch --workflow nightly.yml -f suite=full")]
pub enum ActionsCommand {
    /// Sync this checkout, and run the set-up steps of its workflow on a box
    Hydrate(Box<HydrateArgs>),
    /// Make a box a self-hosted runner of the repository
    Register(Box<RegisterArgs>),
    /// Start a workflow on GitHub
    #[command(after_help = "Example:\n  crabbox actions dispatch --workflow nightly.yml --ref main -f suite=full")]
    Dispatch(WorkflowFlags),
}

#[derive(Args)]
pub struct WorkflowFlags {
    /// The repository on GitHub [default: actions.repo, or origin's]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// A file in .github/workflows, or a path [default: actions.workflow]
    #[arg(long, value_name = "FILE")]
    workflow: Option<String>,
    /// The branch or tag [default: actions.ref, or the current branch]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// An input of `workflow_dispatch`, on top of actions.fields
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = field)]
    field: Vec<String>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  crabbox actions hydrate --id swift-crab
  crabbox actions hydrate --workflow ci.yml --job test --until 'Run tests' --allow-env NPM_TOKEN")]
pub struct HydrateArgs {
    #[command(flatten)]
    flags: WorkflowFlags,
    /// The job [default: actions.job, or `hydrate`, or the only one]
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// The name or id of the first step that is not set-up [default: actions.until]
    #[arg(long, value_name = "STEP", conflicts_with = "github_runner")]
    until: Option<String>,
    /// A value for the matrix, on top of actions.matrix
    #[arg(long, value_name = "NAME=VALUE", value_parser = field, conflicts_with = "github_runner")]
    matrix: Vec<String>,
    /// Let these variables stand in for secrets: names or `PREFIX*`, separated by commas
    #[arg(long, value_name = "NAMES", conflicts_with = "github_runner")]
    allow_env: Vec<String>,
    /// Have GitHub run the workflow, with the box as a self-hosted runner
    #[arg(long)]
    github_runner: bool,
    /// How long to wait for the workspace to be free, and for GitHub's job to be ready
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = parse_duration)]
    wait_timeout: Duration,
    /// How long GitHub's job stays alive once it is ready; without --github-runner it never waits
    #[arg(long, value_name = "N", default_value_t = 90)]
    keep_alive_minutes: u64,
    /// End with one line of JSON on stderr
    #[arg(long)]
    timing_json: bool,
    #[command(flatten)]
    place: ExistingBox,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox actions register --id swift-crab --labels gpu")]
pub struct RegisterArgs {
    /// The repository on GitHub [default: actions.repo, or origin's]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// The runner's name [default: crabbox- and the lease's id]
    #[arg(long)]
    name: Option<String>,
    /// More labels, separated by commas
    #[arg(long, value_name = "LABELS", value_delimiter = ',')]
    labels: Vec<String>,
    /// The runner's version [default: actions.runnerVersion, or latest]
    #[arg(long)]
    version: Option<String>,
    /// With `--ephemeral=false` it takes more than one job
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    ephemeral: Option<bool>,
    #[command(flatten)]
    place: ExistingBox,
}

/// Returns the exit code.
pub fn actions(load: impl FnOnce() -> Result<App>, command: &ActionsCommand) -> Result<u8> {
    match command {
        ActionsCommand::Hydrate(args) => {
            let mut timing = Timing::start();
            let ended = load().and_then(|app| hydrate(app, args, &mut timing));
            Ok(timing.finish(ended.map(|()| 0), args.timing_json))
        }
        ActionsCommand::Register(args) => register(load()?, args).map(|()| 0),
        ActionsCommand::Dispatch(flags) => dispatch(load()?, flags).map(|()| 0),
    }
}

fn hydrate(mut app: App, args: &HydrateArgs, timing: &mut Timing) -> Result<()> {
    let configured = Recipe::read(app.root()?, &app.config).ok().flatten();
    let own =
        [("job", &args.job), ("until", &args.until)].into_iter().filter_map(|(flag, it)| Some((flag, it.clone()?)));
    args.flags.apply(&mut app.config, own.chain(args.matrix.iter().map(|it| ("matrix", it.clone()))).collect())?;
    let mut held = Held::existing(&mut app, &args.place)?;
    // `stop` must be able to end the runner.
    if args.github_runner && !held.is_recorded {
        held.record()?;
    }

    let mut words = vec![format!("--wait-timeout={}", format_duration(args.wait_timeout))];
    words.extend(args.allow_env.iter().map(|names| format!("--allow-env={names}")));
    words.extend(held.is_recorded.then(|| format!("--id={}", held.lease.id)).into_iter().chain(["true".into()]));
    let run_args = args::parse_run(words)?;
    let found = run::Plan::new(&held.app, held.app.root()?.into(), &run_args)?.hydration.ok_or_else(no_workflow)?;
    let on_github = OnGitHub { wait_timeout: args.wait_timeout, keep_alive_minutes: args.keep_alive_minutes };
    let (configured, on_github) = (configured.unwrap_or(found.recipe.clone()), args.github_runner.then_some(on_github));
    let hydration = Hydration { configured, on_github, is_asked_for: true, ..found };

    let hydrated = run::hydrate_only(&held, &run_args, &hydration, timing)?;
    let (lease, way) = (&held.lease, if args.github_runner { "" } else { " local" });
    let (workspace, run_id) = (hydrated.workspace, hydrated.run_id);
    output::print_lines([
        format!("actions hydrated{way} id={} slug={} workspace={workspace} run_id={run_id}", lease.id, lease.slug),
        format!("actions hydrate complete total={}", format_duration(timing.total())),
    ])
}

fn register(mut app: App, args: &RegisterArgs) -> Result<()> {
    recipe::adopt(&mut app.config, &Vec::from_iter(args.repo.clone().map(|it| ("repo", it))), flag)?;
    let (mut held, github) = (Held::existing(&mut app, &args.place)?, GitHub::new(&app)?);
    let mut runner = Registration::new(&held.lease, &held.app.config);
    runner.labels.extend(args.labels.iter().map(|label| label.trim().to_owned()).filter(|label| !label.is_empty()));
    runner.name = args.name.clone().unwrap_or(runner.name);
    runner.version = args.version.clone().unwrap_or(runner.version);
    runner.is_ephemeral = args.ephemeral.unwrap_or(runner.is_ephemeral);
    // `stop` must be able to end it.
    if !held.is_recorded {
        held.record()?;
    }
    let interrupts = Interrupts::catch()?;
    output::print_lines([runner.register(&held, &github, &interrupts)?])
}

/// A workflow that is only on GitHub gets every field.
fn dispatch(mut app: App, flags: &WorkflowFlags) -> Result<()> {
    flags.apply(&mut app.config, Vec::new())?;
    let (config, root) = (&app.config, app.context().root);
    let path = Recipe::path_of(&config.get(&keys::ACTIONS_WORKFLOW).ok_or_else(no_workflow)?);
    let inputs: BTreeMap<_, _> = match read_local(root, &path)?.and_then(|_| Recipe::read(root, config).transpose()) {
        Some(recipe) => recipe?.inputs(&[])?,
        None => config.get(&keys::ACTIONS_FIELDS).into_iter().map(|Field(name, value)| (name, value)).collect(),
    };
    let github = GitHub::new(&app)?;
    let reference = github.reference(config.get(&keys::ACTIONS_REF).as_deref())?;
    github.dispatch(&path, &reference, &inputs)?;
    output::print_lines([format!("dispatched workflow={path} repo={} ref={reference}", github.repository)])
}

impl WorkflowFlags {
    fn apply(&self, config: &mut Config, mut all: Vec<(&'static str, String)>) -> Result<()> {
        let texts = [("repo", &self.repo), ("workflow", &self.workflow), ("ref", &self.reference)];
        all.extend(texts.into_iter().filter_map(|(flag, text)| Some((flag, text.clone()?))));
        all.extend(self.field.iter().map(|field| ("field", field.clone())));
        recipe::adopt(config, &all, flag)
    }
}

fn flag(name: &str) -> String {
    format!("--{name}")
}

fn field(text: &str) -> Result<String, String> {
    args::checked::<Field>(text).map(|_| text.into())
}

fn no_workflow() -> Failure {
    FailureKind::Usage
        .because("no workflow is named")
        .hint("set actions.workflow, as `crabbox init` proposes, or pass `--workflow`")
}
