//! A fake of the Hetzner Cloud API, for servers, keys and firewalls.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::boxes::{Boxes, Rule};
use super::{Call, Mishap, Service, form};
use crate::http::{Reply, Request};

const TOKEN: &str = "fake-hetzner-token";
const PAGE: usize = 2;
const TIME: &str = "2026-01-01T00:00:00Z";
const TYPES: &str = "ccx13 ccx23 ccx33 ccx43 ccx53 ccx63 cpx22 cpx32 cpx62 cx23 cx33 cx53 cax41";

/// An error is its code.
type Answer = Result<(u16, Json), &'static str>;

#[derive(Default)]
pub struct Hetzner {
    /// By kind, in the singular, and id.
    objects: BTreeMap<(String, u64), Json>,
    last_id: u64,
    /// Firewalls whose server has just been deleted. Each is in use for one more try.
    draining: Vec<u64>,
}

impl Service for Hetzner {
    fn variables(&self, url: &str) -> Vec<(&'static str, String)> {
        vec![("HCLOUD_ENDPOINT", format!("{url}/v1")), ("HCLOUD_TOKEN", TOKEN.into())]
    }

    fn read(&self, request: &Request) -> Call {
        let (route, query) = request.target();
        let steps = route.trim_start_matches("/v1").split('/');
        let steps: Vec<_> = steps.map(|step| if step.parse::<u64>().is_ok() { "{id}" } else { step }).collect();
        let parameters = serde_json::from_slice(&request.body).unwrap_or_else(|_| form(query.as_bytes()));
        Call::new(format!("{} {}", request.method, steps.join("/")), "", parameters, request)
    }

    fn answer(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Reply {
        let answer = match mishap {
            _ if call.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) => Err("unauthorized"),
            Some(Mishap::Refuse(code)) => Err(code),
            _ => self.route(call, mishap, boxes),
        };
        let (status, json) = answer.unwrap_or_else(|code| {
            (status(code), json!({"error": {"code": code, "message": code.replace('_', " "), "details": null}}))
        });
        Reply::Send(status, if status == 204 { String::new() } else { json.to_string() })
    }

    fn resources(&mut self, _: &mut Boxes) -> Vec<String> {
        let named = self.objects.iter().filter_map(|((kind, _), object)| Some((kind, object["name"].as_str()?)));
        named.map(|(kind, name)| format!("{kind} {name}")).collect()
    }
}

impl Hetzner {
    fn route(&mut self, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Answer {
        for server in
            self.objects.values_mut().filter(|object| object["status"] == "running" && object["name"].is_string())
        {
            server["status"] = json!(if boxes.is_on(address(server)) { "running" } else { "off" });
        }
        let mut steps = call.path.split(['/', '?']).skip(2);
        let kind = steps.next().and_then(|plural| plural.strip_suffix('s')).ok_or("not_found")?;
        let key = (kind.to_owned(), steps.next().and_then(|id| id.parse().ok()).unwrap_or(0));
        if call.action.contains("{id}") && !self.objects.contains_key(&key) {
            return Err("not_found");
        }
        match call.action.replace(&format!("/{kind}s"), "/*").as_str() {
            "GET /*" => Ok((200, page(kind, self.all(kind).filter(|object| matches(object, call)).collect(), call))),
            "GET /*/{id}" => Ok((200, json!({kind: self.objects[&key]}))),
            "GET /*/{id}/actions" => Ok((200, page("action", Vec::new(), call))),
            "POST /*" => self.create(kind, call, mishap, boxes),
            "POST /*/{id}/actions/set_rules" => {
                self.objects.entry(key.clone()).and_modify(|firewall| firewall["rules"] = stored_rules(call));
                for server in self.all("server").filter(|server| firewall_of(server) == key.1) {
                    boxes.set_rules(address(server), self.rules(key.1));
                }
                Ok((201, json!({"actions": [self.action("set_firewall_rules", None)]})))
            }
            "DELETE /*/{id}" => self.delete(&key, boxes),
            _ => Err("not_found"),
        }
    }

    fn create(&mut self, kind: &str, call: &Call, mishap: Option<Mishap>, boxes: &mut Boxes) -> Answer {
        let labels = call.parameters["labels"].as_object().cloned().unwrap_or_default();
        if call.get("name").is_empty() || !labels.values().all(|value| value.as_str().is_some_and(is_label)) {
            return Err("invalid_input");
        }
        let is_taken = |field| self.all(kind).any(|other| other[field] == call.get(field));
        if is_taken("name") || is_taken("public_key") {
            return Err("uniqueness_error");
        }
        self.last_id += 1;
        let id = self.last_id;
        let (mut object, mut reply) = match kind {
            "ssh_key" => {
                (json!({"fingerprint": format!("00:{id:02x}"), "public_key": call.get("public_key")}), json!({}))
            }
            "firewall" => (json!({"applied_to": [], "rules": stored_rules(call)}), json!({"actions": []})),
            _ => {
                let failure = mishap.and_then(Mishap::later_failure);
                let server = self.server(call, failure.is_none(), boxes)?;
                (
                    server,
                    json!({"action": self.action("create_server", failure), "next_actions": [], "root_password": null}),
                )
            }
        };
        (object["id"], object["name"], object["created"], object["labels"]) =
            (json!(id), json!(call.get("name")), json!(TIME), json!(labels));
        reply[kind] = object.clone();
        self.objects.insert((kind.into(), id), object);
        Ok((201, reply))
    }

    fn server(&self, call: &Call, boots: bool, boxes: &mut Boxes) -> Result<Json, &'static str> {
        let (name, location, user_data) = (call.get("server_type"), call.get("location"), call.get("user_data"));
        let firewall = call.parameters["firewalls"][0]["firewall"].as_u64().unwrap_or(0);
        let has_key = self.all("ssh_key").any(|key| key["name"] == call.parameters["ssh_keys"][0]);
        let fits =
            is_label(call.get("name")) && user_data.len() <= 32 * 1024 && TYPES.split(' ').any(|known| known == name);
        if !(fits && has_key && self.all("firewall").any(|found| found["id"] == firewall)) {
            return Err("invalid_input");
        }
        let ip = if boots { boxes.boot(user_data, self.rules(firewall)) } else { "127.77.0.0".into() };
        let price = json!({"net": "0.2500", "gross": "0.2975"});
        Ok(json!({
            "status": if boots { "running" } else { "initializing" },
            "public_net": {
                "ipv4": {"ip": ip, "blocked": false, "dns_ptr": ""}, "ipv6": null, "floating_ips": [],
                "firewalls": [{"id": firewall, "status": "applied"}],
            },
            "server_type": {
                "id": 1, "name": name, "description": name, "architecture": "x86", "cores": 2, "cpu_type": "dedicated",
                "deprecated": false, "disk": 80, "memory": 8, "locations": [], "storage_type": "local",
                "prices": [{
                    "location": location, "price_hourly": price, "price_monthly": price, "included_traffic": 0,
                    "price_per_tb_traffic": price,
                }],
            },
            "location": {
                "id": 1, "name": location, "description": "", "city": "", "country": "DE",
                "latitude": 0, "longitude": 0, "network_zone": "eu-central",
            },
            "protection": {"delete": false, "rebuild": false}, "private_net": [], "primary_disk_size": 80,
            "locked": false, "rescue_enabled": false, "backup_window": null, "image": null, "iso": null,
            "included_traffic": null, "ingoing_traffic": null, "outgoing_traffic": null,
        }))
    }

    fn delete(&mut self, key: &(String, u64), boxes: &mut Boxes) -> Answer {
        let was_draining = self.draining.extract_if(.., |id| *id == key.1).count() > 0;
        if was_draining || self.all("server").any(|server| firewall_of(server) == key.1) {
            return Err("resource_in_use");
        }
        let object = self.objects.remove(key).ok_or("not_found")?;
        if key.0 != "server" {
            return Ok((204, Json::Null));
        }
        boxes.destroy(address(&object));
        self.draining.push(firewall_of(&object));
        Ok((200, json!({"action": self.action("delete_server", None)})))
    }

    /// As it is at its start. By the next look it has finished.
    fn action(&mut self, command: &str, failure: Option<&str>) -> Json {
        self.last_id += 1;
        let action = |status: &str, error: Json| {
            json!({
                "id": self.last_id, "command": command, "status": status, "error": error, "progress": 0,
                "started": TIME, "finished": null, "resources": [],
            })
        };
        let finished = match failure {
            Some(code) => action("error", json!({"code": code, "message": code.replace('_', " ")})),
            None => action("success", Json::Null),
        };
        self.objects.insert(("action".into(), self.last_id), finished);
        action("running", Json::Null)
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Json> {
        self.objects.iter().filter(move |(key, _)| key.0 == kind).map(|(_, object)| object)
    }

    fn rules(&self, firewall: u64) -> Vec<Rule> {
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        let rules = items(&self.objects[&("firewall".into(), firewall)]["rules"]);
        rules.flat_map(|rule| items(&rule["source_ips"]).map(|source| (text(&rule["port"]), text(source)))).collect()
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn address(server: &Json) -> &str {
    server["public_net"]["ipv4"]["ip"].as_str().unwrap_or_default()
}

fn firewall_of(server: &Json) -> u64 {
    server["public_net"]["firewalls"][0]["id"].as_u64().unwrap_or(0)
}

fn stored_rules(call: &Call) -> Json {
    let mut rules = Vec::from_iter(items(&call.parameters["rules"]).cloned());
    rules.iter_mut().for_each(|rule| rule["destination_ips"] = json!([]));
    rules.into()
}

fn is_label(value: &str) -> bool {
    let is_inner = |character: char| "-_.".contains(character);
    let is_plain = value.chars().all(|character| character.is_ascii_alphanumeric() || is_inner(character));
    is_plain && value.len() <= 63 && value.trim_matches(is_inner) == value
}

fn matches(object: &Json, call: &Call) -> bool {
    let mut wanted = call.get("label_selector").split(',').filter_map(|pair| pair.split_once('='));
    wanted.all(|(name, value)| object["labels"][name] == value)
        && (call.get("name").is_empty() || object["name"] == call.get("name"))
}

fn page(kind: &str, all: Vec<&Json>, call: &Call) -> Json {
    let (page, last) = (call.get("page").parse().unwrap_or(1), all.len().div_ceil(PAGE).max(1));
    let pagination = json!({
        "page": page, "per_page": PAGE, "previous_page": (page > 1).then_some(page - 1),
        "next_page": (page < last).then_some(page + 1), "last_page": last, "total_entries": all.len(),
    });
    json!({format!("{kind}s"): all.chunks(PAGE).nth(page - 1).unwrap_or_default(), "meta": {"pagination": pagination}})
}

fn status(code: &str) -> u16 {
    match code {
        "unauthorized" => 401,
        "forbidden" | "token_readonly" | "resource_limit_exceeded" | "dedicated_core_limit" => 403,
        "not_found" => 404,
        "uniqueness_error" | "conflict" => 409,
        "resource_unavailable" => 412,
        "locked" => 423,
        "rate_limit_exceeded" => 429,
        "server_error" => 500,
        "unavailable" => 503,
        _ => 422,
    }
}
