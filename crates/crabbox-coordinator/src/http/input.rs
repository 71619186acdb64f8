//! Reading a request's body and query, and refusing them in JSON.

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::{Refusal, Result, text};

/// In memory a value can take a hundred times its text, so a limit on bytes is not enough.
const MOST_VALUES: usize = 100_000;

/// A JSON object. An empty body, and a field that is null, are the same as absent ones.
pub struct Sent<T>(pub T);

/// A query. A parameter with no value is the same as an absent one.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Sent<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // The gate has read it, within its limit.
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await.map_err(Refusal::invalid)?;
        if count_values(&bytes) > MOST_VALUES {
            return Err(Refusal::invalid(format!("the body may hold at most {MOST_VALUES} JSON values")));
        }
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => crabbox_api::parse(b"{}"),
            object @ [b'{', ..] => crabbox_api::parse(object),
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

/// Counts the places where a value may start, without building any.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
