//! `crabbox coordinator serve`, through its routes, on SQLite and on a real PostgreSQL. Only the clouds are fakes.

/// Runs each function as two tests, one on each database.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {
        $(mod $name {
            #[test]
            fn sqlite() {
                super::$name(crabbox_testbed::Database::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$name(crabbox_testbed::Database::Postgres);
            }
        })+
    };
}

mod access;
mod accounts;
mod control;
mod crashes;
mod leases;
mod limits;
mod operating;
mod pools;
mod runs;

use std::ops::Range;

use crabbox_testbed::json::{each, merged, text};
use crabbox_testbed::{Api, Cloud, Coordinator, Database, Reply, Testbed};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");

fn start(database: Database, settings: &[(&str, &str)]) -> Coordinator {
    Coordinator::with(BINARY, database, settings)
}

/// A coordinator with a cloud's credentials, and a user's machine with none.
struct Fleet {
    server: Coordinator,
    cloud: Cloud,
    bed: Testbed,
    /// The public half of the file `key` on that machine.
    key: String,
}

impl Fleet {
    fn hetzner(database: Database, settings: &[(&str, &str)]) -> Self {
        Self::on(Cloud::hetzner, database, settings)
    }

    fn on(cloud: fn(&Testbed) -> Cloud, database: Database, settings: &[(&str, &str)]) -> Self {
        let bed = Testbed::local(BINARY);
        let (cloud, key) = (cloud(&bed), new_key(&bed, "key"));
        let variables = cloud.variables();
        let all: Vec<_> =
            variables.iter().map(|(name, value)| (*name, &**value)).chain(settings.iter().copied()).collect();
        Self { server: start(database, &all), cloud, bed, key }
    }

    fn request(&self, more: Value) -> Value {
        merged(json!({"class": "tiny", "sshPublicKey": self.key}), more)
    }

    #[track_caller]
    fn lease(&self, user: &Api, more: Value) -> Value {
        user.post("/v1/leases", self.request(more)).is(201)["lease"].take()
    }
}

fn new_key(bed: &Testbed, file: &str) -> String {
    bed.root().sh(&format!("ssh-keygen -q -t ed25519 -N '' -f {file} && cat {file}.pub"))
}

fn path(lease: &Value, action: &str) -> String {
    format!("/v1/leases/{}{action}", text(&lease["id"]))
}

/// Registers a box that is nowhere, and that nothing contacts.
#[track_caller]
fn register(user: &Api, id: &str) -> Value {
    let described = json!({"provider": "ssh", "host": "box.invalid", "idleTimeoutSeconds": 3600});
    user.put(&format!("/v1/leases/{id}/registration"), described).is(200)["lease"].take()
}

fn run_id(number: usize) -> String {
    format!("run_{number:012x}")
}

/// Each event prints its own number.
fn output(numbers: Range<u64>) -> Value {
    numbers.map(|seq| json!({"seq": seq, "type": "stdout", "stream": "stdout", "data": format!("{seq}\n")})).collect()
}

fn printed(numbers: Range<u64>) -> String {
    numbers.map(|seq| format!("{seq}\n")).collect()
}

#[track_caller]
fn upload(user: &Api, id: &str, run: Value, events: Value) -> Reply {
    user.post(&format!("/v1/runs/{id}/upload"), json!({"run": run, "events": events}))
}

/// Runs `work` on this many threads that start together.
fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    let run = &|number| {
        start.wait();
        work(number)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || run(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A second replica, where the database allows one.
fn second(server: &Coordinator, database: Database) -> Option<Coordinator> {
    (database == Database::Postgres).then(|| server.replica())
}
