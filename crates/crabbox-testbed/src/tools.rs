//! What `scripts/setup` installs for the tests.

use std::path::{Path, PathBuf};

/// A path below `target/tools`, which must exist.
#[track_caller]
pub fn tool(path: &str) -> PathBuf {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in `crates`");
    let path = repository.join("target/tools").join(path);
    assert!(path.exists(), "{} is missing; a script in scripts/setup installs it", path.display());
    path
}
