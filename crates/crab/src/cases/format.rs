//! One line of a cases file, as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case: one JSON object on each line")]
pub struct CaseLine {
    pub name: String,
    /// Kept as text, so that the tool gets every digit and the order of the keys.
    pub args: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Vec<FixtureLine>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub seed: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<SetupCall>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a response with `method`, `url` and `status`")]
pub struct FixtureLine {
    pub method: String,
    pub url: String,
    #[serde(deserialize_with = "status")]
    pub status: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "milliseconds")]
    pub delay_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a call with `tool` and `args`")]
pub struct SetupCall {
    pub tool: String,
    pub args: Box<RawValue>,
}

/// Data tools write 200 as `200.0`.
fn status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let status = value.as_f64().filter(|number| number.fract() == 0.0 && (100.0..1000.0).contains(number));
    status
        .map(|number| number as u16)
        .ok_or_else(|| Error::custom(format!("`status` is a number such as 200, not {value}")))
}

/// A fraction is rounded up, as the virtual clock moves in milliseconds.
fn milliseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let delay = value.as_f64().filter(|&number| number >= 0.0).map(|number| number.ceil() as u64);
    delay.ok_or_else(|| Error::custom(format!("`delay_ms` is a number of milliseconds, not {value}")))
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`seed` is an SQL file's path, or a list of them")]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
}
