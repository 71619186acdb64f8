//! What the code that `#[tool]` generates stands on. Not for direct use.

use std::fmt::Display;

pub use serde;
use serde::{Serialize, de::DeserializeOwned};
pub use wit_bindgen;

pub type Reply = Result<String, String>;

pub fn run<Args: DeserializeOwned>(args: String, tool: impl FnOnce(Args) -> Reply) -> Reply {
    // A panic is a bare trap in WebAssembly, so its message has to leave first.
    std::panic::set_hook(Box::new(|panic| crate::host::log::panicked(&panic.to_string())));
    let parsed = serde_json::from_str(&args).map_err(|error| format!("invalid arguments: {error}"))?;
    drop(args);
    tool(parsed)
}

/// What a tool's function returned. An inherent method wins over a trait's, so a `Result` under any alias takes the
/// first `reply` below, and every other type the second.
pub struct Returned<T>(pub T);

impl<T: Serialize, E: Display> Returned<Result<T, E>> {
    pub fn reply(self) -> Reply {
        to_json(&self.0.map_err(|error| format!("{error:#}"))?)
    }
}

pub trait Infallible {
    fn reply(self) -> Reply;
}

impl<T: Serialize> Infallible for Returned<T> {
    fn reply(self) -> Reply {
        to_json(&self.0)
    }
}

fn to_json(value: &impl Serialize) -> Reply {
    serde_json::to_string(value).map_err(|error| format!("the result cannot be written as JSON: {error}"))
}
