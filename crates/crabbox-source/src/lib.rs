//! Which files of a checkout belong on the box. It needs no lease and no network.
//!
//! The set is Git's tracked files and the untracked ones that it does not ignore, narrowed and widened by the user's
//! rules. A [`Checkout`] lists it once, and afterwards looks only where something has changed.
//!
//! ```no_run
//! use crabbox_source::{Checkout, Location, Settings};
//!
//! let location = Location::find(&std::env::current_dir()?)?;
//! let mut checkout = Checkout::open(&location.root, Settings::default())?;
//! checkout.refresh()?;
//! println!("{} files", checkout.listing().summary().candidate.files);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkout;
mod clone;
mod error;
mod git;
mod guardrail;
mod hotspots;
mod listing;
mod location;
mod pattern;
mod repo;
mod rules;
mod scope;
mod spelling;
mod tracked;
mod walk;

pub use checkout::{Checkout, Settings};
pub use clone::{CloneSettings, Objects, Parcel, Seed, WholeHistory, WholePack};
pub use error::{Error, Result};
pub use git::GitEnvironment;
pub use guardrail::{Guardrail, Limits, Metric, Reason, Scope, Status};
pub use hotspots::{Hotspot, human_bytes};
pub use listing::{Amount, Listed, Listing, Summary};
pub use location::Location;
pub use pattern::Line;
