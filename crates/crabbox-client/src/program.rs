use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;

use crabbox_wire::{Result, Variables};

/// An agent, as it is sent to a box.
pub struct AgentImage {
    /// Of the program, once it is unpacked.
    pub size: usize,
    pub bytes: Cow<'static, [u8]>,
}

/// The running program, and the agents that it has.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    /// Letters and digits that name the agents which speak this program's protocol.
    pub agent_build: &'static str,
    /// The agent for a box whose `uname -sm` prints `system`. It is asked only when the box has none.
    pub find_agent: fn(system: &str, is_gzipped: bool, callers: &Variables) -> Result<AgentImage>,
}

impl Program {
    pub fn agent_launcher(&self) -> [OsString; 2] {
        [self.path.clone().into(), "__agent".into()]
    }
}
