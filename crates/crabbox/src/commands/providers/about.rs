//! What is known of each provider without any settings.

use crabbox_providers::Provider;

pub struct About {
    pub name: &'static str,
    pub kind: &'static str,
    pub what: &'static str,
    pub needs: &'static str,
    pub runtime: &'static str,
    pub reachability: &'static str,
    pub workspace: &'static str,
    pub lifecycle: &'static str,
}

impl About {
    pub fn of(provider: &dyn Provider) -> &'static Self {
        ALL.iter().find(|about| about.name == provider.name()).expect("every provider is described")
    }
}

static ALL: [About; 7] = [
    About {
        name: "local",
        kind: "host",
        what: "a private copy of the checkout on this machine",
        needs: "nothing",
        runtime: "machine",
        reachability: "local",
        workspace: "kept",
        lifecycle: "stays",
    },
    About {
        name: "ssh",
        kind: "host",
        what: "any Linux host that your ssh reaches",
        needs: "--host NAME",
        runtime: "machine",
        reachability: "ssh",
        workspace: "kept",
        lifecycle: "stays",
    },
    About {
        name: "exec",
        kind: "host",
        what: "whatever a command of yours reaches",
        needs: "exec.connect",
        runtime: "machine",
        reachability: "command",
        workspace: "kept",
        lifecycle: "stays",
    },
    About {
        name: "local-container",
        kind: "container",
        what: "a container on this machine",
        needs: "docker or podman",
        runtime: "container",
        reachability: "command",
        workspace: "temporary",
        lifecycle: "self-deleting",
    },
    About {
        name: "kubernetes",
        kind: "container",
        what: "a pod for each lease",
        needs: "kubectl, and the right to run Jobs",
        runtime: "container",
        reachability: "command",
        workspace: "temporary",
        lifecycle: "self-deleting",
    },
    About {
        name: "hetzner",
        kind: "cloud",
        what: "a Hetzner Cloud server for each lease",
        needs: "HCLOUD_TOKEN",
        runtime: "vm",
        reachability: "ssh",
        workspace: "temporary",
        lifecycle: "self-stopping",
    },
    About {
        name: "aws",
        kind: "cloud",
        what: "an EC2 instance for each lease",
        needs: "AWS credentials",
        runtime: "vm",
        reachability: "ssh",
        workspace: "temporary",
        lifecycle: "self-deleting",
    },
];
