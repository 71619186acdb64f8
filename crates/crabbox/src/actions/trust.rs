//! On the user's own hosts, a repository's steps run by themselves only once the user has approved them.

use std::path::PathBuf;

use crabbox_config::entries::{Map, job};
use crabbox_source::Location;
use crabbox_tree::{Digest, remove_all, sys};
use crabbox_wire::{FailureKind, Result};

use super::library::Library;
use super::{Recipe, adopt_job};
use crate::app::App;
use crate::output;

pub fn check(app: &App, recipe: &Recipe, is_on_github: bool, library: &mut Library) -> Result<()> {
    // What GitHub runs is not the checkout's to say, and `hydrate.githubRunner` needs approval itself.
    if is_on_github || record(app, &lines(recipe, library)?)?.exists() {
        return Ok(());
    }
    let steps = String::from_iter(recipe.plan()?.titles().map(|title| format!("\n  {title}")));
    Err(FailureKind::Usage
        .because(format!("{} needs your approval to run these steps on your own host:{steps}", recipe.path))
        .hint("read them, then run `crabbox trust`; `--no-hydrate` runs without them"))
}

/// Approves the steps of the config and of its jobs, or takes that back. Returns what they are.
pub fn trust(app: &App, revokes: bool) -> Result<Vec<String>> {
    let Some(root) = &app.root else { return Ok(Vec::new()) };
    let mut configs = vec![app.config.clone()];
    for (name, job) in app.config.entries(Map::Jobs).filter(|(_, job)| job.get(&job::HYDRATE_ACTIONS)) {
        adopt_job(configs.push_mut(app.config.clone()), name, job)?;
    }
    let (mut library, mut all) = (Library::new(app, false)?, Vec::new());
    for config in configs {
        match Recipe::read(root, &config).and_then(|it| it.map(|recipe| lines(&recipe, &mut library)).transpose()) {
            Ok(Some(lines)) if !all.contains(&lines) => all.push(lines),
            Ok(_) => {}
            Err(failure) => {
                let hint = failure.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
                output::warn(format_args!("a workflow's steps are left out: {failure}{hint}"));
            }
        }
    }
    for lines in &all {
        let record = record(app, lines)?;
        if revokes { remove_all(&record) } else { sys::write_private(&record, lines.join("\n").as_bytes()) }?;
    }
    Ok(all.concat())
}

fn lines(recipe: &Recipe, library: &mut Library) -> Result<Vec<String>> {
    let plan = recipe.plan()?;
    let mut lines = vec![format!("job {:?} of {:?}", plan.job(), recipe.path)];
    lines.extend(recipe.fields.iter().map(|(name, value)| format!("field {name:?}: {value:?}")));
    lines.extend(recipe.reference.iter().map(|reference| format!("ref {reference:?}")));
    plan.describe(library).map(|steps| [lines, steps].concat())
}

/// It covers all the repository's worktrees.
fn record(app: &App, lines: &[String]) -> Result<PathBuf> {
    let identity = Location::at(app.root()?).map_or(app.root()?.into(), |found| found.common_dir);
    let subject = [identity.as_os_str().as_encoded_bytes(), b"\0", lines.join("\n").as_bytes()].concat();
    Ok(app.around.places.state.join("trust").join(Digest::of(&subject).to_string()))
}
