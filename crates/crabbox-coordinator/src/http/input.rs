//! Reading a request's body and query, and refusing them in JSON.

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Refusal, Result, text};

/// A JSON object. An empty body, and a field that is null, are the same as absent ones.
pub struct Sent<T>(pub T);

/// A query. A parameter with no value is the same as an absent one.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Sent<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // The gate has read it, within its limit.
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await.map_err(Refusal::invalid)?;
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => parse(b"{}"),
            object @ [b'{', ..] => parse(object),
            _ => return Err(Refusal::invalid("the body must be a JSON object")),
        }
        .map(Self)
        .map_err(|error| {
            Refusal::invalid(format!("the body cannot be read: {}", text::clipped(&error.to_string(), 300)))
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = parts.uri.query().unwrap_or_default().split('&').filter(has_value).collect();
        let uri = format!("/?{}", pairs.join("&")).parse().map_err(Refusal::invalid)?;
        Query::try_from_uri(&uri).map(|Query(query)| Self(query)).map_err(Refusal::invalid)
    }
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).or_else(|_| serde_json::from_value(without_nulls(serde_json::from_slice(bytes)?)))
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        plain => plain,
    }
}
