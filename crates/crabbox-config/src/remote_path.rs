//! The ways in which settings and flags name files on the box. None can leave the workspace.

use serde_json::Value as Json;

use crate::{Scalar, is_made_of};

/// A relative path, with no empty or `.` part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemotePath(pub String);

impl Scalar for RemotePath {
    fn parse(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.trim().starts_with('/') || parts.is_empty() || parts.contains(&"..") || text.contains('\0') {
            return Err("a relative path inside the workspace, without `..`".into());
        }
        Ok(Self(parts.join("/")))
    }

    fn show(&self) -> Json {
        self.0.as_str().into()
    }
}

/// A pattern for artifacts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob(pub String);

impl Scalar for Glob {
    fn parse(text: &str) -> Result<Self, String> {
        let RemotePath(path) = RemotePath::parse(text)?;
        if !is_made_of(&path, "_./*?@+=:,-") || path.starts_with('-') {
            return Err("a glob of letters, digits and `_./*?@+=:,-` that does not start with `-`".into());
        }
        if path.split('/').any(|part| part.contains("**") && part != "**") {
            return Err("a glob in which `**` stands alone between slashes, as in `out/**/*.png`".into());
        }
        Ok(Self(path))
    }

    fn show(&self) -> Json {
        self.0.as_str().into()
    }
}

/// `REMOTE=LOCAL`: a file on the box, and one on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub remote: RemotePath,
    pub local: String,
}

impl Scalar for Transfer {
    fn parse(text: &str) -> Result<Self, String> {
        let pair = text.split_once('=').filter(|(_, local)| !local.trim().is_empty());
        let (remote, local) = pair.ok_or("REMOTE=LOCAL, such as out/report.json=report.json")?;
        Ok(Self { remote: RemotePath::parse(remote)?, local: String::parse(local.trim())? })
    }

    fn show(&self) -> Json {
        format!("{}={}", self.remote.0, self.local).into()
    }
}
