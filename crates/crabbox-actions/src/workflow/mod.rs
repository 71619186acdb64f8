//! Workflow and action files.

mod action;
mod node;
mod step;

use crabbox_wire::Result;

pub use self::action::{Action, Library, Remote, Runs, Uses};
pub use self::node::{Node, Place, Shape};
pub use self::step::{Step, Task};

#[derive(Clone)]
pub struct Workflow {
    pub(crate) path: String,
    pub(crate) root: Node,
}

impl Workflow {
    /// `path` names the file in messages.
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let workflow = Self { path: path.into(), root: Node::parse(path, text)? };
        if workflow.jobs()?.is_empty() {
            return Err(workflow.root.place.fail("this workflow has no jobs"));
        }
        Ok(workflow)
    }

    pub(crate) fn jobs(&self) -> Result<&[(String, Node)]> {
        self.root.pairs_of("jobs")
    }

    /// The inputs of `workflow_dispatch`.
    pub(crate) fn inputs(&self) -> &[(String, Node)] {
        let inputs = self.root.at(&["on", "workflow_dispatch", "inputs"]);
        inputs.and_then(|inputs| inputs.pairs().ok()).unwrap_or_default()
    }

    pub fn declares(&self, input: &str) -> bool {
        self.inputs().iter().any(|(name, _)| name.eq_ignore_ascii_case(input))
    }
}
