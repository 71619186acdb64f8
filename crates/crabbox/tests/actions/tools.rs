//! What scripts/setup/actions installs, and a place to publish actions. The benchmark uses these too.

use std::process::Command;

use crabbox_testbed::{Checkout, Testbed, tool};

/// `act` on the host, in a network namespace of its own and with no container engine.
pub fn act(app: &Checkout) -> Command {
    let app = app.with_env("ACT_DISABLE_VERSION_CHECK", "1").with_env("DOCKER_HOST", "unix:///nonexistent");
    let mut command = app.command("unshare", &["--map-current-user", "--net"]);
    command.arg(tool("actions/bin/act")).args([
        "push",
        "--platform",
        "ubuntu-latest=-self-hosted",
        "--no-cache-server",
    ]);
    command.args(["--container-daemon-socket", "-"]);
    command
}

/// Makes the client's Git take `https://github.com/NAME` from a repository that `script` fills, tagged `v1`.
pub fn publish(bed: &Testbed, name: &str, script: &str) -> Checkout {
    let forge = bed.root().with_env("FORGE", bed.root().path().join("forge"));
    forge.sh(r#"git config --global "url.file://$FORGE/.insteadOf" https://github.com/"#);
    let action = bed.repo(&format!("forge/{name}"), script);
    action.sh("git tag -a -m v1 v1");
    action
}

/// The same for an action that is built on GitHub's toolkit. Each of `files` is a name and a text.
pub fn publish_with_toolkit(bed: &Testbed, name: &str, files: &[(&str, &str)]) -> Checkout {
    files.iter().for_each(|(path, text)| bed.root().write(format!("forge/{name}/{path}"), text));
    publish(bed, name, &format!("cp -R '{}' .", tool("actions/toolkit/node_modules").display()))
}

/// Gives the box's login a `node` that runs this script.
pub fn set_node(bed: &Testbed, script: &str) {
    bed.box_home().write_program("bin/node", script);
    bed.box_home().sh("echo 'PATH=$HOME/bin:$PATH' >>.profile");
}

pub fn real_node() -> String {
    format!("exec '{}' \"$@\"", tool("actions/bin/node").display())
}
