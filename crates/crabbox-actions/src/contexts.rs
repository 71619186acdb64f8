//! The contexts that are settled before the first step: `github`, `inputs`, `matrix`, `secrets` and their like.

use std::collections::{BTreeMap, HashMap};

use crabbox_wire::{FailureKind, Result};

use crate::Plan;
use crate::expression::{Evaluated, Problem, Scope, Value, object};
use crate::workflow::{Node, Shape};

/// Before `exclude`, after which GitHub allows 256.
const MOST_ENTRIES: usize = 4096;

/// What GitHub would know of the run.
#[derive(Clone, Default)]
pub struct Facts {
    /// Fields of the `github` context, such as `sha`, `ref` and `repository`.
    pub github: BTreeMap<String, String>,
    /// `Linux` or `macOS`.
    pub os: String,
    /// Values for the inputs of `workflow_dispatch`.
    pub inputs: BTreeMap<String, String>,
    /// The user's variables that may go to the box. They stand in for `secrets` and `vars`.
    pub allowed: BTreeMap<String, String>,
    /// Those to mask even if no expression reads them as secrets.
    pub secret: Vec<String>,
}

pub type Contexts = HashMap<String, Value>;
type Entry = HashMap<String, Value>;

impl Plan {
    /// `github` and `runner` are what the box adds to those contexts.
    pub(crate) fn contexts(&self, facts: &Facts, github: &[(&str, &str)], runner: &[(&str, &str)]) -> Result<Contexts> {
        let inputs = self.inputs(facts)?;
        let name = self.workflow.root.text_of("name")?.unwrap_or(self.workflow.path.clone());
        let event_name = if self.workflow.declares("crabbox_id") { "workflow_dispatch" } else { "push" };
        let token = facts.allowed.get("GITHUB_TOKEN").map_or("", String::as_str);
        let fixed = [("workflow", &*name), ("job", &self.job_id), ("event_name", event_name), ("token", token)];
        let given = facts.github.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut github = object(given.chain(fixed).chain(github.iter().copied()));
        set(&mut github, "event", event(facts, &inputs));

        let numbers = [("job-index", 0.0), ("job-total", 1.0), ("max-parallel", 1.0)];
        let named = [
            ("github", github),
            ("runner", object([("os", &*facts.os), ("environment", "self-hosted")].iter().chain(runner).copied())),
            ("inputs", Value::Object(inputs)),
            ("secrets", object(&facts.allowed)),
            ("vars", object(&facts.allowed)),
            ("strategy", Value::Object(numbers.map(|(name, it)| (name.into(), Value::Number(it))).into())),
        ];
        let empty = ["env", "job", "matrix", "needs", "steps"].map(|name| (name, Value::Object(Entry::new())));
        let mut contexts: Contexts = named.into_iter().chain(empty).map(|(name, it)| (name.into(), it)).collect();
        let mut no_files = |_| Err(Problem::Invalid("hashFiles works only in a step".into()));
        let mut scope = Scope { contexts: contexts.clone(), has_failed: Some(false), hash_files: &mut no_files };
        contexts.insert("matrix".into(), Value::Object(self.matrix_entry(&mut scope)?));
        Ok(contexts)
    }

    fn inputs(&self, facts: &Facts) -> Result<Entry> {
        let read = |(name, declared): &(String, Node)| {
            let given = facts.inputs.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, it)| it.clone());
            let text = given.or(declared.text_of("default")?).unwrap_or_default();
            let value = match declared.text_of("type")?.as_deref() {
                Some("boolean") => Value::Boolean(text.eq_ignore_ascii_case("true")),
                _ => Value::String(text),
            };
            Ok((name.clone(), value))
        };
        self.workflow.inputs().iter().map(read).collect()
    }

    /// The first entry that agrees with `actions.matrix`, or else the first, with those values put in.
    fn matrix_entry(&self, scope: &mut Scope) -> Result<Entry> {
        let Some(node) = self.job.at(&["strategy", "matrix"]) else {
            let unused = FailureKind::Usage.because(format!("actions.matrix is set, and job {} has none", self.job_id));
            return if self.matrix.is_empty() { Ok(Entry::new()) } else { Err(unused.hint("remove that setting")) };
        };
        let entries = match entries(node, scope) {
            Ok(entries) => entries,
            // It comes from another job, which does not run here.
            Err(_) if node.to_string().contains("needs.") && !self.matrix.is_empty() => Vec::new(),
            Err(problem) => return Err(problem.into_failure(node).hint("give its values in actions.matrix")),
        };
        let is_known = |name: &String| entries.is_empty() || entries.iter().any(|entry| entry.contains_key(name));
        if let Some((name, _)) = self.matrix.iter().find(|(name, _)| !is_known(name)) {
            return Err(node.place.fail(format!("actions.matrix sets {name:?}, which this matrix does not have")));
        }
        let has = |entry: &Entry, (name, text): &(String, String)| {
            entry.get(name).is_some_and(|value| value.sema().to_string() == *text)
        };
        let agreeing = entries.iter().find(|entry| self.matrix.iter().all(|wanted| has(entry, wanted)));
        let mut entry = agreeing.or(entries.first()).cloned().unwrap_or_default();
        let changes: Vec<_> = self.matrix.iter().filter(|wanted| !has(&entry, wanted)).cloned().collect();
        entry.extend(changes.into_iter().map(|(name, text)| match text.parse() {
            Ok(switch) => (name, Value::Boolean(switch)),
            Err(_) => (name, Value::String(text)),
        }));
        Ok(entry)
    }
}

pub fn set(holder: &mut Value, name: &str, value: Value) {
    if let Value::Object(fields) = holder {
        fields.insert(name.into(), value);
    }
}

/// The parts of a push's payload that a checkout knows.
fn event(facts: &Facts, inputs: &Entry) -> Value {
    let fact = |name| facts.github.get(name).map_or("", String::as_str);
    let (owner, name) = fact("repository").split_once('/').unwrap_or_default();
    let mut repository = object([("name", name), ("full_name", fact("repository"))]);
    set(&mut repository, "owner", object([("login", owner)]));
    let mut event = object([("ref", fact("ref")), ("after", fact("sha"))]);
    set(&mut event, "repository", repository);
    set(&mut event, "inputs", object(inputs.iter().map(|(name, value)| (name, value.sema().to_string()))));
    event
}

/// In the order in which GitHub starts them.
fn entries(node: &Node, scope: &mut Scope) -> Evaluated<Vec<Entry>> {
    let bad = |what: &str| Problem::Invalid(what.into());
    let Value::Object(mut matrix) = scope.value(node)? else { return Err(bad("a matrix must be a map")) };
    let mut rows = |key| match matrix.remove(key) {
        Some(Value::Array(rows)) => {
            rows.into_iter().filter_map(|row| if let Value::Object(row) = row { Some(row) } else { None }).collect()
        }
        _ => Vec::new(),
    };
    let (include, exclude): (Vec<Entry>, Vec<Entry>) = (rows("include"), rows("exclude"));
    let written = if let Shape::Map(pairs) = &node.shape { &pairs[..] } else { &[] };
    let mut axes = Vec::from_iter(&matrix);
    axes.sort_by_key(|(name, _)| (written.iter().position(|(key, _)| key == *name), *name));

    let mut entries = Vec::from_iter((!axes.is_empty()).then(Entry::new));
    for (name, values) in axes {
        let Value::Array(values) = values else { return Err(bad("each key of a matrix needs a list")) };
        if entries.len() * values.len() > MOST_ENTRIES {
            return Err(Problem::Invalid(format!("a matrix may have {MOST_ENTRIES} entries")));
        }
        let with =
            |entry: &Entry, value: &Value| entry.clone().into_iter().chain([(name.clone(), value.clone())]).collect();
        entries = entries.iter().flat_map(|entry| values.iter().map(|value| with(entry, value))).collect();
    }
    entries.retain(|entry| !exclude.iter().any(|row| covers(entry, row)));
    let originals = entries.len();
    for row in include {
        let on_axes: Entry = row.clone().into_iter().filter(|(name, _)| matrix.contains_key(name)).collect();
        let extended = entries[..originals].iter_mut().filter(|entry| covers(entry, &on_axes));
        if extended.map(|entry| entry.extend(row.clone())).count() == 0 {
            entries.push(row);
        }
    }
    Ok(entries)
}

fn covers(entry: &Entry, row: &Entry) -> bool {
    row.iter().all(|(name, wanted)| match (entry.get(name), wanted) {
        (Some(Value::Object(inner)), Value::Object(wanted)) => covers(inner, wanted),
        (found, _) => found.is_some_and(|found| found == wanted || found.sema() == wanted.sema()),
    })
}
