//! Trying one region: every type on Spot, then on demand those that only Spot refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use crabbox_providers::{Context, Lease};
use crabbox_tree::Digest;
use crabbox_wire::Result;

use super::api::{Ec2, Query};
use super::group::{self, Group};
use super::instance::Instance;
use super::plan::Plan;
use super::xml::Element;
use crate::ingress::Ingress;
use crate::keys::Pair;
use crate::moves::{Candidate, Moves};
use crate::refusal::{Answer, Reason, Refusal, allowing, wait_for};
use crate::{managed, user_data};

const CANONICAL: &str = "099720109477";

/// What is the same in every region.
pub struct Launch<'a> {
    plan: &'a Plan,
    lease: Lease,
    /// None where the user's own security group decides.
    ingress: Option<Ingress>,
    host_key: Pair,
    user_data: String,
}

impl<'a> Launch<'a> {
    pub fn new(context: Context, plan: &'a Plan, lease: &Lease) -> Result<Self> {
        let ingress = plan.group.is_none().then(|| Ingress::wanted(context, lease)).transpose()?;
        let host_key = Pair::generate()?;
        let user_data = BASE64_STANDARD.encode(user_data::cloud_config(lease, &host_key, None)?);
        Ok(Self { plan, lease: lease.clone(), ingress, host_key, user_data })
    }

    /// None if every candidate there is refused.
    pub fn in_region(&self, ec2: &Ec2, moves: &mut Moves) -> Answer<Option<Instance>> {
        let region = Candidate { place: &ec2.region, ..Candidate::default() };
        let Ok(request) = moves.attempt(region, || self.prepare(ec2))? else { return Ok(None) };
        let zones = self.plan.zones(&ec2.region);
        let types = self.plan.candidates.types.iter();
        let mut choices: Vec<_> = types.flat_map(|name| zones.iter().map(move |&zone| (name, zone))).collect();
        for market in self.plan.markets {
            for (server_type, zone) in std::mem::take(&mut choices) {
                let candidate = Candidate { place: zone.unwrap_or(&ec2.region), server_type, market };
                let request = zone
                    .into_iter()
                    .fold(request.clone(), |request, zone| request.with("Placement.AvailabilityZone", zone));
                match moves.attempt(candidate, || self.start(ec2, request, candidate))? {
                    Ok(instance) => return Ok(Some(instance)),
                    Err(refusal) if may_be_spots_fault(&refusal) => choices.push((server_type, zone)),
                    Err(_) => {}
                }
            }
        }
        Ok(None)
    }

    /// Finds the image and makes the security group, for the part of the request that all candidates share.
    fn prepare(&self, ec2: &Ec2) -> Answer<Query> {
        let (plan, image) = (self.plan, self.image(ec2)?);
        let mut group = plan.group.clone().unwrap_or_default();
        if let Some(ingress) = &self.ingress {
            // This is housekeeping, so its failure is no reason to refuse a lease.
            let _ = Group::sweep(ec2);
            let made = Group::make(ec2, &self.lease, plan.subnet.as_deref())?;
            made.admit(ec2, ingress)?;
            group = made.id;
        }
        let request = Query::new("RunInstances")
            .with("ImageId", image.text("imageId"))
            .with("MinCount", 1)
            .with("MaxCount", 1)
            .with("UserData", &self.user_data)
            .with("InstanceInitiatedShutdownBehavior", "terminate")
            // So that neither a container on the box nor a request that it relays can read the user data.
            .with("MetadataOptions.HttpTokens", "required")
            .with("MetadataOptions.HttpPutResponseHopLimit", 1);
        let request = match &plan.subnet {
            None => request.with("SecurityGroupId.1", group),
            Some(subnet) => request
                .with("NetworkInterface.1.DeviceIndex", 0)
                .with("NetworkInterface.1.SubnetId", subnet)
                .with("NetworkInterface.1.SecurityGroupId.1", group)
                .with("NetworkInterface.1.AssociatePublicIpAddress", true)
                .with("NetworkInterface.1.DeleteOnTermination", true),
        };
        let request = match &plan.instance_profile {
            None => request,
            Some(arn) if arn.starts_with("arn:") => request.with("IamInstanceProfile.Arn", arn),
            Some(name) => request.with("IamInstanceProfile.Name", name),
        };
        Ok(self.with_disks(request, &image))
    }

    fn image(&self, ec2: &Ec2) -> Answer<Element> {
        let (query, plan) = (Query::new("DescribeImages"), self.plan);
        let images = match &plan.ami {
            Some(ami) => ec2.call(&query.with("ImageId.1", ami))?.into_items("imagesSet"),
            None => {
                let query = query.with("Owner.1", CANONICAL).filter("name", &plan.image_name);
                ec2.list(query.filter("state", "available"), "imagesSet")?
            }
        };
        images.into_iter().max_by_key(|image| image.text("creationDate").to_owned()).ok_or_else(|| {
            let name = plan.ami.as_ref().unwrap_or(&plan.image_name);
            Refusal::new(Reason::Policy, format!("there is no image {name}"))
                .hint("try another `--os`, or set `aws.ami`")
        })
    }

    /// Every disk goes with the instance, whatever the image says.
    fn with_disks(&self, request: Query, image: &Element) -> Query {
        let root = image.text("rootDeviceName");
        let disks = image.items("blockDeviceMapping").iter().filter(|disk| !disk.text("ebs/volumeSize").is_empty());
        let others = disks.map(|disk| disk.text("deviceName")).filter(|device| *device != root);
        let request = [root].into_iter().chain(others).zip(1..).fold(request, |request, (device, number)| {
            request
                .with(format!("BlockDeviceMapping.{number}.DeviceName"), device)
                .with(format!("BlockDeviceMapping.{number}.Ebs.DeleteOnTermination"), true)
        });
        request
            .with("BlockDeviceMapping.1.Ebs.VolumeSize", self.plan.root_gb)
            .with("BlockDeviceMapping.1.Ebs.VolumeType", "gp3")
            .with("BlockDeviceMapping.1.Ebs.Encrypted", true)
    }

    fn start(&self, ec2: &Ec2, mut request: Query, candidate: Candidate) -> Answer<Instance> {
        let mut lease = self.lease.clone();
        (lease.machine.server_type, lease.machine.market) = (candidate.server_type.into(), candidate.market.into());
        let mut labels = managed::labels(&lease, Some(&self.host_key));
        labels.insert("Name".into(), lease.machine.name.clone());
        if candidate.market == "spot" {
            request = request
                .with("InstanceMarketOptions.MarketType", "spot")
                .with("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time");
        }
        // EC2 launches once for each token, however often it is asked. A later lease may have the same id.
        let launch = format!("{} {} {candidate}", lease.id, lease.claimed_at.as_millisecond());
        let token = &Digest::of(launch.as_bytes()).to_string()[..32];
        let request = request
            .with("InstanceType", candidate.server_type)
            .with("ClientToken", token)
            .tagging(&["instance", "volume"], &labels);
        let answer = ec2.call_expecting(&request, self.ingress.as_ref().map(|_| group::NOT_FOUND));
        let id = match allowing("IdempotentParameterMismatch", answer)? {
            Some(reply) => reply.text("instancesSet/item/instanceId").to_owned(),
            // An earlier try at this lease, with another host key, launched an instance that was not listed yet.
            None => wait_for(ec2.context, "the lease's instance to appear", || {
                let mut listed = Instance::ours(ec2, Some(&lease.id))?.into_iter();
                Ok(listed.find(|instance| instance.0.text("clientToken") == token).map(|found| found.id().to_owned()))
            })?,
        };
        Instance::running(ec2, &lease, &id)
    }
}

/// Spot has capacity and quotas of its own, and a policy may forbid it alone. A type that is not sold stays so.
fn may_be_spots_fault(refusal: &Refusal) -> bool {
    let is_about_type = refusal.code == "Unsupported" || refusal.code.starts_with("InvalidParameter");
    !is_about_type || refusal.message.to_ascii_lowercase().contains("spot")
}
