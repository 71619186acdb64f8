//! Runs `crab` so that it builds guests into one shared directory. The benchmark uses this too.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub fn example(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

/// A program with `home` as its home directory, and this machine's Rust.
pub fn command(program: &str, home: &Path) -> Command {
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("crab");
    let real_home = std::env::home_dir().unwrap();
    let mut command = Command::new(program);
    for (variable, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        command.env(variable, std::env::var_os(variable).map_or_else(|| real_home.join(default), PathBuf::from));
    }
    command
        .current_dir(home)
        .env("HOME", home)
        .env("CARGO_TARGET_DIR", shared.join("guests"))
        .env("XDG_CACHE_HOME", shared.join("cache"))
        .env("NO_PROXY", "127.0.0.1")
        .env_remove("NO_COLOR")
        .env_remove("RUSTFLAGS");
    command
}

pub fn crab(home: &Path) -> Command {
    command(env!("CARGO_BIN_EXE_crab"), home)
}

/// Builds an example, and writes its component into `directory`.
pub fn build(name: &str, directory: &Path) -> PathBuf {
    let component = directory.join(format!("{name}.wasm"));
    let output = crab(directory).arg("build").arg(example(name)).arg("--out").arg(&component).output().unwrap();
    assert!(output.status.success(), "{}\nRun scripts/setup/crab first.", String::from_utf8_lossy(&output.stderr));
    component
}
