use crab_sdk::{Result, tool};
use serde::Serialize;

#[derive(Serialize)]
struct Greeting {
    message: String,
}

/// The parameters are the keys of a case's `args`, and the result goes back as JSON.
#[tool]
fn hello(name: Option<String>) -> Result<Greeting> {
    let name = name.as_deref().unwrap_or("world").trim();
    if name.is_empty() {
        return Err("the name is blank".into());
    }
    Ok(Greeting { message: format!("Hello, {name}!") })
}
