//! A proxy in front of moto. It gives each instance a machine on loopback in place of moto's invented address, and
//! adds what EC2 does and moto does not: credentials, client tokens, short pages, and groups that are in use.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::boxes::{Boxes, Rule};
use super::moto::Account;
use super::{Call, Mishap, Service, form};
use crate::http::{Reply, Request};

const KEY_ID: &str = "FAKEACCESSKEY";
const SECRET: &str = "fake-secret-key";

type Answer = (u16, String);

pub struct Ec2 {
    account: Account,
    regions: BTreeSet<String>,
    instances: Vec<Instance>,
    /// The request and the answer for each client token that has launched something.
    tokens: BTreeMap<String, (Json, Answer)>,
    /// What moto holds, until that may have changed. A test that polls for it would otherwise starve the client.
    listed: Option<Vec<String>>,
}

struct Instance {
    id: String,
    name: String,
    region: String,
    group: String,
    invented_address: String,
    address: String,
    shutdown_terminates: bool,
    /// Why EC2 took it back.
    failure: Option<&'static str>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Alive,
    /// Its group is in use for one more try.
    ShuttingDown,
    Terminated,
}

impl Service for Ec2 {
    fn variables(&self, url: &str) -> Vec<(&'static str, String)> {
        let variables = [("AWS_ENDPOINT_URL", url), ("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET)];
        variables.map(|(name, value)| (name, value.into())).into()
    }

    fn read(&self, request: &Request) -> Call {
        let (parameters, region) = (form(&request.body), request.header("authorization").split('/').nth(2));
        let action = parameters["Action"].as_str().unwrap_or_default().into();
        Call::new(action, region.unwrap_or("eu-west-1"), parameters, request)
    }

    fn answer(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Reply {
        let is_ours = call.headers.get("authorization").is_some_and(|scope| scope.contains(&format!("={KEY_ID}/")));
        self.notice_shutdowns(boxes);
        let (status, xml) = match mishap {
            // What a container's or an instance's role would give.
            _ if call.path == "/credentials" => {
                let mut role = json!({"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "Token": "role"});
                role["Expiration"] = json!("2999-01-01T00:00:00Z");
                (200, role.to_string())
            }
            _ if !is_ours => error("AuthFailure"),
            Some(Mishap::Refuse(code)) => error(code),
            Some(Mishap::Stale) => (200, format!("<{}Response/>", call.action)),
            _ => self.route(call, mishap, boxes),
        };
        Reply::Send(status, self.instances.iter().fold(xml, |xml, instance| instance.rewrite(&xml)))
    }

    fn resources(&mut self, boxes: &mut Boxes) -> Vec<String> {
        self.notice_shutdowns(boxes);
        let alive = self.instances.iter().filter(|instance| instance.state == State::Alive);
        let servers: Vec<_> = alive.map(|instance| format!("server {}", instance.name)).collect();
        let listed = self.listed.take().unwrap_or_else(|| self.list());
        [&servers[..], self.listed.insert(listed)].concat()
    }
}

impl Ec2 {
    pub fn new() -> Self {
        let (regions, instances, tokens, listed) = Default::default();
        Self { account: Account::new(), regions, instances, tokens, listed }
    }

    fn list(&self) -> Vec<String> {
        let mut resources = Vec::new();
        let kinds = [
            ("group", "DescribeSecurityGroups", "groupName"),
            ("disk", "DescribeVolumes", "volumeId"),
            ("key", "DescribeKeyPairs", "keyName"),
        ];
        for (region, (kind, action, tag)) in self.regions.iter().flat_map(|region| kinds.map(|kind| (region, kind))) {
            let xml = self.account.call(region, &json!({"Action": action})).1;
            resources.extend(texts(&xml, tag).filter(|name| *name != "default").map(|name| format!("{kind} {name}")));
        }
        // A disk is named again in its attachment.
        resources.dedup();
        resources
    }

    fn route(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Answer {
        self.regions.insert(call.region.clone());
        self.listed.take_if(|_| !call.action.starts_with("Describe"));
        let (group, mut parameters) = (call.get("GroupId"), call.parameters.clone());
        match call.action.as_str() {
            "RunInstances" => return self.launch(call, mishap, boxes),
            // EC2 may filter a page down to nothing, so here every first page is empty.
            _ if !call.get("MaxResults").is_empty() && call.get("NextToken").is_empty() => {
                return (200, format!("<{0}Response><nextToken>more</nextToken></{0}Response>", call.action));
            }
            "DeleteSecurityGroup" => {
                let uses_it = |instance: &&mut Instance| instance.group == group && instance.state != State::Terminated;
                if let Some(instance) = self.instances.iter_mut().find(uses_it) {
                    if instance.state == State::ShuttingDown {
                        instance.state = State::Terminated;
                    }
                    return error("DependencyViolation");
                }
            }
            _ => {}
        }
        parameters.as_object_mut().expect("a form").retain(|name, _| name != "NextToken" && name != "MaxResults");
        let answer = self.account.call(&call.region, &parameters);
        for instance in self.instances.iter_mut().filter(|instance| instance.state == State::Alive) {
            if call.action == "TerminateInstances" && instance.id == call.get("InstanceId.1") {
                boxes.destroy(&instance.address);
                instance.state = State::ShuttingDown;
            } else if instance.group == group {
                boxes.set_rules(&instance.address, rules(&self.account, &call.region, group));
            }
        }
        answer
    }

    fn launch(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Answer {
        match self.tokens.get(call.get("ClientToken")) {
            Some((request, answer)) if *request == call.parameters => return answer.clone(),
            Some(_) => return error("IdempotentParameterMismatch"),
            None => {}
        }
        let user_data = BASE64_STANDARD.decode(call.get("UserData")).expect("user data is Base64");
        assert!(user_data.len() <= 16 * 1024 && call.get("ClientToken").len() <= 64);
        let (status, xml) = self.account.call(&call.region, &call.parameters);
        let Some(id) = texts(&xml, "instanceId").next() else { return (status, xml) };
        let group = [call.get("SecurityGroupId.1"), call.get("NetworkInterface.1.SecurityGroupId.1")].concat();
        let mut tags = texts(&xml, "key").zip(texts(&xml, "value"));
        let failure = mishap.and_then(Mishap::later_failure);
        let mut boot = || boxes.boot(&String::from_utf8_lossy(&user_data), rules(&self.account, &call.region, &group));
        let instance = Instance {
            id: id.into(),
            name: tags.find(|(key, _)| *key == "Name").map_or(id, |(_, name)| name).into(),
            region: call.region.clone(),
            invented_address: texts(&xml, "ipAddress").next().expect("an instance has a public address").into(),
            address: if failure.is_none() { boot() } else { "127.77.0.0".into() },
            group,
            shutdown_terminates: call.get("InstanceInitiatedShutdownBehavior") == "terminate",
            failure,
            state: State::Alive,
        };
        drop(tags);
        self.instances.push(instance);
        if !call.get("ClientToken").is_empty() {
            self.tokens.insert(call.get("ClientToken").into(), (call.parameters.clone(), (status, xml.clone())));
        }
        (status, xml)
    }

    fn notice_shutdowns(&mut self, boxes: &mut Boxes) {
        for instance in self.instances.iter_mut().filter(|instance| instance.state == State::Alive) {
            if instance.shutdown_terminates && !boxes.is_on(&instance.address) {
                self.account
                    .call(&instance.region, &json!({"Action": "TerminateInstances", "InstanceId.1": instance.id}));
                (instance.state, self.listed) = (State::Terminated, None);
            }
        }
    }
}

impl Instance {
    fn rewrite(&self, xml: &str) -> String {
        let mut xml = xml.replace(&format!(">{}<", self.invented_address), &format!(">{}<", self.address));
        // moto writes an instance's reason before its id.
        let (usual, id) = ("<code>Client.UserInitiatedShutdown", xml.find(&format!("<instanceId>{}", self.id)));
        if let (Some(code), Some(start)) = (self.failure, id.and_then(|id| xml[..id].rfind(usual))) {
            xml.replace_range(start..start + usual.len(), &format!("<code>{code}"));
        }
        xml
    }
}

fn rules(account: &Account, region: &str, group: &str) -> Vec<Rule> {
    let xml = account.call(region, &json!({"Action": "DescribeSecurityGroups", "GroupId.1": group})).1;
    let permissions = texts(&xml, "ipPermissions").next().unwrap_or_default().split("<ipProtocol>");
    let port = |rule| texts(rule, "fromPort").next().unwrap_or_default().to_owned();
    permissions.flat_map(|rule| texts(rule, "cidrIp").map(move |source| (port(rule), source.to_owned()))).collect()
}

/// The content of each element of this name.
fn texts<'a>(xml: &'a str, tag: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    Vec::from_iter(xml.split(&open).skip(1).filter_map(|rest| Some(rest.split_once(&close)?.0))).into_iter()
}

fn error(code: &str) -> Answer {
    let status = match code {
        "AuthFailure" | "OptInRequired" => 401,
        "UnauthorizedOperation" => 403,
        "InsufficientInstanceCapacity" | "InternalError" => 500,
        "RequestLimitExceeded" | "Unavailable" => 503,
        _ => 400,
    };
    let error = format!("<Code>{code}</Code><Message>The fake refuses</Message>");
    (status, format!("<Response><Errors><Error>{error}</Error></Errors><RequestID>0</RequestID></Response>"))
}
