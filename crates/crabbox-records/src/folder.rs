//! Where the records' files are.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crabbox_tree::Context;

use crate::Result;

#[derive(Clone)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub fn database(&self) -> PathBuf {
        self.0.join("history.sqlite")
    }

    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn journal(&self, run: &str) -> PathBuf {
        self.journals().join(file_name(run))
    }

    pub fn log(&self, run: &str) -> PathBuf {
        self.logs().join(file_name(run))
    }
}

/// An id read from a damaged store must not become a path.
fn file_name(run: &str) -> String {
    run.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

/// The paths in a folder, which need not exist.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(or_absent(listed).context("read", folder.display())?)
}

pub(crate) fn or_absent<T: Default>(read: std::io::Result<T>) -> std::io::Result<T> {
    read.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}
