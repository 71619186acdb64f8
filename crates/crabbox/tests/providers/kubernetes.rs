//! The provider `kubernetes`, on a real cluster.

use crabbox_testbed::containers::{IMAGE_OF_NOBODY, IMAGE_WITHOUT_SHELL};
use crabbox_testbed::wait_until;
use serde_json::{Value, json};

use crate::fixture::{json, paused_run};
use crate::site::cluster;

#[test]
fn settings_shape_the_pod() {
    let site = cluster();
    site.app.sh("kubectl create serviceaccount builder");
    let namespace = site.app.sh("kubectl config view --minify -o 'jsonpath={..namespace}'");
    site.app.sh("kubectl config set-context --current --namespace elsewhere");
    let settings =
        format!("{{namespace: {namespace}, serviceAccount: builder, nodeSelector: {{disk: ssd}}, cpu: 100m}}");
    site.bed.home().write(".config/crabbox/config.yaml", format!("class: tiny\nkubernetes: {settings}\n"));
    let id = site.app.warmup(&["--type", "testbed"]);
    let pods = site.app.sh(&format!("kubectl get pods -n {namespace} -l lease={id},class=tiny -o json"));
    let pod = serde_json::from_str::<Value>(&pods).unwrap()["items"][0].take();
    let (size, spec) = (json!({ "cpu": "100m", "memory": "2Gi" }), &pod["spec"]);
    assert_eq!(spec["containers"][0]["resources"], json!({ "requests": size, "limits": size }));
    assert_eq!([&spec["serviceAccountName"], &spec["nodeSelector"]["disk"]], ["builder", "ssd"]);

    // The lease stays where it was made.
    site.bed.home().sh("rm .config/crabbox/config.yaml; kubectl config use-context guest");
    let status = json(&site.app, &["status", &id]);
    assert_eq!([&status["serverId"], &status["serverType"]], [&pod["metadata"]["name"], &json!("testbed")]);
    let script = "greet; echo $FROM_PIPE; ls /var/run/secrets/kubernetes.io/serviceaccount/token >/dev/null";
    site.app.run(&["--id", &id], script).succeeds().prints("from the image\nyes\n");
    site.app.crabbox(&["stop", &id]).succeeds();
    site.app
        .sh(&format!("kubectl config use-context admin; kubectl config set-context --current --namespace {namespace}"));
    site.assert_released();
}

#[test]
fn a_pod_has_no_token_unless_an_account_is_named_and_needs_no_root() {
    let site = cluster();
    let app = site.app.with_env("CRABBOX_KUBERNETES_IMAGE", IMAGE_OF_NOBODY);
    assert_eq!(app.output("id -u; ! ls /var/run/secrets"), "65534\n");
}

#[test]
fn a_pod_that_cannot_be_placed_is_reported_in_the_clusters_words() {
    let site = cluster();
    let app = site.app.with_env("CRABBOX_KUBERNETES_SCHEDULE_TIMEOUT", "1ms");
    app.with_env("CRABBOX_KUBERNETES_CPU", "9999").crabbox(&["warmup"]).fails(5, &["no place", "Insufficient cpu"]);
    app.with_env("CRABBOX_KUBERNETES_NODE_SELECTOR", "disk=tape")
        .crabbox(&["warmup"])
        .fails(5, &["node affinity/selector"]);
    let stranger = app.with_env("CRABBOX_KUBERNETES_SERVICE_ACCOUNT", "absent");
    stranger.crabbox(&["warmup"]).fails(5, &["FailedCreate", "serviceaccount \"absent\" not found"]);
    app.with_env("CRABBOX_KUBERNETES_MEMORY", "lots").crabbox(&["warmup"]).fails(2, &["quantities"]);
    site.assert_released();
}

#[test]
fn an_image_that_cannot_be_pulled_or_started_is_reported_in_the_clusters_words() {
    let site = cluster();
    let app = site.app.without_env("CRABBOX_KUBERNETES_IMAGE_PULL_POLICY");
    // The cluster's own loopback has no registry.
    app.with_env("CRABBOX_KUBERNETES_IMAGE", "localhost/absent:1")
        .crabbox(&["warmup"])
        .fails(5, &["ImagePull", "localhost/absent:1"]);
    app.with_env("CRABBOX_KUBERNETES_IMAGE", IMAGE_WITHOUT_SHELL)
        .crabbox(&["warmup"])
        .fails(4, &["\"sh\"", "not found"]);
    site.assert_released();
}

#[test]
fn an_evicted_pod_ends_its_run_in_the_clusters_words() {
    let site = cluster();
    let running = paused_run(&site.app, &["--keep", "--slug", "evicted"], "", "");
    site.app.sh(r#"
        set -- $(kubectl get pods -o 'jsonpath={.items[0].metadata.namespace} {.items[0].metadata.name}')
        echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'$2'"}}' |
            kubectl create --raw /api/v1/namespaces/$1/pods/$2/eviction -f -
    "#);
    running.wait().fails(7, &["has ended", "outcome is unknown"]);
    // The reason outlasts the pod and its Job.
    site.await_no_leftovers();
    wait_until("the eviction is reported", || {
        site.app.crabbox(&["status", "evicted"]).stderr.contains("DisruptionTarget")
    });
}

#[test]
fn rights_are_checked_without_making_a_pod() {
    let site = cluster();
    assert!(site.app.crabbox(&["doctor"]).succeeds().stdout.contains("may run and enter such a pod"));
    let guest = site.app.with_env("CRABBOX_KUBERNETES_CONTEXT", "guest");
    assert!(guest.crabbox(&["doctor"]).exits(1).stdout.contains("forbidden"));
    guest.crabbox(&["warmup"]).fails(3, &["forbidden"]).omits("was kept");
    site.app.with_env("PATH", "/nonexistent").crabbox(&["warmup"]).fails(3, &["kubectl"]);
    assert!(site.boxes.leftovers().is_empty() && site.records() == 0);
}

#[test]
fn ctrl_c_removes_a_pod_that_waits_for_a_node() {
    let site = cluster();
    let app = site.app.with_env("CRABBOX_KUBERNETES_SCHEDULE_TIMEOUT", "1h").with_env("CRABBOX_KUBERNETES_CPU", "9999");
    let running = app.spawn_run(&[], "true");
    running.await_output("waiting for the cluster: ");
    running.interrupt();
    running.wait().exits(130);
    site.assert_released();
}
