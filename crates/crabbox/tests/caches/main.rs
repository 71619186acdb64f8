//! End-to-end tests of package caches, offline. `scripts/setup/caches` installs the real npm and pip that they use.
#![cfg(target_os = "linux")]

mod commands;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod tools;

use crabbox_testbed::{Checkout, Testbed};

use crate::fixture::Mode;

/// Where the caches are.
fn caches(bed: &Testbed) -> Checkout {
    bed.root().at(bed.work_root().join(".crabbox-cache"))
}

/// A box whose `docker` only notes its arguments in `~/docker.log`, so that no test reaches a real engine.
fn app(mode: Mode) -> (Testbed, Checkout) {
    let (bed, app) = mode.app();
    let docker = r#"
        echo "$@" >>~/docker.log
        [ ! -e ~/docker.down ] || { echo 'Cannot connect to the daemon' >&2; exit 1; }
        echo 'Images 1.5GB'"#;
    bed.root().write_program("bin/docker", docker);
    bed.box_home().write(".profile", format!("PATH={}/bin:$PATH", bed.root().path().display()));
    (bed, app)
}
