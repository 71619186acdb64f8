//! Providers, through the real binary: one suite that all of them pass, and then what is special to each.
//!
//! Containers run on real Podman, and pods on a real cluster. Both need root and `scripts/setup/providers`.

mod catalog;
mod conformance;
mod container;
mod exec;
mod kubernetes;
mod life;
mod site;
