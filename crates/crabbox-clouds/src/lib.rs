//! Boxes from Hetzner Cloud and Amazon EC2: a virtual machine for each lease, reached over SSH.
//!
//! ```no_run
//! # fn example(context: crabbox_providers::Context) -> crabbox_wire::Result<()> {
//! use crabbox_clouds::Hetzner;
//! use crabbox_providers::{Provider, names};
//!
//! let mut lease = Hetzner.draft(context, &names::mint_id(), None)?;
//! Hetzner.create(context, &mut lease)?;
//! println!("{} is a {}", lease.address.host, lease.machine.server_type);
//! Hetzner.release(context, &lease)
//! # }
//! ```
//!
//! Everything that a lease makes is labelled by the call that makes it, under a name that follows from the lease. So
//! a call whose reply is lost can be repeated, and a release finds what a crashed client left, with no other record.

mod aws;
mod classes;
mod hetzner;
mod http;
mod ingress;
pub mod keys;
mod managed;
mod moves;
mod refusal;
mod user_data;

pub use aws::Aws;
pub use classes::class_of;
pub use hetzner::Hetzner;

/// In a machine's details: the addresses that may connect, with commas between. They replace the caller's own.
pub const SOURCES: &str = "sshCIDRs";
/// In a machine's details: one more line for `authorized_keys`.
pub const AUTHORIZED_KEYS: &str = "authorizedKeys";
/// In a machine's details, and so in its labels: the coordinator that it belongs to.
pub const COORDINATOR: &str = "coordinator";
