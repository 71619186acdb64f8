//! Steps that use an action, with the stages that JavaScript actions have before and after the job's steps.

use std::collections::BTreeMap;

use crabbox_config::quote;
use crabbox_wire::{FailureKind, Result};

use super::cache::Entry;
use super::process::Launch;
use super::steps::{Outputs, failed};
use super::{Frame, Job};
use crate::builtin::{Builtin, emptied_folder, without_cache};
use crate::expression::object;
use crate::workflow::{Action, Node, Runs, Step, Task, Uses};

pub struct Post {
    pub step: Step,
    pub frame: Frame,
    pub work: PostWork,
}

pub enum PostWork {
    Script(Script),
    Save(Entry),
}

/// A JavaScript action, ready to run any of its stages.
pub struct Script {
    runs: Node,
    major: u32,
    folder: String,
    inputs: BTreeMap<String, String>,
}

impl Job<'_> {
    pub(super) fn use_action(&mut self, step: &Step, uses: &Uses, frame: &Frame, outputs: &mut Outputs) -> Result<()> {
        match Builtin::of(uses) {
            Some(Builtin::Checkout) => {
                let fact = |name| self.facts.github.get(name).cloned().unwrap_or_default();
                outputs.extend([("ref".into(), fact("ref")), ("commit".into(), fact("sha"))]);
                return Ok(());
            }
            Some(Builtin::Cache { restores, saves }) => return self.cache(step, frame, (restores, saves), outputs),
            Some(Builtin::Upload) => {
                self.log.say("nothing is uploaded from a box");
                return Ok(());
            }
            Some(Builtin::Download) => return Err(step.node.place.refuse("an artifact of another job")),
            None => {}
        }
        let action = Action::load(uses, &step.node.place, frame.id.len() - 1, self.library)?;
        let (mut inner, folder, inputs) = self.open(step, uses, &action, frame)?;
        match &action.runs {
            Runs::Node(major) => {
                let script = Script {
                    runs: action.root.get("runs").cloned().unwrap_or_default(),
                    major: *major,
                    folder,
                    inputs,
                };
                if uses.remote().is_some() && !self.states.contains_key(&inner.id) {
                    self.stage("pre", step, &script, &inner, &mut Outputs::new())?;
                }
                let ended = self.stage("main", step, &script, &inner, outputs);
                self.posts.push(Post { step: step.clone(), frame: inner, work: PostWork::Script(script) });
                ended
            }
            Runs::Composite(steps) => {
                inner.github.push(("action_path", folder));
                (inner.inputs, inner.steps, inner.has_failed) = (Some(object(inputs)), object::<&str, &str>([]), false);
                let ended = self.steps(steps, &mut inner);
                for (name, declared) in action.root.pairs_of("outputs")? {
                    let value = declared.get("value").map(|value| self.text(&inner, value)).transpose()?;
                    outputs.push((name.clone(), value.unwrap_or_default()));
                }
                ended
            }
        }
    }

    /// The action's frame, its folder on the box, and its inputs.
    fn open(
        &mut self,
        step: &Step,
        uses: &Uses,
        action: &Action,
        frame: &Frame,
    ) -> Result<(Frame, String, BTreeMap<String, String>)> {
        let mut inner = frame.clone();
        let (top, below) = match uses {
            Uses::Remote(remote, below) => {
                inner.github.extend([
                    ("action_repository", remote.repository.clone()),
                    ("action_ref", remote.reference.clone()),
                ]);
                (self.machine.place(remote)?, below.as_str())
            }
            Uses::Local(below) | Uses::Docker(below) => (self.site.workspace.clone(), below.as_str()),
        };
        let given = self.evaluate(frame, &step.node, |scope| scope.texts(step.node.get("with")))?;
        let mut inputs = BTreeMap::from_iter(given.into_iter().map(|(name, value)| (name.to_lowercase(), value)));
        if let Some(name) = emptied_folder(uses) {
            inputs.entry(name.into()).or_insert_with(|| format!("{}/{}", self.site.scratch, uses.name()));
        }
        for (name, declared) in action.root.pairs_of("inputs")? {
            if let std::collections::btree_map::Entry::Vacant(missing) = inputs.entry(name.to_lowercase()) {
                missing
                    .insert(declared.get("default").map(|it| self.text(&inner, it)).transpose()?.unwrap_or_default());
            }
        }
        for (name, off) in without_cache(uses) {
            inputs.entry((*name).into()).and_modify(|value| *value = (*off).into());
        }
        Ok((inner, format!("{top}/{below}").trim_end_matches('/').into(), inputs))
    }

    /// Runs `pre`, `main` or `post`, if the action has it and its condition holds.
    fn stage(&mut self, name: &str, step: &Step, script: &Script, frame: &Frame, outputs: &mut Outputs) -> Result<()> {
        let Some(file) = script.runs.text_of(name)? else { return Ok(()) };
        let state = self.states.entry(frame.id.clone()).or_default().clone();
        if let Some(condition) = script.runs.get(&format!("{name}-if"))
            && !self.evaluate(frame, condition, |scope| scope.holds(Some(condition)))?
        {
            return Ok(());
        }
        if name != "main" {
            self.announce(frame, &format!("{} ({name})", step.title));
        }
        let input = |(name, value): (&String, &String)| {
            (format!("INPUT_{}", name.replace(' ', "_").to_uppercase()), value.clone())
        };
        let state = state.into_iter().map(|(name, value)| (format!("STATE_{name}"), value));
        let command =
            format!("{} {}", quote(&self.machine.node(script.major)?), quote(&format!("{}/{file}", script.folder)));
        let launch =
            Launch { command, folder: None, variables: script.inputs.iter().map(input).chain(state).collect() };
        self.launch(launch, frame, outputs)
    }

    /// Those of the job's own steps. One inside a composite action comes just before its `main`.
    pub(super) fn pre_steps(&mut self, top: &Frame) -> Result<()> {
        for (position, step) in self.plan.steps.iter().enumerate() {
            let Task::Uses(uses @ Uses::Remote(remote, _)) = &step.task else { continue };
            if Builtin::of(uses).is_some() || !self.foresight.remotes.contains(remote) {
                continue;
            }
            let Ok(action) = Action::load(uses, &step.node.place, 0, self.library) else { continue };
            let (Runs::Node(major), Some(runs)) = (&action.runs, action.root.get("runs")) else { continue };
            let mut frame = top.within(position);
            let mut start = || {
                self.enter(step, &mut frame).and_then(|()| self.limit(&mut frame, &step.node))?;
                let (inner, folder, inputs) = self.open(step, uses, &action, &frame)?;
                self.stage(
                    "pre",
                    step,
                    &Script { runs: runs.clone(), major: *major, folder, inputs },
                    &inner,
                    &mut Outputs::new(),
                )
            };
            runs.get("pre").map_or(Ok(()), |_| start().map_err(|failure| failed(step, failure)))?;
        }
        Ok(())
    }

    /// Last first. They save caches and clear up, so the set-up stands even if one fails.
    pub(super) fn post_steps(&mut self, top: &Frame) -> Result<()> {
        while let Some(Post { step, frame, work }) = self.posts.pop().filter(|_| !self.is_lost) {
            let frame = Frame { has_failed: top.has_failed, deadline: top.deadline, ..frame };
            let ended = match work {
                PostWork::Script(script) => self.stage("post", &step, &script, &frame, &mut Outputs::new()),
                PostWork::Save(_) if top.has_failed => Ok(()),
                PostWork::Save(entry) => {
                    self.announce(&frame, &format!("{} (post)", step.title));
                    self.save(&entry, &frame)
                }
            };
            match ended {
                Err(failure) if self.is_lost => return Err(failure),
                Err(failure) => self.log.say(&format!("warning: the post stage of {}", failed(&step, failure))),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// A builtin's input.
    pub(super) fn input(&mut self, step: &Step, frame: &Frame, name: &str, is_required: bool) -> Result<String> {
        let text = step.input(name).map(|node| self.text(frame, node)).transpose()?.unwrap_or_default();
        if is_required && text.trim().is_empty() {
            return Err(FailureKind::Remote.because(format!("the input {name:?} is required")));
        }
        Ok(text.trim().into())
    }
}
