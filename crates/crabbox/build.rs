//! Embeds agents in the CLI, and the source from which `crabbox agent build` makes others.
//!
//! The agent for the CLI's own kind of machine is built here, as a static program. `CRABBOX_AGENTS` names a folder of
//! agents that are built already, which is how a release carries them all.

#[path = "src/agents/image.rs"]
#[expect(dead_code, reason = "the CLI uses the rest")]
mod image;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use flate2::Compression;

use crate::image::Image;

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let is_release = variable("PROFILE") == "release";
    let files = source_files();
    let mut hasher = blake3::Hasher::new();
    for (path, bytes) in &files {
        hasher.update(format!("{path}\0{}\0", bytes.len()).as_bytes()).update(bytes);
    }
    let source = &hasher.finalize().to_hex()[..16];

    let mut agents = given_agents(source);
    let machine = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") == "linux" && !agents.contains_key(&machine) {
        let program = read(&build_agent(&out, &files, is_release));
        let level = if is_release { Compression::best() } else { Compression::none() };
        agents.insert(machine.clone(), image::pack(source, &machine, &program, level));
    }

    let mut code = format!("pub const SOURCE: &str = {source:?};\n");
    code += &format!("pub const BUILD: &str = \"{source}{}\";\n", if is_release { "" } else { "debug" });
    for (table, entries) in [("AGENTS", agents), ("FILES", files)] {
        code += &format!("pub static {table}: &[(&str, &[u8])] = &[\n");
        for (number, (name, bytes)) in entries.iter().enumerate() {
            let copy = out.join(format!("{table}-{number}"));
            write(&copy, bytes);
            code += &format!("({name:?}, include_bytes!({copy:?})),\n");
        }
        code += "];\n";
    }
    write(&out.join("embedded.rs"), code.as_bytes());
}

/// A workspace that holds the agent's crate and those of ours that it needs.
fn source_files() -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    collect("Cargo.lock", &mut files);
    collect("Cargo.toml", &mut files);
    // The default member and the table of `crab`'s packages stay behind.
    let manifest = String::from_utf8_lossy(&files["Cargo.toml"]).replace("\ndefault-members", "\n# default-members");
    let tables: Vec<_> = manifest.split("\n[").filter(|table| !table.starts_with("profile.dev.package]")).collect();
    files.insert("Cargo.toml".into(), tables.join("\n[").into());

    let mut wanted = vec!["crabbox-agent".to_owned()];
    while let Some(name) = wanted.pop() {
        let manifest = format!("crates/{name}/Cargo.toml");
        if !files.contains_key(&manifest) {
            collect(&format!("crates/{name}"), &mut files);
            let text = String::from_utf8_lossy(&files[&manifest]);
            let keys = text.lines().filter_map(|line| line.split(['.', ' ']).next());
            wanted.extend(keys.filter(|key| key.starts_with("crabbox-")).map(String::from));
        }
    }
    files
}

/// Adds a file, or all that a folder holds but for what editors leave.
fn collect(path: &str, files: &mut BTreeMap<String, Vec<u8>>) {
    let on_disk = Path::new("../..").join(path);
    println!("cargo::rerun-if-changed={}", on_disk.display());
    let Ok(entries) = fs::read_dir(&on_disk) else { return drop(files.insert(path.into(), read(&on_disk))) };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    for name in names.filter(|name| !name.starts_with(['.', '#']) && !name.ends_with('~')) {
        collect(&format!("{path}/{name}"), files);
    }
}

fn given_agents(source: &str) -> BTreeMap<String, Vec<u8>> {
    println!("cargo::rerun-if-env-changed=CRABBOX_AGENTS");
    let Some(folder) = env::var_os("CRABBOX_AGENTS") else { return BTreeMap::new() };
    println!("cargo::rerun-if-changed={}", folder.display());
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("CRABBOX_AGENTS={folder:?}: {error}"));
    let checked = |path: PathBuf| {
        let bytes = read(&path);
        match Image::read(&bytes) {
            Ok(image) if image.source == source => (image.machine, bytes),
            _ => panic!("{path:?} is not an agent of this source; make one with `crabbox agent build --output`"),
        }
    };
    entries.flatten().map(|entry| checked(entry.path())).collect()
}

fn build_agent(out: &Path, files: &BTreeMap<String, Vec<u8>>, is_release: bool) -> PathBuf {
    // From a copy, since cargo looks for no changes under its own home, where `cargo install --git` puts the source.
    // It would keep an agent that some other source had left in the target folder.
    let copy = out.join("agent");
    let _ = fs::remove_dir_all(&copy);
    files.iter().for_each(|(path, bytes)| write(&copy.join(path), bytes));

    let target = variable("TARGET");
    let (profile, folder) = if is_release { ("agent", "agent") } else { ("dev", "debug") };
    // The outer cargo has its own folder locked. OUT_DIR is `<target>/<profile>/build/<package>/out`.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("agent-build");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", "crabbox-agent", "--profile", profile, "--target", &target]);
    cargo.arg("--manifest-path").arg(copy.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(&target_dir).env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    for of_the_outer_build in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"] {
        cargo.env_remove(of_the_outer_build);
    }
    let status = cargo.status().expect("cargo starts");
    assert!(status.success(), "the agent did not build; it needs the static C library (libc6-dev or glibc-static)");
    target_dir.join(target).join(folder).join("crabbox-agent")
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("read {path:?}: {error}"))
}

fn write(path: &Path, bytes: &[u8]) {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, bytes))
        .unwrap_or_else(|error| panic!("write {path:?}: {error}"));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
