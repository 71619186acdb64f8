//! Whose a lease is: the repository that may use it, and the request that `--lease-id` may repeat.

use std::fs::File;

use crabbox_providers::names;
use crabbox_source::Location;
use crabbox_tree::Digest;
use crabbox_wire::{FailureKind, Result};

use super::Held;
use crate::app::App;
use crate::args::LeaseFlags;
use crate::providers;

/// The settings that describe a lease on any provider, or the start of their names.
const REQUESTED: [&str; 8] =
    ["profile", "class", "serverType", "architecture", "os", "workRoot", "lease.", "capacity."];

impl Held {
    /// A box that was made for one repository serves all its worktrees, and another only if that takes it over.
    pub fn claim(&mut self, takes_over: bool) -> Result<()> {
        let root = self.app.context().root.to_string_lossy().into_owned();
        let is_unclaimed = self.lease.repository.is_empty();
        if !takes_over && (!self.is_made() || (root == self.lease.repo_root && !is_unclaimed)) {
            return Ok(());
        }
        match self.repository() {
            repository if takes_over || is_unclaimed => {
                (self.lease.repo_root, self.lease.repository) = (root, repository);
                self.app.store().save(&self.lease)
            }
            repository if repository.is_empty() || repository == self.lease.repository => Ok(()),
            _ => Err(FailureKind::Usage
                .because(format!("lease {} is claimed by {}", self.lease.id, self.lease.repo_root))
                .hint("pass `--reclaim` to take it over")),
        }
    }

    /// What all worktrees of the user's checkout share. Empty outside a checkout.
    pub(super) fn repository(&self) -> String {
        let shared = Location::find(&self.app.around.here).ok().map(|found| found.common_dir);
        shared.or_else(|| self.app.root.clone()).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The lease with this very id: a new one, or the one that the same request made before. Until the file is closed,
    /// other requests for the id wait.
    pub fn with_id(mut app: App, id: &str, flags: &LeaseFlags) -> Result<(Self, File)> {
        flags.apply(&mut app.config)?;
        flags.check(providers::select(&app.config)?)?;
        let usage = |message: String| FailureKind::Usage.because(message);
        if !names::is_minted(id) {
            return Err(usage(format!("--lease-id must be cbx_ and 12 lowercase hex digits, not {id:?}")));
        }
        let mut held = Self::acquire_as(app, id, flags.slug.as_deref())?;
        if held.lease.id != id {
            let named = format!("--lease-id is not for provider {}, which names its own leases", held.provider.name());
            return Err(usage(named).hint("leave it out: repeating `warmup` gives the same lease there"));
        }
        let (turn, request) = (held.app.store().take_turn(id)?, held.request(flags.slug.as_deref()));
        let conflict = |why| {
            FailureKind::NotFound.because(format!("lease_id_conflict: {id} {why}")).hint("choose another --lease-id")
        };
        match held.app.store().get(id)? {
            Some(earlier) if earlier.request != request => return Err(conflict("was leased with other settings")),
            Some(earlier) => {
                held = Self::of(held.app, earlier)?.alive()?;
                held.claim(flags.reclaim)?;
            }
            None if Self::strays(&held.app)?.iter().any(|stray| stray.lease.id == id) => {
                return Err(conflict("was leased by another client"));
            }
            None => (held.is_new, held.is_recorded, held.lease.request) = (true, false, request),
        }
        Ok((held, turn))
    }

    fn request(&self, slug: Option<&str>) -> String {
        let section = format!("{}.", self.provider.name().replace('-', ""));
        let is_requested = |name: &str| {
            REQUESTED.iter().any(|start| name.starts_with(start)) || name.to_ascii_lowercase().starts_with(&section)
        };
        let settings = self.app.config.describe().filter(|(name, value, _)| is_requested(name) && !value.is_null());
        let settings = Vec::from_iter(settings.map(|(name, value, _)| (name, value)));
        let request = serde_json::json!([self.provider.name(), slug.map(names::normalize), settings]);
        Digest::of(request.to_string().as_bytes()).short()
    }
}
