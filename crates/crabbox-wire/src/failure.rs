use std::fmt;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Each kind's number is the CLI's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    Other = 1,
    Usage = 2,
    /// A provider's or a coordinator's credentials are missing or refused.
    Credentials = 3,
    NotFound = 4,
    Unreachable = 5,
    Sync = 6,
    /// A step around the command, on the box.
    Remote = 7,
}

impl FailureKind {
    pub fn because(self, message: impl fmt::Display) -> Failure {
        Failure { kind: self, message: message.to_string(), hint: None, cause: Cause::Other }
    }
}

/// What a caller that may try again needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The box could not be reached, or the link was lost.
    Link,
    /// Files changed faster than they could be synced.
    Unstable,
    Timeout,
    /// A step of the workspace's set-up failed, which an edit may mend.
    SetUp,
    Other,
}

/// An error as the user will read it. It travels from the box and the keeper to the CLI.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: Option<String>,
    pub cause: Cause,
}

impl Failure {
    pub fn of_link(message: impl fmt::Display) -> Self {
        FailureKind::Unreachable.because(message).caused_by(Cause::Link)
    }

    /// A signal, or the caller's going, has stopped the work.
    pub fn interrupted() -> Self {
        FailureKind::Other.because("interrupted")
    }

    #[must_use]
    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    #[must_use]
    pub fn of_kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<crabbox_tree::Error> for Failure {
    fn from(error: crabbox_tree::Error) -> Self {
        let hint = match (&error, error.io_kind()) {
            (crabbox_tree::Error::Unstable(_), _) => "stop what writes it, or add it to .crabboxignore",
            (crabbox_tree::Error::TooDeep(_), _) | (_, Some(ErrorKind::InvalidFilename)) => {
                "rename it, or add it to .crabboxignore"
            }
            (_, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)) => {
                "free some space there, then run again; `crabbox cleanup` removes unused workspaces"
            }
            (_, Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)) => {
                "fix its permissions, then run again"
            }
            _ => return FailureKind::Sync.because(error),
        };
        let cause = if matches!(error, crabbox_tree::Error::Unstable(_)) { Cause::Unstable } else { Cause::Other };
        FailureKind::Sync.because(error).hint(hint).caused_by(cause)
    }
}
