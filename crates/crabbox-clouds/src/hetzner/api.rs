//! Calls to the Hetzner Cloud API, and the parts of its objects that we read.

use crabbox_providers::{Context, labels};
use crabbox_wire::{FailureKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use ureq::Agent;
use ureq::http::Request;

use crate::http;
use crate::managed::Labels;
use crate::refusal::{Answer, Reason, Refusal, allowing, retry};

const ENDPOINT: &str = "https://api.hetzner.cloud/v1";
const LARGEST_PAGE: &str = "50";
const TOKEN_HINT: &str = "set HCLOUD_TOKEN to a read and write token of your Hetzner Cloud project";

pub struct Api<'a> {
    pub context: Context<'a>,
    agent: Agent,
    endpoint: String,
    token: String,
}

impl<'a> Api<'a> {
    pub fn new(context: Context<'a>) -> Result<Self> {
        let missing = || FailureKind::Credentials.because("there is no token for Hetzner").hint(TOKEN_HINT);
        let token = context.variable(&["HCLOUD_TOKEN", "HETZNER_TOKEN"]).ok_or_else(missing)?.to_owned();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(FailureKind::Credentials.because("the token for Hetzner is malformed").hint(TOKEN_HINT));
        }
        let endpoint = context.variable(&["HCLOUD_ENDPOINT"]).unwrap_or(ENDPOINT).trim_end_matches('/').to_owned();
        Ok(Self { context, agent: http::settings().build().into(), endpoint, token })
    }

    pub fn post(&self, path: &str, body: &Json) -> Answer<Json> {
        self.call("POST", path, Some(body))
    }

    /// One object, such as the `server` at `servers/1`, unless it is gone.
    pub fn get<T: DeserializeOwned>(&self, kind: &str, id: u64) -> Answer<Option<T>> {
        let reply = allowing("not_found", self.call("GET", &format!("{kind}s/{id}"), None))?;
        reply.map(|reply| field(&reply, kind)).transpose()
    }

    /// Succeeds if it is gone already.
    pub fn delete(&self, kind: &str, id: u64) -> Answer<()> {
        allowing("not_found", self.call("DELETE", &format!("{kind}s/{id}"), None)).map(drop)
    }

    /// Every page.
    pub fn list<T: DeserializeOwned>(&self, kind: &str, filter: &[(&str, &str)]) -> Answer<Vec<T>> {
        let (plural, mut all, mut page) = (format!("{kind}s"), Vec::new(), 1);
        loop {
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(filter).append_pair("per_page", LARGEST_PAGE).append_pair("page", &page.to_string());
            let reply = self.call("GET", &format!("{plural}?{}", query.finish()), None)?;
            all.extend(field::<Vec<T>>(&reply, &plural)?);
            match reply["meta"]["pagination"]["next_page"].as_u64() {
                Some(next) if next > page => page = next,
                _ => return Ok(all),
            }
        }
    }

    /// What is ours, for one lease or for any.
    pub fn ours<T: DeserializeOwned>(&self, kind: &str, lease: Option<&str>) -> Answer<Vec<T>> {
        self.list(kind, &[("label_selector", &labels::selector(lease))])
    }

    /// A server is also off just before its first start, but then an action is running.
    pub fn has_ended(&self, server: &Server) -> Answer<bool> {
        if server.status != "off" {
            return Ok(server.status == "deleting");
        }
        let reply =
            allowing("not_found", self.call("GET", &format!("servers/{}/actions?status=running", server.id), None))?;
        let is_idle = reply.is_none_or(|reply| reply["actions"][0].is_null());
        // It may have started between those two looks.
        Ok(is_idle && self.get::<Server>("server", server.id)?.is_none_or(|server| server.status == "off"))
    }

    /// Names are unique in a project, so a repeated POST is refused and makes nothing twice.
    fn call(&self, method: &str, path: &str, body: Option<&Json>) -> Answer<Json> {
        retry(self.context, || {
            let request = Request::builder().method(method).uri(format!("{}/{path}", self.endpoint));
            let request = request.header("Authorization", format!("Bearer {}", self.token));
            let reply = match body {
                Some(body) => {
                    http::send(&self.agent, request.header("Content-Type", "application/json").body(body.to_string()))
                }
                None => http::send(&self.agent, request.body(())),
            }?;
            match (reply.status().as_u16(), serde_json::from_str::<Json>(reply.body())) {
                (204, _) => Ok(Json::Null),
                (200..300, Ok(json)) => Ok(json),
                (_, Ok(json)) if json["error"].is_object() => Err(field::<Error>(&json, "error")?.into()),
                _ => Err(http::unexpected("Hetzner", &reply)),
            }
        })
    }
}

pub fn field<T: DeserializeOwned>(reply: &Json, name: &str) -> Answer<T> {
    T::deserialize(&reply[name])
        .map_err(|error| Refusal::new(Reason::Other, format!("cannot read the {name} in Hetzner's answer: {error}")))
}

#[derive(Deserialize)]
pub struct Error {
    code: String,
    message: String,
}

impl From<Error> for Refusal {
    fn from(Error { code, message }: Error) -> Self {
        let because = |reason| Self::by("Hetzner", reason, &code, &message);
        match code.as_str() {
            "unauthorized" | "token_readonly" => because(Reason::Credentials).hint(TOKEN_HINT),
            "resource_limit_exceeded" | "dedicated_core_limit" => {
                because(Reason::Quota).hint("ask for a higher limit in the Hetzner Console")
            }
            "resource_unavailable" | "placement_error" | "server_type_not_available" | "location_not_available" => {
                because(Reason::Capacity).hint("another `hetzner.location` may have room")
            }
            "invalid_server_type" => because(Reason::Capacity),
            // A type that this location does not sell has no code of its own.
            "invalid_input" if message.contains("unsupported location") => because(Reason::Capacity),
            "forbidden" => because(Reason::Policy),
            "rate_limit_exceeded" | "conflict" | "locked" => because(Reason::Busy),
            "server_error" | "service_error" | "bad_gateway" | "timeout" | "unavailable" => because(Reason::Unanswered),
            _ => because(Reason::Other),
        }
    }
}

#[derive(Deserialize)]
pub struct Action {
    pub id: u64,
    pub status: String,
    pub error: Option<Error>,
}

/// A firewall or a key.
#[derive(Deserialize)]
pub struct Resource {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub public_key: String,
    #[serde(default)]
    pub rules: Vec<Rule>,
}

#[derive(Deserialize)]
pub struct Rule {
    pub port: Option<String>,
    pub source_ips: Vec<String>,
}

#[derive(Deserialize)]
pub struct Server {
    pub id: u64,
    pub name: String,
    pub status: String,
    pub labels: Labels,
    pub public_net: Json,
    pub server_type: Json,
    #[serde(default)]
    pub location: Json,
}
