//! The agents that this program can put on a box.

use crabbox_client::{AgentImage, Program};

static EMBEDDED: &[AgentImage] = &include!(concat!(env!("OUT_DIR"), "/agents.rs"));

pub fn this_program() -> std::io::Result<Program> {
    Ok(Program { path: std::env::current_exe()?, agents: EMBEDDED })
}
