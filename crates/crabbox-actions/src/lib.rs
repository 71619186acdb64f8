//! A GitHub Actions workflow as a plan of set-up steps, and the rules for running them.
//!
//! A [`Workflow`] and a [`Choice`] make a [`Plan`]. [`Plan::foresee`] refuses what cannot work without GitHub, before
//! anything runs. [`run`] then takes the steps as GitHub's runner would. This crate does no I/O: it reads actions
//! from a [`Library`], and starts processes on a [`Machine`].
//!
//! ```
//! use crabbox_actions::{Choice, Workflow};
//!
//! let text = "jobs: {test: {steps: [{run: npm ci}, {name: Test, run: npm test}]}}";
//! let choice = Choice { until: Some("Test".into()), ..Choice::default() };
//! let plan = Workflow::parse("ci.yml", text)?.plan(&choice)?;
//! assert_eq!(plan.titles().collect::<Vec<_>>(), ["Run npm ci"]);
//! # Ok::<(), crabbox_wire::Failure>(())
//! ```

mod builtin;
mod contexts;
mod expression;
mod foresight;
mod plan;
mod propose;
mod runner;
mod workflow;

pub use contexts::Facts;
pub use foresight::Foresight;
pub use plan::{Choice, Plan};
pub use propose::Proposal;
pub use runner::{Ended, Machine, Outcome, Process, SCRIPT, Site, run};
pub use workflow::{Library, Remote, Workflow};

/// Where a workflow written for Crabbox leaves its ready marker, from the home folder.
pub const MARKERS: &str = ".crabbox/actions";
