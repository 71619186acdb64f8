//! `--fresh-pr`: a pull request in a checkout of its own, which is then synced like any other.

mod checkout;
mod name;
mod patch;
mod remote;

use std::path::{Path, PathBuf};

use crabbox_config::keys;
use crabbox_wire::{FailureKind, Result};

use self::checkout::PrivateCheckout;
use self::name::PullName;
use self::remote::Remote;
use crate::app::App;
use crate::args::{RunArgs, conflict};
use crate::git::Git;

#[derive(clap::Args)]
pub struct FreshPrFlags {
    /// Run on a pull request and leave this checkout alone: `owner/repo#123`, its URL, or `123` for origin's
    #[arg(long, value_name = "PR", help_heading = "Sync")]
    #[arg(conflicts_with_all = ["no_sync", "sync_only", "full_resync", "pull"])]
    fresh_pr: Option<PullName>,
    /// Add your uncommitted changes to the pull request, untracked files included
    #[arg(long, help_heading = "Sync", requires = "fresh_pr")]
    apply_local_patch: bool,
}

impl FreshPrFlags {
    pub fn is_given(&self) -> bool {
        self.fresh_pr.is_some()
    }

    pub fn is_patched(&self) -> bool {
        self.apply_local_patch
    }
}

/// The app as it applies to what is to be synced. Its config stays the user's, so a pull request changes no setting.
pub fn apply(mut app: App, args: &RunArgs) -> Result<App> {
    let flags = &args.fresh_pr;
    let Some(name) = &flags.fresh_pr else { return Ok(app) };
    refuse_conflicts(&app)?;
    if flags.apply_local_patch {
        app.root()?;
    }
    let own = Git::of_user(&app);
    let remote = Remote::find(name, &own, app.root.as_deref())?;
    let pull = remote.look_up(name.number, app.config.get(&keys::SYNC_BASE_REF).as_deref())?;

    let checkout = PrivateCheckout::claim(&app, &remote, &pull, app.is_quiet(args)?)?;
    let tree = match flags.apply_local_patch {
        true => patch::patched_tree(&app, &own, &checkout.git, &pull)?,
        false => pull.head.clone(),
    };
    checkout.switch_to(&tree)?;

    let is_same_project = remote.local_clone.is_some() || flags.apply_local_patch;
    let below = app.root.as_ref().filter(|_| is_same_project).and_then(|root| app.around.here.strip_prefix(root).ok());
    app.around.here = matching_folder(&checkout.root, below.unwrap_or(Path::new("")), pull.number)?;
    pin_key_path(&mut app)?;
    app.root = Some(checkout.keep_until_exit());
    Ok(app)
}

fn refuse_conflicts(app: &App) -> Result<()> {
    let setting = if app.config.get(&keys::SYNC_SOURCE) == keys::Source::Directory {
        "sync.source: directory"
    } else if app.config.get(&keys::SYNC_GIT_SEED_SOURCE) == keys::SeedSource::Local {
        "sync.gitSeedSource: local"
    } else {
        return Ok(());
    };
    Err(conflict("--fresh-pr", setting))
}

fn matching_folder(root: &Path, below: &Path, number: u32) -> Result<PathBuf> {
    let folder = root.join(below);
    if folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder) {
        return Ok(folder);
    }
    Err(FailureKind::Usage
        .because(format!("pull request {number} has no folder {}", below.display()))
        .hint("change to one that it has, such as the root"))
}

/// A relative `ssh.key` names a file of the user's, and must not come to name one in the pull request.
fn pin_key_path(app: &mut App) -> Result<()> {
    let key = &keys::SSH_KEY;
    let (Some(written), Some(origin)) = (app.config.get(key), app.config.origin(key).cloned()) else { return Ok(()) };
    let path = app.around.places.resolve(&written, app.context().root);
    app.config.set(key, &path.to_string_lossy(), origin.layer, &origin.place)
}
