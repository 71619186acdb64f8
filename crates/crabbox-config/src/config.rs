//! The settings in force, and where each came from.

use std::collections::BTreeMap;
use std::fmt;

use crabbox_wire::{FailureKind, Result};
use serde_json::Value as Json;

use crate::entries::{self, Map, Scope};
use crate::{Key, Spec, Value, keys};

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Default,
    User,
    Repository,
    /// The host remembered for this checkout.
    Remembered,
    /// What the lease named by `--id` was made with.
    Lease,
    Environment,
    Flag,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub layer: Layer,
    /// A file and line, a variable or a flag.
    pub place: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.place)
    }
}

/// A value, or one element of a list.
#[derive(Clone, Debug)]
pub struct Item {
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub scope: Scope,
    pub spec: &'static Spec,
    pub origin: Origin,
    pub items: Vec<Item>,
}

impl Setting {
    pub fn checked(self) -> Result<Self> {
        for Item { text, origin } in &self.items {
            (self.spec.check)(text).map_err(|expected| {
                FailureKind::Usage.because(format!("{origin}: {} must be {expected}, not {text:?}", self.name()))
            })?;
        }
        Ok(self)
    }

    pub fn name(&self) -> String {
        self.scope.qualify(self.spec.name)
    }

    /// From a variable or a flag, where a list is a JSON array, or has commas between its elements.
    pub fn from_text(spec: &'static Spec, text: &str, origin: Origin) -> Result<Self> {
        let array = spec.is_list.then(|| serde_json::from_str::<Vec<String>>(text).ok()).flatten();
        let texts = match spec.is_list {
            true if array.is_some() => array.iter().flatten().map(String::as_str).collect(),
            true if text.eq_ignore_ascii_case("none") => Vec::new(),
            true => text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect(),
            false => vec![text.trim()],
        };
        let items = texts.into_iter().map(|text| Item { text: text.to_owned(), origin: origin.clone() }).collect();
        Self { scope: Scope::default(), spec, origin, items }.checked()
    }
}

/// The settings in force. A layer never overrides a stronger one, in whatever order they are added.
#[derive(Clone, Debug, Default)]
pub struct Config {
    settings: BTreeMap<&'static str, Setting>,
    entries: BTreeMap<(Map, String), Config>,
    pub(crate) costly: crate::trust::Request,
}

impl Config {
    pub fn get<T: Value>(&self, key: &Key<T>) -> T {
        T::read(&self.texts(&key.spec)).expect("values are checked as they are set, and required ones have defaults")
    }

    /// A list's elements with their origins, unless it is the default.
    pub fn items<T>(&self, key: &Key<T>) -> &[Item] {
        self.settings.get(key.spec.name).map_or(&[], |setting| &setting.items)
    }

    pub fn origin<T>(&self, key: &Key<T>) -> Option<&Origin> {
        self.settings.get(key.spec.name).map(|setting| &setting.origin)
    }

    pub fn layer<T>(&self, key: &Key<T>) -> Layer {
        self.origin(key).map_or(Layer::Default, |origin| origin.layer)
    }

    pub fn set<T>(&mut self, key: &'static Key<T>, text: &str, layer: Layer, place: &str) -> Result<()> {
        self.add(Setting::from_text(&key.spec, text, Origin { layer, place: place.to_owned() })?);
        Ok(())
    }

    /// Forgets the settings whose names start so, unless a flag set them.
    pub fn forget(&mut self, prefix: &str) {
        self.settings.retain(|name, setting| !name.starts_with(prefix) || setting.origin.layer == Layer::Flag);
    }

    /// One profile, preset, proof template or job. Its keys are in [`entries`].
    pub fn entry(&self, map: Map, name: &str) -> Option<&Config> {
        self.entries.get(&(map, name.to_owned()))
    }

    pub fn entries(&self, map: Map) -> impl Iterator<Item = (&str, &Config)> {
        self.entries.iter().filter(move |((kind, _), _)| *kind == map).map(|((_, name), entry)| (name.as_str(), entry))
    }

    /// The variables that a profile or a preset sets.
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        self.entries(Map::Env).map(|(name, entry)| (name, entry.get(&entries::variable::VALUE)))
    }

    /// The profile in force, if it is more than a label.
    pub fn profile(&self) -> Option<&Config> {
        self.entry(Map::Profiles, &self.get(&keys::PROFILE))
    }

    /// Each setting's name, value and origin.
    pub fn describe(&self) -> impl Iterator<Item = (&'static str, Json, Option<&Origin>)> {
        keys::ALL.iter().map(|spec| (spec.name, self.show(spec), self.settings.get(spec.name).map(|set| &set.origin)))
    }

    /// The same for what entries set, with each name in its parts. A variable's value is left out.
    pub fn describe_entries(&self) -> Vec<(Vec<&str>, Json, &Origin)> {
        let mut described = Vec::new();
        for entry in self.entries.values() {
            described.extend(entry.settings.values().map(|setting| {
                let value = if setting.spec.name.is_empty() { "set".into() } else { entry.show(setting.spec) };
                (setting.scope.parts(setting.spec.name).collect(), value, &setting.origin)
            }));
            described.extend(entry.describe_entries());
        }
        described
    }

    pub(crate) fn add(&mut self, setting: Setting) {
        let entry = setting.scope.0.iter().fold(self, |config, step| config.entries.entry(step.clone()).or_default());
        entry.add_here(setting);
    }

    fn show(&self, spec: &Spec) -> Json {
        let mask = |text| if spec.is_secret { "***" } else { text };
        let mut values = self.texts(spec).into_iter().map(mask).filter_map(|text| (spec.check)(text).ok());
        if spec.is_list { values.collect() } else { values.next().unwrap_or(Json::Null) }
    }

    fn add_here(&mut self, mut setting: Setting) {
        match self.settings.get_mut(setting.spec.name) {
            Some(earlier) if setting.spec.appends => {
                earlier.items.append(&mut setting.items);
                earlier.origin = setting.origin;
            }
            Some(earlier) if earlier.origin.layer > setting.origin.layer => {}
            _ => drop(self.settings.insert(setting.spec.name, setting)),
        }
    }

    fn texts(&self, spec: &Spec) -> Vec<&str> {
        match self.settings.get(spec.name) {
            Some(setting) => setting.items.iter().map(|item| item.text.as_str()).collect(),
            None => spec.default.to_vec(),
        }
    }
}
