//! Guesses for the user to confirm. Nothing here decides what runs.

use crate::plan::runs_whole;
use crate::workflow::{Node, Step, Task, Workflow};

/// A command with one of these words does the job's work...
const WORK: &str = "test tests nextest pytest unittest tox nox jest vitest rspec ctest build check verify lint clippy \
    eslint ruff mypy fmt format typecheck tsc vet bench coverage doc e2e make deploy publish release";
/// ...unless it has one of these.
const SET_UP: &str = "install ci add fetch download sync restore setup deps dependencies bootstrap corepack rustup";
const SET_UP_ACTIONS: [&str; 6] = ["checkout", "setup", "cache", "toolchain", "install", "mise"];

pub struct Proposal {
    pub job: String,
    /// None if the job runs whole.
    pub until: Option<String>,
    /// What makes the matrix's first entry a Linux one.
    pub matrix: Vec<(String, String)>,
    /// Higher for a likelier job, also across workflows.
    pub rank: u8,
}

impl Workflow {
    /// None if no job seems to set up and then test.
    pub fn propose(&self) -> Option<Proposal> {
        let proposals = self.jobs().ok()?.iter().filter_map(|(id, job)| {
            let (steps, matrix) = (Step::list(job).ok()?, linux_entry(job));
            if runs_whole(id, &steps) {
                return Some(Proposal { job: id.clone(), until: None, matrix, rank: 5 });
            }
            let tests = steps.iter().any(|step| matches!(step.task, Task::Run(_)) && step.written().contains("test"));
            let is_elsewhere = job.get("runs-on").is_some_and(|it| is_other_system(&it.to_string()));
            let is_plain = !is_elsewhere && job.get("services").or(job.get("container")).is_none();
            let rank = 2 * u8::from(is_plain) + u8::from(tests) + u8::from(id.contains("test"));
            let until = until(&steps).filter(|_| tests || !is_delivery(id))?;
            Some(Proposal { job: id.clone(), until: Some(until), matrix, rank })
        });
        proposals.min_by_key(|proposal| std::cmp::Reverse(proposal.rank))
    }
}

/// What to call the first step that does not look like set-up.
pub fn until(steps: &[Step]) -> Option<String> {
    let at = steps.iter().position(is_work)?;
    let first_line = steps[at].written().trim().lines().next().map(str::to_owned);
    let names = [steps[at].node.text_of("name").ok()?, steps[at].id.clone(), first_line];
    names.into_iter().flatten().find(|name| steps.iter().position(|step| step.is_called(name)) == Some(at))
}

fn is_work(step: &Step) -> bool {
    let written = step.written().to_lowercase();
    let has = |line: &str, list: &str| {
        let words = line.split(|it: char| it.is_whitespace() || "/:".contains(it));
        words.map(|word| word.trim_end_matches(".sh")).any(|word| list.split_whitespace().any(|it| it == word))
    };
    match step.task {
        Task::Run(_) => {
            let commands = written.lines().filter(|line| !line.trim().starts_with('#')).flat_map(|it| it.split("&&"));
            commands.into_iter().any(|command| has(command, WORK) && !has(command, SET_UP))
        }
        Task::Uses(_) => !written.starts_with("./") && !SET_UP_ACTIONS.iter().any(|word| written.contains(word)),
    }
}

fn is_delivery(job_id: &str) -> bool {
    ["deploy", "publish", "release"].iter().any(|word| job_id.to_lowercase().contains(word))
}

fn is_other_system(label: &str) -> bool {
    ["windows", "macos"].iter().any(|name| label.to_lowercase().contains(name))
}

fn linux_entry(job: &Node) -> Vec<(String, String)> {
    let pairs = job.at(&["strategy", "matrix"]).and_then(|matrix| matrix.pairs().ok()).unwrap_or_default();
    let better = |(name, values): &(String, Node)| {
        let values: Vec<_> = values.items().ok()?.iter().filter_map(|value| value.text().ok()).collect();
        values.first().filter(|first| is_other_system(first))?;
        Some((name.clone(), values.into_iter().find(|value| !is_other_system(value))?))
    };
    pairs.iter().filter_map(better).collect()
}
