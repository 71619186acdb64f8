//! One process on the box: the variables that it gets, and the files through which it answers.

use std::collections::BTreeMap;
use std::time::Instant;

use crabbox_wire::{FailureKind, Result, Stream};

use super::log::Effect;
use super::steps::Outputs;
use super::{Ended, Frame, Job, Process};
use crate::expression::Value;

const WRAPPER: &str = include_str!("wrapper.sh");
/// Of what one step writes to its files.
const LARGEST_REPORT: usize = 8 << 20;

pub struct Launch {
    /// Shell source.
    pub command: String,
    /// From the working folder.
    pub folder: Option<String>,
    pub variables: Vec<(String, String)>,
}

impl Job<'_> {
    pub(super) fn launch(&mut self, launch: Launch, frame: &Frame, outputs: &mut Outputs) -> Result<()> {
        let process = self.process(launch, frame);
        let (log, mut report) = (&mut self.log, Vec::new());
        let mut output = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => log.push(bytes),
            Stream::Stderr if report.len() <= LARGEST_REPORT => report.extend_from_slice(bytes),
            Stream::Stderr => {}
        };
        let ended =
            if frame.deadline > Instant::now() { self.machine.run(&process, &mut output) } else { Ok(Ended::TimedOut) };
        self.is_lost = ended.is_err();
        self.processes += 1;
        self.has_scratch |= report.contains(&0);
        let failure = |why: String| FailureKind::Remote.because(why);
        if report.len() > LARGEST_REPORT {
            return Err(failure("it wrote more than 8 MiB to GITHUB_ENV, GITHUB_OUTPUT and their like".into()));
        }
        let report = String::from_utf8_lossy(&report);
        let mut files = report.split('\0');
        // What comes before the first file is the supervisor's.
        self.log.push(files.next().unwrap_or_default().as_bytes());
        let mut effects = self.log.end_process();
        let ended = ended?;
        effects.extend(files.next().into_iter().flat_map(str::lines).map(|folder| Effect::Path(folder.into())));
        let kinds = [
            ("GITHUB_ENV", Effect::Env as fn(_, _) -> _),
            ("GITHUB_OUTPUT", Effect::Output),
            ("GITHUB_STATE", Effect::State),
        ];
        for ((name, effect), text) in kinds.into_iter().zip(files) {
            let pairs = assignments(text).map_err(|why| failure(format!("{name} {why}")))?;
            effects.extend(pairs.into_iter().map(|(name, value)| effect(name, value)));
        }
        effects.into_iter().for_each(|effect| self.apply(effect, frame, outputs));
        match ended {
            Ended::Exited(0) => Ok(()),
            Ended::Exited(code) => Err(failure(format!("it exited {code}"))),
            Ended::TimedOut => Err(failure("it ran past timeout-minutes".into())),
        }
    }

    fn apply(&mut self, effect: Effect, frame: &Frame, outputs: &mut Outputs) {
        match effect {
            Effect::Env(name, _) if name.eq_ignore_ascii_case("NODE_OPTIONS") => {
                self.log.say("warning: NODE_OPTIONS cannot be set through GITHUB_ENV");
            }
            Effect::Env(name, value) => drop(self.env.insert(name, value)),
            Effect::Path(folder) if folder.is_empty() => {}
            Effect::Path(folder) => {
                self.path.retain(|earlier| *earlier != folder);
                self.path.insert(0, folder);
            }
            Effect::Output(name, value) => outputs.push((name, value)),
            Effect::State(name, value) => self.states.entry(frame.id.clone()).or_default().push((name, value)),
        }
    }

    fn process(&self, launch: Launch, frame: &Frame) -> Process {
        let mut variables = BTreeMap::from([("CI".into(), "true".into())]);
        variables.extend(self.facts.allowed.clone().into_iter().chain(self.env.clone()).chain(frame.env.clone()));
        variables.extend(self.runner_variables(frame).into_iter().chain(launch.variables));
        let folder = std::path::Path::new(&self.site.workspace).join(launch.folder.unwrap_or_default());
        let event = (!self.has_scratch).then(|| self.event());
        let ours = [
            ("SCRATCH", Some(self.site.scratch.clone())),
            ("FOLDER", Some(folder.to_string_lossy().into())),
            ("PATH", Some(self.path.join(":"))),
            ("EVENT", event),
        ];
        variables.extend(ours.into_iter().filter_map(|(name, value)| Some((format!("CRABBOX_STEP_{name}"), value?))));
        let timeout = Some(frame.deadline.saturating_duration_since(Instant::now()));
        Process {
            source: format!("step() {{\n{}\n}}\n{WRAPPER}", launch.command),
            variables,
            timeout,
            is_alone: frame.is_timed,
        }
    }

    /// GitHub's default variables are the texts of the `github` and `runner` contexts.
    pub(super) fn runner_variables(&self, frame: &Frame) -> BTreeMap<String, String> {
        let (mut contexts, mut variables) = (self.contexts_of(frame), BTreeMap::new());
        for context in ["github", "runner"] {
            let Some(Value::Object(fields)) = contexts.remove(context) else { continue };
            variables.extend(fields.into_iter().filter_map(|(name, value)| match value {
                Value::String(text) if name != "token" => Some((format!("{context}_{name}").to_uppercase(), text)),
                _ => None,
            }));
        }
        variables.insert("GITHUB_ACTIONS".into(), "true".into());
        variables
    }

    fn event(&self) -> String {
        let Some(Value::Object(github)) = self.contexts.get("github") else { return "{}".into() };
        let json = github.get("event").and_then(|event| event.clone().try_into().ok());
        self.log.mask(&json.map_or("{}".into(), |json: serde_json::Value| json.to_string()))
    }
}

/// Lines of `NAME=value`, and blocks from `NAME<<END` to `END`.
fn assignments(text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut lines, mut pairs) = (text.split('\n').enumerate(), Vec::new());
    while let Some((number, line)) = lines.find(|(_, line)| !line.is_empty()) {
        let block = line.split_once("<<").filter(|(name, end)| !name.contains('=') && !end.is_empty());
        let pair = match (block, line.split_once('=')) {
            (Some((name, end)), _) => {
                let mut is_closed = false;
                let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| {
                    is_closed = *line == end;
                    !is_closed
                });
                let value = Vec::from_iter(inside).join("\n");
                is_closed.then_some((name, value)).ok_or(format!("never ends the value of {name:?}"))?
            }
            (None, Some((name, value))) => (name, value.into()),
            (None, None) => ("", String::new()),
        };
        if pair.0.is_empty() {
            return Err(format!("has neither NAME=value nor NAME<<END on its line {}", number + 1));
        }
        pairs.push((pair.0.into(), pair.1));
    }
    Ok(pairs)
}
