//! A throwaway client and box, for driving the `crabbox` binary from outside.
//!
//! ```no_run
//! use crabbox_testbed::{BoxSpec, Testbed};
//!
//! let bed = Testbed::ssh("target/debug/crabbox", &BoxSpec::default());
//! let app = bed.repo("app", "echo one >a.txt");
//! assert_eq!(app.output("cat a.txt"), "one\n");
//! bed.link().cut();
//! assert_eq!(app.output("cat a.txt"), "one\n");
//! ```
//!
//! Everything lives in one scratch folder and on loopback. The box is a real `sshd` in a private mount namespace,
//! which takes Linux, and either root or unprivileged user namespaces. Any failure panics, as befits a test.

mod api;
mod checkout;
mod cloud;
pub mod containers;
mod coordinator;
pub mod http;
pub mod json;
mod link;
mod mapped;
mod noise;
mod outcome;
mod postgres;
mod processes;
mod running;
mod sshd;
mod terminal;
mod testbed;
mod tools;
mod tree;
mod wait;

pub use api::{Api, Control, Reply};
pub use checkout::Checkout;
pub use cloud::{Call, Cloud, Mishap};
pub use coordinator::{ADMIN_TOKEN, Coordinator, Database};
pub use link::{Direction, Fault, Link, Traffic};
pub use mapped::MappedByte;
pub use noise::noise;
pub use outcome::Outcome;
pub use postgres::Postgres;
pub use processes::{Process, Role};
pub use running::Running;
pub use rustix::process::Signal;
pub use sshd::{BOX_USER, BoxSpec};
pub use terminal::Terminal;
pub use testbed::{DIRECT_HOST, HOST, Testbed};
pub use tools::tool;
pub use tree::{Node, Tree};
pub use wait::wait_until;
