use std::ffi::OsString;
use std::path::PathBuf;

/// An agent built for one kind of box.
#[derive(Clone, Copy)]
pub struct AgentImage {
    /// As `uname -sm` prints it there.
    pub machine: &'static str,
    /// Includes a hash of the bytes.
    pub name: &'static str,
    pub bytes: &'static [u8],
}

/// The running program, and the agents inside it.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub agents: &'static [AgentImage],
}

impl Program {
    pub fn agent_launcher(&self) -> [OsString; 2] {
        [self.path.clone().into(), "__agent".into()]
    }
}
