//! The coordinator's address, and the rule that keeps a repository from choosing where the user's secrets go.

use std::fmt;
use std::net::IpAddr;

use crabbox_wire::{FailureKind, Result};

use crate::config::Setting;
use crate::{Config, Layer, Scalar, is_made_of, keys};

/// A JSON list of words: a command that prints the token.
pub const TOKEN_COMMAND: &str = "CRABBOX_COORDINATOR_TOKEN_COMMAND";

/// Spelled in one way for each coordinator, with no `/` at the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerUrl {
    text: String,
    is_private: bool,
}

impl BrokerUrl {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Refuses plain HTTP to another machine.
    pub fn check_private(&self) -> Result<()> {
        if self.is_private {
            return Ok(());
        }
        Err(FailureKind::Usage
            .because(format!("{self} is plain HTTP to another machine, where anybody on the way could read the token"))
            .hint("use https://, or forward a loopback port with `ssh -L`"))
    }

    fn read(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (scheme, authority) = (scheme.to_ascii_lowercase(), authority.to_ascii_lowercase());
        let usual_port = [("http", 80), ("https", 443)].into_iter().find(|(name, _)| *name == scheme)?.1;
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, port.parse::<std::num::NonZeroU16>().ok()?.get()),
            None => (authority.as_str(), usual_port),
        };
        let address = match host.strip_prefix('[') {
            Some(inner) => Some(IpAddr::V6(inner.strip_suffix(']')?.parse().ok()?)),
            None if host.is_empty() || !is_made_of(host, "-._") => return None,
            None => host.parse().ok(),
        };
        let port = if port == usual_port { String::new() } else { format!(":{port}") };
        is_made_of(path, "/-._~%").then(|| Self {
            text: format!("{scheme}://{host}{port}{}", path.trim_end_matches('/')),
            is_private: scheme == "https"
                || host == "localhost"
                || address.is_some_and(|address| address.is_loopback()),
        })
    }
}

impl Scalar for BrokerUrl {
    fn parse(text: &str) -> Result<Self, String> {
        Self::read(text).ok_or_else(|| "a URL such as https://crabbox.example.com, with no user or query".into())
    }

    fn show(&self) -> serde_json::Value {
        self.as_str().into()
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// A repository that names the user's own coordinator has chosen nothing.
pub(crate) fn drop_echoes(settings: &mut Vec<Setting>) {
    let url = |setting: &Setting, layer| {
        let is_it = setting.spec.name == keys::BROKER_URL.spec.name && setting.origin.layer == layer;
        is_it.then(|| BrokerUrl::read(&setting.items.first()?.text)).flatten()
    };
    let own = settings.iter().rev().find_map(|setting| url(setting, Layer::User));
    let last = settings.iter().rev().find_map(|setting| url(setting, Layer::Repository));
    settings.retain(|setting| own != last || url(setting, Layer::Repository).is_none());
}

impl Config {
    /// The coordinator, if one is set. No approval lets a repository's URL have a secret from elsewhere.
    pub fn broker_url(&self, has_token_command: bool) -> Result<Option<BrokerUrl>> {
        let Some((url, origin)) = self.get(&keys::BROKER_URL).zip(self.origin(&keys::BROKER_URL)) else {
            return Ok(None);
        };
        let secrets =
            [&keys::BROKER_TOKEN, &keys::BROKER_ADMIN_TOKEN, &keys::ACCESS_CLIENT_SECRET, &keys::ACCESS_TOKEN];
        let mut own = secrets.into_iter().filter_map(|key| self.origin(key)).filter(|it| it.layer != Layer::Repository);
        let at_stake = own.next().map(|origin| origin.place.as_str()).or(has_token_command.then_some(TOKEN_COMMAND));
        match at_stake.filter(|_| origin.layer == Layer::Repository) {
            Some(secret) => Err(FailureKind::Usage
                .because(format!("{origin}: this repository's broker.url would be sent your secret from {secret}"))
                .hint(format!("if {url} is yours, run `crabbox login --url {url}`, or set CRABBOX_COORDINATOR to it"))),
            None => url.check_private().map(|()| Some(url)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_coordinator_has_one_spelling() {
        for text in ["https://a.example/x", "HTTPS://A.example:443/x/", "https://a.example/x//"] {
            assert_eq!(BrokerUrl::parse(text).unwrap().as_str(), "https://a.example/x");
        }
        for text in ["a.example", "ftp://a", "http://", "http://localhost@a", "http://a?b", "http://a/#b", "http://a:0"]
        {
            assert!(BrokerUrl::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn plain_http_is_for_this_machine_alone() {
        let is_private = |text| BrokerUrl::parse(text).unwrap().check_private().is_ok();
        assert!(["http://localhost:1", "http://127.0.0.9", "http://[::1]:1", "https://a"].into_iter().all(is_private));
        let others = ["http://localhost.a", "http://127.0.0.1.a", "http://192.0.2.1", "http://[2001:db8::1]"];
        assert!(!others.into_iter().any(is_private));
    }
}
