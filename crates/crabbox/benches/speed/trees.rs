//! Real source trees: the Linux kernel from Debian, whole and in part.

use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
}

impl Size {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Large => "large",
        }
    }
}

/// Debian's `.gitignore` ends with lines that ignore everything but its packaging.
const MAKE_TREE: &str = r#"
    archive=/usr/src/linux-source-6.1.tar.xz
    if [ ! -e $archive ]; then
        archive=$PWD/package$archive
        [ -e "$archive" ] || { apt-get download -qq linux-source-6.1; dpkg -x linux-source-6.1_*.deb package; }
    fi
    rm -rf partial; mkdir partial; cd partial
    if [ "$1" = small ]; then
        tar xf "$archive" --strip-components 2 linux-source-6.1/scripts
    else
        tar xf "$archive" --strip-components 1
        sed -i '/^# Debian packaging/,$d' .gitignore
    fi
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    git init -q -b main
    git -c core.excludesFile=/dev/null add -A
    git -c gc.auto=0 -c user.name=Benchmark -c user.email=benchmark@example.com commit -qm base
    git clone -q --bare . "../$1"
    cd ..; rm -rf partial
"#;

/// A repository to clone, made on first use under the target folder.
pub fn kernel(size: Size) -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel");
    let tree = cache.join(size.name());
    if !tree.exists() {
        eprintln!("making the {} tree in {}", size.name(), cache.display());
        std::fs::create_dir_all(&cache).expect("make the cache folder");
        let made = Command::new("sh").args(["-ec", MAKE_TREE, "sh", size.name()]).current_dir(&cache).status();
        assert!(made.is_ok_and(|status| status.success()), "could not make it; name a checkout with --{}", size.name());
    }
    tree
}
