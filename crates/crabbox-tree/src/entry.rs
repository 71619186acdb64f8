//! What is known about one path.

use std::fmt;
use std::time::{Duration, SystemTime};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    File,
    Executable,
    Symlink,
    Folder,
    /// A pipe, socket or device.
    #[default]
    Other,
}

impl Kind {
    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    /// Whether a tree can hold it. Folders exist only for what is in them.
    pub fn has_content(self) -> bool {
        self.is_file() || self == Self::Symlink
    }
}

/// The BLAKE3 hash of a file's bytes, or of a symlink's target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// Twelve hex digits, for naming things.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(out)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.short())
    }
}

/// All that two machines must agree on for a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub kind: Kind,
    pub size: u64,
    pub digest: Digest,
}

/// The part of `lstat` that changes when a file does. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
    /// The file has another name, and a write through that one raises no event here.
    pub linked: bool,
}

const SECOND: i64 = 1_000_000_000;

impl Stat {
    /// How long from `now` a write could still leave this stat data as it is. File times advance by clock ticks of up
    /// to 10 ms, or by up to two seconds where a file system keeps no fractions.
    pub fn settles_in(&self, now: SystemTime) -> Duration {
        let granularity = if self.ctime % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        let now = now.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64);
        Duration::from_nanos(self.ctime.saturating_add(granularity).saturating_sub(now).max(0) as u64)
    }

    /// Whether any write after `now` is sure to change this stat data.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        self.settles_in(now).is_zero()
    }
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the widths differ between platforms")]
    fn from(raw: rustix::fs::Stat) -> Self {
        let kind = match FileType::from_raw_mode(raw.st_mode) {
            FileType::RegularFile if raw.st_mode & 0o100 != 0 => Kind::Executable,
            FileType::RegularFile => Kind::File,
            FileType::Symlink => Kind::Symlink,
            FileType::Directory => Kind::Folder,
            _ => Kind::Other,
        };
        let nanos = |seconds: i64, fraction: i64| seconds.saturating_mul(SECOND).saturating_add(fraction);
        Self {
            kind,
            size: raw.st_size as u64,
            mtime: nanos(raw.st_mtime as i64, raw.st_mtime_nsec as i64),
            ctime: nanos(raw.st_ctime as i64, raw.st_ctime_nsec as i64),
            inode: raw.st_ino as u64,
            linked: kind.is_file() && raw.st_nlink > 1,
        }
    }
}

/// A path as it was last seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub stat: Stat,
    /// Unknown for a folder, and for a path that a sync has claimed but may not have written.
    pub digest: Option<Digest>,
    /// Equal stat data proves that the digest still holds.
    pub settled: bool,
}

impl Entry {
    pub fn blob(&self) -> Option<Blob> {
        self.digest.map(|digest| Blob { kind: self.stat.kind, size: self.stat.size, digest })
    }
}
