//! The Job of a lease. A bare pod would stay in the cluster after it has ended; a Job takes its pod with it.

use std::collections::BTreeMap;

use crabbox_config::{Config, Field, keys};
use crabbox_wire::Result;
use serde_json::{Value, json};

use crate::{Lease, labels, settings, watchdog};

pub const CONTAINER: &str = "box";

/// Each class's cores, and its memory in GiB.
pub const CLASSES: [(&str, u32, u32); 6] =
    [("tiny", 1, 2), ("small", 2, 4), ("standard", 4, 8), ("fast", 8, 16), ("large", 16, 32), ("beast", 32, 64)];

/// The cluster's deadline is only for a pod whose own never comes, such as one that never starts.
const AFTER_TTL_SECONDS: u64 = 5;

/// The default class is a cloud's largest, which few clusters have room for. So only a class that is set counts.
pub fn class(config: &Config) -> Option<String> {
    config.origin(&keys::CLASS).map(|_| config.get(&keys::CLASS))
}

/// The type of node to run on. A class that is not in the table is one.
pub fn node_type(config: &Config) -> Option<String> {
    config.get(&keys::SERVER_TYPE).or_else(|| class(config).filter(|_| size(config).is_none()))
}

fn size(config: &Config) -> Option<(u32, u32)> {
    let class = class(config)?;
    CLASSES.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&class)).map(|&(_, cores, memory)| (cores, memory))
}

pub fn describe(config: &Config, lease: &Lease) -> Result<Value> {
    let (labels, account) = (labels::of(lease), config.get(&keys::KUBERNETES_SERVICE_ACCOUNT));
    // A pod that is stopped from outside must fail, or the Job would not say why it ended.
    let script = format!("{}\n[ -z \"$stopped\" ] || exit 143", watchdog::script(lease));
    let container = json!({
        "name": CONTAINER,
        "image": settings::image(config, &keys::KUBERNETES_IMAGE)?,
        "imagePullPolicy": config.get(&keys::KUBERNETES_PULL_POLICY).map(|policy| policy.word()),
        // The kubelet expands `$(NAME)`, and reads `$$` as `$`.
        "command": ["sh", "-c", script.replace('$', "$$")],
        "resources": { "requests": resources(config), "limits": resources(config) },
        "volumeMounts": [{ "name": "work", "mountPath": lease.work_root }],
    });
    let pod = json!({
        "metadata": {
            "labels": labels,
            "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true" },
        },
        "spec": {
            "containers": [container],
            // Any user of any image can write there.
            "volumes": [{ "name": "work", "emptyDir": {} }],
            "nodeSelector": node_selector(config),
            "automountServiceAccountToken": account.is_none().then_some(false),
            "serviceAccountName": account,
            "enableServiceLinks": false,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
        },
    });
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": lease.machine.name, "labels": labels },
        "spec": {
            "template": pod,
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 0,
            "activeDeadlineSeconds": lease.ttl_seconds.map(|seconds| seconds + AFTER_TTL_SECONDS),
            // It fails the Job as any failure does, but leaves an event that says why once the pod has gone.
            "podFailurePolicy": { "rules": [{ "action": "FailJob", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] }] },
        },
    }))
}

/// Of a class and the key for one resource, the stronger layer wins.
fn resources(config: &Config) -> BTreeMap<&'static str, String> {
    let (cores, memory) = size(config).map(|(cores, memory)| (cores.to_string(), format!("{memory}Gi"))).unzip();
    let choices = [("cpu", &keys::KUBERNETES_CPU, cores), ("memory", &keys::KUBERNETES_MEMORY, memory)];
    let chosen =
        choices.into_iter().map(|(name, key, of_class)| match config.layer(key) >= config.layer(&keys::CLASS) {
            true => (name, config.get(key).or(of_class)),
            false => (name, of_class.or(config.get(key))),
        });
    chosen.filter_map(|(name, amount)| Some((name, amount?))).collect()
}

fn node_selector(config: &Config) -> BTreeMap<String, String> {
    let mut selector = BTreeMap::from([("kubernetes.io/os".to_owned(), "linux".to_owned())]);
    selector.extend(config.get(&keys::KUBERNETES_NODE_SELECTOR).into_iter().map(|Field(name, value)| (name, value)));
    selector.extend(settings::architecture(config).map(|name| ("kubernetes.io/arch".into(), name.into())));
    selector.extend(node_type(config).map(|name| ("node.kubernetes.io/instance-type".into(), name)));
    selector
}
