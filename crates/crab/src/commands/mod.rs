//! The command line.

mod bench;
mod build;
mod call;
mod context;
mod manuals;
mod new;

use anyhow::Result;
use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  crab new hello
  crab call hello hello '{\"name\":\"crab\"}'
  crab bench hello hello --cases hello/cases.jsonl --offline

Exit codes: 0 passed; 1 usage, build or setup error; 2 the workload failed.";

/// Measures what a WebAssembly workload costs, and the budget to give it
#[derive(Parser)]
#[command(name = "crab", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Bench(bench::Bench),
    New(new::New),
    Build(build::Build),
    Call(call::Call),
    Context(context::Context),
    Completions(manuals::Completions),
    Man(manuals::Man),
}

/// The result of a command that ran to its end.
pub enum Verdict {
    Passed,
    Failed,
}

impl Cli {
    pub fn run(self) -> Result<Verdict> {
        match self.command {
            Command::Bench(command) => return command.run(),
            Command::Call(command) => return command.run(),
            Command::New(command) => command.run()?,
            Command::Build(command) => command.run()?,
            Command::Context(command) => command.run()?,
            Command::Completions(command) => command.run()?,
            Command::Man(command) => command.run()?,
        }
        Ok(Verdict::Passed)
    }
}
