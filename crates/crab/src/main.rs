//! `crab`: measures what a WebAssembly workload costs, and the budget to give it.
//!
//! This crate is everything that touches the user: files, cargo, the network and the terminal. Running and measuring
//! a call is `crab-host`'s job.
//!
//! ```text
//! crab new hello
//! crab bench hello hello --cases hello/cases.jsonl --offline
//! ```

mod bench;
mod cases;
mod commands;
mod contexts;
mod databases;
mod files;
mod image;
mod manifest;
mod network;
mod output;
mod service;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Verdict};

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // Clap's own code for a usage error is 2, which here means that a workload failed.
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    match cli.run() {
        Ok(Verdict::Passed) => ExitCode::SUCCESS,
        Ok(Verdict::Failed) => ExitCode::from(2),
        Err(error) => {
            output::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
