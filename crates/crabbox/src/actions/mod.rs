//! Hydration: a workspace set up by the repository's own workflow.

mod commands;
mod facts;
mod github;
mod globs;
mod library;
mod machine;
mod marker;
mod named;
mod node;
mod recipe;
mod runner;
mod shell;
mod trust;
mod visit;

use std::ffi::OsString;
use std::time::Duration;

use crabbox_actions::Foresight;
use crabbox_client::{Interrupts, Loan, SetupInputs, SyncJob};
use crabbox_wire::{Cause, Result, Setup, Variables};

pub use self::commands::{ActionsCommand, actions};
pub use self::github::GitHub;
use self::library::Library;
pub use self::library::read_local;
use self::machine::Machine;
pub use self::recipe::{Recipe, WORKFLOWS, adopt_job, job_words};
pub use self::runner::{OnGitHub, Registration};
pub use self::trust::trust;
use self::visit::Visit;
use crate::lease::Held;
use crate::output::{self, DIM};

/// What a run needs of its workspace, and how to bring that about.
#[derive(Clone)]
pub struct Hydration {
    /// What the workspace is then taken to be hydrated by.
    pub configured: Recipe,
    /// The same, unless flags say otherwise.
    pub recipe: Recipe,
    pub allowed: Allowed,
    pub on_github: Option<OnGitHub>,
    /// By `actions hydrate`, which needs no approval and runs the steps whatever the box remembers.
    pub is_asked_for: bool,
}

/// The user's variables that may go to the box.
#[derive(Clone)]
pub struct Allowed {
    pub patterns: Vec<String>,
    pub variables: Variables,
}

/// A hydration that has passed every check.
#[derive(Clone)]
pub struct Checked<'a> {
    hydration: &'a Hydration,
    library: Library,
    way: Way,
    pub inputs: SetupInputs,
}

#[derive(Clone)]
enum Way {
    Here(Box<Foresight>),
    OnGitHub(Box<GitHub>, OnGitHub),
}

/// The workspace, held for the steps.
pub struct Begun<'a> {
    checked: Checked<'a>,
    visit: Visit<'a>,
    /// How long it may wait for the set-ups of other workspaces.
    pub wait_timeout: Option<Duration>,
}

pub struct Hydrated {
    pub workspace: String,
    pub run_id: String,
    /// Of the run on GitHub, if it was one.
    pub url: Option<String>,
}

impl Hydration {
    /// Refuses what cannot work or is not approved, and fetches the actions. The box is not touched.
    pub fn check(&self, held: &Held) -> Result<Checked<'_>> {
        let (app, recipe) = (&held.app, &self.recipe);
        let mut library = Library::new(app, self.is_asked_for)?;
        if !self.is_asked_for && matches!(held.provider.name(), "local" | "ssh" | "exec") {
            trust::check(app, recipe, self.on_github.is_some(), &mut library)?;
        }
        let (way, depends_on) = match &self.on_github {
            Some(options) => {
                runner::check_inputs(recipe)?;
                (Way::OnGitHub(GitHub::new(app)?.into(), options.clone()), Vec::new())
            }
            None => {
                let foresight = recipe.plan()?.foresee(&facts::gather(held, recipe, &self.allowed)?, &mut library)?;
                facts::check_secrets(&foresight, &self.allowed)?;
                let named = named::files(app.root()?, &foresight.scripts);
                let depends_on = Vec::from_iter(foresight.depends_on.iter().cloned().chain(named));
                (Way::Here(foresight.into()), depends_on)
            }
        };
        let inputs = self.configured.remember(app, globs::of_key(&recipe.path, &depends_on))?;
        Ok(Checked { hydration: self, library, way, inputs })
    }
}

impl<'a> Checked<'a> {
    /// Syncs, and keeps every other run out. None if there is nothing to do after all, or the checks are out of date.
    pub fn begin(
        self,
        held: &'a Held,
        job: SyncJob,
        interrupts: &'a Interrupts,
        sync: &mut dyn FnMut(SyncJob) -> Result<Loan>,
    ) -> Result<Option<Begun<'a>>> {
        let job = SyncJob { setup: Some(self.inputs.clone()), ..job };
        let visit = Visit::begin(held, job, "hydration", crabbox_wire::Sharing::Nobody, interrupts, sync)?;
        let is_done = visit.site.setup.as_ref().map(|setup| setup.key) == visit.key;
        if (is_done && !self.hydration.is_asked_for) || !self.library.is_current() {
            visit.end();
            return Ok(None);
        }
        Ok(Some(Begun { checked: self, visit, wait_timeout: None }))
    }
}

impl Begun<'_> {
    /// Only a hydration that reaches its end is recorded.
    pub fn finish(mut self, say: &mut dyn FnMut(&str)) -> Result<Hydrated> {
        let ended = self.visit.loan()?.set_up(None).and_then(|()| self.steps(say));
        let recorded = ended.and_then(|(setup, hydrated)| self.visit.loan()?.set_up(Some(setup)).map(|()| hydrated));
        self.visit.end();
        recorded
    }

    fn steps(&mut self, say: &mut dyn FnMut(&str)) -> Result<(Setup, Hydrated)> {
        let Self { checked: Checked { hydration: Hydration { recipe, .. }, library, way, .. }, visit, wait_timeout } =
            self;
        let key = visit.key.expect("the job had set-up inputs");
        let mut setup = Setup { key, variables: Vec::new(), path: Vec::new(), folder: None, env_file: None };
        let foresight = match way {
            Way::OnGitHub(github, options) => {
                return runner::hydrate(visit, github, recipe, options, &mut setup, say).map(|done| (setup, done));
            }
            Way::Here(foresight) => foresight,
        };
        visit.claim_tools(key, *wait_timeout, say)?;
        say(&format!("{DIM}hydrating with job {} of {}{DIM:#}", foresight.plan.job().escape_debug(), recipe.path));
        if foresight.plan.writes_marker() {
            marker::remove(visit)?;
        }
        let (site, mut machine) = (visit.places(), Machine::new(visit, library.clone()));
        let outcome = crabbox_actions::run(foresight, &site, &mut machine, library, say).map_err(|failure| {
            let hint = "fix the step, or run without the set-up by passing `--no-hydrate`";
            if failure.hint.is_none() && failure.cause == Cause::SetUp { failure.hint(hint) } else { failure }
        })?;
        if !outcome.withheld.is_empty() {
            let names = outcome.withheld.join(", ").escape_debug().to_string();
            output::warn(format_args!(
                "a secret is never stored, so later commands get no {names} unless you forward it"
            ));
        }
        setup.variables = outcome.variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        setup.path = outcome.path.into_iter().map(OsString::from).collect();
        setup.folder = outcome.folder.map(|folder| visit.below_workdir(&folder)).transpose()?.flatten();
        if foresight.plan.writes_marker() {
            marker::await_ready(visit, Duration::ZERO, None)?.apply(&mut setup);
        }
        let run_id = foresight.facts.github["run_id"].clone();
        Ok((setup, Hydrated { workspace: site.workspace, run_id, url: None }))
    }
}
