//! How a setting is declared.

use std::marker::PhantomData;

use serde_json::Value as Json;

use crate::Value;

/// A setting's declaration, without its type.
#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    /// Other spellings in files.
    pub aliases: &'static [&'static str],
    /// The variable's name after `CRABBOX_`.
    pub variable: Option<&'static str>,
    /// The whole name of a variable that counts if that one is not set.
    pub second_variable: Option<&'static str>,
    pub default: &'static [&'static str],
    /// Each layer adds to the list, instead of replacing it.
    pub appends: bool,
    /// The list allows things, so a part of it is no risk.
    pub allows: bool,
    /// In a file, an empty list or a 0 turns it off. For other settings, those leave it as it was.
    pub turns_off: bool,
    /// A repository may set it only with the user's approval.
    pub needs_trust: bool,
    /// The same, but only where a box may be paid for.
    pub costs_money: bool,
    /// Its value is never shown.
    pub is_secret: bool,
    pub is_list: bool,
    /// Checks one item, and gives it as JSON.
    pub check: fn(&str) -> Result<Json, String>,
}

pub struct Key<T> {
    pub spec: Spec,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Key<T> {
    pub(crate) const fn new(name: &'static str) -> Self {
        let (aliases, default, is_list, check) = (&[], &[], T::IS_LIST, T::check);
        let spec = Spec {
            name,
            aliases,
            variable: None,
            second_variable: None,
            default,
            appends: false,
            allows: false,
            turns_off: false,
            needs_trust: false,
            costs_money: false,
            is_secret: false,
            is_list,
            check,
        };
        Self { spec, value: PhantomData }
    }

    pub(crate) const fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.spec.aliases = aliases;
        self
    }

    pub(crate) const fn env(mut self, variable: &'static str) -> Self {
        self.spec.variable = Some(variable);
        self
    }

    pub(crate) const fn or_env(mut self, variable: &'static str) -> Self {
        self.spec.second_variable = Some(variable);
        self
    }

    pub(crate) const fn secret(mut self) -> Self {
        self.spec.is_secret = true;
        self.needs_trust()
    }

    pub(crate) const fn default(mut self, items: &'static [&'static str]) -> Self {
        self.spec.default = items;
        self
    }

    pub(crate) const fn appends(mut self) -> Self {
        self.spec.appends = true;
        self
    }

    pub(crate) const fn allows(mut self) -> Self {
        self.spec.allows = true;
        self
    }

    pub(crate) const fn turns_off(mut self) -> Self {
        self.spec.turns_off = true;
        self
    }

    pub(crate) const fn needs_trust(mut self) -> Self {
        self.spec.needs_trust = true;
        self
    }

    pub(crate) const fn costs_money(mut self) -> Self {
        self.spec.costs_money = true;
        self
    }
}
