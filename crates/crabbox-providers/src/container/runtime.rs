//! The commands that Docker and Podman share.

use std::collections::BTreeMap;

use crabbox_config::keys;
use crabbox_wire::{Cause, FailureKind, Result};
use serde::Deserialize;

use crate::tool::{self, Call};
use crate::{Context, Lease, labels};

/// Its name among a machine's details.
pub const RUNTIME: &str = "runtime";

pub struct Runtime<'a> {
    pub context: Context<'a>,
    pub program: String,
}

/// What `inspect` says.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    pub id: String,
    pub name: String,
    pub state: State,
    pub config: Settings,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct State {
    pub status: String,
    pub exit_code: i64,
    #[serde(rename = "OOMKilled")]
    pub was_out_of_memory: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Settings {
    pub user: String,
    pub labels: Option<BTreeMap<String, String>>,
}

impl Container {
    pub fn has_ended(&self) -> bool {
        ["exited", "stopped", "dead", "removing"].contains(&&*self.state.status)
    }
}

impl<'a> Runtime<'a> {
    pub fn configured(context: Context<'a>) -> Result<Self> {
        let program = match context.config.get(&keys::CONTAINER_RUNTIME) {
            Some(path) if path.contains('/') => tool::find(context, &path)?.to_string_lossy().into_owned(),
            Some(name) => tool::find(context, &name).map(|_| name)?,
            None => {
                let installed = ["docker", "podman"].into_iter().find(|name| tool::find(context, name).is_ok());
                let missing = FailureKind::Credentials.because("provider local-container needs docker or podman");
                installed.ok_or_else(|| missing.hint("install one, or name it with --local-container-runtime"))?.into()
            }
        };
        Ok(Self { context, program })
    }

    pub fn of(context: Context<'a>, lease: &Lease) -> Self {
        Self { context, program: lease.detail(RUNTIME).into() }
    }

    pub fn call(&self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Call<'static> {
        Call::of([self.program.clone()].into_iter().chain(arguments.into_iter().map(Into::into)))
    }

    /// The ids of the containers that carry our labels, for one lease or for all.
    pub fn ours(&self, lease: Option<&Lease>) -> Result<Vec<String>> {
        let wanted = labels::ours(lease.map(|lease| &*lease.id));
        let filters = wanted.map(|(name, value)| format!("--filter=label={name}={value}"));
        let call = self.call(["ps", "--all", "--quiet"].map(String::from).into_iter().chain(filters));
        let list = || {
            call.stdout(self.context, |why| {
                let failure = FailureKind::Credentials.because(format!("{} does not answer: {why}", self.program));
                failure.caused_by(Cause::Link).hint("start it, or choose another with --local-container-runtime")
            })
        };
        // Podman can stumble over a container that goes while it lists them.
        Ok(list().or_else(|_| list())?.split_whitespace().map(String::from).collect())
    }

    /// Those that have gone meanwhile are left out.
    pub fn inspect(&self, ids: &[impl AsRef<str>]) -> Result<Vec<Container>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let call = self.call(["container", "inspect"].into_iter().chain(ids.iter().map(AsRef::as_ref)));
        match call.answer(self.context)? {
            tool::Answer { stdout, complaint: Some(_) } => Ok(serde_json::from_str(&stdout).unwrap_or_default()),
            tool::Answer { stdout, .. } => serde_json::from_str(&stdout).map_err(|error| {
                FailureKind::Other.because(format!("cannot read what `{} inspect` printed: {error}", self.program))
            }),
        }
    }

    pub fn remove(&self, ids: &[String]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let call = self.call(["rm", "--force", "--volumes"].into_iter().chain(ids.iter().map(String::as_str)));
        let fail = |why| FailureKind::Remote.because(format!("{} cannot remove the container: {why}", self.program));
        call.stdout(self.context, fail).map(drop)
    }
}
