//! The agents that this program can put on a box.

use crabbox_client::{AgentImage, Program};

static EMBEDDED: &[AgentImage] = &include!(concat!(env!("OUT_DIR"), "/agents.rs"));

pub fn this_program() -> std::io::Result<Program> {
    Ok(Program { path: std::env::current_exe()?, agents: EMBEDDED })
}

#[derive(clap::Subcommand)]
pub enum AgentCommand {
    /// List the kinds of box that this program has an agent for
    List,
}

pub fn agent(program: &Program, AgentCommand::List: &AgentCommand) -> crabbox_wire::Result<()> {
    crate::output::print_lines(program.agents.iter().map(|agent| agent.machine))
}
