//! An HTTP server that can also hang up, or never answer.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// None if the client hangs up first.
    pub fn read(mut stream: &TcpStream) -> Option<Self> {
        let (mut received, mut chunk) = (Vec::new(), [0; 16384]);
        loop {
            let length = stream.read(&mut chunk).ok().filter(|&length| length > 0)?;
            received.extend(&chunk[..length]);
            if let Some(request) = parse(&received) {
                return Some(request);
            }
        }
    }

    /// Empty if it has none of this name, which is in lower case.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The path without its query, and the query.
    pub fn target(&self) -> (&str, &str) {
        self.path.split_once('?').unwrap_or((&self.path, ""))
    }
}

pub enum Reply {
    Send(u16, String),
    File(Vec<u8>),
    Close,
    Hang,
}

pub struct Server {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handler: impl Fn(Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let server = Self { address: listener.local_addr().expect("read the port"), is_closed: Arc::default() };
        let (handler, is_closed) = (Arc::new(handler), Arc::clone(&server.is_closed));
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)).flatten() {
                let handler = Arc::clone(&handler);
                thread::spawn(move || serve(stream, &*handler));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: TcpStream, handler: &dyn Fn(Request) -> Reply) -> io::Result<()> {
    let Some(request) = Request::read(&stream) else { return Ok(()) };
    let (status, body) = match handler(request) {
        Reply::Send(status, body) => (status, body.into_bytes()),
        Reply::File(bytes) => (200, bytes),
        Reply::Hang => return stream.read(&mut [0]).map(drop),
        Reply::Close => return Ok(()),
    };
    let head = format!("HTTP/1.1 {status} Fake\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.into_bytes(), body].concat())
}

/// None until all of it is here.
fn parse(received: &[u8]) -> Option<Request> {
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Request::new(&mut slots);
    let httparse::Status::Complete(start) = head.parse(received).expect("a request is HTTP") else { return None };
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let headers: BTreeMap<_, _> =
        head.headers.iter().map(|header| (header.name.to_ascii_lowercase(), text(header.value))).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().expect("a length is a number"));
    let body = received.get(start..start + length)?.to_vec();
    Some(Request { method: head.method?.into(), path: head.path?.into(), headers, body })
}
