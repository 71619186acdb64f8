//! `providers`: where boxes can come from.

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use crabbox_providers::Provider;
use crabbox_wire::{FailureKind, Result};
use serde_json::{Value, json};

use crate::app::App;
use crate::output;
use crate::providers::{self, ALIASES, ALL};

/// Each provider's kind, its box, and what it needs.
const ABOUT: [(&str, &str, &str, &str); 7] = [
    ("local", "host", "a private copy of the checkout on this machine", "nothing"),
    ("ssh", "host", "any Linux host that your ssh reaches", "--host NAME"),
    ("exec", "host", "whatever a command of yours reaches", "exec.connect"),
    ("local-container", "container", "a container on this machine", "docker or podman"),
    ("kubernetes", "container", "a pod for each lease", "kubectl, and the right to run Jobs"),
    ("hetzner", "cloud", "a Hetzner Cloud server for each lease", "HCLOUD_TOKEN"),
    ("aws", "cloud", "an EC2 instance for each lease", "AWS credentials"),
];

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:\n  crabbox providers --kind cloud\n  crabbox providers describe kubernetes")]
pub struct ProvidersArgs {
    #[command(subcommand)]
    command: Option<Question>,
    /// Only `host`, `container` or `cloud`; each filter is repeatable
    #[arg(long, value_name = "KIND", value_delimiter = ',', visible_alias = "category")]
    kind: Vec<String>,
    /// Only those whose boxes run this system
    #[arg(long, value_name = "SYSTEM", value_delimiter = ',')]
    target: Vec<String>,
    /// Only those that have this feature
    #[arg(long, value_name = "FEATURE", value_delimiter = ',')]
    feature: Vec<String>,
    #[arg(long, hide = true, aliases = ["reachability", "workspace", "evidence", "lifecycle"])]
    runtime: Vec<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Question {
    /// Show what one provider needs, and the flags that it takes
    Describe { provider: String },
    /// Show what each class stands for
    Sizes { provider: Option<String> },
    /// List the values of the filters
    Filters,
    #[command(hide = true)]
    Recommend {
        #[arg(allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

pub fn providers(load: impl FnOnce() -> Result<App>, args: &ProvidersArgs) -> Result<()> {
    let (json, lines): (Value, Vec<String>) = match &args.command {
        None => list(args)?,
        Some(Question::Describe { provider }) => describe(providers::by_name(provider)?),
        Some(Question::Sizes { provider }) => sizes(&load()?, provider.as_deref())?,
        Some(Question::Filters) => {
            let filters = ["kind", "target", "feature"].map(|filter| (filter, Vec::from_iter(all_values(filter))));
            let lines = filters.iter().map(|(filter, values)| format!("--{filter} {}", values.join(" "))).collect();
            (filters.into_iter().collect(), lines)
        }
        Some(Question::Recommend { .. }) => {
            let refusal =
                FailureKind::Usage.because("there is no `providers recommend`: every provider syncs and runs alike");
            return Err(refusal.hint("`crabbox providers` says what each one's box is"));
        }
    };
    if args.json { output::print_json(&json) } else { output::print_lines(lines) }
}

fn list(args: &ProvidersArgs) -> Result<(Value, Vec<String>)> {
    if !args.runtime.is_empty() {
        let refusal = "providers are not filtered by --runtime, --reachability, --workspace, --evidence or --lifecycle";
        return Err(FailureKind::Usage.because(refusal).hint("`crabbox providers filters` lists the filters"));
    }
    let mut chosen = ALL.to_vec();
    for (filter, wanted) in [("kind", &args.kind), ("target", &args.target), ("feature", &args.feature)] {
        let wanted = Vec::from_iter(wanted.iter().map(|value| value.to_ascii_lowercase()));
        if let Some(unknown) = wanted.iter().find(|value| !all_values(filter).contains(value.as_str())) {
            let known = Vec::from_iter(all_values(filter)).join(", ");
            return Err(FailureKind::Usage
                .because(format!("no provider has the --{filter} {unknown:?}"))
                .hint(format!("use one of {known}")));
        }
        // A provider has one kind and one target, and many features.
        chosen.retain(|provider| {
            let mut has = wanted.iter().map(|value| values(*provider, filter).contains(&value.as_str()));
            if filter == "feature" || wanted.is_empty() { has.all(|has| has) } else { has.any(|has| has) }
        });
    }
    let line = |provider: &&dyn Provider| {
        let (name, kind, what, _) = about(*provider);
        format!("{name:<16} {kind:<10} {:<29} {what}", providers::features(*provider).join(","))
    };
    let row =
        |provider: &&dyn Provider| json!({ "provider": provider.name(), "features": providers::features(*provider) });
    Ok((chosen.iter().map(row).collect(), chosen.iter().map(line).collect()))
}

fn describe(provider: &dyn Provider) -> (Value, Vec<String>) {
    let (name, kind, what, needs) = about(provider);
    let aliases = Vec::from_iter(ALIASES.iter().filter(|(_, meant)| *meant == name).map(|(alias, _)| *alias));
    let (features, flags) =
        (providers::features(provider), Vec::from_iter(provider.flags().iter().map(|flag| format!("--{flag}"))));
    let fields = [
        ("provider", name.to_owned()),
        ("aliases", aliases.join(" ")),
        ("kind", kind.into()),
        ("box", what.into()),
        ("needs", needs.into()),
        ("features", features.join(" ")),
        ("flags", flags.join(" ")),
    ];
    let lines = fields.iter().filter(|(_, text)| !text.is_empty()).map(|(field, text)| format!("{field:<9}{text}"));
    let json = json!({
        "provider": name, "aliases": aliases, "kind": kind, "box": what, "needs": needs, "features": features, "flags": flags,
    });
    (json, lines.collect())
}

fn sizes(app: &App, name: Option<&str>) -> Result<(Value, Vec<String>)> {
    let chosen = name.map(providers::by_name).transpose()?;
    chosen.map(|provider| providers::require(provider, providers::CLASSES)).transpose()?;
    let rows = chosen.map_or(ALL.to_vec(), |provider| vec![provider]).into_iter().flat_map(|provider| {
        provider.sizes(app.context()).into_iter().map(|(class, size)| {
            let name = provider.name();
            (json!({ "provider": name, "class": class, "size": size }), format!("{name:<11} {class:<9} {size}"))
        })
    });
    let (json, lines): (Vec<_>, _) = rows.unzip();
    Ok((json.into(), lines))
}

fn about(provider: &dyn Provider) -> (&'static str, &'static str, &'static str, &'static str) {
    ABOUT.into_iter().find(|(name, ..)| *name == provider.name()).expect("every provider is described")
}

fn values(provider: &dyn Provider, filter: &str) -> Vec<&'static str> {
    match filter {
        "kind" => vec![about(provider).1],
        "target" => vec!["linux"],
        _ => providers::features(provider),
    }
}

fn all_values(filter: &str) -> BTreeSet<&'static str> {
    ALL.iter().flat_map(|provider| values(*provider, filter)).collect()
}
