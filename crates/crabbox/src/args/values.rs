//! How the values of flags are read.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use crabbox_config::Scalar;

/// A flag's value is checked as the same value in a config file is.
pub fn checked<T: Scalar>(text: &str) -> Result<T, String> {
    T::parse(text).map_err(|expected| format!("it must be {expected}"))
}

pub fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&number| number > 0).ok_or("it must be a positive whole number")
}

/// For an enum of another crate.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    values: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let named = move |text: String| values.into_iter().find(|value| name(*value).eq_ignore_ascii_case(&text));
    PossibleValuesParser::new(values.map(name)).map(move |text| named(text).expect("clap has checked it"))
}
