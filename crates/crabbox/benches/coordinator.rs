//! One coordinator under load, on each store: `cargo bench -p crabbox --bench coordinator [-- SECONDS]`.
//!
//! Each lease heartbeats on a WebSocket of its own. Each run uploads output, and has a reader on another WebSocket.
//! A time counts from when the request was due, so a stall is not hidden by the requests that it delays.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use crabbox_testbed::{Api, Control, Coordinator, Database};
use serde_json::{Value, json};

const USERS: usize = 50;
const LEASES: usize = 1000;
const STREAMS: usize = 200;
/// The shortest that a client uses.
const HEARTBEAT: Duration = Duration::from_secs(5);
const UPLOAD: Duration = Duration::from_millis(250);
const UPLOAD_BYTES: usize = 1024;

/// When one client's requests are due. Clients are spread evenly over the interval.
#[derive(Clone, Copy)]
struct Schedule {
    first: Instant,
    interval: Duration,
    count: u32,
}

impl Schedule {
    fn due(self, turn: u32) -> Instant {
        self.first + self.interval * turn
    }

    fn time(self, mut request: impl FnMut(u32)) -> Vec<Duration> {
        let timed = |turn| {
            thread::sleep(self.due(turn).saturating_duration_since(Instant::now()));
            request(turn);
            self.due(turn).elapsed()
        };
        (0..self.count).map(timed).collect()
    }
}

fn main() {
    let seconds = std::env::args().skip(1).find_map(|word| word.parse().ok()).unwrap_or(30);
    let length = Duration::from_secs(seconds).max(HEARTBEAT);
    crabbox_tree::sys::allow_many_files();
    println!(
        "{LEASES} leases with a heartbeat every {HEARTBEAT:?}, and {STREAMS} runs with {UPLOAD_BYTES} bytes every {UPLOAD:?}, for {length:?}"
    );
    let start = |database| Coordinator::with(env!("CARGO_BIN_EXE_crabbox"), database, &[("CRABBOX_LOG", "warn")]);
    measure("SQLite", &[start(Database::Sqlite)], length);
    measure("PostgreSQL", &[start(Database::Postgres)], length);
    let first = start(Database::Postgres);
    measure("PostgreSQL, with the readers on a second replica", &[first.replica(), first], length);
}

fn measure(name: &str, replicas: &[Coordinator], length: Duration) {
    println!("{name}");
    let (server, for_readers) = (&replicas[0], replicas[replicas.len() - 1].address());
    let tokens: Vec<_> = (0..USERS).map(|number| server.token(&format!("user{number}"), "acme")).collect();
    let user = |number: usize| server.api(&tokens[number % USERS]);
    let leases: Vec<_> = (0..LEASES).map(|number| lease(&user(number), number)).collect();
    let streams: Vec<_> = (0..STREAMS).map(|number| stream(user(number), for_readers, number)).collect();

    let (start, ticks) = (Instant::now() + Duration::from_secs(2), server.process().cpu_ticks());
    let schedule = |interval: Duration, number, of| Schedule {
        first: start + interval * number as u32 / of as u32,
        interval,
        count: length.div_duration_f64(interval) as u32,
    };
    let (mut heartbeats, mut uploads, mut deliveries) = (Vec::new(), Vec::new(), Vec::new());
    for (number, (mut socket, frame)) in leases.into_iter().enumerate() {
        let schedule = schedule(HEARTBEAT, number, LEASES);
        // The socket is handed back, so that all stay open to the end.
        heartbeats
            .push(thread::spawn(move || (schedule.time(|_| assert_eq!(socket.ask(&frame)["ok"], true)), Some(socket))));
    }
    for (number, (user, path, mut socket)) in streams.into_iter().enumerate() {
        let schedule = schedule(UPLOAD, number, STREAMS);
        uploads.push(thread::spawn(move || (schedule.time(|turn| upload(&user, &path, turn + 1)), None)));
        deliveries.push(thread::spawn(move || (follow(&mut socket, schedule), Some(socket))));
    }
    let kinds = [("heartbeat answered", heartbeats), ("upload on disk", uploads), ("output at its reader", deliveries)];
    let mut open = Vec::new();
    for (name, threads) in kinds {
        let (samples, sockets): (Vec<_>, Vec<_>) =
            threads.into_iter().map(|thread| thread.join().expect("no request fails")).unzip();
        report(name, samples.concat());
        open.extend(sockets);
    }

    let (process, took) = (server.process(), start.elapsed().as_secs_f64());
    let status = process.proc_file("status");
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
    let (mib, load) = (peak.expect("Linux reports peak memory") >> 10, (process.cpu_ticks() - ticks) as f64 / took);
    println!("  the coordinator's peak memory: {mib} MiB; its load: {load:.0}% of a core");
}

/// The lease is registered, which makes no machine. Its heartbeat takes the same path as any other's.
fn lease(user: &Api, number: usize) -> (Control, Value) {
    let id = format!("cbx_{number:012x}");
    user.put(&format!("/v1/leases/{id}/registration"), json!({"provider": "ssh", "host": "box.invalid"})).is(200);
    (user.control(), json!({"type": "heartbeat", "leaseID": id, "telemetry": {"load1": 1.5, "memoryPercent": 40}}))
}

fn stream(user: Api, for_readers: SocketAddr, number: usize) -> (Api, String, Control) {
    let id = format!("run_{number:012x}");
    let path = format!("/v1/runs/{id}/upload");
    user.post(&path, json!({})).is(200);
    let mut socket = user.at(for_readers).control();
    assert_eq!(socket.ask(json!({"type": "subscribe_run", "runID": id}))["nextSeq"], 0);
    (user, path, socket)
}

fn upload(user: &Api, path: &str, seq: u32) {
    let event = json!({"seq": seq, "type": "stdout", "stream": "stdout", "data": format!("{seq:UPLOAD_BYTES$}")});
    let run = json!({"command": ["cargo", "test"], "provider": "ssh", "phase": "command", "eventCount": seq});
    assert_eq!(user.post(path, json!({"run": run, "events": [event]})).is(200)["seq"], seq);
}

/// Checks that every event arrives once, in order and whole.
fn follow(socket: &mut Control, schedule: Schedule) -> Vec<Duration> {
    let mut samples = Vec::new();
    while samples.len() < schedule.count as usize {
        for event in socket.next_frame()["events"].as_array().expect("a frame of events") {
            samples.push(schedule.due(samples.len() as u32).elapsed());
            assert!(event["seq"] == samples.len() && event["data"] == format!("{:UPLOAD_BYTES$}", samples.len()));
        }
    }
    samples
}

fn report(name: &str, mut samples: Vec<Duration>) {
    samples.sort();
    let [median, high, worst] = [50, 99, 100].map(|percent| samples[(samples.len() - 1) * percent / 100]);
    println!("  {name}: median {median:.1?}, p99 {high:.1?}, worst {worst:.1?}, of {}", samples.len());
}
