//! What is asked of the box before the command: its tools' versions, and what the profile needs.

use std::collections::HashSet;

use crabbox_config::entries::profile;
use crabbox_config::{Config, keys};
use crabbox_wire::{FailureKind, Result};

pub const SCRIPT: &str = include_str!("probe.sh");

const DEFAULT_TOOLS: &str = "git tar node npm corepack pnpm yarn bun docker sudo apt bubblewrap";
const OTHER_TOOLS: &str = "go cargo cmake uv python python3 make raw_socket";

/// The script's arguments for `--preflight`.
pub fn versions(config: &Config) -> Result<Vec<String>> {
    let is_known = |name: &str| DEFAULT_TOOLS.split(' ').chain(OTHER_TOOLS.split(' ')).any(|known| known == name);
    let mut tools = Vec::new();
    for name in config.get(&keys::RUN_PREFLIGHT_TOOLS) {
        match name.to_ascii_lowercase().as_str() {
            "none" => {}
            "default" => tools.extend(DEFAULT_TOOLS.split(' ').map(String::from)),
            name if is_known(name) => tools.push(name.into()),
            name => {
                let unknown = FailureKind::Usage.because(format!("there is no preflight tool {name:?}"));
                return Err(unknown.hint(format!("choose from: default none {DEFAULT_TOOLS} {OTHER_TOOLS}")));
            }
        }
    }
    let mut seen = HashSet::new();
    tools.retain(|tool| seen.insert(tool.clone()));
    Ok(tools.into_iter().flat_map(|tool| ["show".into(), tool]).collect())
}

/// The script's arguments for a profile's `doctor`.
pub fn requirements(config: &Config) -> Vec<String> {
    let Some(needs) = config.profile().filter(|profile| profile.get(&profile::DOCTOR_ENABLED)) else {
        return Vec::new();
    };
    let tools = needs.get(&profile::DOCTOR_TOOLS).into_iter().map(|tool| ("tool", tool));
    let others = [
        needs.get(&profile::DOCTOR_NODE_MAJOR).map(|major| ("node", major.to_string())),
        needs.get(&profile::DOCTOR_MIN_DISK_GB).map(|size| ("disk", size.to_string())),
        needs.get(&profile::DOCTOR_REQUIRE_DOCKER).then(|| ("docker", "-".into())),
        needs.get(&profile::DOCTOR_REQUIRE_COMPOSE).then(|| ("compose", "-".into())),
    ];
    tools.chain(others.into_iter().flatten()).flat_map(|(kind, subject)| [kind.into(), subject]).collect()
}
