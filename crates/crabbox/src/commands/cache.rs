//! `cache stats`, `cache warm` and `cache purge`.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use crabbox_client::{Job, Loan};
use crabbox_config::{Config, Key, keys};
use crabbox_providers::Ending;
use crabbox_source::human_bytes;
use crabbox_wire::{Cache, CacheUse, FailureKind, Result};
use serde_json::json;

use crate::app::App;
use crate::args::{self, BoxFlags};
use crate::lease::Held;
use crate::{output, providers, run};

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
        place: Place,
    },
    /// Sync this checkout and run a command that fills the caches
    #[command(after_help = "Example:\n  crabbox cache warm --id swift-crab -- npm ci")]
    Warm {
        /// As for `crabbox run`
        #[arg(value_name = "COMMAND", trailing_var_arg = true, required = true)]
        words: Vec<OsString>,
        #[command(flatten)]
        place: Place,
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
        place: Place,
    },
}

#[derive(Args)]
pub struct Place {
    /// The lease, by id or slug [default: the configured host, or this machine]
    #[arg(long, value_name = "LEASE")]
    id: Option<String>,
    /// Make this checkout the lease's owner
    #[arg(long, requires = "id")]
    reclaim: bool,
    #[command(flatten)]
    flags: BoxFlags,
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
    let held = place.find(&mut app)?;
    match command {
        CacheCommand::Stats { json, .. } => stats(&held, *json).map(|()| 0),
        CacheCommand::Purge { kind, force, .. } => purge(&held, *kind, *force).map(|()| 0),
        CacheCommand::Warm { words, .. } => {
            let lease = place.id.as_ref().map(|_| format!("--id={}", held.lease.id));
            let flags = ["run", "--label=cache warm"].into_iter().chain(lease.as_deref()).chain(["--"]);
            let args = args::parse_run(&Vec::from_iter(flags.map(OsString::from).chain(words.iter().cloned())))?;
            Ok(run::run(|| Ok(app), &args))
        }
    }
}

/// The caches that the config leaves on.
pub fn enabled(config: &Config) -> Vec<Cache> {
    Cache::ALL.into_iter().filter(|cache| switch(*cache).is_none_or(|key| config.get(key))).collect()
}

/// Does what `cache.purgeOnRelease` asks. A box that was made takes its caches with it.
pub fn purge_on_release(held: &Held) {
    if held.app.config.get(&keys::CACHE_PURGE_ON_RELEASE)
        && !held.is_made()
        && let Err(failure) = ask(held, |loan| loan.purge(all(held)))
    {
        output::warn(format_args!("the caches were not purged: {failure}"));
    }
}

fn switch(cache: Cache) -> Option<&'static Key<bool>> {
    Some(match cache {
        Cache::Pnpm => &keys::CACHE_PNPM,
        Cache::Npm => &keys::CACHE_NPM,
        Cache::Pip => &keys::CACHE_PIP,
        Cache::Uv => &keys::CACHE_UV,
        Cache::Go => &keys::CACHE_GO,
        Cache::Git => &keys::CACHE_GIT,
        Cache::Docker => &keys::CACHE_DOCKER,
        Cache::Actions => return None,
    })
}

/// Only a cloud machine is sure to have an engine of its own: a container may have its host's socket.
fn all(held: &Held) -> Vec<Cache> {
    let owns_engine = matches!(&*held.lease.provider, "aws" | "hetzner");
    enabled(&held.app.config).into_iter().filter(|cache| *cache != Cache::Docker || owns_engine).collect()
}

impl Place {
    /// A box that is there already. Its flags go into the config.
    pub fn find(&self, app: &mut App) -> Result<Held> {
        self.flags.apply(&mut app.config)?;
        if let Some(id) = &self.id {
            let mut held = Held::find(app.clone(), id, self.flags.provider.as_deref())?.alive()?;
            held.check_flags(&self.flags)?;
            return held.claim(self.reclaim).map(|()| held);
        }
        let provider = providers::select(&app.config)?;
        if provider.ending(app.context()) != Ending::Stays {
            let unnamed = format!("provider {} has a box for each lease", provider.name());
            return Err(FailureKind::Usage.because(unnamed).hint("name one with `--id`; `crabbox list` shows them"));
        }
        self.flags.check(provider)?;
        Held::acquire(app.clone(), None)
    }
}

fn ask(held: &Held, question: impl FnOnce(&mut Loan) -> Result<Vec<CacheUse>>) -> Result<Vec<CacheUse>> {
    let mut loan = held.borrow(Job::Connect)?;
    let answer = question(&mut loan);
    loan.give_back();
    answer
}

fn stats(held: &Held, as_json: bool) -> Result<()> {
    let (config, enabled) = (&held.app.config, enabled(&held.app.config));
    let mut uses = ask(held, |loan| loan.caches(enabled.clone()))?;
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
    if let Some(name) = named.filter(|cache| !enabled(&held.app.config).contains(cache)).map(Cache::name) {
        let off = FailureKind::Usage.because(format!("cache.{name} is turned off in the config"));
        return Err(off.hint(format!("to purge it all the same, set CRABBOX_CACHE_{}=true", name.to_uppercase())));
    }
    let caches = named.map_or_else(|| all(held), |cache| vec![cache]);
    if !force {
        let (names, host) = (Vec::from_iter(caches.into_iter().map(Cache::name)).join(", "), &held.lease.address.host);
        let unforced = format!("this would empty these caches for every checkout on {host}: {names}");
        return Err(FailureKind::Usage.because(unforced).hint("pass `--force` to go ahead"));
    }
    output::print_lines(ask(held, |loan| loan.purge(caches))?.iter().map(|each| format!("purged {}", row(each))))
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
