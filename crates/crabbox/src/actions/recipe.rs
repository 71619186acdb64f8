//! The workflow and the settings that say how to hydrate.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crabbox_actions::{Choice, Plan, Workflow};
use crabbox_client::SetupInputs;
use crabbox_config::entries::job;
use crabbox_config::{Config, Field, Key, Layer, keys};
use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result};

use super::library::read_local;
use crate::app::{App, workspace_key};
use crate::args::conflict;
use crate::output;

pub const WORKFLOWS: &str = ".github/workflows";
const MEMO_HEADER: &str = "crabbox set-up inputs 1";

/// A flag of `actions hydrate`, and its key at the top of the config and in a job.
type Setting<T> = (&'static str, &'static Key<T>, &'static Key<T>);

static TEXTS: [Setting<Option<String>>; 5] = [
    ("repo", &keys::ACTIONS_REPO, &job::ACTIONS_REPO),
    ("workflow", &keys::ACTIONS_WORKFLOW, &job::ACTIONS_WORKFLOW),
    ("job", &keys::ACTIONS_JOB, &job::ACTIONS_JOB),
    ("until", &keys::ACTIONS_UNTIL, &job::ACTIONS_UNTIL),
    ("ref", &keys::ACTIONS_REF, &job::ACTIONS_REF),
];
static PAIRS: [Setting<Vec<Field>>; 2] =
    [("matrix", &keys::ACTIONS_MATRIX, &job::ACTIONS_MATRIX), ("field", &keys::ACTIONS_FIELDS, &job::ACTIONS_FIELDS)];

#[derive(Clone)]
pub struct Recipe {
    /// From the checkout's root.
    pub path: String,
    text: String,
    pub choice: Choice,
    pub fields: BTreeMap<String, String>,
    pub reference: Option<String>,
}

impl Recipe {
    /// None without `actions.workflow`.
    pub fn read(root: &Path, config: &Config) -> Result<Option<Self>> {
        let Some(name) = config.get(&keys::ACTIONS_WORKFLOW) else { return Ok(None) };
        let origin = config.origin(&keys::ACTIONS_WORKFLOW).expect("it has no default");
        if config.get(&keys::SYNC_SOURCE) == keys::Source::Directory {
            return Err(conflict("actions.workflow", "sync.source: directory"));
        }
        let path = Self::path_of(&name);
        let text = read_local(root, &path)?.ok_or_else(|| {
            let missing = FailureKind::Usage.because(format!("{origin}: there is no workflow {}", path.escape_debug()));
            missing.hint(format!("name a file in {WORKFLOWS}, or give its path from the checkout's root"))
        })?;
        let pairs = |key| config.get::<Vec<Field>>(key).into_iter().map(|Field(name, value)| (name, value));
        let (job, until) = (config.get(&keys::ACTIONS_JOB), config.get(&keys::ACTIONS_UNTIL));
        let choice = Choice { job, until, matrix: pairs(&keys::ACTIONS_MATRIX).collect() };
        let (fields, reference) = (pairs(&keys::ACTIONS_FIELDS).collect(), config.get(&keys::ACTIONS_REF));
        Ok(Some(Self { path, text, choice, fields, reference }))
    }

    pub fn path_of(name: &str) -> String {
        if name.contains('/') { name.trim_start_matches("./").into() } else { format!("{WORKFLOWS}/{name}") }
    }

    pub fn workflow(&self) -> Result<Workflow> {
        Workflow::parse(&self.path, &self.text)
    }

    pub fn plan(&self) -> Result<Plan> {
        self.workflow()?.plan(&self.choice)
    }

    /// The user's fields on top of `ours`, less those that the workflow does not declare.
    pub fn inputs(&self, ours: &[(&str, String)]) -> Result<BTreeMap<String, String>> {
        let workflow = self.workflow()?;
        for name in self.fields.keys().filter(|name| !workflow.declares(name)) {
            output::warn(format_args!("{} declares no input {name:?}, so that field is dropped", self.path));
        }
        let all = ours.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).chain(self.fields.clone());
        Ok(all.filter(|(name, _)| workflow.declares(name)).collect())
    }

    /// The globs that [`Self::remember`] wrote down, which spares a warm run the reading of the workflow's actions.
    /// If they are missing or out of date, the key is one that no workspace has.
    pub fn recall(&self, app: &App) -> Result<SetupInputs> {
        let text = std::fs::read_to_string(self.memo(app)?).unwrap_or_default();
        let globs = text.strip_prefix(MEMO_HEADER).unwrap_or_default().trim_start().lines();
        Ok(self.with_globs(globs.map(str::to_owned).collect()))
    }

    pub fn remember(&self, app: &App, globs: Vec<String>) -> Result<SetupInputs> {
        sys::write_private(&self.memo(app)?, format!("{MEMO_HEADER}\n{}\n", globs.join("\n")).as_bytes())?;
        Ok(self.with_globs(globs))
    }

    fn with_globs(&self, globs: Vec<String>) -> SetupInputs {
        SetupInputs {
            settings: Digest::of([self.settings(), self.text.clone(), globs.join("\n")].concat().as_bytes()),
            globs,
        }
    }

    fn settings(&self) -> String {
        let Choice { job, until, matrix } = &self.choice;
        serde_json::json!([self.path, job, until, matrix, self.fields, self.reference]).to_string()
    }

    fn memo(&self, app: &App) -> Result<PathBuf> {
        let name = [workspace_key(&app.client()?, app.root()?), Digest::of(self.settings().as_bytes()).short()];
        Ok(app.around.places.state.join("hydration").join(name.join("-")))
    }
}

/// A job's own `actions` settings, as the flags of `actions hydrate` that say the same.
pub fn job_words(job: &Config) -> Vec<(&'static str, String)> {
    let mut words = Vec::from_iter(TEXTS.iter().filter_map(|(flag, _, key)| Some((*flag, job.get(key)?))));
    for (flag, _, key) in PAIRS {
        words.extend(job.get(key).into_iter().map(|Field(name, value)| (flag, format!("{name}={value}"))));
    }
    words
}

pub fn adopt_job(config: &mut Config, name: &str, job: &Config) -> Result<()> {
    adopt(config, &job_words(job), |flag| format!("jobs.{name}.actions.{flag}"))
}

/// Puts flags on top of the config. Its `until` and `matrix` do not carry over to another job, nor its job to another
/// workflow.
pub fn adopt(config: &mut Config, flags: &[(&str, String)], place: impl Fn(&str) -> String) -> Result<()> {
    let given = |name: &'static str| flags.iter().filter(move |(flag, _)| *flag == name).map(|(_, it)| it.clone());
    let differs = |new: Option<String>, old: Option<String>| new.zip(old).is_some_and(|(new, old)| new != old);
    let path = |name: Option<String>| name.as_deref().map(Recipe::path_of);
    let is_other_workflow = differs(path(given("workflow").next()), path(config.get(&keys::ACTIONS_WORKFLOW)));
    if is_other_workflow {
        config.forget("actions.job");
    }
    if is_other_workflow || differs(given("job").next(), config.get(&keys::ACTIONS_JOB)) {
        config.forget("actions.until");
        config.forget("actions.matrix");
    }
    for (flag, key, _) in TEXTS {
        given(flag).try_for_each(|text| config.set(key, &text, Layer::Flag, &place(flag)))?;
    }
    for (flag, key, _) in PAIRS.into_iter().filter(|(flag, ..)| given(flag).next().is_some()) {
        let pairs = config.items(key).iter().map(|item| item.text.clone()).chain(given(flag));
        let by_name = BTreeMap::from_iter(pairs.map(|pair| (pair.split('=').next().map(str::to_owned), pair)));
        let list = serde_json::Value::from_iter(by_name.into_values());
        config.set(key, &list.to_string(), Layer::Flag, &place(flag))?;
    }
    Ok(())
}
