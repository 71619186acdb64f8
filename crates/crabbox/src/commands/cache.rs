//! `cache stats`, `cache warm` and `cache purge`.

use std::ffi::OsString;

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use crabbox_config::keys;
use crabbox_source::human_bytes;
use crabbox_wire::{Cache, CacheUse, FailureKind, Result};
use serde_json::json;

use crate::app::App;
use crate::args::{self, ExistingBox};
use crate::lease::Held;
use crate::run::{self, enabled_caches};
use crate::{output, providers};

#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  crabbox cache stats --id swift-crab
  crabbox cache warm --id swift-crab -- pnpm install --frozen-lockfile
  crabbox cache purge --id swift-crab --kind pnpm --force")]
pub enum CacheCommand {
    /// Show where each cache is, and how large
    #[command(visible_alias = "list", after_help = "Example:\n  crabbox cache stats --id swift-crab --json")]
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: ExistingBox,
    },
    /// Sync this checkout and run a command that fills the caches
    #[command(after_help = "Example:\n  crabbox cache warm --id swift-crab -- npm ci")]
    Warm {
        /// As for `crabbox run`
        #[arg(value_name = "COMMAND", trailing_var_arg = true, required = true)]
        words: Vec<OsString>,
        #[command(flatten)]
        place: ExistingBox,
    },
    /// Empty caches
    #[command(after_help = "Example:\n  crabbox cache purge --id swift-crab --kind npm --force")]
    Purge {
        /// `all` leaves out those that the config turns off, and Docker unless the box is a cloud machine
        #[arg(long, value_name = "KIND", default_value = "all", ignore_case = true, value_parser = kinds())]
        kind: Kind,
        /// Go ahead; it is required
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        place: ExistingBox,
    },
}

/// None stands for all.
#[derive(Clone, Copy)]
pub struct Kind(Option<Cache>);

fn kinds() -> impl TypedValueParser<Value = Kind> {
    let names = PossibleValuesParser::new(Cache::ALL.map(Cache::name).into_iter().chain(["all"]));
    names.map(|name| Kind(Cache::ALL.into_iter().find(|cache| cache.name().eq_ignore_ascii_case(&name))))
}

/// Returns the exit code.
pub fn cache(mut app: App, command: &CacheCommand) -> Result<u8> {
    let (CacheCommand::Stats { place, .. } | CacheCommand::Warm { place, .. } | CacheCommand::Purge { place, .. }) =
        command;
    let held = Held::existing(&mut app, place)?;
    match command {
        CacheCommand::Stats { json, .. } => stats(&held, *json).map(|()| 0),
        CacheCommand::Purge { kind, force, .. } => purge(&held, *kind, *force).map(|()| 0),
        CacheCommand::Warm { words, .. } => {
            let lease = place.id.as_ref().map(|_| format!("--id={}", held.lease.id));
            let flags = ["--label=cache warm"].into_iter().chain(lease.as_deref()).chain(["--"]);
            let args = args::parse_run(flags.map(OsString::from).chain(words.iter().cloned()))?;
            Ok(run::run(|| Ok(app), &args))
        }
    }
}

/// Does what `cache.purgeOnRelease` asks. A box that was made takes its caches with it.
pub fn purge_on_release(held: &Held) {
    if held.app.config.get(&keys::CACHE_PURGE_ON_RELEASE)
        && !held.is_made()
        && let Err(failure) = held.ask(|loan| loan.purge(all(held)))
    {
        output::warn(format_args!("the caches were not purged: {failure}"));
    }
}

/// Only a cloud machine is sure to have an engine of its own: a container may have its host's socket.
fn all(held: &Held) -> Vec<Cache> {
    let owns_engine = providers::is_cloud(&held.lease.provider);
    enabled_caches(&held.app.config).into_iter().filter(|cache| *cache != Cache::Docker || owns_engine).collect()
}

fn stats(held: &Held, as_json: bool) -> Result<()> {
    let (config, enabled) = (&held.app.config, enabled_caches(&held.app.config));
    let mut uses = held.ask(|loan| loan.caches(enabled.clone()))?;
    let turned_off = |cache| CacheUse { cache, path: None, bytes: None, note: Some("turned off in the config".into()) };
    uses.extend(Cache::ALL.into_iter().filter(|cache| !enabled.contains(cache)).map(turned_off));

    let (total, limit) = (uses.iter().filter_map(|each| each.bytes).sum::<u64>(), config.get(&keys::CACHE_MAX_GB));
    if limit > 0 && total > limit.saturating_mul(1_000_000_000) {
        let total = human_bytes(total);
        output::warn(format_args!(
            "the caches hold {total}, over cache.maxGB ({limit}); `crabbox cache purge` frees it"
        ));
    }
    if !as_json {
        return output::print_lines(uses.iter().map(row));
    }
    let describe = |each: &CacheUse| {
        let path = each.path.as_ref().map(|path| path.to_string_lossy());
        output::present(json!({ "kind": each.cache.name(), "path": path, "bytes": each.bytes, "note": each.note }))
    };
    output::print_json(&Vec::from_iter(uses.iter().map(describe)))
}

fn purge(held: &Held, Kind(named): Kind, force: bool) -> Result<()> {
    if let Some(name) = named.filter(|cache| !enabled_caches(&held.app.config).contains(cache)).map(Cache::name) {
        let off = FailureKind::Usage.because(format!("cache.{name} is turned off in the config"));
        return Err(off.hint(format!("to purge it all the same, set CRABBOX_CACHE_{}=true", name.to_uppercase())));
    }
    let caches = named.map_or_else(|| all(held), |cache| vec![cache]);
    if !force {
        let (names, host) = (Vec::from_iter(caches.into_iter().map(Cache::name)).join(", "), &held.lease.address.host);
        let unforced = format!("this would empty these caches for every checkout on {host}: {names}");
        return Err(FailureKind::Usage.because(unforced).hint("pass `--force` to go ahead"));
    }
    output::print_lines(held.ask(|loan| loan.purge(caches))?.iter().map(|each| format!("purged {}", row(each))))
}

fn row(each: &CacheUse) -> String {
    let about = each
        .path
        .as_deref()
        .map_or(each.note.as_deref().unwrap_or_default().as_bytes(), |path| path.as_encoded_bytes());
    format!(
        "{:7} {:>10}  {}",
        each.cache.name(),
        each.bytes.map_or("-".into(), human_bytes),
        crabbox_tree::Shown(about)
    )
}
