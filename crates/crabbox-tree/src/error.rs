use std::fmt::Display;
use std::io;

use crate::RelPath;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {subject}: {cause}")]
    Io { action: &'static str, subject: String, cause: io::Error },
    #[error("{0} keeps changing while it is read")]
    Unstable(RelPath),
    #[error("{0} is too deep: a path may have {max_depth} folders and {max_len} bytes",
        max_depth = RelPath::MAX_DEPTH, max_len = RelPath::MAX_LEN)]
    TooDeep(String),
}

impl Error {
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }
}

/// Says what was being done, and to what, when a system call failed.
pub trait Context<T> {
    fn context(self, action: &'static str, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Io { action, subject: subject.to_string(), cause: cause.into() })
    }
}
