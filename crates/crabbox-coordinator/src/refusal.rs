//! Why a request was not carried out.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use crabbox_api::Problem;
use crabbox_wire::{Failure, FailureKind};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn unauthorized(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    /// Also for what the caller may not see.
    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "not_found",
            format!("there is no {what} {:?}", crate::text::clipped(name, 80)),
        )
    }

    pub fn conflict(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub fn too_large(what: &str, limit: usize) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", format!("{what} may have at most {limit} bytes"))
    }

    pub fn over_limit(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "cost_limit_exceeded", message)
    }

    pub fn rate_limited() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", "too many requests; try again in a second")
    }

    pub fn unavailable() -> Self {
        let message = "the coordinator is too busy, or cannot reach its database; try again";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn not_configured(message: impl ToString) -> Self {
        Self::new(StatusCode::FAILED_DEPENDENCY, "provider_not_configured", message)
    }

    /// The cause goes to the log, and not to the caller.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(error = %cause, "internal error");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "something went wrong; see the coordinator's log")
    }

    pub fn lacks_credentials(&self) -> bool {
        self.status == StatusCode::FAILED_DEPENDENCY
    }

    pub fn is_unavailable(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl From<crabbox_records::Error> for Refusal {
    fn from(error: crabbox_records::Error) -> Self {
        if let crabbox_records::Error::Record(_) = error {
            return Self::internal(error);
        }
        tracing::error!(%error, "the database failed");
        Self::unavailable()
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

/// From a provider. Its hint is left out, since that speaks to whoever holds the credentials.
impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::Usage => Self::invalid(failure),
            FailureKind::Credentials => Self::not_configured(format!("on the coordinator: {failure}")),
            _ => Self::new(StatusCode::BAD_GATEWAY, "provider_error", failure),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let header = match self.code {
            "unauthorized" => Some((header::WWW_AUTHENTICATE, "Bearer")),
            "rate_limited" | "unavailable" => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let mut response =
            (self.status, Json(Problem { error: self.code.into(), message: self.message })).into_response();
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
