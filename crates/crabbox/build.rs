//! Builds the agent as a static program for this machine's kind, to be embedded in the CLI.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    for source in ["crabbox-agent", "crabbox-tree", "crabbox-wire", "../Cargo.toml"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut images = String::new();
    if variable("CARGO_CFG_TARGET_OS") == "linux" {
        let bytes = std::fs::read(build_agent(&out)).expect("cargo has built the agent");
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        let (name, machine) = (format!("crabbox-agent-{:016x}", hasher.finish()), variable("CARGO_CFG_TARGET_ARCH"));
        let copy = out.join("agent");
        std::fs::write(&copy, bytes).expect("OUT_DIR is writable");
        images =
            format!(r#"AgentImage {{ machine: "Linux {machine}", name: "{name}", bytes: include_bytes!({copy:?}) }}"#);
    }
    std::fs::write(out.join("agents.rs"), format!("[{images}]")).expect("OUT_DIR is writable");
}

fn build_agent(out: &Path) -> PathBuf {
    let target = variable("TARGET");
    let (profile, folder) = if variable("PROFILE") == "release" { ("agent", "agent") } else { ("dev", "debug") };
    // The outer cargo has its own folder locked. OUT_DIR is `<target>/<profile>/build/<package>/out`.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("agent-build");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", "crabbox-agent", "--profile", profile, "--target", &target]);
    cargo.arg("--target-dir").arg(&target_dir).env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    for of_the_outer_build in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"] {
        cargo.env_remove(of_the_outer_build);
    }
    let status = cargo.status().expect("cargo starts");
    assert!(status.success(), "the agent did not build; it needs the static C library (libc6-dev or glibc-static)");
    target_dir.join(target).join(folder).join("crabbox-agent")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
