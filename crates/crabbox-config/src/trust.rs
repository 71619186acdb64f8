//! A repository sets only harmless keys by itself. The rest wait for the user's approval of their exact values.

use std::path::{Path, PathBuf};

use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result};

use crate::Places;
use crate::config::Setting;

/// The settings of one repository that need approval.
pub struct Approval {
    settings: Vec<Setting>,
    record: PathBuf,
}

impl Approval {
    /// `identity` is the same for all worktrees of a repository.
    pub(crate) fn new<'a>(places: &Places, identity: &Path, settings: impl Iterator<Item = &'a Setting>) -> Self {
        let is_beyond_default =
            |setting: &&Setting| setting.items.iter().any(|item| !setting.spec.default.contains(&&*item.text));
        let settings = settings.filter(|setting| setting.spec.needs_trust).filter(is_beyond_default).cloned().collect();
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
            let mut texts = setting.items.iter().map(|item| serde_json::Value::from(item.text.as_str()));
            let value = if setting.spec.is_list { texts.collect() } else { texts.next().unwrap_or_default() };
            format!("{}: {value}", setting.spec.name)
        };
        self.settings.iter().map(line).collect()
    }

    pub fn check(&self) -> Result<()> {
        if self.settings.is_empty() || self.record.exists() {
            return Ok(());
        }
        let named: Vec<_> =
            self.settings.iter().map(|setting| format!("{} ({})", setting.spec.name, setting.origin)).collect();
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
