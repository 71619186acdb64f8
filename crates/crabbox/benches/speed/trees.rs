//! Repositories to measure: the Linux kernel from Debian, whole and in part, and one with a long history.

use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Medium,
    Large,
}

impl Size {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Medium => "medium",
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
    elif [ "$1" = medium ]; then
        tar xf "$archive" --strip-components 3 linux-source-6.1/drivers/net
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

pub fn kernel(size: Size) -> PathBuf {
    let name = size.name();
    made("kernel", name, MAKE_TREE).unwrap_or_else(|| panic!("could not make the tree; name a checkout with --{name}"))
}

/// 500 small files, of which each commit after the first changes one.
const MAKE_HISTORY: &str = r#"
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    rm -rf partial; git init -q --bare -b main partial
    awk -v commits="$1" 'function change(n) { printf "M 644 inline d%d/f%d\ndata <<.\n%d\n.\n", n % 20, n % 500, n }
        BEGIN { for (c = 0; c < commits; c++) {
            printf "commit refs/heads/main\ncommitter Benchmark <benchmark@example.com> %d +0000\ndata 0\n", 1e9 + c
            if (c > 0) change(c); else for (n = 0; n < 500; n++) change(n)
        } }' | git -C partial fast-import --quiet
    mv partial "$1"
"#;

pub fn history(commits: usize) -> PathBuf {
    made("history", &commits.to_string(), MAKE_HISTORY).expect("make the history")
}

/// A repository to clone, made on first use under the target folder.
fn made(kind: &str, name: &str, script: &str) -> Option<PathBuf> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(kind);
    let tree = cache.join(name);
    if !tree.exists() {
        eprintln!("making {}", tree.display());
        std::fs::create_dir_all(&cache).expect("make the cache folder");
        let status = Command::new("sh").args(["-ec", script, "sh", name]).current_dir(&cache).status();
        status.ok().filter(|status| status.success())?;
    }
    Some(tree)
}
