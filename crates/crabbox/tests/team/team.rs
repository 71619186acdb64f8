//! A coordinator behind a breakable link, and users with a machine each.

use std::ops::Deref;

use crabbox_testbed::{
    ADMIN_TOKEN, Api, Checkout, Cloud, Coordinator, Database, Link, Outcome, Process, Running, Signal, Testbed,
    wait_until,
};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");
pub const CONFIG: &str = ".config/crabbox/config.yaml";

pub struct Team {
    pub link: Link,
    pub server: Coordinator,
    cloud: Option<(Cloud, Testbed)>,
}

pub struct User {
    pub app: Checkout,
    pub bed: Testbed,
    pub token: String,
}

impl Team {
    pub fn new() -> Self {
        let server = Coordinator::start(BINARY);
        Self { link: Link::to_address(server.address()), server, cloud: None }
    }

    /// Only the coordinator has the cloud's credentials.
    pub fn with_cloud(settings: &[(&'static str, &str)]) -> Self {
        let bed = Testbed::local(BINARY);
        let cloud = Cloud::hetzner(&bed);
        let mut variables = cloud.variables();
        variables.extend(settings.iter().map(|(name, value)| (*name, value.to_string())));
        let server = Coordinator::with(BINARY, Database::Sqlite, &variables);
        Self { link: Link::to_address(server.address()), server, cloud: Some((cloud, bed)) }
    }

    pub fn cloud(&self) -> &Cloud {
        &self.cloud.as_ref().expect("this team has a cloud").0
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.link.port())
    }

    pub fn user(&self, name: &str) -> User {
        self.user_on(Testbed::local(BINARY), name)
    }

    pub fn user_on(&self, mut bed: Testbed, name: &str) -> User {
        if let Some((cloud, _)) = &self.cloud {
            cloud.admit(&bed);
            bed.set_env("CRABBOX_PROVIDER", "hetzner");
        }
        User::new(bed, &self.url(), &self.server.token(name, "acme"))
    }

    pub fn admin(&self) -> User {
        let mut admin = self.user("admin");
        admin.app = admin.app.without_env("CRABBOX_COORDINATOR_TOKEN").with_env("CRABBOX_ADMIN_TOKEN", ADMIN_TOKEN);
        admin
    }

    pub fn api(&self) -> Api {
        self.server.admin()
    }

    pub fn lease(&self, id: &str) -> Value {
        self.api().get(&format!("/v1/leases/{id}")).is(200)["lease"].take()
    }

    pub fn runs(&self) -> Vec<Value> {
        list(&self.api().get("/v1/runs?limit=1000").is(200)["runs"])
    }

    /// Waits until the run has ended there.
    pub fn ended(&self, id: &str) -> Value {
        let find = || self.runs().into_iter().find(|run| run["id"] == id && run["state"] != "running");
        wait_until("the run has ended at the coordinator", || find().is_some());
        find().unwrap()
    }

    pub fn events(&self, id: &str) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let page = self.api().get(&format!("/v1/runs/{id}/events?after={}", events.len())).is(200);
            match list(&page["events"]) {
                page if page.is_empty() => return events,
                page => events.extend(page),
            }
        }
    }

    /// Waits until some run's output there holds `text`, and returns that run's id.
    pub fn await_output(&self, text: &str) -> String {
        let ids = || self.runs().into_iter().map(|run| word(&run["id"]));
        let find = || ids().find(|id| output_of(&self.events(id)).contains(text));
        wait_until("the output has reached the coordinator", || find().is_some());
        find().unwrap()
    }
}

impl User {
    pub fn new(mut bed: Testbed, url: &str, token: &str) -> Self {
        bed.set_env("CRABBOX_COORDINATOR", url);
        bed.set_env("CRABBOX_COORDINATOR_TOKEN", token);
        Self { app: bed.repo("app", "echo one >a.txt; echo build >.gitignore"), bed, token: token.into() }
    }

    /// With neither variable set.
    pub fn logged_out(mut self) -> Self {
        self.app = self.app.without_env("CRABBOX_COORDINATOR").without_env("CRABBOX_COORDINATOR_TOKEN");
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.app = self.app.with_env(name, value);
    }

    /// `crabbox` with these words, which hold no spaces.
    #[track_caller]
    pub fn does(&self, words: &str) -> Outcome {
        self.starts(words).finish()
    }

    pub fn starts(&self, words: &str) -> Running {
        self.app.spawn(&Vec::from_iter(words.split_whitespace()))
    }

    #[track_caller]
    pub fn types(&self, input: &str, words: &str) -> Outcome {
        self.app.with_env("INPUT", input).spawn_sh(&format!("printf %s \"$INPUT\" | crabbox {words}")).finish()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.does(&format!("{words} --json")).succeeds().json()
    }

    /// Returns the lease's id.
    #[track_caller]
    pub fn warmup(&self, flags: &str) -> String {
        self.does(&format!("warmup {flags}")).succeeds().lease()
    }

    pub fn uploaders(&self) -> Vec<Process> {
        let is_one = |process: &Process| process.args.get(1).is_some_and(|role| role == "__uploader");
        self.bed.all_processes().into_iter().filter(is_one).collect()
    }

    pub fn kill_uploaders(&self) {
        wait_until("there is an uploader", || !self.uploaders().is_empty());
        let victims = self.uploaders();
        victims.iter().for_each(|victim| victim.signal(Signal::KILL));
        wait_until("the uploader is gone", || !victims.iter().any(Process::is_alive));
    }

    pub fn waiting_runs(&self) -> usize {
        let outbox = self.bed.home().path().join(".config/crabbox/state/outbox");
        let below = |folder: std::path::PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        below(outbox).flat_map(below).flat_map(|folder| below(folder.join("journals"))).count()
    }
}

impl Deref for User {
    type Target = Checkout;

    fn deref(&self) -> &Checkout {
        &self.app
    }
}

/// The value of the first `name=` in a text.
#[track_caller]
pub fn field(text: &str, name: &str) -> String {
    let value = text.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name}= in {text}")).into()
}

pub fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list")).clone()
}

pub fn word(value: &Value) -> String {
    crabbox_testbed::json::text(value).into()
}

pub fn column(rows: &[Value], name: &str) -> String {
    Vec::from_iter(rows.iter().map(|row| word(&row[name]))).join(" ")
}

pub fn output_of(events: &[Value]) -> String {
    events.iter().filter_map(|event| event["data"].as_str()).collect()
}
