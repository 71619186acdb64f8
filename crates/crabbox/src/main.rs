//! `crabbox` runs a command on a remote box against your dirty checkout.
//!
//! This crate is the user's side of it: flags, the environment and the terminal. The same program is also the keeper,
//! the agent of the `local` provider, the uploader to a coordinator, and ssh's prompt helper.

mod actions;
mod agents;
mod app;
mod args;
mod commands;
mod fresh_pr;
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
    let load = || app::App::load(program.clone());
    let command = args::parse(arguments)?;
    crabbox_client::before_exit(lease::release_owned);
    // The first two see to expired leases themselves, and shells run the others as they start.
    if !matches!(command, Command::Stop(_) | Command::Cleanup(_) | Command::Completions(_) | Command::Version) {
        lease::reap(&program);
    }
    match command {
        Command::Run(args) => return Ok(run::run(load, &args).into()),
        Command::Watch(args) => return crate::watch::watch(load()?, &args).map(Into::into),
        Command::Shard(args) => return shard::shard(load()?, *args).map(Into::into),
        Command::Attach(run) => return commands::attach(load()?, &run).map(Into::into),
        Command::Cancel(run) => commands::cancel(load()?, &run),
        Command::Job(command) => return commands::job(load()?, &command).map(Into::into),
        Command::Cache(command) => return commands::cache::cache(load()?, &command).map(Into::into),
        Command::Actions(command) => return actions::actions(load, &command).map(Into::into),
        Command::History(args) => commands::history(&args),
        Command::Logs(args) => commands::logs(&args),
        Command::Events(args) => commands::events(&args),
        Command::Results(args) => commands::results(&args),
        Command::Providers(args) => commands::providers(load, &args),
        Command::Init(args) => commands::init(&args),
        Command::Doctor(args) => return commands::doctor(&program, &args).map(Into::into),
        Command::Completions(args) => commands::completions(&args),
        Command::Man(args) => commands::man(&args),
        Command::Warmup(args) => return Ok(commands::warmup(load, &args).into()),
        Command::SyncPlan(args) => commands::sync_plan(load()?, &args),
        Command::Stop(args) => commands::stop(load()?, &args),
        Command::List(args) => commands::list(load()?, &args),
        Command::Status(args) => commands::status(load()?, &args),
        Command::Inspect(args) => commands::inspect(load()?, &args),
        Command::Ssh(args) => commands::ssh(load()?, &args),
        Command::Cleanup(args) => commands::cleanup(load()?, &args),
        Command::Config(command) => commands::config(load, &command),
        Command::Coordinator(command) => commands::coordinator(&command),
        Command::Team(command) => team::execute(load()?, &command),
        Command::Trust(args) => commands::trust(program.clone(), &args),
        Command::Agent(command) => agents::agent(&program, &command),
        Command::Version => output::print(format!("crabbox {}\n", env!("CARGO_PKG_VERSION"))),
    }
    .map(|()| ExitCode::SUCCESS)
}
