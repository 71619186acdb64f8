//! What an hour of a machine is taken to cost.

use std::collections::BTreeMap;

use crabbox_providers::Machine;

/// Roughly EC2's On-Demand price for Linux, in dollars an hour for each vCPU. Regions differ, and Spot is cheaper.
const EC2_FAMILIES: [(&str, f64); 8] = [
    ("c7a", 0.055),
    ("c7i", 0.048),
    ("c7g", 0.039),
    ("m7a", 0.065),
    ("m7i", 0.056),
    ("m7g", 0.046),
    ("r7a", 0.085),
    ("r7g", 0.060),
];

#[derive(Clone, Default)]
pub struct Prices {
    /// The operator's, by `provider:type`.
    pub rates: BTreeMap<String, f64>,
    pub eur_to_usd: f64,
}

impl Prices {
    /// In dollars: the operator's rate, else the provider's, a built-in one, or a high guess.
    pub fn hourly(&self, provider: &str, machine: &Machine) -> f64 {
        let euros = machine.details.get("hourlyEUR").and_then(|price| price.parse::<f64>().ok());
        let server_type = machine.server_type.to_lowercase();
        (self.rates.get(&format!("{provider}:{server_type}")).copied())
            .or(euros.filter(|price| (0.0..=10_000.0).contains(price)).map(|price| price * self.eur_to_usd))
            .unwrap_or_else(|| if provider == "aws" { ec2(&server_type).unwrap_or(3.0) } else { 0.5 })
    }
}

fn ec2(server_type: &str) -> Option<f64> {
    let (family, size) = server_type.split_once('.')?;
    let cpus = match (family, size) {
        ("t3" | "t4g", "small") => return Some(0.023),
        (_, "large") => 2,
        (_, "xlarge") => 4,
        _ => 4 * u32::from(size.strip_suffix("xlarge")?.parse::<u8>().ok()?),
    };
    EC2_FAMILIES.iter().find(|(name, _)| *name == family).map(|(_, rate)| rate * f64::from(cpus))
}
