//! `init`: a config that fits the project, and a guide for coding agents.

pub mod detect;
mod workflow;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use crabbox_wire::{FailureKind, Result};

use self::detect::Toolchain;
use crate::actions::Recipe;
use crate::app::Surroundings;
use crate::files::cannot_write;
use crate::output;

const GUIDE: &str = include_str!("guide.md");

const SETTINGS: &str = "\
# Files that Git ignores are never sent. To leave out more:
# sync:
#   exclude: [docs/videos]

# To list the failed tests after each run:
# results:
#   auto: true
";

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox init\n  crabbox init --detect --skill .claude/skills/crabbox/SKILL.md")]
pub struct InitArgs {
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    /// Also add the job `detected`, which installs dependencies and runs the tests
    #[arg(long)]
    pub detect: bool,
    /// Where the config goes, from the checkout's root
    #[arg(long, value_name = "FILE", default_value = ".crabbox.yaml")]
    pub config: PathBuf,
    /// Where the guide for coding agents goes; repeat it for more copies
    #[arg(long, value_name = "FILE", default_value = ".agents/skills/crabbox/SKILL.md")]
    pub skill: Vec<PathBuf>,
    /// Also write a workflow that sets a box up, and name it in the config [default: .github/workflows/crabbox.yml]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = ".github/workflows/crabbox.yml")]
    pub workflow: Option<PathBuf>,
}

pub fn init(Surroundings { here, .. }: Surroundings, args: &InitArgs) -> Result<()> {
    // The config is not read, so that `--force` can replace one that is broken.
    let root = crabbox_source::Location::find(&here).map_err(crabbox_client::source_failure)?.root;
    let toolchains = detect::toolchains(&root);
    let guide = GUIDE.replace("{{command}}", toolchains.first().map_or("make test", |first| &first.test));
    let written = args.workflow.as_ref().map(|path| PathBuf::from(Recipe::path_of(&path.to_string_lossy())));
    let actions =
        written.as_ref().map(|path| workflow::settings(&path.to_string_lossy())).or_else(|| workflow::propose(&root));
    let mut files = vec![(&args.config, config(&toolchains, args.detect, actions.as_deref()))];
    files.extend(written.iter().map(|path| (path, workflow::text(&toolchains))));
    files.extend(args.skill.iter().map(|path| (path, guide.clone())));

    if let Some((path, _)) = files.iter().find(|(path, _)| !args.force && root.join(path).symlink_metadata().is_ok()) {
        let exists = FailureKind::Usage.because(format!("{} exists, so nothing was written", path.display()));
        return Err(exists.hint("`crabbox init --force` replaces it"));
    }
    for (path, text) in &files {
        replace(&root.join(path), text).map_err(|error| cannot_write(path, error))?;
        output::print_lines([format!("wrote {}", path.display())])?;
    }
    for (manifest, path) in detect::outside_dependencies(&root) {
        output::warn(format_args!("{}; {OUTSIDE_FIX}", outside(&manifest, &path)));
    }
    let crabbox = if ["crabbox.yaml", ".crabbox.yaml"].iter().any(|name| root.join(name) == root.join(&args.config)) {
        "crabbox".into()
    } else {
        // The variable's path starts at the current folder.
        let path = root.join(&args.config);
        format!("CRABBOX_CONFIG={} crabbox", output::quoted(&[path.strip_prefix(&here).unwrap_or(&path)]))
    };
    if let Some(actions) = &actions {
        output::say(format_args!(
            "{actions}check that, and before it runs on a host of your own, approve it with `{crabbox} trust`"
        ));
    }
    output::say(match &toolchains[..] {
        [] => format!("found no tests to run; try `{crabbox} run -- COMMAND`"),
        _ if args.detect => format!("next: `{crabbox} job run detected`"),
        all => format!("next: `{crabbox} run --preset {}`", preset_name(all, &all[0])),
    });
    Ok(())
}

pub const OUTSIDE_FIX: &str = "move it into the checkout, or depend on a published version";

pub fn outside(manifest: &str, path: &str) -> String {
    let line = format!("{manifest} depends on {path}, which is outside the checkout and will not be on the box");
    output::shown(&line)
}

fn config(toolchains: &[Toolchain], has_job: bool, actions: Option<&str>) -> String {
    let mut text =
        String::from("# Settings that everyone shares. Name your own box with `crabbox config set-host NAME`.\n\n");
    text.extend(actions.map(|actions| format!("{actions}\n")));
    if !toolchains.is_empty() {
        text.push_str("presets:\n");
        for toolchain in toolchains {
            let _ = writeln!(text, "  {}:\n    command: {}", preset_name(toolchains, toolchain), toolchain.test);
        }
        if has_job {
            let steps = toolchains
                .iter()
                .flat_map(|toolchain| toolchain.install.as_deref().into_iter().chain([&*toolchain.test]));
            let _ = writeln!(
                text,
                "\njobs:\n  detected:\n    shell: true\n    command: {}",
                steps.collect::<Vec<_>>().join(" && ")
            );
            text.extend(actions.map(|_| "    hydrate:\n      actions: true\n"));
        }
        text.push('\n');
    }
    text + SETTINGS
}

fn preset_name(all: &[Toolchain], toolchain: &Toolchain) -> &'static str {
    if all.len() == 1 { "test" } else { toolchain.name }
}

/// A symlink there is replaced, not written through.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    if path.is_symlink() {
        std::fs::remove_file(path)?;
    }
    std::fs::write(path, text)
}
