//! Providers, through the real binary: one suite that all of them pass, and then what is special to each.
//!
//! Containers run on real Podman, and pods on a real cluster. Both need root and `scripts/setup/providers`.

mod catalog;
mod conformance;
mod container;
mod exec;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod kubernetes;
mod life;
mod site;
