//! One moto server for the whole test process. It ends when that does.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::Value as Json;

/// Locked for each call, since moto's state has no locks of its own.
static SERVER: LazyLock<Mutex<(Child, u16)>> = LazyLock::new(|| {
    let mut command = Command::new(crate::tool("moto/bin/python"));
    command.args(["-c", include_str!("serve_moto.py")]).env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let (mut child, mut port) = (started.expect("start moto"), String::new());
    BufReader::new(child.stdout.as_mut().expect("it is piped")).read_line(&mut port).expect("read moto's port");
    Mutex::new((child, port.trim().parse().expect("moto prints its port")))
});

pub struct Account(u64);

impl Account {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(200_000_000_000);
        LazyLock::force(&SERVER);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The status and the XML.
    pub fn call(&self, region: &str, parameters: &Json) -> (u16, String) {
        let pairs =
            parameters.as_object().expect("a form").iter().map(|(name, value)| (name, value.as_str().expect("text")));
        let server = SERVER.lock().unwrap_or_else(PoisonError::into_inner);
        let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=key/20260101/{region}/ec2/aws4_request, SignedHeaders=host, Signature=0"
        );
        let request = agent.post(format!("http://127.0.0.1:{}/", server.1)).header("Authorization", scope);
        let mut reply = request.header("x-moto-account-id", self.0.to_string()).send_form(pairs).expect("call moto");
        (reply.status().as_u16(), reply.body_mut().read_to_string().expect("read moto's answer"))
    }
}
