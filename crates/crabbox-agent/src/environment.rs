//! A command's variables, while they are put together.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crabbox_wire::Variables;

#[derive(Default)]
pub struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(AsRef::as_ref)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn extend(&mut self, variables: &Variables) {
        self.0.extend(variables.iter().cloned());
    }
}
