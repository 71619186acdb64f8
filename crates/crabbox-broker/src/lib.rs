//! A blocking client for a coordinator.
//!
//! A run never waits for it. The run is written to an [`Outbox`] on disk, and an [`Uploader`] elsewhere sends what it
//! finds there, as often as it takes. Everything else is a plain request by a [`Client`].
//!
//! ```no_run
//! # fn example(credentials: crabbox_broker::Credentials) -> crabbox_wire::Result<()> {
//! let client = crabbox_broker::Client::new(credentials)?;
//! let identity: crabbox_api::Identity = client.get(&["whoami"], &())?;
//! println!("{}", identity.owner);
//! # Ok(())
//! # }
//! ```

mod client;
mod control;
mod credentials;
mod error;
mod follow;
mod heartbeats;
mod login;
mod outbox;
mod plain;
mod uploader;

pub use client::Client;
pub use credentials::{Credentials, Token};
pub use error::{Error, Result};
pub use follow::Following;
pub use heartbeats::{Heartbeats, Use};
pub use login::Login;
pub use outbox::Outbox;
pub use uploader::{Activity, Uploader};
