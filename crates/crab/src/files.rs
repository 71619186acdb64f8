//! Reading the user's files, and replacing them without ever leaving half of one.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};

pub const BOM: char = '\u{feff}';
pub const MAX_FILE_BYTES: usize = 1 << 30;

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let too_large = || format!("{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    ensure!(file.metadata().with_context(unreadable)?.len() <= limit as u64, too_large());
    // A pipe has no length.
    file.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() <= limit, too_large());
    Ok(bytes)
}

/// Without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = read_text_as_saved(path)?;
    if text.starts_with(BOM) {
        text.remove(0);
    }
    Ok(text)
}

pub fn read_text_as_saved(path: &Path) -> Result<String> {
    String::from_utf8(read(path, MAX_FILE_BYTES)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())
    })
}

/// The directory that holds `path`, which is `.` for a bare name.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates missing directories, writes through a symlink, and keeps an existing file's permissions.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let replace = || {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return fs::write(path, &contents);
        }
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let directory = directory_of(&path);
        fs::create_dir_all(directory)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.write_all(contents.as_ref())?;
        file.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Reads TOML, with `FILE:LINE` in the error.
pub fn parse_toml<T: serde::de::DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    toml_edit::de::from_str(text).map_err(|error| {
        let line = 1 + text.bytes().take(error.span().unwrap_or_default().start).filter(|&byte| byte == b'\n').count();
        anyhow!("{}:{line}: {}", path.display(), error.message().trim_end())
    })
}
