//! What GitHub would know of a run, from the checkout and the user's variables.

use std::collections::BTreeMap;

use crabbox_actions::{Facts, Foresight};
use crabbox_wire::{FailureKind, Result};

use super::{Allowed, Recipe, github, runner};
use crate::git::Git;
use crate::lease::Held;
use crate::output;
use crate::run::{is_allowed, is_secret_name};

/// Masking a shorter value wherever it occurs would shred the output, and only its name suggests that it is secret.
const SHORTEST_SECRET: usize = 4;

pub fn gather(held: &Held, recipe: &Recipe, allowed: &Allowed) -> Result<Facts> {
    let (app, git) = (&held.app, Git::of_user(&held.app));
    let sha = git.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).unwrap_or_else(|_| "0".repeat(40));
    let reference = recipe.reference.clone().or_else(|| git.branch()).unwrap_or_else(|| "HEAD".into());
    let reference = if reference.starts_with("refs/") { reference } else { format!("refs/heads/{reference}") };
    let folder = app.root()?.file_name().unwrap_or_default().to_string_lossy();
    let repository = github::repository(app).unwrap_or_else(|_| format!("local/{folder}"));
    let (api, actor) = (github::api_url(app), app.around.variable("USER").unwrap_or("crabbox".as_ref()));
    let github = [
        ("sha", sha),
        ("ref_name", reference.splitn(3, '/').last().unwrap_or_default().into()),
        ("ref_type", if reference.starts_with("refs/tags/") { "tag" } else { "branch" }.into()),
        ("ref", reference),
        ("head_ref", String::new()),
        ("base_ref", String::new()),
        ("repository_owner", repository.split('/').next().unwrap_or_default().into()),
        ("repository", repository),
        ("server_url", github::server_url(app)),
        ("graphql_url", format!("{}/graphql", api.trim_end_matches("/v3"))),
        ("api_url", api),
        ("actor", actor.to_string_lossy().into()),
        ("run_id", jiff::Timestamp::now().as_millisecond().to_string()),
        ("run_number", "1".into()),
        ("run_attempt", "1".into()),
    ];
    let texts =
        allowed.variables.iter().filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.into())));
    let allowed: BTreeMap<String, String> = texts.collect();
    let secret = allowed.iter().filter(|(name, value)| is_secret_name(name.as_ref()) && value.len() >= SHORTEST_SECRET);
    Ok(Facts {
        github: github.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        os: if cfg!(target_os = "macos") && held.is_local() { "macOS" } else { "Linux" }.into(),
        inputs: recipe.inputs(&runner::contract_inputs(&held.lease, recipe, 0))?,
        secret: secret.map(|(name, _)| name.clone()).collect(),
        allowed,
    })
}

/// One that is allowed and not set is empty, as on GitHub.
pub fn check_secrets(foresight: &Foresight, allowed: &Allowed) -> Result<()> {
    let is_set = |name: &str| foresight.facts.allowed.keys().any(|ours| ours.eq_ignore_ascii_case(name));
    let missing = foresight.secrets.iter().filter(|(name, _)| !is_set(name));
    let (empty, refused): (Vec<_>, Vec<_>) =
        missing.partition(|(name, _)| is_allowed(name.as_ref(), &allowed.patterns));
    if refused.is_empty() {
        empty.iter().for_each(|(name, place)| output::warn(format_args!("{place}: {name} is not set, so it is empty")));
        return Ok(());
    }
    let lines =
        refused.iter().map(|(name, place)| format!("{place}: the secret {} is not allowed", name.escape_debug()));
    let names = Vec::from_iter(refused.iter().map(|(name, _)| name.as_str())).join(",");
    let flag = output::quoted(&["--allow-env", &names]);
    let hint = format!("set it here and pass `{flag}`, or use `crabbox actions hydrate --github-runner`");
    Err(FailureKind::Usage.because(Vec::from_iter(lines).join("\n")).hint(hint))
}
