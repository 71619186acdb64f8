//! The operator's settings. They come from the environment, which keeps secrets off the command line.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::time::Duration;

use crabbox_api::Limits;
use crabbox_config::Scalar;
use crabbox_wire::{Failure, FailureKind, Result};
use ipnet::IpNet;

use crate::rules::{Budget, Prices};
use crate::text;

const SHORTEST_TOKEN: usize = 32;

pub struct Settings {
    pub admin_token: String,
    pub shared_token: Option<String>,
    pub shared_owner: String,
    pub default_org: String,
    pub database_url: Option<String>,
    pub trusted_proxies: Vec<IpNet>,
    pub budget: Budget,
    pub prices: Prices,
    /// For each user, on each replica.
    pub requests_per_second: u64,
    pub retention: Retention,
    /// How often the providers are searched for orphans.
    pub reconcile_interval: Duration,
    pub log_level: tracing::Level,
}

/// The oldest runs go when one of these is passed.
#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Duration,
    pub runs: u64,
    pub bytes: u64,
}

impl Settings {
    pub fn read(variables: &BTreeMap<OsString, OsString>) -> Result<Self> {
        let from = Variables(variables);
        from.refuse_github_login()?;
        let advice = "make one with `openssl rand -hex 32`";
        let token = |name| from.read(name, token).map_err(|failure| failure.hint(advice));
        let missing = || FailureKind::Usage.because("CRABBOX_ADMIN_TOKEN is not set").hint(advice);
        let (admin_token, shared_token) = (token("ADMIN_TOKEN")?.ok_or_else(missing)?, token("SHARED_TOKEN")?);
        if shared_token.as_ref() == Some(&admin_token) {
            return Err(invalid("SHARED_TOKEN", "different from the admin's token").hint(advice));
        }
        Ok(Self {
            admin_token,
            shared_token,
            shared_owner: from.read("SHARED_OWNER", name)?.unwrap_or_else(|| "shared".into()),
            default_org: from.read("DEFAULT_ORG", name)?.unwrap_or_else(|| "default".into()),
            database_url: from.read("DATABASE_URL", database_url)?,
            trusted_proxies: from.list("TRUSTED_PROXIES", network)?,
            budget: from.budget()?,
            prices: Prices {
                rates: from.read("COST_RATES_JSON", rates)?.unwrap_or_default(),
                eur_to_usd: from.read("EUR_TO_USD", amount)?.filter(|rate| *rate > 0.0).unwrap_or(1.08),
            },
            requests_per_second: from.read("RATE_LIMIT", count)?.unwrap_or(500),
            retention: Retention {
                age: from.read("RUN_RETENTION", Duration::parse)?.unwrap_or(Duration::from_secs(30 * 24 * 3600)),
                runs: from.read("MAX_RUNS", count)?.unwrap_or(100_000),
                bytes: from.read("MAX_RUN_STORAGE_MB", count)?.unwrap_or(10 << 10).saturating_mul(1 << 20),
            },
            reconcile_interval: from.read("RECONCILE_INTERVAL", Duration::parse)?.unwrap_or(Duration::from_secs(300)),
            log_level: from.read("LOG", level)?.unwrap_or(tracing::Level::INFO),
        })
    }
}

/// Its error says what was expected.
type Parse<T> = fn(&str) -> Result<T, String>;

struct Variables<'a>(&'a BTreeMap<OsString, OsString>);

impl Variables<'_> {
    fn read<T>(&self, name: &str, parse: Parse<T>) -> Result<Option<T>> {
        let Some(value) = self.0.get(OsStr::new(&format!("CRABBOX_{name}"))) else { return Ok(None) };
        let value = value.to_str().ok_or_else(|| invalid(name, "UTF-8 text"))?.trim_start_matches('\u{feff}').trim();
        text::nonempty(value).map(parse).transpose().map_err(|expected| invalid(name, &expected))
    }

    fn list<T>(&self, name: &str, parse: Parse<T>) -> Result<Vec<T>> {
        let whole = self.read(name, String::parse)?.unwrap_or_default();
        let items = whole.split(',').filter_map(|item| text::nonempty(item.trim()));
        items.map(|item| parse(item).map_err(|expected| invalid(name, &format!("a list, each {expected}")))).collect()
    }

    /// An operator who sets these expects them to decide who gets in.
    fn refuse_github_login(&self) -> Result<()> {
        let names = "SESSION_SECRET GITHUB_CLIENT_ID GITHUB_CLIENT_SECRET GITHUB_ALLOWED_ORGS GITHUB_ALLOWED_TEAMS";
        for name in names.split(' ') {
            if self.read(name, String::parse)?.is_some() {
                let refusal = invalid(name, "unset, since this coordinator has no GitHub login");
                return Err(refusal.hint("give each user a token with `crabbox admin token issue`"));
            }
        }
        Ok(())
    }

    fn budget(&self) -> Result<Budget> {
        let whole = |text: &str| text.parse::<i64>().map_err(|_| "a whole number".to_owned());
        let leases = |name| self.read(name, whole).map(|cap| cap.unwrap_or(0).max(0) as u64);
        let dollars = |name| self.read(name, amount).map(|cap| cap.unwrap_or(0.0).max(0.0));
        Ok(Budget {
            limits: Limits {
                max_active_leases: leases("MAX_ACTIVE_LEASES")?,
                max_active_leases_per_owner: leases("MAX_ACTIVE_LEASES_PER_OWNER")?,
                max_active_leases_per_org: leases("MAX_ACTIVE_LEASES_PER_ORG")?,
                max_monthly_usd: dollars("MAX_MONTHLY_USD")?,
                max_monthly_usd_per_owner: dollars("MAX_MONTHLY_USD_PER_OWNER")?,
                max_monthly_usd_per_org: dollars("MAX_MONTHLY_USD_PER_ORG")?,
            },
            capacity_admins: self.list("CAPACITY_ADMIN_OWNERS", name)?,
            leases_per_capacity_admin: leases("MAX_ACTIVE_LEASES_PER_CAPACITY_ADMIN")?,
        })
    }
}

/// The value is not quoted, since it may be a secret.
fn invalid(name: &str, expected: &str) -> Failure {
    FailureKind::Usage.because(format!("CRABBOX_{name} must be {expected}"))
}

fn token(text: &str) -> Result<String, String> {
    let is_fit = text.len() >= SHORTEST_TOKEN && text.bytes().all(|byte| byte.is_ascii_graphic());
    is_fit.then(|| text.into()).ok_or_else(|| format!("at least {SHORTEST_TOKEN} characters, of ASCII with no spaces"))
}

fn name(text: &str) -> Result<String, String> {
    text::name("", text).map_err(|_| "a name of one short line".into())
}

fn database_url(text: &str) -> Result<String, String> {
    let is_postgres = ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme));
    is_postgres.then(|| text.into()).ok_or_else(|| "a postgres:// URL, or unset for SQLite".into())
}

pub fn network(text: &str) -> Result<IpNet, String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map(|network| network.trunc()).map_err(|_| "an address, or a range such as 10.0.0.0/8".into())
}

fn amount(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|amount: &f64| amount.is_finite()).ok_or_else(|| "a number".into())
}

fn count(text: &str) -> Result<u64, String> {
    u64::parse(text).ok().filter(|count| *count > 0).ok_or_else(|| "a whole number above zero".into())
}

fn level(text: &str) -> Result<tracing::Level, String> {
    text.parse().map_err(|_| "error, warn, info or debug".into())
}

fn rates(text: &str) -> Result<BTreeMap<String, f64>, String> {
    let is_fit = |(key, rate): (&String, &f64)| key.contains(':') && (0.0..=10_000.0).contains(rate);
    let rates = serde_json::from_str::<BTreeMap<String, f64>>(text).ok().filter(|rates| rates.iter().all(is_fit));
    let rates = rates.ok_or(r#"JSON such as {"hetzner:ccx33": 0.09}, in dollars an hour"#)?;
    Ok(rates.into_iter().map(|(key, rate)| (key.to_lowercase(), rate)).collect())
}
