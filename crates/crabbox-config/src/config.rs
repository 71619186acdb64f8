use std::collections::BTreeMap;
use std::fmt;

use crabbox_wire::{FailureKind, Result};
use serde_json::Value as Json;

use crate::keys;
use crate::value::{Key, Spec, Value};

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
    pub spec: &'static Spec,
    pub origin: Origin,
    pub items: Vec<Item>,
}

impl Setting {
    pub fn checked(spec: &'static Spec, origin: Origin, items: Vec<Item>) -> Result<Self> {
        for Item { text, origin } in &items {
            (spec.check)(text).map_err(|expected| {
                FailureKind::Usage.because(format!("{origin}: {} must be {expected}, not {text:?}", spec.name))
            })?;
        }
        Ok(Self { spec, origin, items })
    }

    /// From a variable or a flag, where commas separate a list's elements.
    pub fn from_text(spec: &'static Spec, text: &str, origin: Origin) -> Result<Self> {
        let texts = match spec.is_list {
            true if text.eq_ignore_ascii_case("none") => Vec::new(),
            true => text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect(),
            false => vec![text.trim()],
        };
        let items = texts.into_iter().map(|text| Item { text: text.to_owned(), origin: origin.clone() }).collect();
        Self::checked(spec, origin, items)
    }
}

/// The settings in force. A layer never overrides a stronger one, in whatever order they are added.
#[derive(Clone, Debug, Default)]
pub struct Config(BTreeMap<&'static str, Setting>);

impl Config {
    pub fn get<T: Value>(&self, key: &Key<T>) -> T {
        T::read(&self.texts(&key.spec)).expect("values are checked as they are set, and required ones have defaults")
    }

    /// A list's elements with their origins, unless it is the default.
    pub fn items<T>(&self, key: &Key<T>) -> &[Item] {
        self.0.get(key.spec.name).map_or(&[], |setting| &setting.items)
    }

    pub fn origin<T>(&self, key: &Key<T>) -> Option<&Origin> {
        self.0.get(key.spec.name).map(|setting| &setting.origin)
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
        self.0.retain(|name, setting| !name.starts_with(prefix) || setting.origin.layer == Layer::Flag);
    }

    /// Each setting's name, value and origin.
    pub fn describe(&self) -> impl Iterator<Item = (&'static str, Json, Option<&Origin>)> {
        keys::ALL.iter().map(|spec| {
            let mut values = self.texts(spec).into_iter().filter_map(|text| (spec.check)(text).ok());
            let value = if spec.is_list { values.collect() } else { values.next().unwrap_or(Json::Null) };
            (spec.name, value, self.0.get(spec.name).map(|setting| &setting.origin))
        })
    }

    pub(crate) fn add(&mut self, mut setting: Setting) {
        match self.0.get_mut(setting.spec.name) {
            Some(earlier) if setting.spec.appends => {
                earlier.items.append(&mut setting.items);
                earlier.origin = setting.origin;
            }
            Some(earlier) if earlier.origin.layer > setting.origin.layer => {}
            _ => drop(self.0.insert(setting.spec.name, setting)),
        }
    }

    fn texts(&self, spec: &Spec) -> Vec<&str> {
        match self.0.get(spec.name) {
            Some(setting) => setting.items.iter().map(|item| item.text.as_str()).collect(),
            None => spec.default.to_vec(),
        }
    }
}
