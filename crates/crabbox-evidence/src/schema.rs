//! Checks a JSON artifact against a JSON Schema, drafts 4 to 2020-12.

use jsonschema::ValidationError;
use serde_json::Value;

const MAX_VIOLATIONS: usize = 20;

/// It may refer only to its own parts: nothing is fetched.
#[derive(Clone)]
pub struct Schema(jsonschema::Validator);

impl Schema {
    /// The most that a schema or an artifact may have.
    pub const MAX_BYTES: u64 = 5 << 20;

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let describe = |error: ValidationError| format!("it is no JSON Schema: {}: {error}", place(&error));
        jsonschema::validator_for(&json(bytes)?).map(Self).map_err(describe)
    }

    /// The first violations, which name places and never values. The error says why the artifact is no JSON.
    pub fn violations(&self, artifact: &[u8]) -> Result<Vec<String>, String> {
        let artifact = json(artifact)?;
        let describe = |error: ValidationError| format!("{}: {}", place(&error), error.masked());
        Ok(self.0.iter_errors(&artifact).take(MAX_VIOLATIONS).map(describe).collect())
    }
}

fn place(error: &ValidationError) -> String {
    Some(error.instance_path().to_string()).filter(|place| !place.is_empty()).unwrap_or("/".into())
}

fn json(bytes: &[u8]) -> Result<Value, String> {
    serde_json::from_str(&crate::text(bytes)).map_err(|error| format!("it is not JSON: {error}"))
}
