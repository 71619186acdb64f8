//! Which job, which of its steps, and which entry of its matrix.

use std::collections::BTreeSet;

use crabbox_wire::{FailureKind, Result};

use crate::workflow::{Action, Library, Node, Runs, Step, Task, Uses, Workflow};
use crate::{MARKERS, propose};

/// The settings `actions.job`, `actions.until` and `actions.matrix`.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub job: Option<String>,
    pub until: Option<String>,
    pub matrix: Vec<(String, String)>,
}

/// The set-up steps of one job.
#[derive(Clone)]
pub struct Plan {
    pub(crate) workflow: Workflow,
    pub(crate) job_id: String,
    pub(crate) job: Node,
    pub(crate) steps: Vec<Step>,
    pub(crate) matrix: Vec<(String, String)>,
}

impl Workflow {
    pub fn plan(&self, choice: &Choice) -> Result<Plan> {
        let (job_id, job) = self.job(choice.job.as_deref())?;
        if let Some(called) = job.get("uses") {
            return Err(called
                .place
                .refuse("a job that calls another workflow")
                .hint("name that workflow in actions.workflow, or use `crabbox actions hydrate --github-runner`"));
        }
        let mut steps = Step::list(job)?;
        let end = match &choice.until {
            Some(until) => steps.iter().position(|step| step.is_called(until)),
            None => self.runs_whole(job_id, &steps).then_some(steps.len()),
        };
        let Some(end) = end else {
            let problem = match &choice.until {
                Some(until) => format!("actions.until is {until:?}, and job {job_id} has no such step"),
                None => format!("job {job_id} may do more than set up, so actions.until must say where that ends"),
            };
            let list: String = steps.iter().map(|step| format!("\n  {}: {}", step.node.place, step.title)).collect();
            let hint = match propose::until(&steps) {
                Some(name) => format!("if that is the first step that is not set-up, set actions.until: {name:?}"),
                None => {
                    "set it to the name or id of the first step that is not set-up; a job `hydrate` runs whole".into()
                }
            };
            return Err(job.place.fail(format!("{problem}. Its steps:{list}")).hint(hint));
        };
        steps.truncate(end);
        Ok(Plan {
            workflow: self.clone(),
            job_id: job_id.clone(),
            job: job.clone(),
            steps,
            matrix: choice.matrix.clone(),
        })
    }

    fn job(&self, wanted: Option<&str>) -> Result<&(String, Node)> {
        let jobs = self.jobs()?;
        let has_name = |job: &Node, name: &str| job.text_of("name").is_ok_and(|it| it.as_deref() == Some(name));
        let named = |name: &str| {
            let by_id = jobs.iter().find(|(id, _)| id.eq_ignore_ascii_case(name));
            by_id.or_else(|| jobs.iter().find(|(_, job)| has_name(job, name)))
        };
        let usual = named("hydrate").or(jobs.first().filter(|_| jobs.len() == 1));
        // A workflow that takes `crabbox_job` has one job for all its values.
        let found = wanted.map_or(usual, |name| named(name).or(usual.filter(|_| self.declares("crabbox_job"))));
        found.ok_or_else(|| {
            let problem = wanted.map_or("has several jobs".into(), |name| format!("has no job {name:?}"));
            let ids = Vec::from_iter(jobs.iter().map(|(id, _)| id.escape_debug().to_string())).join(", ");
            FailureKind::Usage
                .because(format!("{} {problem}", self.path))
                .hint(format!("set actions.job to one of: {ids}"))
        })
    }

    pub(crate) fn runs_whole(&self, job_id: &str, steps: &[Step]) -> bool {
        job_id.eq_ignore_ascii_case("hydrate") || self.writes_marker(steps)
    }

    /// A mention of the folder is not enough: the marker is named after the input.
    fn writes_marker(&self, steps: &[Step]) -> bool {
        self.declares("crabbox_id") && steps.iter().flat_map(Step::commands).any(|line| line.contains(MARKERS))
    }
}

impl Plan {
    pub fn job(&self) -> &str {
        &self.job_id
    }

    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.title.as_str())
    }

    /// It is written for Crabbox's marker-file contract.
    pub fn writes_marker(&self) -> bool {
        self.workflow.writes_marker(&self.steps)
    }

    /// Everything in the checkout's workflow and action files that decides what the steps do, a line for each part.
    pub fn describe(&self, library: &mut dyn Library) -> Result<Vec<String>> {
        let root = &self.workflow.root;
        let around = [
            ("inputs", root.at(&["on", "workflow_dispatch", "inputs"])),
            ("workflow env", root.get("env")),
            ("workflow defaults", root.get("defaults")),
            ("matrix", self.job.at(&["strategy", "matrix"])),
            ("job env", self.job.get("env")),
            ("job defaults", self.job.get("defaults")),
        ];
        let mut lines = Vec::from_iter(around.into_iter().filter_map(|(name, node)| Some(format!("{name} {}", node?))));
        lines.extend(self.matrix.iter().map(|(name, value)| format!("matrix {name:?}: {value:?}")));
        describe_steps(&self.steps, 0, library, &mut BTreeSet::new(), &mut lines).map(|()| lines)
    }

    /// A key of `defaults.run`.
    pub(crate) fn default(&self, key: &str) -> Option<&Node> {
        [&self.job, &self.workflow.root].into_iter().find_map(|holder| holder.at(&["defaults", "run", key]))
    }
}

fn describe_steps(
    steps: &[Step],
    depth: usize,
    library: &mut dyn Library,
    seen: &mut BTreeSet<String>,
    lines: &mut Vec<String>,
) -> Result<()> {
    let indent = "  ".repeat(depth);
    for step in steps {
        lines.push(format!("{indent}step {}", step.node));
        let Task::Uses(uses @ Uses::Local(folder)) = &step.task else { continue };
        // One that cannot be read cannot run either, and these lines change once it can.
        let action = seen.insert(folder.clone()).then(|| Action::load(uses, &step.node.place, depth, library).ok());
        let Some(Action { root, runs }) = action.flatten() else { continue };
        lines.extend(root.get("inputs").map(|inputs| format!("{indent}  inputs {inputs}")));
        match runs {
            Runs::Composite(inner) => describe_steps(&inner, depth + 1, library, seen, lines)?,
            Runs::Node(_) => lines.extend(root.get("runs").map(|runs| format!("{indent}  runs {runs}"))),
        }
    }
    Ok(())
}
