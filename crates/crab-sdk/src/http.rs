//! Outgoing requests, for a service whose `crab.toml` has `[http] fetch = true`.
//!
//! Any status is a response, not an error, and redirects are not followed.

use crate::Result;
pub use crate::host::http::{Request, Response};

pub fn get(url: impl Into<String>) -> Result<Response> {
    Request::new("GET", url).send()
}

impl Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    pub fn send(&self) -> Result<Response> {
        Ok(crate::host::http::send(self)?)
    }
}

impl Response {
    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.body)?)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}
