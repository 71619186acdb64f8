//! Finding, awaiting and ending a lease's instance.

use crabbox_providers::Lease;

use super::api::{self, Ec2, Query};
use super::xml::Element;
use crate::managed;
use crate::refusal::{Answer, Reason, Refusal, allowing, wait_for};

pub struct Instance(pub Element);

impl Instance {
    /// A terminated instance stays in this list for about an hour.
    pub fn ours(ec2: &Ec2, lease: Option<&str>) -> Answer<Vec<Self>> {
        let reservations = ec2.list(Query::new("DescribeInstances").ours(lease), "reservationSet")?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.into_items("instancesSet")).map(Self).collect())
    }

    pub fn alive(ec2: &Ec2, lease: &Lease) -> Answer<Option<Self>> {
        Ok(Self::ours(ec2, Some(&lease.id))?.into_iter().find(Self::is_alive))
    }

    /// A new instance may not be listed yet, and EC2 may still find that it has no room for it.
    pub fn running(ec2: &Ec2, lease: &Lease, id: &str) -> Answer<Self> {
        let instance = wait_for(ec2.context, "the instance to start", || {
            let mut listed = Self::ours(ec2, Some(&lease.id))?.into_iter();
            Ok(listed.find(|instance| instance.id() == id && instance.state() != "pending"))
        })?;
        if instance.is_alive() {
            return Ok(instance);
        }
        let failed = || Refusal::new(Reason::Other, format!("the instance did not start: {}", instance.last_words()));
        Err(instance.late_refusal().unwrap_or_else(failed))
    }

    /// Why EC2 took back an instance that it had promised. The launch then goes on to the next candidate.
    pub fn late_refusal(&self) -> Option<Refusal> {
        let refusal = api::refusal(self.0.text("stateReason/code"), self.0.text("stateReason/message"));
        refusal.reason.category().map(|_| refusal)
    }

    /// Nothing on it is worth an orderly shutdown, which would only keep its security group in use.
    pub fn terminate(&self, ec2: &Ec2) -> Answer<()> {
        let query = Query::new("TerminateInstances").with("InstanceId.1", self.id()).with("SkipOsShutdown", true);
        allowing("InvalidInstanceID.NotFound", ec2.call(&query)).map(drop)
    }

    pub fn id(&self) -> &str {
        self.0.text("instanceId")
    }

    pub fn is_alive(&self) -> bool {
        ["pending", "running"].contains(&self.state())
    }

    pub fn is_terminating(&self) -> bool {
        ["shutting-down", "terminated"].contains(&self.state())
    }

    pub fn last_words(&self) -> String {
        let reason = crabbox_tree::Shown(self.0.text("stateReason/message").as_bytes());
        format!("EC2 says that {} is {} ({reason})", self.id(), self.state())
    }

    pub fn describe(&self, region: &str, lease: &mut Lease) {
        let (instance, machine) = (&self.0, &mut lease.machine);
        machine.id = self.id().into();
        machine.server_type = instance.text("instanceType").into();
        machine.region = region.into();
        machine.market = if instance.text("instanceLifecycle") == "spot" { "spot" } else { "on-demand" }.into();
        machine.details.insert("availabilityZone".into(), instance.text("placement/availabilityZone").into());
        let public = Some(instance.text("ipAddress")).filter(|address| !address.is_empty());
        lease.address.host = public.unwrap_or(instance.text("privateIpAddress")).into();
        lease.address.host_key = managed::host_key(&instance.tags());
    }

    pub fn state(&self) -> &str {
        self.0.text("instanceState/name")
    }
}
