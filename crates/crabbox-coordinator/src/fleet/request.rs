//! What a request for a lease may choose. Everything else is the operator's.

use std::net::IpAddr;

use crabbox_api::{Capacity, LeaseRequest};
use crabbox_config::{Config, Key, Layer, keys};
use ssh_key::PublicKey;

use crate::rules::LONGEST_LEASE;
use crate::{Refusal, Result, settings, text};

const LONGEST_LIST: usize = 16;

/// Fills in the defaults, and refuses what is malformed or is not the caller's to choose.
pub fn checked(mut request: LeaseRequest, config: &Config) -> Result<LeaseRequest> {
    let or = |seconds: u64, usual| if seconds == 0 { usual } else { seconds.min(LONGEST_LEASE) };
    request.ttl_seconds = or(request.ttl_seconds, 5400);
    request.idle_timeout_seconds = or(request.idle_timeout_seconds, 1800);
    request.provider = text::nonempty(&request.provider).unwrap_or("hetzner").to_ascii_lowercase();
    request.ssh_public_key = public_key(&request.ssh_public_key)?.to_openssh().map_err(Refusal::internal)?;
    if !request.server_type_explicit {
        request.server_type.clear();
    }
    let Capacity { regions, availability_zones: zones, fallback, .. } = &request.capacity;
    let ports = request.ssh_fallback_ports.as_deref().unwrap_or_default();
    if [regions.len(), zones.len(), ports.len()].iter().any(|length| *length > LONGEST_LIST) {
        return Err(Refusal::invalid(format!("a list may have at most {LONGEST_LIST} items")));
    }
    let places = [&request.location, &request.aws_region].into_iter().chain(regions).chain(zones);
    places.into_iter().try_for_each(|place| text::check_word("a location, region or zone", place, "-"))?;
    let words = [
        ("class", &request.class, "-_."),
        ("serverType", &request.server_type, "-_."),
        ("capacity.fallback", fallback, "-"),
        ("sshUser", &request.ssh_user, "-_"),
        ("workRoot", &request.work_root, "-_./"),
    ];
    words.into_iter().try_for_each(|(name, value, punctuation)| text::check_word(name, value, punctuation))?;
    let lines = [
        ("profile", &request.profile),
        ("createAttemptID", &request.create_attempt_id),
        ("providerKey", &request.provider_key),
    ];
    lines.into_iter().try_for_each(|(name, value)| text::check_line(name, value, 200))?;
    if !["", "linux"].contains(&&*request.target) {
        return Err(Refusal::invalid("target must be linux"));
    }
    check_operators_choices(&request, config)?;
    apply(&request, &mut config.clone()).map(|()| request)
}

/// These would give a box the operator's roles, networks or private images, or a cost that no limit counts.
fn check_operators_choices(request: &LeaseRequest, config: &Config) -> Result<()> {
    let reserved = [
        ("image", &request.image, Some(config.get(&keys::HETZNER_IMAGE))),
        ("awsAMI", &request.aws_ami, config.get(&keys::AWS_AMI)),
        ("awsSGID", &request.aws_security_group, config.get(&keys::AWS_SECURITY_GROUP_ID)),
        ("awsSubnetID", &request.aws_subnet, config.get(&keys::AWS_SUBNET_ID)),
        ("awsProfile", &request.aws_profile, config.get(&keys::AWS_INSTANCE_PROFILE)),
    ];
    if let Some((name, ..)) =
        reserved.iter().find(|(_, asked, ours)| !asked.is_empty() && Some(*asked) != ours.as_ref())
    {
        return Err(Refusal::invalid(format!("{name} is set by the coordinator's operator; leave it out")));
    }
    match config.get(&keys::AWS_ROOT_GB) {
        most if request.aws_root_gb > most => Err(Refusal::invalid(format!("awsRootGB may be at most {most}"))),
        _ => Ok(()),
    }
}

pub fn apply(request: &LeaseRequest, config: &mut Config) -> Result<()> {
    fn set<T>(config: &mut Config, key: &'static Key<T>, value: &str) -> Result<()> {
        Ok(text::nonempty(value).map_or(Ok(()), |value| config.set(key, value, Layer::Flag, "the request"))?)
    }
    set(config, &keys::PROFILE, &request.profile)?;
    set(config, &keys::CLASS, &request.class)?;
    set(config, &keys::SERVER_TYPE, &request.server_type)?;
    set(config, &keys::ARCHITECTURE, &request.architecture)?;
    set(config, &keys::OS, &request.os)?;
    set(config, &keys::WORK_ROOT, &request.work_root)?;
    set(config, &keys::TTL, &format!("{}s", request.ttl_seconds))?;
    set(config, &keys::IDLE_TIMEOUT, &format!("{}s", request.idle_timeout_seconds))?;
    set(config, &keys::SSH_USER, &request.ssh_user)?;
    set(config, &keys::SSH_PORT, &request.ssh_port)?;
    if let Some(ports) = &request.ssh_fallback_ports {
        set(config, &keys::SSH_FALLBACK_PORTS, text::nonempty(&ports.join(",")).unwrap_or("none"))?;
    }
    if request.provider != "aws" {
        return set(config, &keys::HETZNER_LOCATION, &request.location);
    }
    set(config, &keys::AWS_REGION, &request.aws_region)?;
    set(config, &keys::CAPACITY_MARKET, &request.capacity.market)?;
    set(config, &keys::CAPACITY_FALLBACK, &request.capacity.fallback)?;
    set(config, &keys::CAPACITY_REGIONS, &request.capacity.regions.join(","))?;
    set(config, &keys::CAPACITY_ZONES, &request.capacity.availability_zones.join(","))?;
    if request.aws_root_gb > 0 { set(config, &keys::AWS_ROOT_GB, &request.aws_root_gb.to_string()) } else { Ok(()) }
}

/// Whether two requests ask for the same box. A retry may be a new attempt, from a new address.
pub fn is_same(one: &LeaseRequest, other: &LeaseRequest) -> bool {
    let essence = |request: &LeaseRequest| {
        let (create_attempt_id, aws_ssh_cidrs) = Default::default();
        serde_json::to_value(LeaseRequest { create_attempt_id, aws_ssh_cidrs, ..request.clone() }).ok()
    };
    essence(one) == essence(other)
}

/// Without its comment, which would go into the box's start-up script.
pub fn public_key(written: &str) -> Result<PublicKey> {
    let key = PublicKey::from_openssh(written.trim()).ok().filter(|_| !written.trim().contains('\n'));
    let is_usual =
        |key: &PublicKey| !matches!(key.algorithm(), ssh_key::Algorithm::Other(_)) && !key.key_data().is_certificate();
    let key = key.filter(is_usual).ok_or_else(|| Refusal::invalid("sshPublicKey must be one OpenSSH public key"))?;
    Ok(key.key_data().clone().into())
}

/// Where a caller's ssh comes from: the ranges that they name, and the address of their request if a box could see it.
pub fn sources(named: &[String], address: IpAddr) -> Result<Vec<String>> {
    if named.len() > LONGEST_LIST {
        return Err(Refusal::invalid(format!("awsSSHCIDRs may have at most {LONGEST_LIST} items")));
    }
    let is_public = matches!(address, IpAddr::V4(address) if {
        let is_carriers = matches!(address.octets(), [100, 64..128, ..]);
        !(address.is_loopback() || address.is_private() || address.is_link_local() || is_carriers)
    });
    let bad = |expected| Refusal::invalid(format!("each of awsSSHCIDRs must be {expected}"));
    let named = named.iter().map(|range| settings::network(range.trim()).map_err(bad));
    named.chain(is_public.then(|| Ok(address.into()))).map(|range| Ok(range?.to_string())).collect()
}
