//! A cloud on loopback: its API, faults to inject there, and machines that boot from the user data that it is sent.

mod boxes;
mod cloud_init;
mod ec2;
mod hetzner;
mod moto;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value as Json;

use self::boxes::Boxes;
use crate::http::{Reply, Request, Server};
use crate::{Checkout, Testbed};

/// One call to the API.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `POST /servers`, `DELETE /firewalls/{id}` or `RunInstances`.
    pub action: String,
    /// Empty on Hetzner.
    pub region: String,
    /// The body, or else the query.
    pub parameters: Json,
    /// Their names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub path: String,
    pub body: String,
    /// Empty until it has been answered.
    pub reply: String,
}

impl Call {
    fn new(action: String, region: &str, parameters: Json, request: &Request) -> Self {
        let (headers, path) = (request.headers.clone(), request.path.clone());
        let body = String::from_utf8_lossy(&request.body).into_owned();
        Self { action, region: region.into(), parameters, headers, path, body, reply: String::new() }
    }

    pub fn get(&self, parameter: &str) -> &str {
        self.parameters[parameter].as_str().unwrap_or_default()
    }

    /// The type of machine that it asks for, if it asks for one.
    pub fn launches(&self) -> Option<&str> {
        self.parameters["server_type"].as_str().or(self.parameters["InstanceType"].as_str())
    }
}

/// What may befall a call.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// It has no effect, and gets the error with this code.
    Refuse(&'static str),
    /// The launch is accepted, and then fails with this code.
    FailLater(&'static str),
    /// It has its effect, and then the connection closes.
    LoseReply,
    /// It has its effect, and no answer for as long as the caller lives.
    Hang,
    /// It is answered as by a replica that has heard of nothing yet.
    Stale,
}

impl Mishap {
    fn later_failure(self) -> Option<&'static str> {
        if let Self::FailLater(code) = self { Some(code) } else { None }
    }
}

trait Service: Send {
    fn variables(&self, url: &str) -> Vec<(&'static str, String)>;
    fn read(&self, request: &Request) -> Call;
    fn answer(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Reply;
    /// Each as its kind, a space and its name.
    fn resources(&mut self, boxes: &mut Boxes) -> Vec<String>;
}

type Interceptor = Box<dyn FnMut(&Call) -> Option<Mishap> + Send>;

struct State {
    service: Box<dyn Service>,
    boxes: Boxes,
    interceptors: Vec<Interceptor>,
    calls: Vec<Call>,
}

/// On drop, its machines end.
pub struct Cloud {
    state: Arc<Mutex<State>>,
    server: Server,
}

impl Cloud {
    /// Our own fake of the Hetzner Cloud API. Its pages hold two items, so that every longer list needs several.
    pub fn hetzner(bed: &Testbed) -> Self {
        Self::start(bed, Box::<hetzner::Hetzner>::default())
    }

    /// An account of its own in moto, behind a proxy that adds what moto leaves out.
    pub fn aws(bed: &Testbed) -> Self {
        Self::start(bed, Box::new(ec2::Ec2::new()))
    }

    fn start(bed: &Testbed, service: Box<dyn Service>) -> Self {
        let state = State { service, boxes: Boxes::new(bed.root()), interceptors: Vec::new(), calls: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        let cloud = Self { state, server: Server::start(move |request| lock(&shared).serve(request)) };
        cloud.admit(bed);
        cloud
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// The endpoint, the credentials, and a service that tells the caller's address.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = lock(&self.state).service.variables(&self.url());
        variables.push(("CRABBOX_SSH_ADDRESS_URL", format!("{}/address", self.url())));
        variables.push(("AWS_EC2_METADATA_DISABLED", "true".into()));
        variables
    }

    /// Sets [`Self::variables`] for the checkouts made from now on.
    pub fn attach(&self, bed: &mut Testbed) {
        self.variables().into_iter().for_each(|(name, value)| bed.set_env(name, value));
    }

    /// Lets another testbed's ssh reach the machines.
    pub fn admit(&self, bed: &Testbed) {
        let config = std::fs::read_to_string(bed.ssh_config()).expect("read the ssh config");
        let route = lock(&self.state).boxes.ssh_config();
        std::fs::write(bed.ssh_config(), format!("{route}Host *\n{config}")).expect("write the ssh config");
    }

    /// The first interceptor that names a mishap decides.
    pub fn intercept(&self, interceptor: impl FnMut(&Call) -> Option<Mishap> + Send + 'static) {
        lock(&self.state).interceptors.push(Box::new(interceptor));
    }

    /// Refuses every launch of one type.
    pub fn refuse(&self, server_type: &'static str, code: &'static str) {
        self.intercept(move |call| (call.launches() == Some(server_type)).then_some(Mishap::Refuse(code)));
    }

    /// Drops the interceptors, and the record of calls.
    pub fn reset(&self) {
        let mut state = lock(&self.state);
        state.interceptors.clear();
        state.calls.clear();
    }

    /// Each is here once it has had its effect.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.state).calls.clone()
    }

    /// Every server, key, firewall, security group and disk, as its kind and its name.
    pub fn leftovers(&self) -> Vec<String> {
        let state = &mut *lock(&self.state);
        state.service.resources(&mut state.boxes)
    }

    /// The names of the servers or instances.
    pub fn machines(&self) -> Vec<String> {
        self.leftovers().iter().filter_map(|resource| Some(resource.strip_prefix("server ")?.to_owned())).collect()
    }

    /// How many machines are powered on.
    pub fn running(&self) -> usize {
        lock(&self.state).boxes.running()
    }

    /// The root folder of the machine at an address.
    pub fn disk(&self, address: &str) -> Checkout {
        lock(&self.state).boxes.disk(address)
    }

    pub fn power_off(&self, address: &str) {
        lock(&self.state).boxes.destroy(address);
    }

    pub fn reboot(&self, address: &str) {
        lock(&self.state).boxes.reboot(address);
    }

    /// Gives the caller another public address, which firewalls then see. Its open connections are cut.
    pub fn move_caller(&self, address: &str) {
        lock(&self.state).boxes.move_caller(address);
    }

    /// While it is set, every machine refuses connections, as one that is booting does.
    pub fn set_booting(&self, is_booting: bool) {
        lock(&self.state).boxes.set_booting(is_booting);
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        lock(&self.state).boxes.close();
    }
}

impl State {
    fn serve(&mut self, request: Request) -> Reply {
        if request.path == "/address" {
            return Reply::Send(200, format!("{}\n", self.boxes.caller()));
        }
        let mut call = self.service.read(&request);
        let mishap = self.interceptors.iter_mut().find_map(|interceptor| interceptor(&call));
        let reply = self.service.answer(&call, mishap, &mut self.boxes);
        if let Reply::Send(_, body) = &reply {
            call.reply.clone_from(body);
        }
        self.calls.push(call);
        match mishap {
            Some(Mishap::LoseReply) => Reply::Close,
            Some(Mishap::Hang) => Reply::Hang,
            _ => reply,
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn form(encoded: &[u8]) -> Json {
    form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.into_owned())).collect()
}
