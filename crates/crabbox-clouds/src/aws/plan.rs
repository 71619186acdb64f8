//! What the settings ask of EC2, checked.

use crabbox_config::Config;
use crabbox_config::keys::{self, Market, Os};
use crabbox_wire::{FailureKind, Result};

use crate::classes::{self, Candidates};
use crate::managed::plain_word;

/// From Ubuntu's image to the most that every region allows a gp3 volume.
const ROOT_GB: std::ops::RangeInclusive<u64> = 8..=16384;

pub struct Plan {
    pub candidates: Candidates,
    /// In the order to try them.
    pub markets: &'static [&'static str],
    pub regions: Vec<String>,
    /// The regions that cannot be tried, since an id in the settings belongs to the first.
    pub barred_regions: Vec<String>,
    pub ami: Option<String>,
    pub image_name: String,
    pub root_gb: u64,
    pub group: Option<String>,
    pub subnet: Option<String>,
    pub instance_profile: Option<String>,
    zones: Vec<String>,
}

impl Plan {
    pub fn new(config: &Config) -> Result<Self> {
        let (candidates, root_gb) = (classes::aws(config)?, config.get(&keys::AWS_ROOT_GB));
        if !ROOT_GB.contains(&root_gb) {
            let (least, most) = ROOT_GB.into_inner();
            return Err(FailureKind::Usage.because(format!("aws.rootGB must be from {least} to {most}, not {root_gb}")));
        }
        let [ami, group, subnet] =
            [&keys::AWS_AMI, &keys::AWS_SECURITY_GROUP_ID, &keys::AWS_SUBNET_ID].map(|key| config.get(key));
        let mut regions = regions(config)?;
        let usable = if ami.is_some() || group.is_some() || subnet.is_some() { 1 } else { regions.len() };
        let release = if config.get(&keys::OS) == Os::Ubuntu2604 { "resolute-26.04" } else { "noble-24.04" };
        let architecture = candidates.architecture.word();
        let falls_back = config.get(&keys::CAPACITY_FALLBACK).to_ascii_lowercase().starts_with("on-demand");
        Ok(Self {
            candidates,
            markets: match config.get(&keys::CAPACITY_MARKET) {
                Market::OnDemand => &["on-demand"],
                Market::Spot if falls_back => &["spot", "on-demand"],
                Market::Spot => &["spot"],
            },
            barred_regions: regions.split_off(usable),
            regions,
            ami,
            image_name: format!("ubuntu/images/hvm-ssd-gp3/ubuntu-{release}-{architecture}-server-*"),
            root_gb,
            group,
            subnet,
            instance_profile: config.get(&keys::AWS_INSTANCE_PROFILE),
            zones: config.get(&keys::CAPACITY_ZONES).iter().map(|zone| zone.to_ascii_lowercase()).collect(),
        })
    }

    /// The zones to try in a region. `None` leaves the choice to EC2, or to the subnet.
    pub fn zones(&self, region: &str) -> Vec<Option<&str>> {
        let is_here = |zone: &&String| zone.starts_with(region) && self.subnet.is_none();
        let zones: Vec<_> = self.zones.iter().filter(is_here).map(|zone| Some(zone.as_str())).collect();
        if zones.is_empty() { vec![None] } else { zones }
    }
}

/// `aws.region`, then `capacity.regions`, each once.
pub fn regions(config: &Config) -> Result<Vec<String>> {
    let mut regions = Vec::new();
    for region in [config.get(&keys::AWS_REGION)].into_iter().chain(config.get(&keys::CAPACITY_REGIONS)) {
        let region = plain_word("a region", region.to_ascii_lowercase())?;
        // It becomes part of the host name that receives signed requests.
        if region.contains('.') {
            return Err(FailureKind::Usage.because(format!("{region:?} is not a region, such as eu-west-1")));
        }
        if !regions.contains(&region) {
            regions.push(region);
        }
    }
    Ok(regions)
}
