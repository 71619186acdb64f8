//! `providers`: where boxes can come from.

mod about;
mod filters;

use clap::{Args, Subcommand};
use crabbox_providers::Provider;
use crabbox_wire::{FailureKind, Result};
use serde_json::{Value, json};

use self::about::About;
use self::filters::Filters;
use crate::app::App;
use crate::output;
use crate::providers::{self, ALIASES, ALL};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:\n  crabbox providers --kind cloud\n  crabbox providers describe kubernetes")]
pub struct ProvidersArgs {
    #[command(subcommand)]
    command: Option<Question>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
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
        None => list(&args.filters)?,
        Some(Question::Describe { provider }) => describe(providers::by_name(provider)?),
        Some(Question::Sizes { provider }) => sizes(&load()?, provider.as_deref())?,
        Some(Question::Filters) => {
            let filters = filters::NAMES.map(|filter| (filter, filters::all_values(filter)));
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

fn list(filters: &Filters) -> Result<(Value, Vec<String>)> {
    let chosen = filters.choose()?;
    let line = |provider: &&dyn Provider| {
        let About { name, kind, what, .. } = About::of(*provider);
        format!("{name:<16} {kind:<10} {:<29} {what}", providers::features(*provider).join(","))
    };
    let row =
        |provider: &&dyn Provider| json!({ "provider": provider.name(), "features": providers::features(*provider) });
    Ok((chosen.iter().map(row).collect(), chosen.iter().map(line).collect()))
}

fn describe(provider: &dyn Provider) -> (Value, Vec<String>) {
    let About { name, kind, what, needs, runtime, reachability, workspace, lifecycle } = *About::of(provider);
    let aliases = Vec::from_iter(ALIASES.iter().filter(|(_, meant)| *meant == name).map(|(alias, _)| *alias));
    let (features, flags) =
        (providers::features(provider), Vec::from_iter(provider.flags().iter().map(|flag| format!("--{flag}"))));
    let fields = [
        ("provider", name.to_owned()),
        ("aliases", aliases.join(" ")),
        ("kind", kind.into()),
        ("box", what.into()),
        ("needs", needs.into()),
        ("runtime", runtime.into()),
        ("reachability", reachability.into()),
        ("workspace", workspace.into()),
        ("lifecycle", lifecycle.into()),
        ("features", features.join(" ")),
        ("flags", flags.join(" ")),
    ];
    let lines = fields.iter().filter(|(_, text)| !text.is_empty()).map(|(field, text)| format!("{field:<13}{text}"));
    let json = json!({
        "provider": name, "aliases": aliases, "kind": kind, "box": what, "needs": needs, "runtime": runtime,
        "reachability": reachability, "workspace": workspace, "lifecycle": lifecycle, "features": features,
        "flags": flags,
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
