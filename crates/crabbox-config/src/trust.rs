//! A repository sets only harmless keys by itself. The rest wait for the user's approval of their exact values.

use std::path::{Path, PathBuf};

use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result};

use crate::config::Setting;
use crate::entries::{Map, Scope};
use crate::{Config, Layer, Places, Spec, keys};

/// Each first key gives way to its rival only if that is from a stronger layer, or it is not set itself.
static RIVALS: [(&Spec, &Spec); 10] = [
    (&keys::PROVIDER.spec, &keys::STATIC_HOST.spec),
    (&keys::PROVIDER.spec, &keys::EXEC_CONNECT.spec),
    (&keys::PROVIDER.spec, &keys::BROKER_PROVIDER.spec),
    (&keys::SERVER_TYPE.spec, &keys::CLASS.spec),
    (&keys::KUBERNETES_CPU.spec, &keys::CLASS.spec),
    (&keys::KUBERNETES_MEMORY.spec, &keys::CLASS.spec),
    (&keys::CONTAINER_IMAGE.spec, &keys::OS.spec),
    (&keys::KUBERNETES_IMAGE.spec, &keys::OS.spec),
    (&keys::HETZNER_IMAGE.spec, &keys::OS.spec),
    (&keys::AWS_AMI.spec, &keys::OS.spec),
];

/// The settings of one repository that need approval.
pub struct Approval {
    /// No command may act on these without it.
    risky: Request,
    /// These do no harm until a box is paid for.
    pub(crate) costly: Request,
}

/// Settings that are approved together, and whose approval lapses together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    settings: Vec<Setting>,
    record: PathBuf,
}

impl Approval {
    /// `identity` is the same for all worktrees of a repository.
    pub(crate) fn new(places: &Places, identity: &Path, all: &[Setting]) -> Self {
        let own = of_layer(all, Layer::User);
        let changes = all.iter().filter(|it| it.origin.layer == Layer::Repository && !changes_nothing(it, &own));
        let risky = changes.clone().filter(|it| it.spec.needs_trust || borrows_a_profile(it, &own));
        let costly = changes.filter(|it| it.spec.costs_money);
        Self {
            risky: Request::new(places, identity, risky.cloned().collect()),
            costly: Request::new(places, identity, costly.cloned().collect()),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        [self.risky.lines(), self.costly.lines()].concat()
    }

    pub fn check(&self) -> Result<()> {
        self.risky.check("")
    }

    pub fn grant(&self) -> Result<()> {
        self.requests().try_for_each(|it| Ok(sys::write_private(&it.record, it.lines().join("\n").as_bytes())?))
    }

    pub fn revoke(&self) -> Result<()> {
        self.requests().try_for_each(|it| Ok(crabbox_tree::remove_all(&it.record)?))
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        [&self.risky, &self.costly].into_iter().filter(|request| !request.settings.is_empty())
    }
}

impl Config {
    /// For before a box that may be paid for is leased: the repository does not choose its size or its life unasked.
    pub fn check_spending(&self) -> Result<()> {
        self.costly.check(" for a box that may cost money")
    }
}

impl Request {
    fn new(places: &Places, identity: &Path, settings: Vec<Setting>) -> Self {
        let mut request = Self { settings, record: PathBuf::new() };
        let mut lines = request.lines();
        lines.sort();
        let subject = [identity.as_os_str().as_encoded_bytes(), b"\0", lines.join("\n").as_bytes()].concat();
        request.record = places.state.join("trust").join(Digest::of(&subject).to_string());
        request
    }

    /// Each setting as `key: value`, with the value in JSON so that it hides nothing.
    fn lines(&self) -> Vec<String> {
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

    fn check(&self, purpose: &str) -> Result<()> {
        if self.settings.is_empty() || self.record.exists() {
            return Ok(());
        }
        let named = Vec::from_iter(self.settings.iter().map(|it| format!("{} ({})", it.name(), it.origin)));
        Err(FailureKind::Usage
            .because(format!("this repository's config needs your approval to set {}{purpose}", named.join(", ")))
            .hint("read those lines, then run `crabbox trust`"))
    }
}

/// Takes out what needs no approval because it is a repeat. From the repository's layer, it would outrank other keys.
pub(crate) fn drop_repeats(settings: &mut Vec<Setting>) {
    let (own, theirs) = (of_layer(settings, Layer::User), of_layer(settings, Layer::Repository));
    let is_repeat =
        |it: &Setting| (it.spec.needs_trust || it.spec.costs_money) && !it.spec.allows && changes_nothing(it, &own);
    let is_idle = |setting: &Setting| {
        let Setting { scope, spec, .. } = setting;
        // Of the repository's two files, the later one decides.
        let is_chosen = |name: &str| last(&theirs, scope, name).is_some_and(|it| !is_repeat(it));
        let holds_off_a_rival = || RIVALS.iter().any(|(key, rival)| key.name == spec.name && is_chosen(rival.name));
        match spec.appends {
            true => is_repeat(setting),
            false => (spec.needs_trust || spec.costs_money) && !is_chosen(spec.name) && !holds_off_a_rival(),
        }
    };
    let kept = settings.iter().filter(|it| it.origin.layer != Layer::Repository || !is_idle(it)).cloned().collect();
    *settings = kept;
}

fn of_layer(all: &[Setting], layer: Layer) -> Vec<&Setting> {
    all.iter().filter(|setting| setting.origin.layer == layer).collect()
}

fn last<'a>(settings: &[&'a Setting], scope: &Scope, name: &str) -> Option<&'a Setting> {
    settings.iter().copied().rfind(|setting| setting.spec.name == name && setting.scope.0 == scope.0)
}

/// Whether it asks for no more than would hold without it. Even a default is a choice if it overrides the user's own.
fn changes_nothing(setting: &Setting, own: &[&Setting]) -> bool {
    let Setting { scope, spec, items, .. } = setting;
    let users = |name: &str| last(own, scope, name);
    let box_keys =
        [&keys::PROVIDER.spec, &keys::BROKER_PROVIDER.spec, &keys::STATIC_HOST.spec, &keys::EXEC_CONNECT.spec];
    let without: Vec<&str> = match users(spec.name) {
        Some(own) => own.items.iter().map(|item| item.text.as_str()).collect(),
        // A job's provider would override the environment too.
        None if std::ptr::eq(*spec, box_keys[0]) && box_keys.iter().all(|key| users(key.name).is_none()) => {
            vec!["local"]
        }
        // Only the clouds have a class by default, and it is their largest.
        None if spec.name == keys::CLASS.spec.name => Vec::new(),
        None => spec.default.to_vec(),
    };
    let mut texts = items.iter().map(|item| item.text.as_str());
    if spec.appends || spec.allows { texts.all(|text| without.contains(&text)) } else { texts.eq(without) }
}

/// Choosing one of the user's own profiles would forward the variables that it allows.
fn borrows_a_profile(setting: &Setting, own: &[&Setting]) -> bool {
    let is_chosen = |scope: &Scope| matches!(&scope.0[..], [(Map::Profiles, name)] if *name == setting.items[0].text);
    setting.spec.name == keys::PROFILE.spec.name
        && own.iter().any(|own| is_chosen(&own.scope) && own.spec.needs_trust && !own.items.is_empty())
}
