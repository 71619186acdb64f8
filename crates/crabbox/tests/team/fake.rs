//! A coordinator with the basic routes, the GitHub login, and nothing else. It mints its own run ids, numbers events
//! itself, and does whatever it is asked twice if it is asked twice. Its leases are all on one sshd.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crabbox_testbed::http::Request;
use crabbox_testbed::json::merged;
use crabbox_testbed::{BOX_USER, Fault, Testbed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tungstenite::Message;
use tungstenite::protocol::{Role, WebSocket};

pub const TOKEN: &str = "cbxu_from-github";
const NOW: &str = "2026-01-01T00:00:00Z";
const NEVER: &str = "2999-01-01T00:00:00Z";

pub struct Fake {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub runs: Vec<Run>,
    pub leases: Vec<Value>,
    /// The method and the path of each request, and the type of each frame.
    pub seen: Vec<String>,
    /// Those of the last request.
    pub headers: BTreeMap<String, String>,
    /// The next request whose path ends so has its effect, and no answer.
    pub lose_answers_to: Vec<&'static str>,
    pub has_socket: bool,
    pub moved_to: Option<String>,
    /// Where GitHub is told to send the browser, if not here.
    pub callback_origin: Option<String>,
    pub login: Value,
    sshd: Option<(u16, PathBuf)>,
    closed_port: u16,
    pooled: Value,
}

pub struct Run {
    pub run: Value,
    pub events: Vec<Value>,
    pub log: String,
    pub finishes: usize,
}

impl Fake {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let fake = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = fake.state.clone();
        std::thread::spawn(move || {
            for (stream, state) in listener.incoming().flatten().zip(std::iter::repeat(state)) {
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Only a lease's fallback port works.
    pub fn lease_from(&self, bed: &Testbed) {
        bed.link().fail(Fault::Outage);
        self.state().closed_port = bed.link().port();
        self.state().sshd = Some((bed.sshd_port(), bed.client_key().with_extension("pub")));
    }

    pub fn has_seen(&self, what: &str) -> bool {
        self.state().seen.iter().any(|seen| seen.ends_with(what))
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let request = Request::read(stream)?;
    let (Request { method, headers, body, .. }, (path, query)) = (&request, request.target());
    let mut locked = state.lock().unwrap();
    locked.seen.push(format!("{method} {path}"));
    locked.headers = headers.clone();
    let is_known = headers.get("authorization") == Some(&format!("Bearer {TOKEN}"));
    if path == "/v1/control" && is_known && locked.has_socket {
        drop(locked);
        let accept = tungstenite::handshake::derive_accept_key(headers["sec-websocket-key"].as_bytes());
        let upgrade = format!("Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}");
        write!(stream, "HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n\r\n").ok()?;
        return control(stream, state);
    }
    let parts = Vec::from_iter(path.split('/').skip(2));
    let (status, answer) = match &locked.moved_to {
        Some(url) => (format!("307 Moved\r\nLocation: {url}{path}"), json!({})),
        None if !is_known && !["health", "auth"].contains(&parts[0]) => {
            ("401 No".into(), json!({"error": "unauthorized"}))
        }
        None => match locked.route(method, &parts, query, serde_json::from_slice(body).unwrap_or_default()) {
            Some(answer) => ("200 OK".into(), answer),
            None => ("404 No".into(), json!({"error": "not_found"})),
        },
    };
    if let Some(lost) =
        locked.lose_answers_to.iter().position(|end| method != "GET" && status == "200 OK" && path.ends_with(end))
    {
        locked.lose_answers_to.remove(lost);
        return None;
    }
    drop(locked);
    let text = answer.as_str().map_or_else(|| answer.to_string(), String::from);
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len()).ok()
}

fn control(stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    stream.set_read_timeout(Some(Duration::from_millis(20))).ok()?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    let (mut replies, mut subscription) = (vec![json!({"type": "hello", "protocol": 1, "clientID": "c"})], None);
    loop {
        replies.drain(..).try_for_each(|reply| socket.send(Message::text(reply.to_string())).ok())?;
        let frame: Value = match socket.read() {
            Err(tungstenite::Error::Io(error)) if error.kind() == std::io::ErrorKind::WouldBlock => Value::Null,
            message => serde_json::from_str(message.ok()?.to_text().ok()?).ok()?,
        };
        let mut state = state.lock().unwrap();
        state.has_socket.then_some(())?;
        state.seen.extend(frame["type"].as_str().map(|kind| format!("frame {kind}")));
        match frame["type"].as_str() {
            Some("subscribe_run") => subscription = Some((frame["runID"].clone(), frame["after"].as_u64()? as usize)),
            Some("heartbeat") => replies.push(json!({"type": "heartbeat", "leaseID": frame["leaseID"], "ok": true})),
            Some("ping") => replies.push(json!({"type": "pong"})),
            _ => {}
        }
        if let Some((id, after)) = &mut subscription {
            let events = &state.run(id.as_str()?)?.events;
            let new = &events[std::mem::replace(after, events.len())..];
            replies.extend(
                new.first().map(|_| json!({"type": "run_events", "runID": id, "events": new, "nextSeq": after})),
            );
        }
    }
}

impl State {
    fn route(&mut self, method: &str, parts: &[&str], query: &str, body: Value) -> Option<Value> {
        let pick = |names: &str| Value::from_iter(names.split(' ').map(|name| (name, body[name].clone())));
        let asked = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        Some(match (method, parts) {
            ("GET", ["health"]) => json!({"ok": true, "service": "crabbox-coordinator"}),
            ("GET", ["whoami"]) => json!({"owner": "github:7", "org": "acme", "auth": "github"}),
            ("POST", ["auth", "github", "start"]) => {
                let here = format!("http://{}", self.headers["host"]);
                let back = self.callback_origin.as_ref().unwrap_or(&here).replace(':', "%3A").replace('/', "%2F");
                self.login = body;
                let url = format!("{here}/authorize?redirect_uri={back}%2Fback");
                json!({"loginID": "l1", "url": url, "expiresAt": NEVER})
            }
            ("POST", ["auth", "github", "poll"]) => {
                let hash = String::from_iter(
                    Sha256::digest(body["pollSecret"].as_str()?).iter().map(|it| format!("{it:02x}")),
                );
                (body["loginID"] == "l1" && self.login["pollSecretHash"] == hash).then_some(())?;
                match body["browserConfirmation"].as_str() {
                    None => json!({"status": "pending"}),
                    Some("approved") => json!({"status": "complete", "token": TOKEN, "owner": "github:7"}),
                    Some(_) => json!({"status": "failed", "error": "not a member"}),
                }
            }
            ("PUT", ["leases", id]) => {
                let (port, authorized) = self.sshd.clone()?;
                if self.lease(id).is_none() {
                    let mut keys = std::fs::File::options().append(true).open(authorized).unwrap();
                    writeln!(keys, "{}", body["sshPublicKey"].as_str()?).unwrap();
                    let machine = json!({
                        "id": id, "state": "active", "serverID": 41, "serverType": "cx23", "host": "127.0.0.1",
                        "sshUser": BOX_USER, "sshPort": self.closed_port.to_string(),
                        "sshFallbackPorts": [port.to_string()], "workRoot": "work", "expiresAt": NEVER,
                    });
                    self.leases.push(merged(pick("slug provider class keep ttlSeconds idleTimeoutSeconds"), machine));
                }
                json!({"lease": self.lease(id)?})
            }
            ("GET", ["leases"]) => {
                json!({"leases": Vec::from_iter(self.leases.iter().filter(|it| it["state"] == "active"))})
            }
            ("GET", ["leases", id]) | ("POST", ["leases", id, "heartbeat"]) => json!({"lease": self.lease(id)?}),
            ("POST", ["leases", id, "release"]) => {
                self.lease(id)?["state"] = "released".into();
                json!({"lease": self.lease(id)?})
            }
            ("POST", ["ready-pools", key, verb @ ("register" | "borrow" | "return")]) => {
                let id = body.get("leaseID").unwrap_or(&self.pooled["leaseID"]).clone();
                let state = if *verb == "borrow" { "busy" } else { "ready" };
                self.pooled = json!({"key": key, "leaseID": id, "state": state, "borrowToken": "t"});
                json!({"entry": self.pooled.clone(), "lease": self.lease(id.as_str()?)?})
            }
            ("POST", ["runs"]) => {
                body["leaseID"].as_str().filter(|id| id.is_empty() || self.lease(id).is_some())?;
                let id = format!("run_{:012}", self.runs.len() + 1);
                let ours =
                    json!({"id": id, "owner": "github:7", "state": "running", "startedAt": NOW, "results": null});
                let run = merged(pick("leaseID provider target class serverType command label"), ours);
                self.runs.push(Run { run, events: Vec::new(), log: String::new(), finishes: 0 });
                self.run(&id)?.append(json!({"type": "run.started", "phase": "starting"}));
                json!({"run": self.run(&id)?.run})
            }
            ("GET", ["runs"]) => {
                let is_wanted = |run: &&Value| asked("state").is_none_or(|state| run["state"] == state);
                json!({"runs": Vec::from_iter(self.runs.iter().rev().map(|it| &it.run).filter(is_wanted))})
            }
            ("GET", ["runs", id]) => json!({"run": self.run(id)?.run}),
            ("GET", ["runs", id, "logs"]) => self.run(id)?.log.clone().into(),
            ("GET", ["runs", id, "events"]) => {
                let after = asked("after").map_or(0, |after| after.parse().unwrap());
                json!({"events": Vec::from_iter(self.run(id)?.events.iter().skip(after).take(4))})
            }
            ("POST", ["runs", id, "events"]) => {
                json!({"event": self.run(id)?.append(pick("type phase stream message data exitCode"))})
            }
            ("POST", ["runs", id, "finish"]) => {
                let run = self.run(id)?;
                run.log = body["logChunks"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
                let state = if body["exitCode"] == 0 { "succeeded" } else { "failed" };
                let end = json!({"state": state, "logBytes": run.log.len()});
                run.run = merged(merged(run.run.take(), pick("exitCode syncMs commandMs results")), end);
                run.finishes += 1;
                json!({"run": run.run})
            }
            _ => return None,
        })
    }

    fn lease(&mut self, name: &str) -> Option<&mut Value> {
        self.leases.iter_mut().find(|lease| lease["id"] == name || lease["slug"] == name)
    }

    fn run(&mut self, id: &str) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.run["id"] == id)
    }
}

impl Run {
    fn append(&mut self, event: Value) -> Value {
        let seq = self.events.len() + 1;
        self.run["eventCount"] = seq.into();
        self.events.push_mut(merged(event, json!({"runID": self.run["id"], "seq": seq, "createdAt": NOW}))).clone()
    }
}
