//! The order of steps, and what becomes of one that fails.

use crabbox_wire::{Failure, Result};

use super::{Frame, Job};
use crate::contexts::set;
use crate::expression::{Value, object};
use crate::workflow::{Step, Task};

pub type Outputs = Vec<(String, String)>;

impl Job<'_> {
    /// After a failure the rest run only if their `if` asks for that. The first failure is returned.
    pub(super) fn steps(&mut self, steps: &[Step], frame: &mut Frame) -> Result<()> {
        let mut first_failure = None;
        for (position, step) in steps.iter().enumerate() {
            let (mut own, mut outputs) = (frame.within(position), Outputs::new());
            let ended = self.step(step, &mut own, &mut outputs);
            let outcome = ended.as_ref().map_or("failure", |&has_run| if has_run { "success" } else { "skipped" });
            let conclusion = match ended {
                Ok(_) => outcome,
                Err(failure) if self.is_lost => return Err(failure),
                Err(failure) if self.may_fail(step, &own)? => {
                    self.log.say(&format!("{}; going on, as continue-on-error says", failed(step, failure)));
                    "success"
                }
                Err(failure) => {
                    first_failure.get_or_insert(failed(step, failure));
                    frame.has_failed = true;
                    outcome
                }
            };
            let mut record = object([("outcome", outcome), ("conclusion", conclusion)]);
            set(&mut record, "outputs", object(outputs));
            step.id.iter().for_each(|id| set(&mut frame.steps, id, record.clone()));
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// Says whether it ran.
    fn step(&mut self, step: &Step, frame: &mut Frame, outputs: &mut Outputs) -> Result<bool> {
        let node = &step.node;
        // The `if` sees the step's `env`, whose faults matter only if the step runs.
        let entered = self.enter(step, frame);
        if !self.evaluate(frame, node, |scope| scope.holds(node.get("if")))? {
            if !frame.has_failed {
                self.announce(frame, &format!("{} (skipped)", step.title));
            }
            return Ok(false);
        }
        let name = node.get("name").and_then(|name| self.text(frame, name).ok());
        self.announce(frame, name.as_deref().unwrap_or(&step.title));
        entered.and_then(|()| self.limit(frame, node))?;
        match &step.task {
            Task::Run(script) => self.run_step(step, script, frame, outputs),
            Task::Uses(uses) => self.use_action(step, uses, frame, outputs),
        }
        .map(|()| true)
    }

    pub(super) fn enter(&mut self, step: &Step, frame: &mut Frame) -> Result<()> {
        let variables = self.evaluate(frame, &step.node, |scope| scope.texts(step.node.get("env")))?;
        frame.env.extend(variables);
        frame.github.push(("action", step.id.clone().unwrap_or_else(|| "__run".into())));
        Ok(())
    }

    fn may_fail(&mut self, step: &Step, frame: &Frame) -> Result<bool> {
        let Some(node) = step.node.get("continue-on-error") else { return Ok(false) };
        Ok(match self.evaluate(frame, node, |scope| scope.value(node))? {
            Value::String(text) => text.eq_ignore_ascii_case("true"),
            value => value.as_boolean(),
        })
    }

    pub(super) fn announce(&mut self, frame: &Frame, title: &str) {
        let position = Vec::from_iter(frame.id.iter().map(|at| (at + 1).to_string())).join(".");
        self.log.say(&format!("step {position}/{}: {}", self.plan.steps.len(), title.trim()));
    }
}

impl Frame {
    pub(super) fn within(&self, position: usize) -> Self {
        Self { id: [&self.id[..], &[position]].concat(), ..self.clone() }
    }
}

pub fn failed(step: &Step, failure: Failure) -> Failure {
    Failure { message: format!("step {:?} ({}) failed: {failure}", step.title, step.node.place), ..failure }
}
