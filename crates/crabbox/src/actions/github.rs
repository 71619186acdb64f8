//! GitHub's REST API, as far as runners and dispatches need it.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use crabbox_config::keys;
use crabbox_wire::{Failure, FailureKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::http::{Method, Request, Uri};

use crate::app::App;
use crate::git::{GITHUB, Git, is_word, split_repository};

/// Tries of a request that is safe to repeat, or that a rate limit has turned away.
const TRIES: u32 = 3;
const LONGEST_PAUSE: u64 = 60;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub struct GitHub {
    /// Such as `https://github.com/acme/app`.
    pub home: String,
    pub repository: String,
    api: String,
    token: String,
    branch: Option<String>,
}

pub struct Download {
    pub url: String,
    pub file: String,
    pub checksum: String,
}

impl GitHub {
    pub fn new(app: &App) -> Result<Self> {
        let (server, api, repository) = (server_url(app), api_url(app), repository(app)?);
        let is_loopback = |uri: Uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if !api.starts_with("https://") && !api.parse().is_ok_and(is_loopback) {
            return Err(FailureKind::Usage.because(format!("GitHub's API must be reached by https, not as {api}")));
        }
        let (token, branch) = (token(app, &server)?, Git::of_user(app).branch());
        Ok(Self {
            home: format!("{server}/{repository}"),
            api: format!("{api}/repos/{repository}/actions"),
            repository,
            token,
            branch,
        })
    }

    pub fn registration_token(&self) -> Result<String> {
        let answer = self.call(Method::POST, "runners/registration-token", None)?;
        answer["token"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| FailureKind::Other.because("GitHub sent no registration token"))
    }

    /// GitHub lists only the newest version, and gives a checksum only for that.
    pub fn runner(&self, arch: &str, version: &str) -> Result<Download> {
        let listed = self.call(Method::GET, "runners/downloads", None)?;
        let found =
            listed.as_array().into_iter().flatten().find(|it| it["os"] == "linux" && it["architecture"] == arch);
        let found =
            found.ok_or_else(|| FailureKind::Other.because(format!("GitHub lists no runner for Linux on {arch}")))?;
        let [url, file, checksum] =
            ["download_url", "filename", "sha256_checksum"].map(|it| found[it].as_str().unwrap_or_default());
        let newest = file.trim_end_matches(".tar.gz").rsplit('-').next().unwrap_or_default();
        let version = if version.eq_ignore_ascii_case("latest") { newest } else { version.trim_start_matches('v') };
        if version.is_empty() || !version.chars().all(|it| it.is_ascii_digit() || it == '.') {
            return Err(
                FailureKind::Usage.because(format!("a runner's version is `latest` or like 2.328.0, not {version:?}"))
            );
        }
        let (url, file) = (url.replace(newest, version), format!("actions-runner-{arch}-{version}.tar.gz"));
        Ok(Download { url, file, checksum: if version == newest { checksum.into() } else { String::new() } })
    }

    /// `actions.ref`, or else the current branch.
    pub fn reference(&self, configured: Option<&str>) -> Result<String> {
        let detached =
            || FailureKind::Usage.because("HEAD is on no branch").hint("name one that GitHub has with `--ref`");
        configured.map(str::to_owned).or(self.branch.clone()).ok_or_else(detached)
    }

    pub fn dispatch(&self, workflow: &str, reference: &str, inputs: &BTreeMap<String, String>) -> Result<()> {
        let name = utf8_percent_encode(workflow.rsplit('/').next().unwrap_or_default(), ESCAPED);
        let route = format!("workflows/{name}/dispatches");
        self.call(Method::POST, &route, Some(json!({ "ref": reference, "inputs": inputs }))).map(drop)
    }

    /// Only a dispatch has a body, and only that must not happen twice.
    fn call(&self, method: Method, route: &str, body: Option<Value>) -> Result<Value> {
        let agent = ureq::Agent::from(crabbox_http::settings().timeout_global(Some(Duration::from_secs(60))).build());
        let url = format!("{}/{route}", self.api);
        let mut tries = 1;
        loop {
            let request = Request::builder()
                .method(method.clone())
                .uri(&url)
                .header("Authorization", format!("Bearer {}", self.token))
                .header("Accept", "application/vnd.github+json")
                .header("Content-Type", "application/json")
                .header("X-GitHub-Api-Version", "2022-11-28")
                .body(body.as_ref().map(Value::to_string).unwrap_or_default());
            let request =
                request.map_err(|_| FailureKind::Usage.because(format!("the token, or {url}, is malformed")))?;
            let unanswered = |error| FailureKind::Unreachable.because(format!("no answer from {url}: {error}"));
            let mut reply = agent.run(request).map_err(unanswered)?;
            let answer =
                serde_json::from_str(&reply.body_mut().read_to_string().map_err(unanswered)?).unwrap_or_default();
            let told = reply.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
            let pause = match reply.status().as_u16() {
                200..300 => return Ok(answer),
                403 | 429 => told.filter(|&seconds| seconds <= LONGEST_PAUSE),
                500.. if body.is_none() => Some(1),
                _ => None,
            };
            let pause =
                pause.filter(|_| tries < TRIES).ok_or_else(|| refusal(reply.status().as_u16(), route, &answer))?;
            std::thread::sleep(Duration::from_secs(pause));
            tries += 1;
        }
    }
}

fn refusal(status: u16, route: &str, answer: &Value) -> Failure {
    let said = crabbox_tree::Shown(answer["message"].as_str().unwrap_or("it gave no reason").as_bytes());
    let (kind, hint) = match status {
        401 => (FailureKind::Credentials, "set GH_TOKEN, or run `gh auth login`"),
        403 | 429 => (
            FailureKind::Credentials,
            "a runner takes a token with admin rights on the repository; after a rate limit, wait",
        ),
        300..=399 | 404 => (
            FailureKind::Credentials,
            "check the repository's name, that the token can see it, and that the workflow is on its default branch",
        ),
        422 => (
            FailureKind::Usage,
            "push the branch, with a workflow that has `workflow_dispatch` and declares these inputs",
        ),
        _ => (FailureKind::Other, "try again"),
    };
    kind.because(format!("GitHub answered {status} to {route}: {said}")).hint(hint)
}

fn token(app: &App, server: &str) -> Result<String> {
    let from_gh = || {
        let mut gh = Command::new("gh");
        gh.args(["auth", "token", "--hostname", server.rsplit('/').next()?]).stdin(Stdio::null());
        gh.output()
            .ok()
            .filter(|output| output.status.success())
            .and_then(|output| String::from_utf8(output.stdout).ok())
    };
    let set =
        ["GH_TOKEN", "GITHUB_TOKEN"].iter().find_map(|name| app.around.variable(name)?.to_str().map(str::to_owned));
    let missing = || {
        FailureKind::Credentials.because("there is no token for GitHub").hint("set GH_TOKEN, or run `gh auth login`")
    };
    set.or_else(from_gh).map(|token| token.trim().to_owned()).ok_or_else(missing)
}

pub fn server_url(app: &App) -> String {
    url(app, "GITHUB_SERVER_URL").unwrap_or_else(|| GITHUB.into())
}

pub fn api_url(app: &App) -> String {
    url(app, "GITHUB_API_URL").unwrap_or_else(|| match server_url(app) {
        server if server == GITHUB => "https://api.github.com".into(),
        server => format!("{server}/api/v3"),
    })
}

fn url(app: &App, name: &str) -> Option<String> {
    app.around.variable(name).map(|url| url.to_string_lossy().trim_end_matches('/').into())
}

/// `owner/name`, from `actions.repo` or else from origin.
pub fn repository(app: &App) -> Result<String> {
    let origin = || Git::of_user(app).text(&["config", "remote.origin.url"]).ok();
    let named = app.config.get(&keys::ACTIONS_REPO).or_else(|| Some(split_repository(&origin()?)?.1.into()));
    let named = named.filter(|name| name.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)));
    named.ok_or_else(|| {
        FailureKind::Usage.because("cannot tell the repository on GitHub").hint("pass `--repo OWNER/NAME`")
    })
}
