//! The `actions` settings that `init` proposes, and the workflow that `init --workflow` writes.

use std::fmt::Write;
use std::path::Path;

use crabbox_actions::{Proposal, Workflow};
use crabbox_config::is_made_of;

use super::detect::Toolchain;
use crate::actions::{WORKFLOWS, read_local};

const TEMPLATE: &str = include_str!("workflow.yml");

/// For the job that most looks like the project's tests.
pub fn propose(root: &Path) -> Option<String> {
    let names =
        root.join(WORKFLOWS).read_dir().ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let proposals = names.filter(|name| name.ends_with(".yml") || name.ends_with(".yaml")).filter_map(|name| {
        let text = read_local(root, &format!("{WORKFLOWS}/{name}")).ok()??;
        Some((Workflow::parse(&name, &text).ok()?.propose()?, name))
    });
    let (Proposal { job, until, matrix, .. }, name) = proposals
        .min_by_key(|(proposal, name)| (std::cmp::Reverse(proposal.rank), !name.starts_with("ci."), name.clone()))?;
    let mut text = format!("{}  job: {}\n", settings(&name), scalar(&job));
    if let Some(until) = until {
        let _ = writeln!(
            text,
            "  # The first step that is not set-up. Only the steps before it run.\n  until: {}",
            scalar(&until)
        );
    }
    if !matrix.is_empty() {
        text.push_str("  matrix:\n");
        text.extend(matrix.iter().map(|(name, value)| format!("    {}: {}\n", scalar(name), scalar(value))));
    }
    Some(text)
}

pub fn settings(workflow: &str) -> String {
    format!("# A box is set up by this workflow.\nactions:\n  workflow: {}\n", scalar(workflow))
}

pub fn text(toolchains: &[Toolchain]) -> String {
    let mut steps = String::new();
    for toolchain in toolchains {
        let (tools, fetch) = match toolchain.name {
            "node" => ("actions/setup-node@v4\n        with:\n          node-version: lts/*", None),
            "go" => ("actions/setup-go@v5\n        with:\n          go-version-file: go.mod", Some("go mod download")),
            "python" => ("actions/setup-python@v5\n        with:\n          python-version: 3.x", None),
            "rust" => ("dtolnay/rust-toolchain@stable", Some("cargo fetch")),
            _ => continue,
        };
        let install = toolchain.install.as_deref().or(fetch);
        let corepack = install.filter(|it| it.starts_with("pnpm") || it.starts_with("yarn")).map(|_| "corepack enable");
        let _ = writeln!(steps, "      - uses: {tools}");
        steps.extend(corepack.into_iter().chain(install).map(|command| format!("      - run: {command}\n")));
    }
    TEMPLATE.replace("      # STEPS\n", &steps)
}

/// Quoted, unless YAML would read it as it is.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && is_made_of(text, " -_./")
        && text.trim() == text
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
