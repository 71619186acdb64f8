//! The records and messages that a coordinator and its clients share. `docs/coordinator.md` lists the routes.
//!
//! Every field has a default and unknown fields are passed over, so that the two sides can be of different ages.
//!
//! ```
//! use crabbox_api::{LeaseReply, LeaseState};
//!
//! let reply: LeaseReply = serde_json::from_str(r#"{"lease": {"id": "cbx_0123456789ab", "state": "active"}}"#)?;
//! assert_eq!(reply.lease.state, LeaseState::Active);
//! # Ok::<(), serde_json::Error>(())
//! ```

/// Declares records whose fields have defaults and camel-case names. `=> "name"` renames a field, and a leading `?`
/// leaves it out when it is empty.
macro_rules! records {
    ($($(#[$about:meta])* $name:ident { $($fields:tt)* })*) => {
        $(records!(@fields [$(#[$about])* $name] [] $($fields)*);)*
    };
    (@fields [$(#[$about:meta])* $name:ident] [$($done:tt)*]) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $($done)* }
    };
    (@fields $head:tt [$($done:tt)*] $(#[$about:meta])* ?$field:ident: $type:ty $(=> $name:literal)?, $($rest:tt)*) => {
        records!(
            @fields $head [$($done)*]
            $(#[$about])* #[serde(skip_serializing_if = "crate::is_default")] $field: $type $(=> $name)?, $($rest)*
        );
    };
    (@fields $head:tt [$($done:tt)*] $(#[$about:meta])* $field:ident: $type:ty $(=> $name:literal)?, $($rest:tt)*) => {
        records!(@fields $head [$($done)* $(#[$about])* $(#[serde(rename = $name)])? pub $field: $type,] $($rest)*);
    };
}

/// Declares an enum whose values travel as words. The first is the default.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($(#[$about_one:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            #[default]
            $($(#[$about_one])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }
    };
}

mod account;
mod control;
mod json;
mod lease;
mod pool;
mod run;

pub use account::*;
pub use control::*;
pub use crabbox_records::{Event, Results, Run, State as RunState};
pub use json::parse;
pub use lease::*;
pub use pool::*;
pub use run::*;

/// A box's load, memory and disk. The coordinator keeps it as it comes, up to [`MAX_TELEMETRY_BYTES`].
pub type Telemetry = serde_json::Value;

pub const MAX_TELEMETRY_BYTES: usize = 16 << 10;
/// What [`Health::extras`] and [`Identity::extras`] are for a coordinator of this release.
pub const EXTRAS: u32 = 1;
pub const OWNER_HEADER: &str = "x-crabbox-owner";
pub const ORG_HEADER: &str = "x-crabbox-org";

records! {
    /// The body of every refusal.
    Problem {
        /// A word for programs, such as `not_found`.
        error: String,
        ?message: String,
    }

    Health {
        ok: bool,
        service: String,
        /// From 1 on, it has tokens, run uploads, certificates and shared pools.
        ?extras: u32,
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
