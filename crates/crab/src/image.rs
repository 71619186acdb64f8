//! A service's component: built with cargo, or prebuilt.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wasmparser::{KnownCustom, Parser, Payload};

use crate::files;
use crate::manifest::Manifest;

const TARGET: &str = "wasm32-unknown-unknown";

pub struct Image {
    pub component: Vec<u8>,
    pub digest: String,
    /// The file that it was made from.
    pub source: PathBuf,
}

impl Image {
    pub fn build(manifest: &Manifest) -> Result<Self> {
        let source = match &manifest.component {
            Some(prebuilt) => manifest.directory.join(prebuilt),
            None => cargo_build(&manifest.directory)?,
        };
        let mut component = files::read(&source, files::MAX_FILE_BYTES)?;
        if !Parser::is_component(&component) {
            ensure!(Parser::is_core_wasm(&component), "{} is not WebAssembly", source.display());
            let encoder = wit_component::ComponentEncoder::default().module(&component);
            component = encoder
                .and_then(|mut encoder| encoder.encode())
                .with_context(|| format!("{} cannot be made into a component", source.display()))?;
        }
        Ok(Self { digest: format!("sha256:{}", files::digest(&component)), component, source })
    }

    /// The compilers that the component names in its `producers` sections, and this program, which sets what fuel is.
    pub fn compiler(&self) -> String {
        let mut names = std::collections::BTreeSet::new();
        for payload in Parser::new(0).parse_all(&self.component).map_while(Result::ok) {
            let Payload::CustomSection(section) = payload else { continue };
            let KnownCustom::Producers(fields) = section.as_known() else { continue };
            let tools = fields.into_iter().map_while(Result::ok).filter(|field| field.name == "processed-by");
            let tools = tools.flat_map(|field| field.values.into_iter().map_while(Result::ok));
            let compilers = tools.filter(|tool| !tool.name.starts_with("wit-"));
            names.extend(compilers.map(|tool| format!("{} {}", tool.name, tool.version)));
        }
        names.into_iter().chain([format!("crab {}", env!("CARGO_PKG_VERSION"))]).collect::<Vec<_>>().join(", ")
    }
}

/// The line that cargo prints for each thing it built or found fresh.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

fn cargo_build(directory: &Path) -> Result<PathBuf> {
    let package = directory.join("Cargo.toml");
    let Ok(canonical) = package.canonicalize() else {
        bail!("{} has no Cargo.toml; for a prebuilt one, set `component = \"FILE\"` in crab.toml", directory.display());
    };
    // From the service's directory, so that its own toolchain file and cargo configuration apply.
    let output = Command::new("cargo")
        .args(["build", "--lib", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"])
        .args((!std::io::stderr().is_terminal()).then_some("--quiet"))
        .current_dir(directory)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run `cargo`; install Rust from https://rustup.rs, or put it on PATH")?;
    if !output.status.success() {
        ensure!(!lacks_target(directory), "Rust's {TARGET} target is not installed; run: rustup target add {TARGET}");
        bail!("cargo could not build {}", directory.display());
    }
    let lines = output.stdout.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path.canonicalize().is_ok_and(|path| path == canonical))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .with_context(|| format!("{} builds no .wasm; set `crate-type = [\"cdylib\"]` under [lib]", package.display()))
}

fn lacks_target(directory: &Path) -> bool {
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let answer =
        Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).current_dir(directory).output();
    answer.is_ok_and(|answer| {
        answer.status.success() && !Path::new(String::from_utf8_lossy(&answer.stdout).trim_end()).is_dir()
    })
}
