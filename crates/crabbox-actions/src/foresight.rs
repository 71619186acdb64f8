//! A look through the steps before any runs: what cannot work, and what they depend on.

use std::collections::{BTreeMap, BTreeSet};

use crabbox_wire::{Failure, Result};
use github_actions_expressions::call::Function;
use github_actions_expressions::{Expr, SpannedExpr};

use crate::builtin::Builtin;
use crate::contexts::{Contexts, set};
use crate::expression::{self, Problem, Scope, Value, object};
use crate::runner::shell_words;
use crate::workflow::{Action, Library, Node, Place, Remote, Runs, Shape, Step, Task, Uses};
use crate::{Facts, Plan};

/// Stands for the working folder, whose path only the box knows.
const WORKSPACE: &str = "/workspace";
/// Composite actions that use each other several times multiply.
const MOST_STEPS: usize = 5000;

/// A plan that can run here.
#[derive(Clone)]
pub struct Foresight {
    pub plan: Plan,
    pub facts: Facts,
    /// Globs for the files of the checkout that the steps hash or take versions from, and for the local actions.
    pub depends_on: BTreeSet<String>,
    /// Each `run` step's working directory and script, in that order, with the expressions that are known filled in.
    pub scripts: Vec<[String; 2]>,
    /// The secrets that the steps read, with the first line that does.
    pub secrets: BTreeMap<String, String>,
    pub(crate) remotes: BTreeSet<Remote>,
}

struct Look<'a> {
    plan: &'a Plan,
    facts: &'a Facts,
    library: &'a mut dyn Library,
    found: Foresight,
    steps: usize,
}

impl Plan {
    /// Reads every action that may run. A step whose `if` is false already is passed over.
    pub fn foresee(&self, facts: &Facts, library: &mut dyn Library) -> Result<Foresight> {
        self.refuse_services()?;
        let mut contexts = self.contexts(facts, &[("workspace", WORKSPACE)], &[])?;
        let (depends_on, scripts, secrets, remotes) = Default::default();
        let found = Foresight { plan: self.clone(), facts: facts.clone(), depends_on, scripts, secrets, remotes };
        let mut look = Look { plan: self, facts, library, found, steps: 0 };
        for holder in [&self.workflow.root, &self.job] {
            holder.get("env").into_iter().chain(holder.get("defaults")).try_for_each(|it| look.at(it, &contexts))?;
            look.add_known(holder.get("env"), "env", &contexts.clone(), &mut contexts);
        }
        look.through(&self.steps, &contexts, 0).map(|()| look.found)
    }

    fn refuse_services(&self) -> Result<()> {
        let permissions = self.job.entry("permissions").or(self.workflow.root.get("permissions"));
        let token = permissions.and_then(|it| it.get("id-token")).filter(|it| it.text().is_ok_and(|it| it == "write"));
        let needs = [
            (self.job.get("services"), "a service container"),
            (self.job.get("container"), "a job in a container"),
            (token, "an OIDC token"),
        ];
        let hint = "pick another job with actions.job, or use `crabbox actions hydrate --github-runner`";
        needs.into_iter().find_map(|(node, what)| Some(node?.place.refuse(what).hint(hint))).map_or(Ok(()), Err)
    }
}

impl Look<'_> {
    fn through(&mut self, steps: &[Step], contexts: &Contexts, depth: usize) -> Result<()> {
        steps.iter().try_for_each(|step| {
            self.step(step, contexts.clone(), depth).map_err(|failure| match depth {
                0 => Failure { message: format!("step {:?}: {failure}", step.title), ..failure },
                _ => failure,
            })
        })
    }

    fn step(&mut self, step: &Step, mut contexts: Contexts, depth: usize) -> Result<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(step
                .node
                .place
                .fail(format!("a set-up may have {MOST_STEPS} steps, with those of its actions")));
        }
        self.add_known(step.node.get("env"), "env", &contexts.clone(), &mut contexts);
        if let Some(condition) = step.node.get("if") {
            self.in_text(condition, &expression::as_template(&condition.text()?), &contexts)?;
            if known(&contexts, |scope| scope.holds(Some(condition))) == Some(false) {
                return Ok(());
            }
        }
        let text = |node: Option<&Node>| node.and_then(|node| known(&contexts, |scope| scope.text(node)));
        let uses = match &step.task {
            Task::Uses(uses) => uses,
            Task::Run(script) => {
                let usual = self.plan.default("working-directory").filter(|_| depth == 0);
                let folder = text(step.node.get("working-directory").or(usual)).unwrap_or_default();
                self.found.scripts.push([folder, text(Some(script)).unwrap_or_else(|| step.written())]);
                let shell = step.node.get("shell").or(self.plan.default("shell").filter(|_| depth == 0));
                shell.zip(text(shell)).map(|(node, shell)| shell_words(&shell, &node.place)).transpose()?;
                return self.at(&step.node, &contexts);
            }
        };
        let ours = self.facts.github.get("repository").map_or("", String::as_str);
        let unusual = |name, usual: &[&str]| {
            let is_unusual = |text: String| !usual.iter().any(|usual| usual.eq_ignore_ascii_case(text.trim()));
            step.input(name).filter(|node| text(Some(node)).is_none_or(is_unusual))
        };
        match Builtin::of(uses) {
            Some(Builtin::Checkout) => {
                let other = unusual("repository", &["", ours]).or(unusual("path", &["", ".", "./", WORKSPACE]));
                other.map_or(Ok(()), |node| Err(node.place.refuse("a checkout other than the synced tree")))
            }
            Some(Builtin::Download) => Err(step.node.place.refuse("an artifact of another job")),
            Some(Builtin::Upload) => Ok(()),
            Some(Builtin::Cache { .. }) => self.at(&step.node, &contexts),
            None => {
                let names_files =
                    |name: &str| ["-file", "_file", "dependency-path"].iter().any(|it| name.ends_with(it));
                let given = step.node.pairs_of("with").unwrap_or_default().iter().filter(|(name, _)| names_files(name));
                given.filter_map(|(_, node)| text(Some(node))).for_each(|globs| self.depend_on(&globs));
                self.at(&step.node, &contexts).and_then(|()| self.action(step, uses, contexts, depth))
            }
        }
    }

    fn action(&mut self, step: &Step, uses: &Uses, outer: Contexts, depth: usize) -> Result<()> {
        let (action, mut contexts) = (Action::load(uses, &step.node.place, depth, self.library)?, outer.clone());
        self.found.remotes.extend(uses.remote().cloned());
        if let Uses::Local(folder) = uses {
            // The whole checkout would be too much to depend on.
            self.depend_on(if folder.is_empty() { "action.y*ml" } else { folder });
        }
        let mut inputs = Value::Object([].into());
        for (name, declared) in action.root.pairs_of("inputs")? {
            let node = step.input(name).or(declared.get("default"));
            node.map(|node| self.at(node, &outer)).transpose()?;
            let text = node.map_or(Some(String::new()), |node| known(&outer, |scope| scope.text(node)));
            text.into_iter().for_each(|text| set(&mut inputs, name, Value::String(text)));
        }
        contexts.insert("inputs".into(), inputs);
        if let Runs::Composite(steps) = &action.runs { self.through(steps, &contexts, depth + 1) } else { Ok(()) }
    }

    /// Puts into a context those of a map's values that are known by now.
    fn add_known(&self, map: Option<&Node>, context: &str, seen: &Contexts, into: &mut Contexts) {
        let Value::Object(fields) = into.entry(context.into()).or_insert(object::<&str, &str>([])) else { return };
        for (name, node) in map.and_then(|map| map.pairs().ok()).unwrap_or_default() {
            match known(seen, |scope| scope.text(node)) {
                Some(text) => fields.insert(name.clone(), Value::String(text)),
                None => fields.remove(name),
            };
        }
    }

    /// Checks every expression at or below a node.
    fn at(&mut self, node: &Node, contexts: &Contexts) -> Result<()> {
        node.descendants().into_iter().try_for_each(|node| match &node.shape {
            Shape::Scalar(Value::String(text)) => self.in_text(node, text, contexts),
            _ => Ok(()),
        })
    }

    fn in_text(&mut self, node: &Node, text: &str, contexts: &Contexts) -> Result<()> {
        for (offset, parsed) in expression::expressions(node, text)? {
            for part in expression::parts_of(&parsed) {
                match &part.inner {
                    Expr::Context(path) => self.in_path(&path.parts, &node.place_of(offset), contexts)?,
                    Expr::Call(call) if call.func == Function::HashFiles => {
                        let globs = call.args.iter().filter_map(|glob| known(contexts, |scope| scope.evaluate(glob)));
                        globs.for_each(|glob| self.depend_on(&glob.sema().to_string()));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn in_path(&mut self, parts: &[SpannedExpr], place: &Place, contexts: &Contexts) -> Result<()> {
        let Some(Expr::Identifier(head)) = parts.first().map(|head| &head.inner) else { return Ok(()) };
        let key = parts.get(1).and_then(|key| match &key.inner {
            Expr::Identifier(name) => Some(name.as_str().to_owned()),
            Expr::Index(index) => known(contexts, |scope| scope.evaluate(index)).map(|it| it.sema().to_string()),
            _ => None,
        });
        match head.as_str().to_lowercase().as_str() {
            "needs" => return Err(place.refuse("the result of another job")),
            "secrets" => {
                for name in key.map_or_else(|| self.facts.allowed.keys().cloned().collect(), |name| vec![name]) {
                    self.found.secrets.entry(name.to_uppercase()).or_insert(place.to_string());
                }
            }
            name if !contexts.contains_key(name) => return Err(place.fail(format!("there is no context {name:?}"))),
            _ => {}
        }
        Ok(())
    }

    /// An exclusion is left out, which can only make a needless hydration.
    fn depend_on(&mut self, globs: &str) {
        let globs = crate::runner::globs(globs, WORKSPACE).into_iter().filter(|glob| !glob.starts_with('!'));
        self.found.depends_on.extend(globs);
    }
}

/// None if it is not known yet, or is an error that the step will meet.
fn known<T>(contexts: &Contexts, work: impl FnOnce(&mut Scope) -> Result<T, Problem>) -> Option<T> {
    work(&mut Scope { contexts: contexts.clone(), has_failed: None, hash_files: &mut |_| Err(Problem::Unknown) }).ok()
}
