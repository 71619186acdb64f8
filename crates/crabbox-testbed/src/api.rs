//! A plain client of a coordinator's routes, which shares no code with the product's.

use std::net::{SocketAddr, TcpStream};

use serde_json::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};
use ureq::http::{HeaderMap, HeaderName, Request};

use crate::wait::PATIENCE;

#[derive(Clone)]
pub struct Api {
    address: SocketAddr,
    headers: HeaderMap,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Api {
    /// An empty token is not sent.
    pub fn new(address: SocketAddr, token: &str) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let api =
            Self { address, headers: HeaderMap::new(), agent: config.timeout_global(Some(PATIENCE)).build().into() };
        if token.is_empty() { api } else { api.with_header("authorization", &format!("Bearer {token}")) }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.insert(HeaderName::from_static(name), value.parse().expect("a header's value"));
        changed
    }

    /// The same caller at another replica.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self { address, ..self.clone() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, &body.to_string())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        self.try_send(method, path, body).expect("reach the coordinator")
    }

    pub fn try_send(&self, method: &str, path: &str, body: &str) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.address)).body(())?;
        *request.headers_mut() = self.headers.clone();
        let sent = if method == "GET" || method == "DELETE" {
            self.agent.run(request)
        } else {
            self.agent.run(request.map(|()| body))
        };
        let (parts, mut body) = sent?.into_parts();
        Ok(Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text: body.with_config().limit(u64::MAX).read_to_string()?,
        })
    }

    /// Opens `/v1/control`, and reads its greeting.
    #[track_caller]
    pub fn control(&self) -> Control {
        let mut request = format!("ws://{}/v1/control", self.address).into_client_request().expect("a URL");
        request.headers_mut().extend(self.headers.clone());
        let stream = TcpStream::connect(self.address).expect("reach the coordinator");
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).expect("set up the socket");
        let mut control = Control(tungstenite::client(request, stream).expect("open the WebSocket").0);
        let hello = control.next_frame();
        assert!(hello["type"] == "hello" && hello["protocol"] == 1, "{hello}");
        control
    }
}

impl Reply {
    /// It has this status. Returns its JSON.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert!(self.status == status, "expected {status}, not {}: {:.2000}", self.status, self.text);
        serde_json::from_str(&self.text).expect("the answer is JSON")
    }

    #[track_caller]
    pub fn refuses(&self, status: u16, code: &str) {
        assert_eq!(self.is(status)["error"], code, "{}", self.text);
    }
}

pub struct Control(WebSocket<TcpStream>);

impl Control {
    #[track_caller]
    pub fn send(&mut self, frame: impl ToString) {
        self.0.send(Message::text(frame.to_string())).expect("send a frame");
    }

    #[track_caller]
    pub fn ask(&mut self, frame: impl ToString) -> Value {
        self.send(frame);
        self.next_frame()
    }

    #[track_caller]
    pub fn next_frame(&mut self) -> Value {
        self.try_next_frame().expect("the WebSocket is open")
    }

    /// The error is the reason for closing.
    pub fn try_next_frame(&mut self) -> Result<Value, String> {
        loop {
            match self.0.read().map_err(|error| error.to_string())? {
                Message::Text(text) => return Ok(serde_json::from_str(&text).expect("a frame is JSON")),
                Message::Close(frame) => return Err(frame.map(|frame| frame.reason.to_string()).unwrap_or_default()),
                _ => {}
            }
        }
    }
}
