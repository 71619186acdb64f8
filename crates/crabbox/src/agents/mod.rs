//! The agents that this program can put on a box: those built into it, and those that the user has added.

mod build;
mod image;
mod embedded {
    include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
}

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use crabbox_client::{AgentImage, Program};
use crabbox_config::Places;
use crabbox_source::human_bytes;
use crabbox_tree::sys;
use crabbox_wire::{Failure, FailureKind, Result, Variables};
use flate2::Compression;

use self::embedded::{AGENTS, BUILD, SOURCE};
use self::image::Image;
use crate::{files, output};

#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  crabbox agent list
  crabbox agent build aarch64
  crabbox agent add agents/crabbox-agent-aarch64.gz")]
pub enum AgentCommand {
    /// List the kinds of box, and whether there is an agent for each
    List,
    /// Build the agent for a kind of box, from the source inside this program
    #[command(after_help = "\
It needs Rust. It adds the target with rustup, and installs cargo-zigbuild with Python's pip, if they are missing.

Example:
  crabbox agent build aarch64")]
    Build {
        /// What `uname -m` prints on the box
        machine: Machine,
        /// Write it to this file, for `crabbox agent add` elsewhere, and do not add it here
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Add an agent that was built from the same source as this program
    #[command(after_help = "Example:\n  crabbox agent add agents/crabbox-agent-aarch64.gz")]
    Add {
        /// From a release archive, or from `crabbox agent build --output`
        file: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Machine {
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

impl Machine {
    fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }
}

pub fn this_program() -> io::Result<Program> {
    Ok(Program { path: std::env::current_exe()?, agent_build: BUILD, find_agent: find })
}

pub fn agent(places: &Places, command: &AgentCommand) -> Result<()> {
    match command {
        AgentCommand::List => output::print_lines(Machine::value_variants().iter().map(|machine| {
            let machine = machine.name();
            match (added(places, machine), built_in(machine)) {
                (Some(file), _) => format!("{machine:<8} added     {}", human_bytes(file.len() as u64)),
                (_, Some(file)) => format!("{machine:<8} built in  {}", human_bytes(file.len() as u64)),
                _ => format!("{machine:<8} missing   crabbox agent build {machine}"),
            }
        })),
        AgentCommand::Build { machine, output } => {
            let program = build::build(&places.state.join("agents/build"), *machine)?;
            let file = image::pack(SOURCE, machine.name(), &program, Compression::best());
            match output {
                Some(path) => std::fs::write(path, file).map_err(|error| files::cannot_write(path, error)),
                None => store(places, machine.name(), &file),
            }
        }
        AgentCommand::Add { file } => add(places, file),
    }
}

fn add(places: &Places, path: &Path) -> Result<()> {
    let refuse = |why: String| FailureKind::Usage.because(format!("cannot add {}: {why}", path.display()));
    let mut file = Vec::new();
    let read = File::open(path).and_then(|opened| opened.take(image::MAX_SIZE).read_to_end(&mut file));
    let image = read.and_then(|_| Image::read(&file)).map_err(|error| {
        refuse(error.to_string())
            .hint("take one from a release's `agents` folder, or from `crabbox agent build --output`")
    })?;
    if image.source != SOURCE {
        return Err(refuse(format!("it was built from source {}, and this crabbox from {SOURCE}", image.source))
            .hint(format!("`crabbox agent build {}` makes one that matches", image.machine)));
    }
    store(places, &image.machine, &file)
}

fn store(places: &Places, machine: &str, file: &[u8]) -> Result<()> {
    sys::write_private(&added_path(places, machine), file)
        .map_err(|error| Failure::from(error).of_kind(FailureKind::Other))?;
    output::print_lines([format!("added the agent for {machine}")])
}

/// Several versions of crabbox can share a state folder.
fn added_path(places: &Places, machine: &str) -> PathBuf {
    places.state.join(format!("agents/crabbox-agent-{machine}-{SOURCE}.gz"))
}

fn added(places: &Places, machine: &str) -> Option<Vec<u8>> {
    let file = std::fs::read(added_path(places, machine)).ok()?;
    Image::read(&file).is_ok_and(|image| image.source == SOURCE).then_some(file)
}

fn built_in(machine: &str) -> Option<&'static [u8]> {
    AGENTS.iter().find(|(name, _)| *name == machine).map(|(_, file)| *file)
}

/// This runs in the keeper, whose own environment does not say where the caller's state folder is.
fn find(system: &str, is_gzipped: bool, variables: &Variables) -> Result<AgentImage> {
    let unsupported = || {
        FailureKind::Remote
            .because(format!("it is a {system} machine, and this crabbox has no agent for that"))
            .hint("a box must run Linux on x86-64 or arm64")
    };
    let reported = system.strip_prefix("Linux ").ok_or_else(unsupported)?;
    let known = Machine::from_str(reported, false).ok().map(Machine::name);
    let places = Places::new(&variables.iter().cloned().collect(), std::env::home_dir(), Path::new("/"))?;
    let file = known.and_then(|machine| added(&places, machine)).map(Cow::Owned);
    let file = file.or(built_in(known.unwrap_or(reported)).map(Cow::Borrowed)).ok_or_else(|| match known {
        Some(machine) => unsupported().hint(format!("build it once with `crabbox agent build {machine}`")),
        None => unsupported(),
    })?;
    let size = image::size(&file);
    let bytes = match is_gzipped {
        true => file,
        false => Image::read(&file).map_err(|error| FailureKind::Other.because(error))?.program.into(),
    };
    Ok(AgentImage { size, bytes })
}
