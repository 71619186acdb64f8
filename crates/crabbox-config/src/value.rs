//! The types that a setting can have.

use std::marker::PhantomData;
use std::time::Duration;

use serde_json::Value as Json;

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

pub trait Value: Sized {
    const IS_LIST: bool = false;

    fn check(text: &str) -> Result<Json, String>;

    /// None if the items are not one value of this type.
    fn read(items: &[&str]) -> Option<Self>;
}

/// One word or number.
pub trait Scalar: Sized {
    fn parse(text: &str) -> Result<Self, String>;
    fn show(&self) -> Json;
}

impl<T: Scalar> Value for T {
    fn check(text: &str) -> Result<Json, String> {
        T::parse(text).map(|value| value.show())
    }

    fn read(items: &[&str]) -> Option<Self> {
        T::parse(items.first()?).ok()
    }
}

impl<T: Scalar> Value for Option<T> {
    fn check(text: &str) -> Result<Json, String> {
        T::check(text)
    }

    fn read(items: &[&str]) -> Option<Self> {
        Some(T::read(items))
    }
}

impl<T: Scalar> Value for Vec<T> {
    const IS_LIST: bool = true;

    fn check(text: &str) -> Result<Json, String> {
        T::check(text)
    }

    fn read(items: &[&str]) -> Option<Self> {
        items.iter().map(|item| T::parse(item).ok()).collect()
    }
}

impl Scalar for String {
    fn parse(text: &str) -> Result<Self, String> {
        if text.contains('\0') { Err("text without a NUL byte".into()) } else { Ok(text.to_owned()) }
    }

    fn show(&self) -> Json {
        self.as_str().into()
    }
}

/// `name=value`. In a file, a list of them may be written as a map.
#[derive(Clone, Debug)]
pub struct Field(pub String, pub String);

impl Scalar for Field {
    fn parse(text: &str) -> Result<Self, String> {
        let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty() && !text.contains('\0'));
        pair.map(|(name, value)| Self(name.trim().into(), value.into())).ok_or("written as name=value".into())
    }

    fn show(&self) -> Json {
        format!("{}={}", self.0, self.1).into()
    }
}

impl Scalar for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err("true or false".into()),
        }
    }

    fn show(&self) -> Json {
        (*self).into()
    }
}

impl Scalar for u64 {
    fn parse(text: &str) -> Result<Self, String> {
        text.replace('_', "").parse().map_err(|_| "a whole number, such as 50000".into())
    }

    fn show(&self) -> Json {
        (*self).into()
    }
}

/// A port.
impl Scalar for std::num::NonZeroU16 {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a port from 1 to 65535".into())
    }

    fn show(&self) -> Json {
        self.to_string().into()
    }
}

impl Scalar for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        parse_duration(text)
            .ok()
            .filter(|duration| !duration.is_zero())
            .ok_or_else(|| "a duration above zero, such as 90s or 1h30m".into())
    }

    fn show(&self) -> Json {
        format_duration(*self).into()
    }
}

/// Declares a setting's type whose values are a few words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl $crate::value::Scalar for $name {
            fn parse(text: &str) -> Result<Self, String> {
                let mut choices = [$(($word, Self::$variant)),+].into_iter();
                let chosen = choices.find(|(word, _)| word.eq_ignore_ascii_case(text));
                chosen.map(|(_, value)| value).ok_or_else(|| [$($word),+].join(" or "))
            }

            fn show(&self) -> serde_json::Value {
                match self { $(Self::$variant => $word.into()),+ }
            }
        }
    };
}
pub(crate) use choice;

/// Whether a shell could assign to it.
pub fn is_variable_name(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// A deadline this far off still fits every clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.to_ascii_lowercase().parse().ok() };
    let duration =
        parsed.and_then(|duration| Duration::try_from(duration).ok()).filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| "expected a duration such as 250ms, 90s or 1h30m".into())
}

/// Rounded to milliseconds: `250ms`, `1.5s`, `1h30m0s`.
pub fn format_duration(duration: Duration) -> String {
    let millis = (duration.as_micros() + 500) / 1000;
    let (hours, minutes, seconds) = (millis / 3_600_000, millis / 60_000 % 60, (millis % 60_000) as f64 / 1000.0);
    match millis {
        1..1000 => format!("{millis}ms"),
        0 | 1000..60_000 => format!("{seconds}s"),
        60_000..3_600_000 => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_reads_back_as_it_prints() {
        for text in ["0s", "250ms", "1.5s", "59.999s", "30m0s", "1h30m0s", "100h0m0.001s"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_no_sign() {
        for text in ["", "90", "-5s", "soon", "9999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
