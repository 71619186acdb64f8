//! Choosing among the providers.

use std::collections::BTreeSet;

use clap::Args;
use crabbox_providers::Provider;
use crabbox_wire::{FailureKind, Result};

use super::About;
use crate::providers::{self, ALL};

pub const NAMES: [&str; 8] =
    ["kind", "target", "feature", "runtime", "reachability", "workspace", "evidence", "lifecycle"];

#[derive(Args)]
#[command(next_help_heading = "Filters, each repeatable")]
pub struct Filters {
    /// `host`, `container` or `cloud`
    #[arg(long, value_name = "KIND", value_delimiter = ',', visible_alias = "category")]
    kind: Vec<String>,
    /// The system that its boxes run
    #[arg(long, value_name = "SYSTEM", value_delimiter = ',')]
    target: Vec<String>,
    /// A feature that it has
    #[arg(long, value_name = "FEATURE", value_delimiter = ',')]
    feature: Vec<String>,
    /// What a box is: a `machine` of your own, a `container` or a `vm`
    #[arg(long, value_name = "RUNTIME", value_delimiter = ',')]
    runtime: Vec<String>,
    /// How a box is reached: `local`, `ssh` or `command`
    #[arg(long, value_name = "WAY", value_delimiter = ',')]
    reachability: Vec<String>,
    /// Whether workspaces are `kept` after the lease, or `temporary`
    #[arg(long, value_name = "LIFE", value_delimiter = ',')]
    workspace: Vec<String>,
    /// What a run can bring back, such as `artifacts`
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    evidence: Vec<String>,
    /// What a box does at expiry: `stays`, `self-stopping` or `self-deleting`
    #[arg(long, value_name = "END", value_delimiter = ',')]
    lifecycle: Vec<String>,
}

impl Filters {
    pub fn choose(&self) -> Result<Vec<&'static dyn Provider>> {
        let Self { kind, target, feature, runtime, reachability, workspace, evidence, lifecycle } = self;
        let given = [kind, target, feature, runtime, reachability, workspace, evidence, lifecycle];
        let mut chosen = ALL.to_vec();
        for (filter, wanted) in NAMES.into_iter().zip(given).filter(|(_, wanted)| !wanted.is_empty()) {
            let (wanted, known) = (Vec::from_iter(wanted.iter().map(|it| it.to_ascii_lowercase())), all_values(filter));
            if let Some(unknown) = wanted.iter().find(|value| !known.contains(&value.as_str())) {
                return Err(FailureKind::Usage
                    .because(format!("no provider has the --{filter} {unknown:?}"))
                    .hint(format!("use one of {}", known.join(", "))));
            }
            // Where a provider has one value, several that are asked for can only be alternatives.
            chosen.retain(|provider| {
                let mut has = wanted.iter().map(|value| values(*provider, filter).contains(&value.as_str()));
                if matches!(filter, "feature" | "evidence") { has.all(|has| has) } else { has.any(|has| has) }
            });
        }
        Ok(chosen)
    }
}

pub fn all_values(filter: &str) -> Vec<&'static str> {
    Vec::from_iter(BTreeSet::from_iter(ALL.iter().flat_map(|provider| values(*provider, filter))))
}

fn values(provider: &dyn Provider, filter: &str) -> Vec<&'static str> {
    let about = About::of(provider);
    match filter {
        "kind" => vec![about.kind],
        "target" => vec!["linux"],
        "runtime" => vec![about.runtime],
        "reachability" => vec![about.reachability],
        "workspace" => vec![about.workspace],
        "lifecycle" => vec![about.lifecycle],
        // The agent gathers these, so every provider has them.
        "evidence" => vec!["artifacts", "downloads", "proof", "receipt", "results"],
        _ => providers::features(provider),
    }
}
