//! Building an agent for any box on any client. Zig compiles its C and links it against musl.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crabbox_tree::{Context, remove_all, sys};
use crabbox_wire::{FailureKind, Result};

use super::Machine;
use super::embedded::{FILES, SOURCE};
use crate::{files, output};

/// As `scripts/setup/cross` installs them for the tests.
const TOOLS: &str = include_str!("tools.txt");
const GET_RUST: &str = "install Rust from https://rustup.rs, or use `crabbox agent add` with a release's agent";
const GET_ZIG: &str = "install Python 3 with its venv module, or put cargo-zigbuild and zig on PATH";

/// Returns the program. `folder` keeps the tools and what cargo can use again.
pub fn build(folder: &Path, machine: Machine) -> Result<Vec<u8>> {
    let _turn = files::take_turn(folder)?;
    let (source, target) = (unpack(folder)?, format!("{}-unknown-linux-musl", machine.name()));
    add_rust_target(&source, &target)?;

    let mut cargo = Command::new("cargo-zigbuild");
    cargo.args(["zigbuild", "--package", "crabbox-agent", "--profile", "agent", "--target", &target]);
    cargo.arg("--target-dir").arg(folder.join("target")).current_dir(&source).env("PATH", path_with_zig(folder)?);
    // This also overrides flags that are meant for the client's own processor.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    step(&mut cargo, "see its output above; `rustup update` helps if Rust is too old")?;
    let program = folder.join("target").join(target).join("agent/crabbox-agent");
    Ok(fs::read(&program).context("read", program.display())?)
}

fn unpack(folder: &Path) -> Result<PathBuf> {
    let source = folder.join("source");
    let marker = source.join(SOURCE);
    if !marker.exists() {
        remove_all(&source)?;
        FILES.iter().try_for_each(|(path, bytes)| sys::write_private(&source.join(path), bytes))?;
        sys::write_private(&marker, &[])?;
    }
    Ok(source)
}

fn add_rust_target(source: &Path, target: &str) -> Result<()> {
    let asked =
        Command::new("rustc").args(["--print", "target-libdir", "--target", target]).current_dir(source).output();
    let asked =
        asked.map_err(|error| FailureKind::Other.because(format!("cannot run rustc: {error}")).hint(GET_RUST))?;
    if Path::new(String::from_utf8_lossy(&asked.stdout).trim_end()).is_dir() {
        return Ok(());
    }
    step(Command::new("rustup").args(["target", "add", target]).current_dir(source), GET_RUST)
}

/// The user's `PATH` if cargo-zigbuild works there, and else one that leads to a copy of our own.
fn path_with_zig(folder: &Path) -> Result<OsString> {
    let works = |path: &OsString| {
        let asked = Command::new("cargo-zigbuild").args(["zig", "cc", "--", "--version"]).env("PATH", path).output();
        asked.is_ok_and(|asked| asked.status.success())
    };
    let (tools, path) = (folder.join("tools"), std::env::var_os("PATH").unwrap_or_default());
    if works(&path) {
        return Ok(path);
    }
    let path = std::env::join_paths([tools.join("bin")].into_iter().chain(std::env::split_paths(&path)))
        .map_err(|_| FailureKind::Other.because(format!("{} cannot go on PATH", tools.display())).hint(GET_ZIG))?;
    if !works(&path) {
        step(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&tools), GET_ZIG)?;
        let install = ["-m", "pip", "install", "--disable-pip-version-check"];
        step(Command::new(tools.join("bin/python")).args(install).args(TOOLS.lines()), GET_ZIG)?;
    }
    Ok(path)
}

/// Shows a command, and runs it with all of its output on stderr.
fn step(command: &mut Command, hint: &str) -> Result<()> {
    let words: Vec<_> = std::iter::once(command.get_program()).chain(command.get_args()).collect();
    let (program, shown) = (words[0].display().to_string(), output::quoted(&words));
    output::say(format_args!("running {shown}"));
    let why = match command.stdin(Stdio::null()).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("{program} ended with {status}"),
        Err(error) => format!("cannot run {program}: {error}"),
    };
    Err(FailureKind::Other.because(format!("cannot build the agent: {why}")).hint(hint))
}
