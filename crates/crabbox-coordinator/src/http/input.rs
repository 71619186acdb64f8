//! Reading a request's body and query, and refusing them in JSON.

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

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
