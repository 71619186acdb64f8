//! This machine as a box: commands run in a private copy of the checkout.

use std::ffi::OsString;

use crabbox_config::{Config, Layer, keys};
use crabbox_wire::{FailureKind, Result};

use crate::{Address, Context, Lease, Pipe, Provider, WORK_ROOT, names};

pub struct Local;

impl Provider for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let (slug, work_root) = (names::slug(id, slug)?, work_root(context).to_string_lossy().into_owned());
        let address = Address { host: "localhost".into(), ..Address::default() };
        Ok(Lease::new(context, self.name(), id.into(), slug, work_root, address))
    }

    fn recall(&self, lease: &Lease, config: &mut Config) -> Result<()> {
        config.set(&keys::WORK_ROOT, &lease.work_root, Layer::Lease, &lease.id)
    }

    fn pipe(&self, context: Context, _: &Lease) -> Result<Pipe> {
        let work_root = work_root(context);
        // The default lies under a built-in exclude, so it is safe even in a checkout of the home directory.
        if work_root.starts_with(context.root) && !work_root.ends_with(WORK_ROOT) && context.root.join(".git").exists()
        {
            let message =
                format!("workRoot {} lies inside the checkout, which would be copied into itself", work_root.display());
            return Err(FailureKind::Usage.because(message).hint("choose a folder outside it"));
        }
        Ok(Pipe::Local { work_root })
    }

    fn shell_command(&self, _: Context, lease: &Lease) -> Result<Vec<OsString>> {
        Err(FailureKind::Usage
            .because(format!("{} is on this machine, so there is nothing to ssh to", lease.id))
            .hint("`crabbox list` shows its folders"))
    }
}

fn work_root(context: Context) -> std::path::PathBuf {
    let written = context.config.get(&keys::WORK_ROOT);
    context.places.resolve(written.as_deref().unwrap_or(WORK_ROOT), &context.places.home)
}
