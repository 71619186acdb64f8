use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let program: Vec<_> = arguments.next().into_iter().collect();
    crabbox_agent::main(&program, &arguments.collect::<Vec<_>>())
}
