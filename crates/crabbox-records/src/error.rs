use rusqlite::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] crabbox_tree::Error),
    #[error("{0}")]
    Database(#[from] rusqlite::Error),
    #[error("{0}")]
    Postgres(String),
    #[error("its database was damaged, so it starts again; the old file is {}", .0.display())]
    SetAside(std::path::PathBuf),
    #[error("a record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("it has version {0}, from a newer crabbox")]
    TooNew(u32),
}

impl Error {
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Database(error) => {
                matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            }
            _ => false,
        }
    }
}
