//! Git LFS's clean filter. With it, Git sees a synced LFS file as unchanged.

use std::io::{self, Read, Write};

use super::hash::Hasher;
use crate::Launcher;

const VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";
/// Every pointer is shorter.
const MAX_POINTER: usize = 1024;

/// The config that makes Git run [`pointer`].
pub fn filter(launcher: Launcher) -> Vec<u8> {
    // Quoted for the shell, and then for Git's config.
    let words: Vec<_> =
        launcher.iter().map(|word| format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"))).collect();
    format!(
        "[filter \"lfs\"]\n\tclean = \"{} lfs-pointer\"\n",
        words.join(" ").replace('\\', r"\\").replace('"', "\\\"")
    )
    .into()
}

/// Prints the pointer for the content on stdin.
pub fn pointer() -> io::Result<()> {
    let (mut input, mut start) = (io::stdin().lock(), Vec::new());
    input.by_ref().take(MAX_POINTER as u64).read_to_end(&mut start)?;
    if start.is_empty() || (start.len() < MAX_POINTER && start.starts_with(VERSION.as_bytes())) {
        return io::stdout().write_all(&start);
    }
    let mut hasher = Hasher::new(true).with(&start);
    let size = start.len() as u64 + io::copy(&mut input, &mut hasher)?;
    write!(io::stdout(), "{VERSION}oid sha256:{}\nsize {size}\n", hasher.finish())
}
