//! One step of a job or of a composite action.

use crabbox_tree::Shown;
use crabbox_wire::Result;

use super::{Node, Uses};

#[derive(Clone)]
pub struct Step {
    pub node: Node,
    pub id: Option<String>,
    /// Its name, or the one that GitHub would show.
    pub title: String,
    pub task: Task,
}

#[derive(Clone)]
pub enum Task {
    Run(Node),
    Uses(Uses),
}

impl Step {
    pub fn list(holder: &Node) -> Result<Vec<Self>> {
        let steps = holder.get("steps").ok_or_else(|| holder.place.fail("there are no steps here"))?;
        steps.items()?.iter().map(Self::read).collect()
    }

    fn read(node: &Node) -> Result<Self> {
        node.pairs()?;
        let (task, written) = match (node.get("run"), node.get("uses")) {
            (Some(run), None) => (Task::Run(run.clone()), run.text()?),
            (None, Some(uses)) => (Task::Uses(Uses::read(uses)?), uses.text()?),
            _ => return Err(node.place.fail("a step needs either `run` or `uses`")),
        };
        let title = node.text_of("name")?.unwrap_or_else(|| format!("Run {}", first_line(&written)));
        let title = Shown(title.trim().as_bytes()).to_string();
        Ok(Self { node: node.clone(), id: node.text_of("id")?, title, task })
    }

    /// By its id, its title, or the first line of its `run` or `uses`.
    pub fn is_called(&self, name: &str) -> bool {
        let written = self.written();
        let names = [self.id.as_deref(), Some(&self.title), Some(first_line(&written))];
        names.into_iter().flatten().any(|ours| ours.eq_ignore_ascii_case(name.trim()))
    }

    /// Its `run` or `uses`.
    pub fn written(&self) -> String {
        self.node.get("run").or(self.node.get("uses")).and_then(|node| node.text().ok()).unwrap_or_default()
    }

    /// The lines of its `run` that are not comments.
    pub fn commands(&self) -> Vec<String> {
        let script = if let Task::Run(_) = self.task { self.written() } else { String::new() };
        script.lines().filter(|line| !line.trim().starts_with('#')).map(str::to_owned).collect()
    }

    /// A value under `with`, whose names have no letter case.
    pub fn input(&self, name: &str) -> Option<&Node> {
        let given = self.node.pairs_of("with").ok()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        given.map(|(_, node)| node)
    }
}

fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default().trim_end()
}
