//! The types that a setting can have.

use std::time::Duration;

use serde_json::Value as Json;

use crate::{format_duration, parse_duration};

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

        impl $name {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl $crate::value::Scalar for $name {
            fn parse(text: &str) -> Result<Self, String> {
                let mut choices = [$(($word, Self::$variant)),+].into_iter();
                let chosen = choices.find(|(word, _)| word.eq_ignore_ascii_case(text));
                chosen.map(|(_, value)| value).ok_or_else(|| [$($word),+].join(" or "))
            }

            fn show(&self) -> serde_json::Value {
                self.word().into()
            }
        }
    };
}
pub(crate) use choice;
