use std::fmt;

use crabbox_api::Problem;
use crabbox_tree::Shown;
use crabbox_wire::{Failure, FailureKind};

pub type Result<T> = std::result::Result<T, Error>;

const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Error {
    /// None if no answer came.
    pub status: Option<u16>,
    /// The coordinator's word for its refusal. A proxy in front of it gives none.
    pub code: String,
    failure: Failure,
}

impl Error {
    pub(crate) fn of_link(url: &str, cause: impl fmt::Display) -> Self {
        let failure = FailureKind::Unreachable.because(format!("cannot reach the coordinator at {url}: {cause}"));
        failure.hint("check `crabbox config show` and the network, then try again").into()
    }

    pub(crate) fn of_answer(url: &str, status: u16, body: &[u8], has_token: bool) -> Self {
        let Problem { error: code, message } = serde_json::from_slice(body).unwrap_or_default();
        let words: String = [code.as_str(), &message].join(": ").chars().take(MAX_MESSAGE_CHARS).collect();
        let said = format!("{status} {}", Shown(words.trim_matches([':', ' ']).as_bytes()));
        let refused = |kind: FailureKind| kind.because(format!("the coordinator at {url} answered {}", said.trim()));
        let failure = match (status, code.as_str()) {
            (401, _) => {
                let what = if has_token { "refused your token" } else { "needs a token" };
                FailureKind::Credentials.because(format!("the coordinator at {url} {what} (401)")).hint(format!(
                    "run `crabbox login --url {url}`, with `--token-stdin` if you were given a token, \
                     or set CRABBOX_COORDINATOR_TOKEN"
                ))
            }
            (300..400, _) => refused(FailureKind::Usage)
                .hint("a redirect is never followed with a token: set the final URL, or the keys of broker.access"),
            (403, "") => refused(FailureKind::Credentials).hint("a gateway may need the keys of broker.access"),
            (403 | 424 | 501, _) => refused(FailureKind::Credentials),
            (404, _) | (409, "lease_id_conflict" | "lease_ended" | "provider_mismatch") => {
                refused(FailureKind::NotFound)
            }
            (409, "pool_empty") => {
                refused(FailureKind::Unreachable).hint("`crabbox pool ensure KEY --create` fills it")
            }
            (429, "cost_limit_exceeded") => {
                refused(FailureKind::Other).hint("`crabbox usage` shows the limits, and `crabbox list` your leases")
            }
            (400 | 409 | 413 | 422, _) => refused(FailureKind::Usage),
            (502..=504, "") | (503, _) => refused(FailureKind::Unreachable),
            _ => refused(FailureKind::Other),
        };
        Self { status: Some(status), code, failure }
    }

    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// The request may have got through, and may work if it is made again.
    pub fn is_unreachable(&self) -> bool {
        self.failure.kind == FailureKind::Unreachable && self.status != Some(409)
    }

    /// There is no token that the coordinator takes.
    pub fn is_unauthorized(&self) -> bool {
        self.status.map_or(self.failure.kind == FailureKind::Credentials, |status| status == 401)
    }

    /// The coordinator itself has said that it will never take this request.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.status, Some(400 | 403 | 404 | 409 | 410 | 413 | 422)) && !self.code.is_empty()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.failure.fmt(out)
    }
}

impl std::error::Error for Error {}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { status: None, code: String::new(), failure }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}
