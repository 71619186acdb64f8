//! A repository sets only harmless keys by itself. The rest wait for the user's approval of their exact values.

use std::path::{Path, PathBuf};

use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result};

use crate::config::Setting;
use crate::entries::{Map, Scope};
use crate::{Layer, Places, keys};

/// The settings of one repository that need approval.
pub struct Approval {
    settings: Vec<Setting>,
    record: PathBuf,
}

impl Approval {
    /// `identity` is the same for all worktrees of a repository.
    pub(crate) fn new(places: &Places, identity: &Path, all: &[Setting]) -> Self {
        let is_risky = |setting: &Setting| {
            setting.spec.needs_trust && setting.items.iter().any(|item| !setting.spec.default.contains(&&*item.text))
        };
        // Choosing one of the user's own profiles would forward the variables that it allows.
        let borrows_a_profile = |setting: &Setting| {
            let is_chosen =
                |scope: &Scope| matches!(&scope.0[..], [(Map::Profiles, name)] if *name == setting.items[0].text);
            setting.spec.name == keys::PROFILE.spec.name
                && all.iter().any(|own| own.origin.layer == Layer::User && is_chosen(&own.scope) && is_risky(own))
        };
        let from_repository = all.iter().filter(|setting| setting.origin.layer == Layer::Repository);
        let settings =
            from_repository.filter(|setting| is_risky(setting) || borrows_a_profile(setting)).cloned().collect();
        let mut approval = Self { settings, record: PathBuf::new() };
        let mut lines = approval.lines();
        lines.sort();
        let subject = [identity.as_os_str().as_encoded_bytes(), b"\0", lines.join("\n").as_bytes()].concat();
        approval.record = places.state.join("trust").join(Digest::of(&subject).to_string());
        approval
    }

    /// Each setting as `key: value`, with the value in JSON so that it hides nothing.
    pub fn lines(&self) -> Vec<String> {
        let line = |setting: &Setting| {
            let mut texts = setting.items.iter().map(|item| match setting.spec.is_secret {
                true => format!("a secret with digest {}", Digest::of(item.text.as_bytes()).short()).into(),
                false => serde_json::Value::from(item.text.as_str()),
            });
            let value = if setting.spec.is_list { texts.collect() } else { texts.next().unwrap_or_default() };
            format!("{}: {value}", setting.name())
        };
        self.settings.iter().map(line).collect()
    }

    pub fn check(&self) -> Result<()> {
        if self.settings.is_empty() || self.record.exists() {
            return Ok(());
        }
        let named: Vec<_> =
            self.settings.iter().map(|setting| format!("{} ({})", setting.name(), setting.origin)).collect();
        Err(FailureKind::Usage
            .because(format!("this repository's config needs your approval to set {}", named.join(", ")))
            .hint("read those lines, then run `crabbox trust`"))
    }

    pub fn grant(&self) -> Result<()> {
        Ok(sys::write_private(&self.record, self.lines().join("\n").as_bytes())?)
    }

    pub fn revoke(&self) -> Result<()> {
        Ok(crabbox_tree::remove_all(&self.record)?)
    }
}
