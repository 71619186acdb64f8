//! `--fresh-pr`: a pull request in a checkout of its own.

use crabbox_wire::Result;

use crate::app::App;

#[derive(clap::Args)]
pub struct FreshPrFlags {}

/// The app as it applies to what is to be synced.
pub fn apply(app: App, _flags: &FreshPrFlags) -> Result<App> {
    Ok(app)
}
