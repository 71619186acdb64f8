//! Named Cloud endpoints in `~/.crab/contexts.toml`, and the rates that one supplies.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use crab_host::Rates;
use serde::{Deserialize, Serialize};

use crate::{files, network};

/// Leaves room within the two seconds that an unreachable context may cost.
const PATIENCE: Duration = Duration::from_millis(1800);
const MAX_RATES_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contexts {
    pub current: Option<String>,
    pub contexts: BTreeMap<String, Context>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Context {
    pub url: String,
}

impl Contexts {
    pub fn path() -> Result<PathBuf> {
        Ok(std::env::home_dir().context("there is no home directory; set HOME")?.join(".crab/contexts.toml"))
    }

    pub fn load() -> Result<Self> {
        match Self::path() {
            Ok(path) if path.exists() => files::parse_toml(&path, &files::read_text(&path)?),
            _ => Ok(Self::default()),
        }
    }

    pub fn get(&self, name: &str) -> Result<&Context> {
        self.contexts.get(name).with_context(|| {
            format!("no context `{name}`; see `crab context list`, or run `crab context add {name} URL`")
        })
    }
}

pub struct Pricing {
    pub rates: Rates,
    pub label: &'static str,
    /// Why Cloud's rates are not the ones in use.
    pub problem: Option<String>,
}

/// Starts asking for the rates at once, so that the answer arrives during the build. The function waits for it.
pub fn request_rates(context: Option<&str>, offline: bool) -> Result<impl FnOnce() -> Pricing + use<>> {
    // Offline, the file matters only for checking a name that was given.
    let contexts = if offline && context.is_none() { Contexts::default() } else { Contexts::load()? };
    let selected = context.or(contexts.current.as_deref()).map(|name| contexts.get(name)).transpose()?;
    let (sender, receiver) = mpsc::channel();
    let deadline = Instant::now() + PATIENCE;
    match selected.filter(|_| !offline) {
        Some(context) => {
            let url = format!("{}/meta/rates", context.url.trim_end_matches('/'));
            std::thread::spawn(move || sender.send(fetch_rates(&url)));
        }
        None => drop(sender.send(Err(anyhow!("no context is selected; see `crab context --help`")))),
    }
    Ok(move || {
        let defaults = |label, problem| Pricing { rates: Rates::default(), label, problem };
        let answer = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        match answer.unwrap_or_else(|_| Err(anyhow!("the context did not answer in time"))) {
            _ if offline => defaults("SDK defaults (--offline)", None),
            Ok(rates) => Pricing { rates, label: "Cloud rates", problem: None },
            Err(error) => defaults("SDK defaults (Cloud unavailable)", Some(format!("{error:#}"))),
        }
    })
}

fn fetch_rates(url: &str) -> Result<Rates> {
    let response = network::agent().get(url).config().timeout_global(Some(PATIENCE)).build().call();
    let body =
        response.and_then(|response| response.into_body().into_with_config().limit(MAX_RATES_BYTES).read_to_vec());
    let shown = crab_host::http::credentials::redact_url(url);
    serde_json::from_slice(&body.with_context(|| shown.clone())?).with_context(|| format!("{shown} gave no rates"))
}
