//! Leases, and the machines behind them. A port is a string here.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::Telemetry;

words! {
    LeaseState {
        Provisioning = "provisioning",
        Active = "active",
        Released = "released",
        Expired = "expired",
        Failed = "failed",
    }
}

impl Lease {
    /// As its owner's machine, and so its runs, know it.
    pub fn own_id(&self) -> &str {
        if self.registered_as.is_empty() { &self.id } else { &self.registered_as }
    }
}

impl LeaseState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Provisioning | Self::Active)
    }
}

records! {
    Lease {
        id: String,
        ?slug: String,
        provider: String,
        ?target: String,
        ?region: String,
        owner: String,
        org: String,
        profile: String,
        class: String,
        server_type: String,
        ?requested_server_type: String,
        ?market: String,
        /// [`Self::cloud_id`], where that is a number.
        server_id: u64 => "serverID",
        cloud_id: String => "cloudID",
        server_name: String,
        host: String,
        ssh_user: String,
        ssh_port: String,
        ?ssh_host_key: String,
        ?ssh_fallback_ports: Vec<String>,
        work_root: String,
        keep: bool,
        state: LeaseState,
        ?ttl_seconds: u64,
        ?idle_timeout_seconds: u64,
        ?created_at: Option<Timestamp>,
        ?updated_at: Option<Timestamp>,
        ?last_touched_at: Option<Timestamp>,
        expires_at: Timestamp,
        ?telemetry: Option<Telemetry>,
        ?cleanup_error: String,
        ?failure_error: String,
        ?provisioning_attempts: Vec<Attempt>,
        ?capacity_hints: Vec<Hint>,
        /// What else the provider needs to reach the box.
        ?provider_metadata: BTreeMap<String, String>,
        /// Its owner made the box and will remove it. The coordinator only lists it.
        ?registered: bool,
        /// The id that its owner gave, if another user's lease had that already.
        ?registered_as: String,
        /// When the machine was found to be gone, which is when it stopped costing.
        ?deleted_at: Option<Timestamp>,
        ?hourly_usd: f64 => "hourlyUSD",
        ?share: Share,
    }

    #[derive(PartialEq)]
    Attempt {
        ?region: String,
        server_type: String,
        ?market: String,
        ?category: String,
        message: String,
    }

    #[derive(PartialEq)]
    Hint {
        code: String,
        message: String,
        ?action: String,
    }

    /// Who may use a lease, besides its owner.
    #[derive(PartialEq)]
    Share {
        users: Vec<String>,
        /// Everyone in the owner's org.
        org: bool,
    }

    LeaseRequest {
        ?lease_id: String => "leaseID",
        ?create_attempt_id: String => "createAttemptID",
        ?slug: String,
        ?provider: String,
        ?profile: String,
        ?target: String,
        ?architecture: String,
        ?os: String,
        ?class: String,
        ?server_type: String,
        ?server_type_explicit: bool,
        ?capacity: Capacity,
        ?location: String,
        ?image: String,
        ?aws_region: String,
        ?aws_ami: String => "awsAMI",
        ?aws_security_group: String => "awsSGID",
        ?aws_subnet: String => "awsSubnetID",
        ?aws_profile: String,
        ?aws_root_gb: u64 => "awsRootGB",
        ?aws_ssh_cidrs: Vec<String> => "awsSSHCIDRs",
        ?ssh_user: String,
        ?ssh_port: String,
        /// An empty list means none; an absent one, the provider's own.
        ?ssh_fallback_ports: Option<Vec<String>>,
        ssh_public_key: String,
        ?provider_key: String,
        ?work_root: String,
        ?ttl_seconds: u64,
        ?idle_timeout_seconds: u64,
        ?keep: bool,
    }

    #[derive(PartialEq)]
    Capacity {
        ?market: String,
        ?fallback: String,
        ?regions: Vec<String>,
        ?availability_zones: Vec<String>,
    }

    LeaseQuery {
        ?state: Option<LeaseState>,
        ?owner: String,
        ?org: String,
        ?provider: String,
        ?limit: usize,
    }

    LeaseReply {
        lease: Lease,
    }

    LeasesReply {
        leases: Vec<Lease>,
    }

    Heartbeat {
        ?expected_provider: String,
        ?idle_timeout_seconds: u64,
        ?telemetry: Option<Telemetry>,
    }

    Release {
        /// If absent, the machine is deleted now unless the lease is kept. Otherwise it goes when the lease would have.
        ?delete: Option<bool>,
        ?expected_provider: String,
    }

    CancelCreate {
        create_attempt_id: String => "createAttemptID",
    }

    CanceledCreate {
        canceled_create: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        lease: Option<Lease>,
    }

    ShareReply {
        share: Share,
    }

    /// Asks to be let in to a box, from the caller's present address.
    AccessRequest {
        ?ssh_public_key: String,
        ?aws_ssh_cidrs: Vec<String> => "awsSSHCIDRs",
    }

    Access {
        lease: Lease,
        /// For the key in the request. `ssh` finds it in `<key file>-cert.pub`.
        ?ssh_certificate: String,
        /// Whether something, such as a firewall rule, had to be mended.
        ?mended: bool,
    }

    Readiness {
        provider: String,
        configured: bool,
        ?missing: Vec<String>,
        ?message: String,
    }

    Machine {
        id: String,
        provider: String,
        cloud_id: String => "cloudID",
        name: String,
        status: String,
        server_type: String,
        host: String,
        labels: BTreeMap<String, String>,
    }

    MachinesReply {
        machines: Vec<Machine>,
    }

    /// What the provider still has for a lease.
    Audit {
        lease_id: String => "leaseID",
        ?slug: String,
        provider: String,
        state: LeaseState,
        owner: String,
        org: String,
        cloud_id: String => "cloudID",
        /// `found`, `missing` or `error`.
        cloud_status: String,
        ?message: String,
    }

    AuditsReply {
        audits: Vec<Audit>,
    }
}

impl Lease {
    /// With the machine, and the way to it, that a provider has noted.
    #[must_use]
    pub fn with_box(self, made: &crabbox_providers::Lease) -> Self {
        let crabbox_providers::Lease { address, machine, work_root, .. } = made.clone();
        Self {
            region: machine.region,
            class: machine.class,
            server_type: machine.server_type,
            market: machine.market,
            server_id: machine.id.parse().unwrap_or(0),
            cloud_id: machine.id,
            server_name: machine.name,
            host: address.host,
            ssh_user: address.user.unwrap_or_default(),
            ssh_port: address.port.map(|port| port.to_string()).unwrap_or_default(),
            ssh_host_key: address.host_key.unwrap_or_default(),
            ssh_fallback_ports: address.fallback_ports.iter().map(u16::to_string).collect(),
            work_root,
            ..self
        }
    }
}
