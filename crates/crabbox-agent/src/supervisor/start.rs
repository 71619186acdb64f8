//! Starts the command as a shell on the box would.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crabbox_tree::{Root, sys};
use crabbox_wire::{HelperFile, Program, SetupUse, Stdin};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::process::Pid;

use super::Launch;
use super::terminal::Terminal;
use crate::environment::Environment;
use crate::workspace::Layout;
use crate::{cache, setup};

/// Our ends of the command's streams.
#[derive(Default)]
pub struct Ends {
    pub stdin: Option<File>,
    pub output: [Option<File>; 2],
    pub terminal: Option<Terminal>,
}

pub fn start(launch: &Launch, layout: &Layout) -> io::Result<(Pid, Ends)> {
    let setup = (launch.command.setup != SetupUse::Ignore).then(|| setup::read(layout)).flatten();
    let top = setup::top(setup.as_ref(), Path::new(&launch.workdir), &launch.command);
    let root = Root::open(&top).map_err(io::Error::other)?;
    launch.command.files.iter().try_for_each(|file| place(&root, file))?;
    let folder = &launch.command.folder;
    // The folder is missing if it holds no synced file.
    rustix::process::fchdir(root.cursor().make(folder.as_bytes(), |_| Ok(())).map_err(io::Error::other)?)?;
    let here = root.path_of(folder);
    let (mut terminal, slave) = match launch.command.stdin {
        Stdin::Terminal { size, .. } => Some(Terminal::open(size)?).unzip(),
        _ => (None, None),
    };

    let mut environment = Environment::default();
    environment.extend(&launch.base);
    setup.iter().for_each(|setup| setup::add_variables(setup, &mut environment));
    environment.extend(&launch.command.variables);
    environment.set("PWD", &here);
    cache::point_tools(layout.work_root(), &launch.command.caches, &top, &here, &mut environment);
    let env_file = setup.as_ref().and_then(|setup| setup.env_file.as_deref());
    let sourcing = env_file.map(|file| (setup::sourcing(&launch.command.variables, &mut environment), file));

    let spawn = |words: &[&OsStr]| spawn(launch.command.stdin, &environment, slave.as_ref(), words);
    let mut child = spawn_program(&launch.command.program, sourcing, spawn)?;
    let leader = Pid::from_child(&child);
    terminal.iter_mut().for_each(|terminal| terminal.leader = Some(leader));
    let pipes = [
        child.stdin.take().map(OwnedFd::from),
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let [stdin, stdout, stderr] = pipes.map(|pipe| pipe.inspect(|pipe| sys::widen_pipe(pipe.as_fd())).map(File::from));
    let master = || terminal.as_ref().map(|terminal| terminal.master.try_clone()).transpose();
    Ok((leader, Ends { stdin: stdin.or(master()?), output: [stdout.or(master()?), stderr], terminal }))
}

/// `sourcing` is shell source to run first, and the file that it reads.
fn spawn_program(
    program: &Program,
    sourcing: Option<(OsString, &OsStr)>,
    spawn: impl Fn(&[&OsStr]) -> io::Result<Child>,
) -> io::Result<Child> {
    let in_shell = |shell: &str| {
        let shell = [OsStr::new(shell), OsStr::new("-c")];
        let before = sourcing.iter().flat_map(|(source, file)| [shell[0], shell[1], source, "crabbox".as_ref(), file]);
        spawn(&match program {
            Program::Shell(source) => before.chain(shell).chain([&**source]).collect::<Vec<_>>(),
            Program::Words(words) => before.chain(words.iter().map(AsRef::as_ref)).collect(),
        })
    };
    match program {
        Program::Words(words) if sourcing.is_none() => {
            let words: Vec<&OsStr> = words.iter().map(AsRef::as_ref).collect();
            match spawn(&words) {
                // A shell knows builtins such as `exit`, and has the words and the codes for everything else.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                    spawn(&[&["/bin/sh", "-c", r#""$@""#, "crabbox"].map(OsStr::new)[..], &words].concat())
                }
                started => started,
            }
        }
        _ => in_shell("bash").or_else(|_| in_shell("sh")),
    }
}

fn place(root: &Root, file: &HelperFile) -> io::Result<()> {
    let (mut cursor, (folder, name)) = (root.cursor(), file.path.split());
    let folder = cursor.make(folder, |_| Ok(())).map_err(io::Error::other)?;
    let (draft, mode) =
        (format!(".{}", std::process::id()), if file.is_executable { Mode::RWXU } else { Mode::RUSR | Mode::WUSR });
    let _ = rustix::fs::unlinkat(folder, &draft, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(rustix::fs::openat(folder, &draft, flags, mode)?).write_all(&file.bytes)?;
    Ok(rustix::fs::renameat(folder, &draft, folder, name)?)
}

fn spawn(stdin: Stdin, environment: &Environment, terminal: Option<&File>, words: &[&OsStr]) -> io::Result<Child> {
    let (program, arguments) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&environment.0).process_group(0);
    let stream =
        |terminal: Option<&File>| terminal.map_or(Ok(Stdio::piped()), |slave| slave.try_clone().map(Stdio::from));
    command.stdin(if stdin == Stdin::Empty { Stdio::null() } else { stream(terminal)? }).stdout(stream(terminal)?);
    command.stderr(stream(terminal.filter(|_| matches!(stdin, Stdin::Terminal { with_stderr: true, .. })))?);
    let has_terminal = terminal.is_some();
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(move || prepare(has_terminal)) };
    command.spawn()
}

fn prepare(has_terminal: bool) -> io::Result<()> {
    if has_terminal {
        // SAFETY: ignoring a signal installs no code. Asking for the foreground would otherwise stop this process.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
        rustix::termios::tcsetpgrp(rustix::stdio::stdin(), rustix::process::getpid())?;
    }
    // An ignored signal stays ignored across `exec`, and `nohup` or a background job above us may have ignored some.
    for signal in 1..=64 {
        // SAFETY: the default action installs no code, and a number that is no signal is just refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(())
}
