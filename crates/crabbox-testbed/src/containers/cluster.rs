//! One real Kubernetes cluster for this process, and a namespace of it for each testbed.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{IMAGE, MAKE_IMAGES};
use crate::wait::holds_within;
use crate::{Checkout, Testbed, tool};

/// It takes seconds, and many times that beside other tests.
const STARTING: Duration = Duration::from_secs(300);

/// Waits for the cluster, and then removes what its end does not: its containers' control groups, and its files.
const OWN_AND_REMOVE: &str = r#"
    sh -ec "$MAKE_IMAGES"
    sh -c 'echo $$ >pid; exec unshare --net --mount --uts --pid --fork --mount-proc sh -ec "$CLUSTER"'
    for id in $(ls host/run/containerd/io.containerd.runtime.v2.task/k8s.io); do
        rmdir /sys/fs/cgroup/*/k8s.io/"$id" /sys/fs/cgroup/k8s.io/"$id"
    done
    [ -e ready ] || { touch failed; cat >/dev/null; }
    rm -rf "$PWD"
"#;

struct Cluster {
    folder: PathBuf,
    /// The cluster ends when this process does, however that happens, since that closes its stdin.
    _owner: Child,
}

/// On drop, its Jobs are deleted.
pub struct Namespace {
    pub name: String,
    user: Checkout,
}

impl Namespace {
    /// Gives the testbed a `kubectl` whose current context is a new namespace, and makes [`IMAGE`] its image. The
    /// context `guest` has no rights. It does not choose the provider.
    pub fn attach(bed: &mut Testbed) -> Self {
        static CLUSTER: OnceLock<Cluster> = OnceLock::new();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let folder = &CLUSTER.get_or_init(Cluster::start).folder;
        let (name, pid) = (format!("bed-{}", COUNT.fetch_add(1, Ordering::Relaxed)), read(&folder.join("pid")));
        let kubectl = tool("kubernetes/bin/kubectl");
        let script = format!("exec nsenter --net=/proc/{}/ns/net '{}' \"$@\"", pid.trim(), kubectl.display());
        bed.root().write_program("bin/kubectl", &script);
        bed.root().write("etc/kubeconfig", kubeconfig(&name));
        bed.set_env("KUBECONFIG", bed.root().path().join("etc/kubeconfig"));
        bed.set_env("CRABBOX_KUBERNETES_IMAGE", IMAGE);
        bed.set_env("CRABBOX_KUBERNETES_IMAGE_PULL_POLICY", "Never");
        let user = bed.root().clone();
        user.sh(&format!(
            "kubectl create namespace {name}; until kubectl get serviceaccount default; do sleep 0.1; done"
        ));
        Self { name, user }
    }

    /// Its Jobs and pods, as `kind/name`.
    pub fn objects(&self) -> Vec<String> {
        self.user.sh("kubectl get jobs,pods --output name").lines().map(String::from).collect()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.user.command("kubectl", &["delete", "jobs", "--all", "--wait=false"]).output();
    }
}

impl Cluster {
    fn start() -> Self {
        let tools = tool("kubernetes/bin");
        let folder = tempfile::Builder::new().prefix("cluster").tempdir().expect("make a scratch folder").keep();
        fs::write(folder.join("kubeconfig"), kubeconfig("default")).expect("write the kubeconfig");
        let log = fs::File::create(folder.join("log")).expect("create the cluster's log");
        let mut command = Command::new("sh");
        command.args(["-c", OWN_AND_REMOVE]).current_dir(&folder).env_clear().env("HOME", &folder);
        command.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin:/sbin", tools.display()));
        command.env("MAKE_IMAGES", MAKE_IMAGES).env("CLUSTER", include_str!("cluster.sh"));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).process_group(0);
        let owner = command.spawn().expect("start the cluster");
        holds_within(STARTING, || folder.join("ready").exists() || folder.join("failed").exists());
        let logs = || {
            let last = |text: String| text[text.floor_char_boundary(text.len().saturating_sub(1500))..].to_owned();
            ["log", "api.log", "containerd.log", "kubelet.log"]
                .map(|name| last(read(&folder.join(name))))
                .join("\n---\n")
        };
        assert!(folder.join("ready").exists(), "the cluster, which needs root, did not start:\n{}", logs());
        Self { folder, _owner: owner }
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn kubeconfig(namespace: &str) -> String {
    let context =
        |user| format!("{{name: {user}, context: {{cluster: testbed, user: {user}, namespace: {namespace}}}}}");
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: admin\ncontexts: [{}, {}]\n\
         clusters: [{{name: testbed, cluster: {{server: 'https://127.0.0.1:6443', insecure-skip-tls-verify: true}}}}]\n\
         users: [{{name: admin, user: {{token: admin}}}}, {{name: guest, user: {{token: guest}}}}]\n",
        context("admin"),
        context("guest"),
    )
}
