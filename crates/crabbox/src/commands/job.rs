//! `job list` and `job run`. A job stands for one `crabbox run`, and becomes exactly those words.

use clap::{Args, Subcommand};
use crabbox_config::entries::Map;
use crabbox_config::entries::job::{self, Stop};
use crabbox_config::{Config, Scalar, format_duration, keys};
use crabbox_wire::{FailureKind, Result};
use serde_json::json;

use crate::actions::{OnGitHub, adopt_job, job_words};
use crate::app::App;
use crate::args::{self, RunArgs, checked};
use crate::run::{entry, words_of};
use crate::{output, providers, run};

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

/// Returns the exit code.
pub fn job(app: App, command: &JobCommand) -> Result<u8> {
    match command {
        JobCommand::List { json } => list(&app.config, *json).map(|()| 0),
        JobCommand::Run(args) => start(app, args),
    }
}

fn list(config: &Config, as_json: bool) -> Result<()> {
    let jobs: Vec<_> = config.entries(Map::Jobs).map(|(name, job)| (name, job.get(&job::COMMAND))).collect();
    if as_json {
        let describe = |(name, command): &(_, _)| output::present(json!({ "name": name, "command": command }));
        return output::print_json(&jobs.iter().map(describe).collect::<Vec<_>>());
    }
    if jobs.is_empty() {
        output::say("the config has no jobs; `crabbox init --detect` writes a first one");
    }
    let width = jobs.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    output::print_lines(jobs.iter().map(|(name, command)| {
        let line = format!("{name:width$}  {}", command.as_deref().map_or("-", str::trim));
        output::shown(&line)
    }))
}

fn start(mut app: App, args: &JobArgs) -> Result<u8> {
    let job = entry(&[&app.config], Map::Jobs, &args.name)?.clone();
    adopt_job(&mut app.config, &args.name, &job)?;
    let (words, on_github) = (run_words(&app.config, &job, args)?, on_github(&job, args));
    if args.dry_run {
        let line = |command: &str, words: Vec<String>| {
            let words = shlex::try_join(words.iter().map(String::as_str)).expect("settings and arguments hold no NUL");
            format!("crabbox {command} {words}").trim_end().to_owned()
        };
        let hydrate = hydrates(&job, args).then(|| line("actions hydrate", hydrate_words(&job, args, on_github)));
        return output::print_lines(hydrate.into_iter().chain([line("run", words)])).map(|()| 0);
    }
    let run_args = RunArgs { on_github, ..args::parse_run(words)? };
    app.around.here = app.root()?.to_owned();
    std::env::set_current_dir(&app.around.here).map_err(|error| FailureKind::Other.because(error))?;
    Ok(run::run(|| Ok(app), &run_args))
}

fn hydrates(job: &Config, args: &JobArgs) -> bool {
    job.get(&job::HYDRATE_ACTIONS) && !args.no_hydrate
}

fn on_github(job: &Config, args: &JobArgs) -> Option<OnGitHub> {
    let usual = OnGitHub::default();
    (args.github_runner || job.get(&job::HYDRATE_GITHUB_RUNNER)).then(|| OnGitHub {
        wait_timeout: job.get(&job::HYDRATE_WAIT_TIMEOUT).unwrap_or(usual.wait_timeout),
        keep_alive_minutes: job.get(&job::HYDRATE_KEEP_ALIVE_MINUTES).unwrap_or(usual.keep_alive_minutes),
    })
}

/// What the run does first, if the workspace needs it.
fn hydrate_words(job: &Config, args: &JobArgs, on_github: Option<OnGitHub>) -> Vec<String> {
    let mut flags = Vec::from_iter(args.id.clone().map(|id| ("id", id)).into_iter().chain(job_words(job)));
    let mut words = Vec::new();
    if let Some(OnGitHub { wait_timeout, keep_alive_minutes }) = on_github {
        words.push("--github-runner".into());
        flags.extend([
            ("wait-timeout", format_duration(wait_timeout)),
            ("keep-alive-minutes", keep_alive_minutes.to_string()),
        ]);
    }
    words.into_iter().chain(flags.into_iter().flat_map(|(flag, value)| [format!("--{flag}"), value])).collect()
}

fn run_words(config: &Config, job: &Config, args: &JobArgs) -> Result<Vec<String>> {
    let bad = |what| FailureKind::Usage.because(format!("job {} {what}", args.name));
    let has_workflow = config.get(&keys::ACTIONS_WORKFLOW).is_some();
    if hydrates(job, args) && !has_workflow {
        let hint = "set actions.workflow, at the top or in the job, or pass `--no-hydrate`";
        return Err(bad("sets hydrate.actions, and names no workflow").hint(hint));
    }
    if args.github_runner && !hydrates(job, args) {
        return Err(bad("has no hydration for --github-runner to do").hint("give it `hydrate: {actions: true}`"));
    }
    fn texts<T: Scalar>(values: impl IntoIterator<Item = T>) -> Vec<String> {
        let text = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        values.into_iter().map(|value| text(value.show())).collect()
    }
    let is_new = args.id.is_none();
    let stop = args.stop.unwrap_or(job.get(&job::STOP));
    // Like the settings of the same names, these apply where the provider has such a choice.
    let provider = job.get(&job::PROVIDER).map_or_else(|| providers::select(config), |name| providers::by_name(&name));
    let machine = [
        ("class", texts(job.get(&job::CLASS))),
        ("type", texts(job.get(&job::SERVER_TYPE))),
        ("arch", texts(job.get(&job::ARCHITECTURE))),
        ("market", texts(job.get(&job::MARKET))),
        ("network", texts(job.get(&job::NETWORK))),
    ];
    let machine =
        machine.into_iter().filter(|(flag, _)| is_new && provider.as_ref().is_ok_and(|it| it.flags().contains(flag)));
    let valued = [
        ("id", texts(args.id.clone())),
        ("provider", texts(job.get(&job::PROVIDER).filter(|_| is_new))),
        ("target", texts(job.get(&job::TARGET))),
        ("ttl", texts(job.get(&job::TTL).filter(|_| is_new))),
        ("idle-timeout", texts(job.get(&job::IDLE_TIMEOUT).filter(|_| is_new))),
        ("profile", texts(job.get(&job::PROFILE))),
        ("stop-after", texts((stop != Stop::Auto).then_some(stop))),
        ("label", vec![job.get(&job::LABEL).unwrap_or_else(|| format!("job {}", args.name))]),
        ("junit", texts(job.get(&job::JUNIT))),
        ("artifact-glob", texts(job.get(&job::ARTIFACT_GLOBS))),
        ("require-artifact", texts(job.get(&job::REQUIRED_ARTIFACTS))),
        ("download", texts(job.get(&job::DOWNLOADS))),
    ];
    let mut words = Vec::new();
    for (flag, values) in valued.into_iter().chain(machine) {
        words.extend(values.into_iter().flat_map(|value| match value.starts_with('-') {
            true => vec![format!("--{flag}={value}")],
            false => vec![format!("--{flag}"), value],
        }));
    }
    words.extend((has_workflow && !hydrates(job, args)).then(|| "--no-hydrate".into()));
    words.extend(job.get(&job::CHECKSUM).map(|is_on| format!("--checksum={is_on}")));
    let switches =
        [("no-sync", &job::NO_SYNC), ("sync-only", &job::SYNC_ONLY), ("force-sync-large", &job::FORCE_SYNC_LARGE)];
    words.extend(switches.into_iter().filter(|(_, key)| job.get(key)).map(|(flag, _)| format!("--{flag}")));
    match job.get(&job::COMMAND) {
        None if job.get(&job::SYNC_ONLY) => {}
        None => return Err(bad("has no command").hint("give it `command`, or `syncOnly: true`")),
        Some(command) => match words_of(&command).filter(|_| !job.get(&job::SHELL)) {
            Some(command) => words.extend(["--".into()].into_iter().chain(command)),
            None => words.extend(["--shell".into(), "--".into(), command]),
        },
    }
    Ok(words)
}
