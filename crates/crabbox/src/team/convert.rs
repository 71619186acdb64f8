//! A lease as this machine records it, and as a coordinator does.

use crabbox_api::{self as api, Capacity, LeaseRequest, LeaseState};
use crabbox_config::{Config, Key, Layer, Scalar, Value, is_made_of, keys};
use crabbox_providers::{Attempt, Lease, names};
use crabbox_tree::Digest;
use crabbox_wire::{FailureKind, Result};

/// What the user has not set is left to the coordinator.
pub fn request(config: &Config, lease: &Lease) -> LeaseRequest {
    fn texts<T: Value>(config: &Config, key: &Key<T>) -> Vec<String> {
        config.items(key).iter().map(|item| item.text.clone()).collect()
    }
    fn text<T: Value>(config: &Config, key: &Key<T>) -> String {
        texts(config, key).pop().unwrap_or_default()
    }
    fn word<T: Scalar>(config: &Config, key: &Key<T>) -> String {
        let shown = config.origin(key).map(|_| config.get(key).show());
        shown.as_ref().and_then(|value| value.as_str()).unwrap_or_default().into()
    }
    let common = LeaseRequest {
        lease_id: lease.id.clone(),
        create_attempt_id: attempt_id(lease),
        slug: lease.slug.clone(),
        provider: lease.provider.clone(),
        profile: lease.profile.clone(),
        target: "linux".into(),
        architecture: word(config, &keys::ARCHITECTURE),
        os: word(config, &keys::OS),
        class: lease.machine.class.clone(),
        server_type: text(config, &keys::SERVER_TYPE),
        server_type_explicit: config.get(&keys::SERVER_TYPE).is_some(),
        aws_ssh_cidrs: config.get(&keys::AWS_SSH_CIDRS),
        ssh_user: text(config, &keys::SSH_USER),
        ssh_port: text(config, &keys::SSH_PORT),
        ssh_fallback_ports: config.origin(&keys::SSH_FALLBACK_PORTS).map(|_| texts(config, &keys::SSH_FALLBACK_PORTS)),
        ssh_public_key: lease.address.public_key.clone().unwrap_or_default(),
        provider_key: names::key(&lease.id),
        work_root: text(config, &keys::WORK_ROOT),
        ttl_seconds: lease.ttl_seconds.unwrap_or_default(),
        idle_timeout_seconds: lease.idle_timeout_seconds,
        keep: lease.is_kept,
        ..LeaseRequest::default()
    };
    if lease.provider != "aws" {
        let (location, image) = (text(config, &keys::HETZNER_LOCATION), text(config, &keys::HETZNER_IMAGE));
        return LeaseRequest { location, image, ..common };
    }
    LeaseRequest {
        capacity: Capacity {
            market: word(config, &keys::CAPACITY_MARKET),
            fallback: text(config, &keys::CAPACITY_FALLBACK),
            regions: config.get(&keys::CAPACITY_REGIONS),
            availability_zones: config.get(&keys::CAPACITY_ZONES),
        },
        aws_region: text(config, &keys::AWS_REGION),
        aws_ami: text(config, &keys::AWS_AMI),
        aws_security_group: text(config, &keys::AWS_SECURITY_GROUP_ID),
        aws_subnet: text(config, &keys::AWS_SUBNET_ID),
        aws_profile: text(config, &keys::AWS_INSTANCE_PROFILE),
        aws_root_gb: if config.layer(&keys::AWS_ROOT_GB) > Layer::Default { config.get(&keys::AWS_ROOT_GB) } else { 0 },
        ..common
    }
}

/// It follows from the record, so that whoever finds that after a crash can call off this request and no other.
pub fn attempt_id(lease: &Lease) -> String {
    format!("cat_{}", &Digest::of(format!("{} {}", lease.id, lease.claimed_at).as_bytes()).to_string()[..32])
}

/// Takes over what the coordinator knows of the box. Some of it goes on ssh's command line.
pub fn learn(lease: &mut Lease, remote: &api::Lease) -> Result<()> {
    let is_plain = |text: &String| !text.starts_with(['-', '.']) && is_made_of(text, "-_.:@");
    if let Some(odd) = [&remote.id, &remote.slug, &remote.host, &remote.ssh_user].into_iter().find(|it| !is_plain(it)) {
        return Err(FailureKind::Other.because(format!("the coordinator's lease holds {odd:?}, which is no name")));
    }
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let update = |field: &mut String, text: &String| given(text).into_iter().for_each(|text| *field = text);
    update(&mut lease.slug, &remote.slug);
    update(&mut lease.profile, &remote.profile);
    update(&mut lease.work_root, &remote.work_root);
    lease.ttl_seconds = Some(remote.ttl_seconds).filter(|seconds| *seconds > 0).or(lease.ttl_seconds);
    if remote.idle_timeout_seconds > 0 {
        lease.idle_timeout_seconds = remote.idle_timeout_seconds;
    }

    let (address, machine) = (&mut lease.address, &mut lease.machine);
    (address.host, address.user, address.port) =
        (remote.host.clone(), given(&remote.ssh_user), remote.ssh_port.parse().ok());
    address.fallback_ports = remote.ssh_fallback_ports.iter().filter_map(|port| port.parse().ok()).collect();
    address.host_key = given(&remote.ssh_host_key);
    machine.id = super::shown(&server_id(remote));
    for (field, text) in [
        (&mut machine.name, &remote.server_name),
        (&mut machine.class, &remote.class),
        (&mut machine.server_type, &remote.server_type),
        (&mut machine.region, &remote.region),
        (&mut machine.market, &remote.market),
    ] {
        update(field, &super::shown(text));
    }
    let attempt = |api::Attempt { region, server_type, market, category, message }| Attempt {
        region,
        server_type,
        market,
        category,
        message,
    };
    machine.attempts = remote.provisioning_attempts.iter().cloned().map(attempt).collect();
    Ok(())
}

pub fn server_id(remote: &api::Lease) -> String {
    if remote.cloud_id.is_empty() && remote.server_id > 0 {
        remote.server_id.to_string()
    } else {
        remote.cloud_id.clone()
    }
}

/// A lease that was made without the coordinator.
pub fn describe(lease: &Lease) -> api::Lease {
    api::Lease {
        id: lease.id.clone(),
        slug: lease.slug.clone(),
        provider: lease.provider.clone(),
        target: "linux".into(),
        profile: lease.profile.clone(),
        // A host of the user's own has no machine to give these.
        server_type: lease.server_type().into(),
        cloud_id: lease.server_id().into(),
        keep: lease.is_kept,
        state: LeaseState::Active,
        ttl_seconds: lease.ttl_seconds.unwrap_or_default(),
        idle_timeout_seconds: lease.idle_timeout_seconds,
        created_at: Some(lease.claimed_at),
        last_touched_at: Some(lease.last_used_at),
        expires_at: lease.expires_at(),
        ..api::Lease::default().with_box(lease)
    }
}
