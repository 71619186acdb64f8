//! Podman, with storage of its own and no network.

use super::{IMAGE, MAKE_IMAGES};
use crate::{Checkout, Testbed};

/// On drop its containers are removed, so drop it before its testbed.
pub struct Podman(Checkout);

impl Podman {
    /// Makes `podman` the testbed's runtime and [`IMAGE`] its image. It does not choose the provider.
    pub fn attach(bed: &mut Testbed) -> Self {
        let home = bed.root().at("podman");
        let folder = home.path().display();
        home.write(
            "storage.conf",
            format!("[storage]\ndriver = 'vfs'\ngraphroot = '{folder}/data'\nrunroot = '{folder}/run'\n"),
        );
        let settings = format!(
            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\nlog_driver = 'k8s-file'\n\
             [network]\nnetwork_config_dir = '{folder}/networks'\n\
             [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\n\
             pull_policy = 'never'\ntmp_dir = '{folder}/tmp'\n"
        );
        home.write("containers.conf", settings);
        let files =
            format!("CONTAINERS_CONF='{folder}/containers.conf' CONTAINERS_STORAGE_CONF='{folder}/storage.conf'");
        bed.root().write_program(
            "bin/podman",
            &format!("PATH=$PATH:/usr/bin:/usr/sbin {files} exec unshare --net /usr/bin/podman \"$@\""),
        );
        home.sh(&format!("({MAKE_IMAGES})\npodman load --quiet --input images.tar"));
        bed.set_env("CRABBOX_LOCAL_CONTAINER_RUNTIME", "podman");
        bed.set_env("CRABBOX_LOCAL_CONTAINER_IMAGE", IMAGE);
        bed.set_env("CRABBOX_LOCAL_CONTAINER_NETWORK", "none");
        Self(home)
    }

    /// The names of all containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        // Podman can stumble over a container that goes while it lists them.
        let listed = self.0.sh("until podman ps --all --format '{{.Names}}'; do :; done");
        listed.lines().map(String::from).collect()
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        let _ = self.0.command("podman", &["rm", "--all", "--force", "--time=0"]).output();
    }
}
