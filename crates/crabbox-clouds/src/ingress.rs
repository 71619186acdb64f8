//! Who may connect to a box, and on which ports.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use crabbox_config::keys;
use crabbox_providers::{Context, Lease};
use crabbox_wire::{FailureKind, Result};
use ipnet::{IpNet, Ipv4Net};
use ureq::config::IpFamily;
use ureq::http::Request;

use crate::refusal::{Answer, Refusal, retry};
use crate::{SOURCES, http, managed};

/// With two ports, this fills the 60 rules that a security group holds by default.
const MOST_SOURCES: usize = 30;

pub struct Ingress {
    pub ports: BTreeSet<u16>,
    pub sources: BTreeSet<String>,
}

impl Ingress {
    pub fn wanted(context: Context, lease: &Lease) -> Result<Self> {
        let mut sources = given(context, lease)?;
        if sources.is_empty() {
            sources.insert(Ipv4Net::from(own_address(context)?).to_string());
        }
        Ok(Self { ports: managed::ports(lease), sources })
    }

    /// Each port with each source.
    pub fn rules(&self) -> BTreeSet<(u16, String)> {
        self.ports.iter().flat_map(|&port| self.sources.iter().map(move |source| (port, source.clone()))).collect()
    }

    /// Has `admit` bring a firewall up to date. It says whether that changed anything, and so does this.
    pub fn restore(context: Context, lease: &Lease, admit: impl FnOnce(&Self) -> Answer<bool>) -> Result<bool> {
        let ingress = Self::wanted(context, lease)?;
        let is_changed = admit(&ingress)?;
        if is_changed {
            let sources = Vec::from_iter(ingress.sources).join(", ");
            (context.announce)(&format!("the firewall of {} now lets in {sources}", lease.slug));
        }
        Ok(is_changed)
    }
}

/// The networks that the lease or the config names.
pub fn given(context: Context, lease: &Lease) -> Result<BTreeSet<String>> {
    match lease.machine.details.get(SOURCES) {
        Some(list) => networks(&list.split(',').map(Into::into).collect::<Vec<_>>()),
        None => networks(&context.config.get(&keys::AWS_SSH_CIDRS)),
    }
}

/// In the one spelling that both clouds take and give back: with a prefix length, and no host bits.
fn networks(written: &[String]) -> Result<BTreeSet<String>> {
    let bad = |why: String| FailureKind::Usage.because(format!("sshCIDRs {why}"));
    let mut networks = BTreeSet::new();
    for text in written.iter().map(|text| text.trim()) {
        let network = text.parse().or_else(|_| text.parse().map(|address: IpAddr| address.to_canonical().into()));
        let network = network.map_err(|_| bad(format!("must be networks such as 203.0.113.0/24, not {text:?}")))?;
        if let IpNet::V4(network) = network {
            networks.insert(network.trunc().to_string());
        }
    }
    match networks.len() {
        0 if !written.is_empty() => Err(bad("needs an IPv4 network, since a box is reached over IPv4".into())),
        0..=MOST_SOURCES => Ok(networks),
        _ => Err(bad(format!("may name at most {MOST_SOURCES} networks"))),
    }
}

/// As the internet sees it. The request goes the way that ssh will: over IPv4, and past any HTTP proxy.
fn own_address(context: Context) -> Result<Ipv4Addr> {
    let url = context.config.get(&keys::SSH_ADDRESS_URL);
    let settings = http::settings().proxy(None).ip_family(IpFamily::Ipv4Only);
    let agent = settings.timeout_global(Some(Duration::from_secs(20))).build().into();
    let ask = || {
        let reply = http::send(&agent, Request::get(&url).body(()))?;
        reply.body().trim().parse().map_err(|_| http::unexpected(&url, &reply))
    };
    retry(context, ask).map_err(|refusal| {
        let message = format!("cannot learn your public address, which alone may connect: {}", refusal.message);
        let hint = "name it in `aws.sshCIDRs` or `hetzner.sshCIDRs`, or set `ssh.addressURL` to another service";
        Refusal { message, ..refusal }.hint(hint).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_has_one_spelling_that_holds_the_address() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..1000 {
            let (address, length) = (Ipv4Addr::from(random.u32(..)), random.u8(..=32));
            let spelled = Vec::from_iter(networks(&[format!(" {address}/{length}"), "2001:db8::1".into()]).unwrap());
            let network: Ipv4Net = spelled[0].parse().unwrap();
            assert!(network.contains(&address) && network.addr() == network.network());
            assert_eq!(Vec::from_iter(networks(&spelled).unwrap()), spelled);
        }
    }

    #[test]
    fn an_address_is_a_network_of_one() {
        let spelled = networks(&["192.0.2.7".into(), "::ffff:192.0.2.7".into()]).unwrap();
        assert_eq!(Vec::from_iter(spelled), ["192.0.2.7/32"]);
    }
}
