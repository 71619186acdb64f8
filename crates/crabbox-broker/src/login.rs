//! Logging in through GitHub, in a browser. The browser ends at a port of this machine with a confirmation, which
//! shows the coordinator that whoever approved the login is also the one who started it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crabbox_api::{LoginPoll, LoginPolled, LoginStart, LoginStarted};
use crabbox_config::{BrokerUrl, Scalar};
use crabbox_tree::Shown;
use crabbox_wire::{Failure, FailureKind};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::{Client, Result};

const POLL: Duration = Duration::from_secs(1);
/// The coordinator says when a login has expired. This is for one that never does.
const LONGEST: Duration = Duration::from_secs(15 * 60);
const MAX_REQUEST_BYTES: u64 = 32 << 10;

pub struct Login {
    /// For the browser.
    pub url: String,
    client: Client,
    poll: LoginPoll,
    confirmations: Receiver<String>,
}

impl Login {
    /// GitHub may send the browser back to the coordinator, or to one of `other_origins`.
    pub fn start(client: &Client, provider: &str, other_origins: &[BrokerUrl]) -> Result<Self> {
        let no_port = |error| FailureKind::Other.because(format!("cannot listen for the browser: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(no_port)?;
        let (poll_secret, path) = (secret()?, format!("/crabbox/oauth/{}", secret()?));
        let request = LoginStart {
            poll_secret_hash: hex::encode(Sha256::digest(&poll_secret)),
            loopback_redirect_uri: format!("http://{}{path}", listener.local_addr().map_err(no_port)?),
            provider: provider.into(),
        };
        let LoginStarted { login_id, url, .. } = client.post(&["auth", "github", "start"], &request)?;
        let allowed = other_origins.iter().map(BrokerUrl::as_str).chain([client.url()]);
        check_url(&url, &allowed.filter_map(origin).collect::<Vec<_>>())?;

        let (sender, confirmations) = mpsc::channel();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A browser opens spare connections, and sends nothing on them.
                let (sender, path) = (sender.clone(), path.clone());
                std::thread::spawn(move || greet(&stream, &path).map(|confirmation| sender.send(confirmation)));
            }
        });
        let poll = LoginPoll { login_id, poll_secret, ..LoginPoll::default() };
        Ok(Self { url, client: client.clone(), poll, confirmations })
    }

    /// Waits for the user. The answer has a token.
    pub fn finish(mut self) -> Result<LoginPolled> {
        let (deadline, fail) = (Timestamp::now() + LONGEST, |why: &str| {
            let failure = FailureKind::Credentials.because(format!("the login failed: {}", Shown(why.as_bytes())));
            Err(failure.hint("run `crabbox login` again, with a browser on this machine").into())
        });
        while Timestamp::now() < deadline {
            match self.client.post::<LoginPolled>(&["auth", "github", "poll"], &self.poll) {
                Ok(polled) if !polled.token.is_empty() => return Ok(polled),
                Ok(polled) if !polled.error.is_empty() => return fail(&polled.error),
                Ok(polled) if ["failed", "expired", "denied"].contains(&&*polled.status) => {
                    return fail(&polled.status);
                }
                Err(error) if !error.is_unreachable() => return fail(&error.to_string()),
                _ => {}
            }
            if let Ok(confirmation) = self.confirmations.recv_timeout(POLL) {
                self.poll.browser_confirmation = confirmation;
            }
        }
        fail("it was not approved in time")
    }
}

/// The URL goes to a program that would open anything, and what GitHub grants goes to its `redirect_uri`.
fn check_url(url: &str, allowed: &[BrokerUrl]) -> crabbox_wire::Result<()> {
    let refuse = |why: &str, what: &str| -> Failure {
        FailureKind::Credentials.because(format!("the coordinator's login {why} {}", Shown(what.as_bytes())))
    };
    if !url.bytes().all(|it| it.is_ascii_graphic()) || origin(url).is_none_or(|it| it.check_private().is_err()) {
        return Err(refuse("page must be an https URL, not", url));
    }
    let is_foreign = |back: &String| origin(back).is_none_or(|origin| !allowed.contains(&origin));
    match parameters(url).filter(|(name, _)| name == "redirect_uri").map(|(_, back)| back).find(is_foreign) {
        Some(back) => Err(refuse("would return to another site,", &back)
            .hint("if that is expected, name it with `crabbox config set-broker --login-redirect-origins URL`")),
        None => Ok(()),
    }
}

fn origin(url: &str) -> Option<BrokerUrl> {
    let (scheme, rest) = url.split_once("://")?;
    BrokerUrl::parse(&format!("{scheme}://{}", rest.split(['/', '?', '#']).next()?)).ok()
}

fn parameters(url: &str) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(url.split_once('?').map_or("", |(_, query)| query).as_bytes()).into_owned()
}

/// Answers a browser, and returns its confirmation if it came to `path` with one.
fn greet(mut stream: &TcpStream, path: &str) -> Option<String> {
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines().map_while(std::io::Result::ok);
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    lines.find(String::is_empty)?;
    let named = parameters(&target).find(|(name, _)| name.to_ascii_lowercase().ends_with("confirmation"));
    let confirmation = named.or_else(|| parameters(&target).next()).filter(|_| target.split('?').next() == Some(path));
    let (status, text) = match confirmation {
        Some(_) => ("200 OK", "You can close this tab, and go back to the terminal.\n"),
        None => ("404 Not Found", "This is no login of crabbox's.\n"),
    };
    let head = "Content-Type: text/plain\r\nCache-Control: no-store\r\nConnection: close";
    let _ = write!(stream, "HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{text}", text.len());
    confirmation.map(|(_, value)| value)
}

fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| FailureKind::Other.because(error))?;
    Ok(hex::encode(bytes))
}
