//! `crabbox` runs a command on a remote box against your dirty checkout.
//!
//! This crate is the user's side of it: flags, the environment and the terminal. The same program is also the keeper,
//! the agent of the `local` provider, the uploader to a coordinator, and ssh's prompt helper.

mod actions;
mod agents;
mod app;
mod args;
mod commands;
mod files;
mod fresh_pr;
mod git;
mod lease;
mod output;
mod providers;
mod run;
mod shard;
mod team;
mod watch;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crabbox_client::{Program, askpass, keeper};
use crabbox_wire::{FailureKind, Result};

use crate::app::{App, Surroundings};
use crate::args::Command;

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        output::error(&FailureKind::Other.because(format!("internal error: {panic}")).hint("this is a bug in crabbox"));
    }));
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let code = match std::panic::catch_unwind(|| dispatch(&arguments)) {
        Ok(Ok(code)) => code,
        Ok(Err(failure)) => output::error(&failure).into(),
        Err(_) => ExitCode::FAILURE,
    };
    team::finish();
    code
}

fn dispatch(arguments: &[OsString]) -> Result<ExitCode> {
    let other = |error| FailureKind::Other.because(error);
    let program = agents::this_program().map_err(other)?;
    match arguments {
        [role, rest @ ..] if role == "__agent" => return Ok(crabbox_agent::main(&program.agent_launcher(), rest)),
        [role, socket, root] if role == "__keeper" => {
            keeper::serve(program, Path::new(socket), Path::new(root)).map_err(other)?
        }
        [role, state] if role == "__uploader" => team::serve(Path::new(state)).map_err(other)?,
        [role, here, run] if role == "__follower" => {
            keeper::close_inherited_files();
            std::env::set_current_dir(here).map_err(other)?;
            return execute(program, &["attach".into(), run.clone()]);
        }
        _ => match askpass::answer(arguments) {
            Some(answered) => answered.map_err(other)?,
            None => return execute(program, arguments),
        },
    }
    Ok(ExitCode::SUCCESS)
}

fn execute(program: Program, arguments: &[OsString]) -> Result<ExitCode> {
    let (command, around) = (args::parse(arguments)?, Surroundings::current(program));
    crabbox_client::before_exit(lease::release_owned);
    // The first two see to expired leases themselves, and shells run the others as they start.
    if !matches!(command, Command::Stop(_) | Command::Cleanup(_) | Command::Completions(_) | Command::Version) {
        around.iter().for_each(lease::reap);
    }
    let load = |around: Result<_>| App::load(around?);
    match command {
        Command::Run(args) => return Ok(run::run(|| load(around), &args).into()),
        Command::Watch(args) => return watch::watch(load(around)?, &args).map(Into::into),
        Command::Shard(args) => return shard::shard(load(around)?, *args).map(Into::into),
        Command::Attach(run) => return commands::attach(load(around)?, &run).map(Into::into),
        Command::Cancel(run) => commands::cancel(load(around)?, &run),
        Command::Job(command) => return commands::job(load(around)?, &command).map(Into::into),
        Command::Cache(command) => return commands::cache(load(around)?, &command).map(Into::into),
        Command::Actions(command) => return actions::actions(|| load(around), &command).map(Into::into),
        Command::History(args) => commands::history(around?, &args),
        Command::Logs(args) => commands::logs(around?, &args),
        Command::Events(args) => commands::events(around?, &args),
        Command::Results(args) => commands::results(around?, &args),
        Command::Providers(args) => commands::providers(|| load(around), &args),
        Command::Init(args) => commands::init(around?, &args),
        Command::Doctor(args) => return commands::doctor(around, &args).map(Into::into),
        Command::Completions(args) => commands::completions(&args),
        Command::Man(args) => commands::man(&args),
        Command::Warmup(args) => return Ok(commands::warmup(|| load(around), &args).into()),
        Command::SyncPlan(args) => commands::sync_plan(load(around)?, &args),
        Command::Stop(args) => commands::stop(load(around)?, &args),
        Command::List(args) => commands::list(load(around)?, &args),
        Command::Status(args) => commands::status(load(around)?, &args),
        Command::Inspect(args) => commands::inspect(load(around)?, &args),
        Command::Ssh(args) => commands::ssh(load(around)?, &args),
        Command::Cleanup(args) => commands::cleanup(load(around)?, &args),
        Command::Config(command) => commands::config(around?, &command),
        Command::Coordinator(command) => commands::coordinator(around?, &command),
        Command::Team(command) => team::execute(load(around)?, &command),
        Command::Trust(args) => commands::trust(around?, &args),
        Command::Agent(command) => agents::agent(&around?.places, &command),
        Command::Version => output::print(format!("crabbox {}\n", env!("CARGO_PKG_VERSION"))),
    }
    .map(|()| ExitCode::SUCCESS)
}
