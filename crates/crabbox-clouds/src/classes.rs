//! The machine types that a class stands for, best first.

use crabbox_config::keys::{self, Architecture};
use crabbox_config::{Config, Layer};
use crabbox_wire::{FailureKind, Result};

use crate::managed::plain_word;

type Table = [(&'static str, &'static str); 6];

pub const HETZNER: Table = [
    ("tiny", "ccx13 cpx22 cx23"),
    ("small", "ccx23 cpx32 cx33"),
    ("standard", "ccx33 cpx62 cx53"),
    ("fast", "ccx43 cpx62 cx53"),
    ("large", "ccx53 ccx43 cpx62 cx53"),
    ("beast", "ccx63 ccx53 ccx43 cpx62 cx53"),
];

const AWS_AMD64: Table = [
    ("tiny", "m7a.large m7i.large c7a.xlarge c7i.xlarge t3.small"),
    ("small", "c7a.2xlarge c7i.2xlarge m7a.xlarge m7i.xlarge c7a.xlarge t3.small"),
    ("standard", "c7a.8xlarge c7i.8xlarge m7a.8xlarge m7i.8xlarge c7a.4xlarge t3.small"),
    ("fast", "c7a.16xlarge c7i.16xlarge m7a.16xlarge m7i.16xlarge c7a.12xlarge c7a.8xlarge t3.small"),
    ("large", "c7a.24xlarge c7i.24xlarge m7a.24xlarge m7i.24xlarge r7a.24xlarge c7a.16xlarge c7a.12xlarge t3.small"),
    (
        "beast",
        "c7a.48xlarge c7i.48xlarge m7a.48xlarge m7i.48xlarge r7a.48xlarge c7a.32xlarge c7i.32xlarge m7a.32xlarge \
         c7a.24xlarge c7a.16xlarge t3.small",
    ),
];

const AWS_ARM64: Table = [
    ("tiny", "m7g.large c7g.xlarge r7g.large t4g.small"),
    ("small", "c7g.2xlarge m7g.xlarge r7g.large c7g.xlarge t4g.small"),
    ("standard", "c7g.8xlarge m7g.8xlarge r7g.8xlarge c7g.4xlarge t4g.small"),
    ("fast", "c7g.16xlarge m7g.16xlarge r7g.16xlarge c7g.12xlarge c7g.8xlarge t4g.small"),
    ("large", "c7g.16xlarge m7g.16xlarge r7g.16xlarge c7g.12xlarge t4g.small"),
    ("beast", "c7g.16xlarge m7g.16xlarge r7g.16xlarge c7g.12xlarge t4g.small"),
];

pub struct Candidates {
    /// At least one.
    pub types: Vec<String>,
    pub architecture: Architecture,
}

pub fn hetzner(config: &Config) -> Result<Candidates> {
    let candidates = choose(config, &HETZNER, |name| name.starts_with("cax"))?;
    if candidates.architecture == Architecture::Arm64 && !candidates.types[0].starts_with("cax") {
        return Err(FailureKind::Usage
            .because("Hetzner's classes have no arm64 machine")
            .hint("name one with `--type`, such as cax41"));
    }
    Ok(candidates)
}

pub fn aws(config: &Config) -> Result<Candidates> {
    choose(config, aws_table(config), is_graviton)
}

pub fn aws_table(config: &Config) -> &'static Table {
    if config.get(&keys::ARCHITECTURE) == Architecture::Arm64 { &AWS_ARM64 } else { &AWS_AMD64 }
}

pub fn sizes(table: &Table) -> Vec<(&'static str, String)> {
    table.map(|(class, types)| (class, types.into())).into()
}

/// The smallest class that lists a type. A machine that was pinned, or was a fallback, is not of the class asked for.
pub fn class_of(server_type: &str) -> Option<&'static str> {
    let mut rows = [&HETZNER, &AWS_AMD64, &AWS_ARM64].into_iter().flatten();
    rows.find(|(_, types)| types.split_whitespace().any(|name| name == server_type)).map(|(class, _)| *class)
}

fn choose(config: &Config, table: &Table, is_arm: fn(&str) -> bool) -> Result<Candidates> {
    let (class, asked) = (config.get(&keys::CLASS).to_ascii_lowercase(), config.get(&keys::ARCHITECTURE));
    // `--class` beats a type that a file names.
    let pinned =
        config.get(&keys::SERVER_TYPE).filter(|_| config.layer(&keys::SERVER_TYPE) >= config.layer(&keys::CLASS));
    if let (None, Some((_, types))) = (&pinned, table.iter().find(|(name, _)| *name == class)) {
        return Ok(Candidates { types: types.split_whitespace().map(Into::into).collect(), architecture: asked });
    }
    let name = plain_word("a class or machine type", pinned.map_or(class, |name| name.to_ascii_lowercase()))?;
    let architecture = if is_arm(&name) { Architecture::Arm64 } else { Architecture::Amd64 };
    if architecture != asked && config.layer(&keys::ARCHITECTURE) > Layer::Default {
        let message = format!("{name} is an {} machine, not {}", architecture.word(), asked.word());
        return Err(FailureKind::Usage.because(message).hint("change `--arch` or `--type`"));
    }
    Ok(Candidates { types: vec![name], architecture })
}

/// EC2 puts a `g` after the generation, in every family but the first.
fn is_graviton(name: &str) -> bool {
    let after_generation = name.trim_start_matches(char::is_alphabetic).trim_start_matches(char::is_numeric);
    name.starts_with("a1.") || after_generation.starts_with('g')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_of_the_smallest_class_that_lists_it() {
        let types = ["ccx63", "ccx43", "c7a.8xlarge", "c7g.16xlarge", "t3.small", "g5.xlarge"];
        assert_eq!(types.map(|name| class_of(name).unwrap_or("-")), ["beast", "fast", "standard", "fast", "tiny", "-"]);
    }

    #[test]
    fn a_type_tells_its_architecture() {
        let types = |table: &Table| table.iter().flat_map(|(_, types)| types.split_whitespace()).collect::<Vec<_>>();
        assert!(types(&AWS_ARM64).into_iter().chain(["a1.large", "im4gn.large", "g5g.xlarge"]).all(is_graviton));
        assert!(!types(&AWS_AMD64).into_iter().chain(["g5.xlarge", "g4dn.xlarge", "c7i-flex.large"]).any(is_graviton));
    }
}
