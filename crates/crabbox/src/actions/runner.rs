//! The box as a self-hosted runner, for a workflow that needs GitHub itself.

use std::time::Duration;

use crabbox_actions::Ended;
use crabbox_client::{Interrupts, Job, SyncJob};
use crabbox_config::{Config, keys};
use crabbox_providers::{Lease, names};
use crabbox_wire::{FailureKind, Result, Setup, Sharing};

use super::visit::Visit;
use super::{GitHub, Hydrated, Recipe, marker, node};
use crate::lease::{Held, report};
use crate::{args, run};

const REQUIRED_INPUTS: [&str; 3] = ["crabbox_id", "crabbox_runner_label", "crabbox_keep_alive_minutes"];

#[derive(Clone)]
pub struct OnGitHub {
    pub wait_timeout: Duration,
    pub keep_alive_minutes: u64,
}

impl Default for OnGitHub {
    fn default() -> Self {
        Self { wait_timeout: Duration::from_secs(20 * 60), keep_alive_minutes: 90 }
    }
}

pub struct Registration {
    pub name: String,
    pub labels: Vec<String>,
    pub version: String,
    pub is_ephemeral: bool,
}

impl Registration {
    pub fn new(lease: &Lease, config: &Config) -> Self {
        let class = Some(lease.machine.class.clone()).filter(|it| !it.is_empty()).unwrap_or(config.get(&keys::CLASS));
        let ours = [format!("profile-{}", lease.profile), format!("class-{class}"), lease.slug.clone()];
        let mut labels = vec!["crabbox".into(), label(&lease.id)];
        labels.extend(ours.iter().map(|name| label(name)).chain(config.get(&keys::ACTIONS_RUNNER_LABELS)));
        let (version, is_ephemeral) = (config.get(&keys::ACTIONS_RUNNER_VERSION), config.get(&keys::ACTIONS_EPHEMERAL));
        Self { name: label(&lease.id), labels, version, is_ephemeral }
    }

    /// `actions register`: its jobs get a folder of their own, and leave the workspace alone. Returns the line to print.
    pub fn register(&self, held: &Held, github: &GitHub, interrupts: &Interrupts) -> Result<String> {
        let unsynced = args::parse_run(["--no-sync"])?;
        let job = run::sync_job(held, &unsynced, crabbox_wire::RunId::mint(), crabbox_wire::Then::Nothing)?;
        let mut sync = |job: SyncJob| held.borrow_with(Job::Sync(job.into()), interrupts, &mut report);
        let mut visit = Visit::begin(held, job, "a runner's set-up", Sharing::Anybody, interrupts, &mut sync)?;
        let started = self.start(&mut visit, github, false);
        visit.end();
        let (name, labels, is_ephemeral) = (&self.name, self.labels.join(","), self.is_ephemeral);
        let line = format!(
            "actions runner registered repo={} name={name} labels={labels} ephemeral={is_ephemeral}",
            github.repository
        );
        started.map(|_| line)
    }

    /// Returns the runner's folder. It lives on as a daemon of the lease.
    fn start(&self, visit: &mut Visit, github: &GitHub, works_in_workdir: bool) -> Result<String> {
        let download = github.runner(&node::arch(&visit.site), &self.version)?;
        let (token, labels) = (github.registration_token()?, self.labels.join(","));
        let folder = format!("{}/runner", visit.site.scratch.display());
        let archive = format!("{}/runners/{}", visit.site.actions_cache.display(), download.file);
        let project = github.repository.rsplit('/').next().filter(|_| works_in_workdir);
        let variables = [
            ("CRABBOX_RUNNER", &*folder),
            ("CRABBOX_RUNNER_URL", &download.url),
            ("CRABBOX_RUNNER_ARCHIVE", &archive),
            ("CRABBOX_RUNNER_CHECKSUM", &download.checksum),
            ("CRABBOX_RUNNER_HOME", &github.home),
            ("CRABBOX_RUNNER_NAME", &self.name),
            ("CRABBOX_RUNNER_LABELS", &labels),
            ("CRABBOX_RUNNER_EPHEMERAL", if self.is_ephemeral { "yes" } else { "" }),
            ("CRABBOX_RUNNER_PROJECT", project.unwrap_or_default()),
            ("ACTIONS_RUNNER_INPUT_TOKEN", &token),
        ];
        match visit.ask(&marker::script(include_str!("runner.sh"), &variables))? {
            (Ended::Exited(0), _) => Ok(folder),
            (_, [said, _]) => Err(FailureKind::Remote
                .because(format!("cannot start a runner on the box:\n{}", said.replace(&token, "***")))
                .hint(
                    "it needs bash, curl or wget, tar, and the libraries that its bin/installdependencies.sh installs",
                )),
        }
    }
}

fn label(name: &str) -> String {
    format!("crabbox-{}", names::normalize(name))
}

/// What a workflow written for Crabbox is told.
pub fn contract_inputs(lease: &Lease, recipe: &Recipe, keep_alive_minutes: u64) -> Vec<(&'static str, String)> {
    let values = [lease.id.clone(), label(&lease.id), keep_alive_minutes.to_string()];
    REQUIRED_INPUTS.into_iter().zip(values).chain(recipe.choice.job.clone().map(|job| ("crabbox_job", job))).collect()
}

pub fn check_inputs(recipe: &Recipe) -> Result<()> {
    let workflow = recipe.workflow()?;
    match &Vec::from_iter(REQUIRED_INPUTS.into_iter().filter(|name| !workflow.declares(name)))[..] {
        [] => Ok(()),
        missing => Err(FailureKind::Usage
            .because(format!("--github-runner needs {} to declare these inputs: {}", recipe.path, missing.join(", ")))
            .hint("`crabbox init --workflow` writes a workflow that does")),
    }
}

/// The job's GITHUB_WORKSPACE leads to the working folder, so what it installs is there for later commands.
pub fn hydrate(
    visit: &mut Visit,
    github: &GitHub,
    recipe: &Recipe,
    options: &OnGitHub,
    setup: &mut Setup,
    say: &mut dyn FnMut(&str),
) -> Result<Hydrated> {
    let (Held { lease, app, .. }, reference) = (visit.held, github.reference(recipe.reference.as_deref())?);
    let mut inputs = recipe.inputs(&contract_inputs(lease, recipe, options.keep_alive_minutes))?;
    say(&format!("starting a runner for {}", github.repository));
    let folder = Registration::new(lease, &app.config).start(visit, github, true)?;
    match github.dispatch(&recipe.path, &reference, &inputs) {
        // The workflow on that branch may be older than the checkout's.
        Err(failure) if failure.message.contains("crabbox_job") && inputs.remove("crabbox_job").is_some() => {
            github.dispatch(&recipe.path, &reference, &inputs)
        }
        dispatched => dispatched,
    }?;
    say(&format!("dispatched {} on {reference}; waiting for its ready marker", recipe.path));
    let marker = marker::await_ready(visit, options.wait_timeout, Some(&folder))?;
    if let Some((sent, found)) = inputs.get("crabbox_job").zip(marker.get("JOB")).filter(|(sent, found)| sent != found)
    {
        return Err(FailureKind::Unreachable.because(format!("the ready marker is job {found:?}'s, not {sent:?}'s")));
    }
    marker.apply(setup);
    let run_id = marker.get("RUN_ID").unwrap_or("-").escape_debug().to_string();
    let url = marker.get("RUN_ID").map(|_| format!("{}/actions/runs/{run_id}", github.home));
    Ok(Hydrated { workspace: visit.site.workdir.display().to_string(), run_id, url })
}
