//! `crabbox coordinator serve`, on a machine of its own.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::{Api, Outcome, Postgres, Process, Running, Signal, Testbed};

pub const ADMIN_TOKEN: &str = "the-admins-token-for-tests-0123456789";
/// Below the range that the system hands out by itself.
const PORT: u16 = 8797;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

pub struct Coordinator {
    address: SocketAddr,
    variables: Vec<(String, String)>,
    server: Option<Running>,
    bed: Testbed,
    postgres: Option<Arc<Postgres>>,
    binary: Arc<Path>,
}

impl Coordinator {
    /// On SQLite, with only [`ADMIN_TOKEN`] set.
    pub fn start(binary: impl AsRef<Path>) -> Self {
        Self::with(binary, Database::Sqlite, &[] as &[(&str, &str)])
    }

    /// `variables` are its settings, and perhaps a [`Cloud`](crate::Cloud)'s.
    pub fn with(binary: impl AsRef<Path>, database: Database, variables: &[(&str, impl AsRef<str>)]) -> Self {
        let postgres = (database == Database::Postgres).then(|| Arc::new(Postgres::start()));
        let url = postgres.as_ref().map(|postgres| format!("{}?sslmode=disable", postgres.url())).unwrap_or_default();
        let usual = [
            ("CRABBOX_ADMIN_TOKEN", ADMIN_TOKEN),
            ("CRABBOX_DATABASE_URL", &url),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        let all = usual.into_iter().chain(variables.iter().map(|(name, value)| (*name, value.as_ref())));
        Self::launch(binary.as_ref().into(), all.map(|(name, value)| (name.into(), value.into())).collect(), postgres)
    }

    /// Another on the same PostgreSQL.
    pub fn replica(&self) -> Self {
        assert!(self.postgres.is_some(), "replicas need PostgreSQL");
        Self::launch(self.binary.clone(), self.variables.clone(), self.postgres.clone())
    }

    /// It stays the same across restarts.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Issues a token.
    pub fn token(&self, owner: &str, org: &str) -> String {
        let issued = self.admin().post("/v1/admin/tokens", json!({"owner": owner, "org": org})).is(201);
        issued["secret"].as_str().expect("a token is text").into()
    }

    pub fn api(&self, token: &str) -> Api {
        Api::new(self.address, token)
    }

    pub fn admin(&self) -> Api {
        self.api(ADMIN_TOKEN)
    }

    /// With a new token, in the org `acme`.
    pub fn user(&self, owner: &str) -> Api {
        self.api(&self.token(owner, "acme"))
    }

    /// Its own machine.
    pub fn bed(&self) -> &Testbed {
        &self.bed
    }

    pub fn process(&self) -> Process {
        let is_server = |process: &Process| process.args.get(1).is_some_and(|word| word == "coordinator");
        self.bed.all_processes().into_iter().find(is_server).expect("the coordinator is running")
    }

    /// All that it has written to stderr, across restarts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.bed.root().path().join("log")).unwrap_or_default()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn stop(&mut self) -> Outcome {
        let server = self.server.take().expect("the coordinator is running");
        server.signal(Signal::TERM);
        server.wait()
    }

    /// Changes a setting for the next start.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    /// Kills it if it is running, and starts it on the same address and data.
    pub fn restart(&mut self) {
        self.kill();
        let root =
            self.variables.iter().fold(self.bed.root().clone(), |root, (name, value)| root.with_env(name, value));
        let server = root.spawn_sh(&format!("exec crabbox coordinator serve --listen {} 2>>log", self.address));
        self.server.insert(server).await_output("listening on");
    }

    fn launch(binary: Arc<Path>, variables: Vec<(String, String)>, postgres: Option<Arc<Postgres>>) -> Self {
        let address = SocketAddr::from((own_loopback(), PORT));
        let mut coordinator = Self { address, variables, server: None, bed: Testbed::local(&binary), postgres, binary };
        coordinator.restart();
        coordinator
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("--- the coordinator's log\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..]);
        }
    }
}

/// A loopback address that no other test has, so that nobody takes a server's port while it is down.
pub(crate) fn own_loopback() -> Ipv4Addr {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let [_, _, high, low] = (std::process::id() % 0xfe00 + 0x100).to_be_bytes();
    Ipv4Addr::new(127, high, low, (MADE.fetch_add(1, Ordering::Relaxed) % 254 + 1) as u8)
}
