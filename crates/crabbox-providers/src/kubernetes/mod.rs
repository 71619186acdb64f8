//! A pod for each lease.

mod job;
mod kubectl;
mod state;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use crabbox_config::{format_duration, keys};
use crabbox_wire::{Cause, Failure, FailureKind, Result};
use serde_json::Value;

use self::kubectl::{Kubectl, ours};
use self::state::State;
use crate::{Context, Ending, Lease, Pipe, Provider, labels, names, settings};

/// The pause between looks at a new pod grows with the wait, within these bounds.
const POLL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

pub struct Kubernetes;

impl Provider for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn flags(&self) -> &'static [&'static str] {
        &["class", "type", "arch", "os"]
    }

    fn sizes(&self, _: Context) -> Vec<(&'static str, String)> {
        job::CLASSES.map(|(class, cores, memory)| (class, format!("cpu={cores} memory={memory}Gi"))).into()
    }

    fn check(&self, context: Context) -> Result<String> {
        let lease = self.draft(context, &names::mint_id(), None)?;
        let (kubectl, job) = (Kubectl::of(context, &lease), job::describe(context.config, &lease)?);
        kubectl.list("jobs,pods", &ours(Some(&lease)))?;
        kubectl.run(&["create", "--dry-run=server", "--validate=false", "--filename=-"], job.to_string().as_bytes())?;
        for right in [&["create", "pods", "--subresource=exec"][..], &["delete", "jobs"]] {
            let lacking = FailureKind::Credentials.because(format!("you may not {} there", right.join(" ")));
            kubectl.run(&[&["auth", "can-i"], right].concat(), &[]).map_err(|_| lacking.hint("ask for that right"))?;
        }
        Ok(format!("`{}` may run and enter such a pod", kubectl.words(&[]).join(" ")))
    }

    fn ending(&self, _: Context) -> Ending {
        Ending::Vanishes
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let (config, mut lease) = (context.config, Lease::for_new_box(context, self.name(), id, slug)?);
        lease.work_root = settings::absolute_work_root(config, &keys::KUBERNETES_WORK_ROOT, lease.work_root)?;
        job::describe(config, &lease)?;
        lease.address.host.clone_from(&lease.machine.name);
        let machine = &mut lease.machine;
        machine.class = job::class(config).unwrap_or_default();
        machine.server_type = job::node_type(config).unwrap_or_else(|| "pod".into());
        machine.details = Kubectl::configured(context)?.place;
        Ok(lease)
    }

    /// It waits for the pod, whose name the cluster chooses.
    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        let kubectl = Kubectl::of(context, lease);
        if lease.machine.id.is_empty() {
            let earlier = kubectl.list("jobs", &ours(Some(lease)));
            lease.machine.is_unmade = earlier.is_err();
            if earlier?.is_empty() {
                // The server checks the Job in any case, and this spares fetching its schema.
                let job = job::describe(context.config, lease)?.to_string();
                let created = kubectl.run(&["create", "--validate=false", "--filename=-"], job.as_bytes());
                created.inspect_err(|failure| lease.machine.is_unmade = failure.kind == FailureKind::Credentials)?;
            }
        }
        await_pod(&kubectl, lease)
    }

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe> {
        Ok(Pipe::to(lease, vec![exec(context, lease, "-i")], false))
    }

    fn restore(&self, context: Context, lease: &Lease) -> Result<bool> {
        let (kubectl, lease) = (Kubectl::of(context, lease), &mut lease.clone());
        let state = look(&kubectl, lease)?;
        verdict(&kubectl, lease, &state).map(|()| false)
    }

    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>> {
        Ok(exec(context, lease, "-it"))
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        let delete =
            ["delete", "jobs", &ours(Some(lease)), "--ignore-not-found", "--cascade=background", "--wait=false"];
        if lease.machine.is_unmade { Ok(()) } else { Kubectl::of(context, lease).run(&delete, &[]).map(drop) }
    }

    fn inventory(&self, context: Context) -> Result<Vec<Lease>> {
        let kubectl = Kubectl::configured(context)?;
        let describe = |job: Value| {
            let mut lease =
                labels::lease(self.name(), &serde_json::from_value(job["metadata"]["labels"].clone()).ok()?)?;
            let (machine, name) = (&mut lease.machine, job["metadata"]["name"].as_str()?);
            (machine.id, machine.name, lease.address.host) = (name.into(), name.into(), name.into());
            (machine.is_stopped, machine.details) = (state::end_of_job(&job).is_some(), kubectl.place.clone());
            machine.status = if machine.is_stopped { "finished" } else { "active" }.into();
            Some(lease)
        };
        Ok(kubectl.list("jobs", &ours(None))?.into_iter().filter_map(describe).collect())
    }
}

fn exec(context: Context, lease: &Lease, option: &str) -> Vec<OsString> {
    let pod =
        if lease.machine.id.is_empty() { format!("job/{}", lease.machine.name) } else { lease.machine.id.clone() };
    let words = Kubectl::of(context, lease).words(&["exec", option, &pod, "-c", job::CONTAINER, "--", "sh"]);
    words.into_iter().map(OsString::from).collect()
}

fn await_pod(kubectl: &Kubectl, lease: &mut Lease) -> Result<()> {
    let (context, started, mut announced) = (kubectl.context, Instant::now(), String::new());
    let [to_place, to_start] =
        [&keys::KUBERNETES_SCHEDULE_TIMEOUT, &keys::READY_TIMEOUT].map(|key| context.config.get(key));
    loop {
        let (state, waited) = (look(kubectl, lease)?, started.elapsed());
        verdict(kubectl, lease, &state)?;
        let (name, after) = (&lease.machine.name, format_duration(Duration::from_secs(waited.as_secs())));
        match state {
            State::Running => return Ok(()),
            // Without a pod, the Job's events say why: a quota, a policy, or a service account that is missing.
            State::Unplaced(said) if !said.is_empty() || waited >= POLL[1].min(to_place) => {
                let events = events(kubectl, lease);
                let said = if said.is_empty() { state::warnings(&events) } else { said };
                if waited >= to_place && !said.is_empty() && !state::expects_node(&events) {
                    return Err(late(format!("the cluster found no place for {name} in {after}: {said}"))
                        .hint("ask for a smaller --class or other nodes, or raise kubernetes.scheduleTimeout"));
                }
                if announced.is_empty() && !said.is_empty() {
                    announced = said;
                    (context.announce)(&format!("waiting for the cluster: {announced}"));
                }
            }
            _ => {}
        }
        if waited >= to_start {
            let said =
                with_words(format!("pod {name} did not start in {after}"), &state::warnings(&events(kubectl, lease)));
            return Err(late(said).hint("if it needs longer, raise lease.readyTimeout"));
        }
        context.pause((waited / 10).clamp(POLL[0], POLL[1]))?;
    }
}

/// Notes the pod's name in the lease.
fn look(kubectl: &Kubectl, lease: &mut Lease) -> Result<State> {
    let objects = kubectl.list("jobs,pods", &ours(Some(lease)))?;
    let job = objects.iter().find(|object| object["kind"] == "Job");
    // An earlier lease with this id may have left a pod that is still going.
    let is_of_job =
        |pod: &Value| job.is_none_or(|job| pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]);
    let pod = objects.iter().find(|object| object["kind"] == "Pod" && is_of_job(object));
    if let Some(name) = pod.and_then(|pod| pod["metadata"]["name"].as_str()) {
        lease.machine.id = name.into();
    }
    Ok(state::of(job, pod))
}

/// Fails if the pod will not run.
fn verdict(kubectl: &Kubectl, lease: &Lease, state: &State) -> Result<()> {
    let name = if lease.machine.id.is_empty() { &lease.machine.name } else { &lease.machine.id };
    match state {
        State::Stuck(said) => Err(FailureKind::Unreachable
            .because(format!("pod {name} cannot start: {said}"))
            .hint("check kubernetes.image, and that the cluster may pull it")),
        State::Ended(said) => {
            let said = if said.is_empty() { state::warnings(&events(kubectl, lease)) } else { said.clone() };
            Err(FailureKind::NotFound
                .because(with_words(format!("pod {name} has ended"), &said))
                .hint("`crabbox warmup` makes another"))
        }
        State::Unplaced(_) | State::Starting | State::Running => Ok(()),
    }
}

/// They outlast the Job and its pod.
fn events(kubectl: &Kubectl, lease: &Lease) -> Vec<Value> {
    let of_job = kubectl.events(&lease.machine.name);
    // A pod can come and go between two looks.
    let created =
        of_job.iter().filter_map(|event| event["message"].as_str()?.strip_prefix("Created pod: ")).next_back();
    [created.map(|pod| kubectl.events(pod)).unwrap_or_default(), of_job].concat()
}

fn with_words(message: String, said: &str) -> String {
    if said.is_empty() { message } else { format!("{message}: {said}") }
}

fn late(message: String) -> Failure {
    FailureKind::Unreachable.because(message).caused_by(Cause::Timeout)
}
