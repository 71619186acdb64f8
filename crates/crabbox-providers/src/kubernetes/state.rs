//! What the cluster says of a lease's Job and pod.

use serde_json::Value;

/// A container that waits for one of these reasons will not start without the user's help.
const HOPELESS: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// Each holds the cluster's words, which may be empty: then only its events have them.
#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// It has no pod yet, or the pod no node.
    Unplaced(String),
    Starting,
    Running,
    Stuck(String),
    Ended(String),
}

pub fn of(job: Option<&Value>, pod: Option<&Value>) -> State {
    let job_end = job.and_then(end_of_job);
    let Some(pod) = pod else {
        let has_ended = job.is_none() || job_end.is_some();
        return if has_ended { State::Ended(String::new()) } else { State::Unplaced(String::new()) };
    };
    let status = &pod["status"];
    let containers = status["containerStatuses"].as_array().into_iter().flatten();
    let container =
        containers.into_iter().find(|it| it["name"] == super::job::CONTAINER).map_or(&Value::Null, |it| &it["state"]);
    let disruption = condition(pod, "DisruptionTarget", "True").map(|it| format!("DisruptionTarget: {}", words(it)));
    let is_over = matches!(status["phase"].as_str(), Some("Failed" | "Succeeded"))
        || pod["metadata"]["deletionTimestamp"].is_string()
        || container["terminated"].is_object();
    if is_over || job.is_none() {
        let reasons = [Some(words(status)), disruption, Some(words(&container["terminated"])), job_end];
        State::Ended(Vec::from_iter(reasons.into_iter().flatten().filter(|said| !said.is_empty())).join("; "))
    } else if container["running"].is_object() {
        State::Running
    } else if HOPELESS.iter().any(|reason| container["waiting"]["reason"] == *reason) {
        State::Stuck(words(&container["waiting"]))
    } else {
        condition(pod, "PodScheduled", "False").map_or(State::Starting, |it| State::Unplaced(words(it)))
    }
}

/// Why a Job has ended, if it has.
pub fn end_of_job(job: &Value) -> Option<String> {
    ["Failed", "FailureTarget", "Complete"].into_iter().find_map(|kind| condition(job, kind, "True")).map(words)
}

/// The last warnings among some events.
pub fn warnings(events: &[Value]) -> String {
    let is_telling = |event: &&Value| event["type"] == "Warning" || event["reason"] == "Preempted";
    let mut said = Vec::from_iter(events.iter().filter(is_telling).map(words));
    said.dedup();
    said[said.len().saturating_sub(3)..].join("; ")
}

/// An autoscaler has promised a node.
pub fn expects_node(events: &[Value]) -> bool {
    events.iter().any(|event| event["reason"] == "TriggeredScaleUp" || event["reason"] == "Nominated")
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind && it["status"] == status)
}

fn words(object: &Value) -> String {
    let parts = ["reason", "message"].into_iter().filter_map(|field| object[field].as_str()).map(str::trim);
    crabbox_tree::Shown(Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ").as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_its_node_evicted_has_ended_in_the_nodes_words() {
        let pod =
            json!({ "status": { "phase": "Failed", "reason": "Evicted", "message": "The node was low on memory. " } });
        assert_eq!(of(Some(&json!({})), Some(&pod)), State::Ended("Evicted: The node was low on memory.".into()));
    }

    #[test]
    fn a_sidecar_does_not_speak_for_the_box() {
        let statuses = json!([
            { "name": "proxy", "state": { "running": {} } },
            { "name": "box", "state": { "waiting": { "reason": "ErrImagePull", "message": "not found" } } },
        ]);
        let pod = json!({ "status": { "phase": "Pending", "containerStatuses": statuses } });
        assert_eq!(of(Some(&json!({})), Some(&pod)), State::Stuck("ErrImagePull: not found".into()));
    }
}
