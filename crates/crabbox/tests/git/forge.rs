//! A Git server on loopback: `git http-backend` behind just enough HTTP.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crabbox_testbed::http::Request;
use crabbox_testbed::{Checkout, Running, Testbed};

/// What a private forge asks for, as a URL spells it.
pub const CREDENTIALS: &str = "reader:opensesame";
const AUTHORIZATION: &str = "Basic cmVhZGVyOm9wZW5zZXNhbWU=";

/// Serves one repository, `acme/app`.
pub struct Forge {
    pub address: String,
    pub url: String,
    /// The bare repository.
    pub repo: Checkout,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_private: AtomicBool,
    sent: AtomicUsize,
}

impl Forge {
    /// Publishes `checkout`, and becomes its origin.
    pub fn hosting(bed: &Testbed, checkout: &Checkout) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the forge");
        let address = listener.local_addr().expect("the forge's address").to_string();
        let (url, repo) = (format!("http://{address}/acme/app.git"), bed.root().at("forge/acme/app.git"));
        let (root, state) = (bed.root().at("forge"), Arc::<State>::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            // A client that hangs up needs no answer.
            listener.incoming().flatten().for_each(|stream| drop(answer(&stream, &root, &shared)));
        });
        checkout.with_env("REPO", repo.path()).with_env("URL", &url).sh(r#"
            git clone -q --bare --no-local . "$REPO"
            git remote add origin "$URL"; git fetch -q origin; git remote set-head origin --auto
        "#);
        Self { address, url, repo, state }
    }

    pub fn make_private(&self) {
        self.state.is_private.store(true, SeqCst);
    }

    /// The bytes sent since this was last asked.
    pub fn take_sent(&self) -> usize {
        self.state.sent.swap(0, SeqCst)
    }

    /// Someone else commits what `change` does on top of `start`, and pushes it to `target`. Returns the commit.
    pub fn push(&self, start: &str, change: &str, target: &str) -> String {
        self.repo.at("..").sh(&format!(
            "rm -rf other; git clone -q app.git other; cd other; git fetch -q origin {start}; git checkout -q FETCH_HEAD
            {change}
            git add -A; git commit -qm change; git push -qf origin HEAD:{target}; git rev-parse HEAD"
        ))
    }
}

fn answer(mut stream: &TcpStream, root: &Checkout, state: &State) -> io::Result<()> {
    let Some(request) = Request::read(stream) else { return Ok(()) };
    if state.is_private.load(SeqCst) && request.header("authorization") != AUTHORIZATION {
        return stream.write_all(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"forge\"\r\n\r\n");
    }

    let (path, query) = request.target();
    let mut backend = root.command("git", &["http-backend"]);
    backend.env("GIT_PROJECT_ROOT", root.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ]);
    let mut running = Running::start(backend);
    running.send(&request.body);
    let reply = running.finish().bytes;
    state.sent.fetch_add(reply.len(), SeqCst);
    let status = if reply.starts_with(b"Status: 4") { "404 Not Found" } else { "200 OK" };
    stream.write_all(&[format!("HTTP/1.0 {status}\r\n").as_bytes(), &reply].concat())
}
