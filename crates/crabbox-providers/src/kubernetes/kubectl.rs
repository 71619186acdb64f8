//! One namespace of one cluster, through `kubectl`, so that every way of signing in works as it does for the user.

use std::collections::BTreeMap;

use crabbox_config::keys;
use crabbox_wire::{Failure, FailureKind, Result};
use serde_json::Value;

use crate::tool::{self, Call};
use crate::{Context, Lease, labels};

pub struct Kubectl<'a> {
    pub context: Context<'a>,
    /// The values of `--context` and `--namespace`.
    pub place: BTreeMap<String, String>,
}

impl<'a> Kubectl<'a> {
    /// With the context and the namespace that are current, so that a lease stays reachable when the user moves on.
    pub fn configured(context: Context<'a>) -> Result<Self> {
        tool::find(context, "kubectl")?;
        let written = [("context", &keys::KUBERNETES_CONTEXT), ("namespace", &keys::KUBERNETES_NAMESPACE)];
        let place = written.into_iter().filter_map(|(name, key)| Some((name.into(), context.config.get(key)?)));
        let mut kubectl = Self { context, place: place.collect() };
        // Inside a cluster there is no current context, and kubectl uses the pod's account.
        let shown = Call::of(kubectl.words(&["config", "view", "--minify", "--output=json"])).answer(context)?.stdout;
        let current = serde_json::from_str::<Value>(&shown).unwrap_or_default()["contexts"][0].clone();
        if let Some(name) = current["name"].as_str() {
            let namespace = current["context"]["namespace"].as_str().unwrap_or("default");
            kubectl.place.entry("context".into()).or_insert_with(|| name.into());
            kubectl.place.entry("namespace".into()).or_insert_with(|| namespace.into());
        }
        Ok(kubectl)
    }

    pub fn of(context: Context<'a>, lease: &Lease) -> Self {
        let mut place = lease.machine.details.clone();
        place.retain(|name, _| name == "context" || name == "namespace");
        Self { context, place }
    }

    pub fn words(&self, arguments: &[&str]) -> Vec<String> {
        let place = self.place.iter().map(|(name, value)| format!("--{name}={value}"));
        ["kubectl".into()].into_iter().chain(place).chain(arguments.iter().map(|&word| word.into())).collect()
    }

    pub fn run(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        // A relative KUBECONFIG would not reach the pipe, so it is not honoured here either.
        Call { input, ..Call::of(self.words(arguments)) }.stdout(self.context, failure)
    }

    /// kubectl asks for one page after another by itself.
    pub fn list(&self, kinds: &str, selector: &str) -> Result<Vec<Value>> {
        let printed = self.run(&["get", kinds, selector, "--output=json"], &[])?;
        match serde_json::from_str::<Value>(&printed).ok().and_then(|mut list| list.get_mut("items").map(Value::take)) {
            Some(Value::Array(items)) => Ok(items),
            _ => Err(FailureKind::Other.because(format!("kubectl printed no list of {kinds}"))),
        }
    }

    /// Oldest first. An account that may not read events gets none.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let mut events =
            self.list("events", &format!("--field-selector=involvedObject.name={name}")).unwrap_or_default();
        events.sort_by_key(|event| event["metadata"]["creationTimestamp"].to_string());
        events
    }
}

/// Selects what carries our labels, for one lease or for all.
pub fn ours(lease: Option<&Lease>) -> String {
    format!("--selector={}", labels::selector(lease.map(|lease| &*lease.id)))
}

fn failure(why: String) -> Failure {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| why.contains(phrase));
    let message = format!("kubectl: {}", why.trim_start_matches("error: "));
    if mentions(&[
        "(Unauthorized)",
        "must be logged in",
        "(Forbidden)",
        "getting credentials",
        "context was not found",
        "does not exist",
    ]) {
        FailureKind::Credentials
            .because(message)
            .hint("check kubernetes.context and kubernetes.namespace, and your rights there")
    } else if mentions(&["is invalid", "(BadRequest)", "(NotFound)"]) {
        FailureKind::Usage.because(message).hint("check the settings under `kubernetes`")
    } else {
        Failure::of_link(message).hint("check that `kubectl get pods` works")
    }
}
