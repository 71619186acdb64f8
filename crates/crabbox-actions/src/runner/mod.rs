//! Runs a plan's steps as GitHub's runner would.

mod cache;
mod log;
mod process;
mod script;
mod steps;
mod uses;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crabbox_wire::{Cause, Failure, FailureKind, Result, Stream};

use self::log::Log;
pub use self::script::{SCRIPT, shell_words};
use self::uses::Post;
use crate::contexts::{Contexts, set};
use crate::expression::{Evaluated, Scope, Value, object};
use crate::workflow::{Library, Node, Remote};
use crate::{Facts, Foresight, Plan};

/// GitHub's default for a job.
const LONGEST_JOB: Duration = Duration::from_secs(360 * 60);

/// The box, for as long as the steps run.
pub trait Machine {
    /// An error ends the job at once.
    fn run(&mut self, process: &Process, output: &mut dyn FnMut(Stream, &[u8])) -> Result<Ended>;

    /// GitHub's hash of the files in the working folder that match. A glob that starts with `!` takes files out.
    fn hash_files(&mut self, globs: &[String]) -> Result<String>;

    /// Puts a repository on the box, and returns its folder.
    fn place(&mut self, remote: &Remote) -> Result<String>;

    /// The path of a node that runs the actions written for this major version.
    fn node(&mut self, major: u32) -> Result<String>;
}

/// Source for a POSIX shell. It holds no secret: those are among the variables.
#[derive(Default)]
pub struct Process {
    pub source: String,
    pub variables: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    /// Its timeout is its own, and must spare the daemons of earlier processes.
    pub is_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Exited(u8),
    TimedOut,
}

/// Absolute paths on the box, and its kind of CPU as `runner.arch` names it.
pub struct Site {
    pub workspace: String,
    /// It is emptied before the first step.
    pub scratch: String,
    pub tool_cache: String,
    /// For `actions/cache`.
    pub saved: String,
    pub arch: String,
}

/// What the steps leave for later commands.
#[derive(Debug, Default)]
pub struct Outcome {
    pub variables: BTreeMap<String, String>,
    /// The variables that are left out because they hold a masked value.
    pub withheld: Vec<String>,
    /// Goes before the box's own PATH.
    pub path: Vec<String>,
    /// `defaults.run.working-directory`.
    pub folder: Option<String>,
}

struct Job<'a> {
    plan: &'a Plan,
    facts: &'a Facts,
    foresight: &'a Foresight,
    site: &'a Site,
    machine: &'a mut dyn Machine,
    library: &'a mut dyn Library,
    log: Log<'a>,
    contexts: Contexts,
    env: BTreeMap<String, String>,
    path: Vec<String>,
    /// What each action has saved for its later stages, by [`Frame::id`].
    states: BTreeMap<Vec<usize>, Vec<(String, String)>>,
    posts: Vec<Post>,
    processes: usize,
    /// A process has got far enough to make the scratch folder anew.
    has_scratch: bool,
    /// The machine has failed, so not even an `if: always()` runs.
    is_lost: bool,
}

/// Where a step stands: in the job, or in a composite action.
#[derive(Clone)]
struct Frame {
    /// The step's position, after those of the steps around it.
    id: Vec<usize>,
    /// The `env` of those steps, and then its own.
    env: BTreeMap<String, String>,
    steps: Value,
    /// Those of the composite action, and what it adds to `github`.
    inputs: Option<Value>,
    github: Vec<(&'static str, String)>,
    has_failed: bool,
    deadline: Instant,
    /// A step has a `timeout-minutes`, and not only the job.
    is_timed: bool,
}

/// Runs the steps, and gives `say` each line of their output, less the secrets and the values that they mask.
pub fn run(
    foresight: &Foresight,
    site: &Site,
    machine: &mut dyn Machine,
    library: &mut dyn Library,
    say: &mut dyn FnMut(&str),
) -> Result<Outcome> {
    let Foresight { plan, facts, .. } = foresight;
    let (temp, event) = (format!("{}/temp", site.scratch), format!("{}/event.json", site.scratch));
    let github = [("workspace", &*site.workspace), ("event_path", &event)];
    let runner = [("arch", &*site.arch), ("name", "crabbox"), ("temp", &temp), ("tool_cache", &site.tool_cache)];
    let contexts = plan.contexts(facts, &github, &runner)?;
    let is_secret = |name: &String| facts.secret.contains(name) || foresight.secrets.contains_key(&name.to_uppercase());
    let secrets = Vec::from_iter(facts.allowed.iter().filter(|(name, _)| is_secret(name)).map(|(_, it)| it.clone()));
    let mut job = Job {
        plan,
        facts,
        foresight,
        site,
        machine,
        library,
        contexts,
        log: Log::new(&secrets, say),
        env: BTreeMap::new(),
        path: Vec::new(),
        states: BTreeMap::new(),
        posts: Vec::new(),
        processes: 0,
        has_scratch: false,
        is_lost: false,
    };
    job.all().map_err(|failure| Failure { message: job.log.mask(&failure.message), ..failure })
}

/// The lines of an input, as globs from the working folder. Those that lead out of it are left out.
pub fn globs(lines: &str, workspace: &str) -> Vec<String> {
    let relative = |line: &str| {
        let (sign, glob) = line.strip_prefix('!').map_or(("", line), |glob| ("!", glob));
        let glob = glob.strip_prefix(workspace).and_then(|below| below.strip_prefix('/')).unwrap_or(glob);
        let names: Vec<_> = glob.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let is_inside = !(glob.starts_with(['/', '~', '#']) || glob.is_empty() || names.contains(&".."));
        is_inside.then(|| format!("{sign}{}", if names.is_empty() { "**".into() } else { names.join("/") }))
    };
    lines.lines().map(str::trim).filter_map(relative).collect()
}

impl Job<'_> {
    fn all(&mut self) -> Result<Outcome> {
        let (plan, (id, env, github)) = (self.plan, Default::default());
        let (steps, deadline) = (Value::Object([].into()), Instant::now() + LONGEST_JOB);
        let mut top = Frame { id, env, steps, inputs: None, github, has_failed: false, deadline, is_timed: false };
        for holder in [&plan.workflow.root, &plan.job] {
            let variables = self.evaluate(&top, holder, |scope| scope.texts(holder.get("env")))?;
            self.env.extend(variables);
        }
        self.limit(&mut top, &plan.job)?;
        let ended = self.pre_steps(&top).and_then(|()| self.steps(&plan.steps, &mut top));
        let outcome = ended.and_then(|()| self.outcome(&top));
        self.post_steps(&Frame { has_failed: outcome.is_err(), ..top })?;
        outcome.map_err(|failure| match self.is_lost || failure.cause == Cause::Link {
            true => failure,
            false => failure.of_kind(FailureKind::Remote).caused_by(Cause::SetUp),
        })
    }

    fn outcome(&mut self, top: &Frame) -> Result<Outcome> {
        let folder = self.plan.default("working-directory").map(|node| self.text(top, node)).transpose()?;
        let mut variables = self.env.clone();
        let places = ["GITHUB_WORKSPACE", "RUNNER_TEMP", "RUNNER_TOOL_CACHE"];
        variables.extend(self.runner_variables(top).into_iter().filter(|(name, _)| places.contains(&name.as_str())));
        let (hidden, variables): (BTreeMap<_, _>, _) = variables.into_iter().partition(|(_, it)| self.log.hides(it));
        let path = Vec::from_iter(self.path.iter().filter(|folder| !self.log.hides(folder)).cloned());
        let withheld = hidden.into_keys().chain((path.len() < self.path.len()).then(|| "whole PATH".into())).collect();
        Ok(Outcome { variables, withheld, path, folder })
    }

    /// Applies a job's or a step's `timeout-minutes`.
    fn limit(&mut self, frame: &mut Frame, holder: &Node) -> Result<()> {
        let Some(node) = holder.get("timeout-minutes") else { return Ok(()) };
        let minutes = self.evaluate(frame, node, |scope| scope.value(node))?.as_number();
        let time = Duration::try_from_secs_f64(minutes * 60.0).ok().filter(|time| !time.is_zero());
        let time = time.ok_or_else(|| node.place.fail("timeout-minutes must be a number above zero"))?;
        frame.is_timed = !frame.id.is_empty();
        frame.deadline = frame.deadline.min(Instant::now() + time.min(LONGEST_JOB));
        Ok(())
    }

    fn text(&mut self, frame: &Frame, node: &Node) -> Result<String> {
        self.evaluate(frame, node, |scope| scope.text(node))
    }

    fn evaluate<T>(&mut self, frame: &Frame, at: &Node, work: impl FnOnce(&mut Scope) -> Evaluated<T>) -> Result<T> {
        let contexts = self.contexts_of(frame);
        let (machine, workspace) = (&mut *self.machine, &self.site.workspace);
        let mut hash_files = |lines: Vec<String>| Ok(machine.hash_files(&globs(&lines.join("\n"), workspace))?);
        let mut scope = Scope { contexts, has_failed: Some(frame.has_failed), hash_files: &mut hash_files };
        work(&mut scope).map_err(|problem| problem.into_failure(at))
    }

    fn contexts_of(&self, frame: &Frame) -> Contexts {
        let mut contexts = self.contexts.clone();
        for (name, value) in &frame.github {
            contexts.entry("github".into()).and_modify(|github| set(github, name, Value::String(value.clone())));
        }
        let changing = [
            ("env", Some(object(self.env.iter().chain(&frame.env)))),
            ("steps", Some(frame.steps.clone())),
            ("job", Some(object([("status", if frame.has_failed { "failure" } else { "success" })]))),
            ("inputs", frame.inputs.clone()),
        ];
        contexts.extend(changing.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        contexts
    }
}
