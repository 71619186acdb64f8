//! Guesses for the user to confirm. Nothing here decides what runs.

use crate::workflow::{Node, Step, Task, Uses, Workflow};

/// Words of a command that does the job's work.
const WORK: &str = "test tests nextest pytest unittest tox nox jest vitest rspec ctest build check verify lint clippy \
    eslint ruff mypy fmt format typecheck tsc vet bench coverage doc e2e deploy publish release semantic-release";
const SET_UP: &str = "install add fetch download sync restore setup deps dependencies bootstrap corepack rustup";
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
            if self.runs_whole(id, &steps) {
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
    match step.task {
        Task::Run(_) => step.commands().iter().any(|line| line.to_lowercase().split(['&', ';', '|']).any(does_work)),
        Task::Uses(Uses::Local(_)) => does_work(&written),
        Task::Uses(_) => !SET_UP_ACTIONS.iter().any(|word| written.contains(word)),
    }
}

/// The first telling word decides, as in `cargo install nextest` and `cargo test --features sync`.
fn does_work(command: &str) -> bool {
    let words = command.split(|it: char| it.is_whitespace() || "/:".contains(it));
    let words = Vec::from_iter(words.map(|word| word.trim_end_matches(".sh")));
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    match words.iter().find(|word| is_in(WORK, word) || is_in(SET_UP, word)) {
        Some(word) => is_in(WORK, word),
        None => words.contains(&"make") || words.windows(2).any(|pair| pair == ["run", "ci"]),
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
