//! Finds the credentials that a live case used, and takes them out of wherever else they turn up.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use crab_host::http::credentials::{self, REDACTED, is_credential};
use crab_host::http::{Exchange, Headers};
use serde_json::Value;
use serde_json::value::RawValue;

/// A shorter value, such as `key=1`, would be found all over innocent text. It goes only from its own place.
const MIN_SECRET_BYTES: usize = 6;

#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn find_in(&mut self, exchange: &Exchange) {
        self.find_in_url(&exchange.fixture.url);
        self.find_in_headers(&exchange.request_headers);
        if let Ok(response) = &exchange.fixture.reply {
            self.find_in_headers(&response.headers);
            self.find_in_json(&response.body);
            // Some token endpoints answer with a form.
            let is_form = |(name, value): &(String, String)| name == "content-type" && value.contains("urlencoded");
            if response.headers.iter().any(is_form) {
                self.find_in_url(&format!("?{}", String::from_utf8_lossy(&response.body).trim_end()));
            }
        }
    }

    fn find_in_url(&mut self, url: &str) {
        credentials::in_url(url).into_iter().for_each(|range| self.add_with_parts(&url[range]));
    }

    pub fn find_in_json(&mut self, text: &[u8]) {
        let mut pending = Vec::from_iter(serde_json::from_slice::<Value>(text));
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => {
                    for (key, value) in members {
                        match value {
                            Value::String(text) if is_credential_key(&key) => self.add(&text),
                            value => pending.push(value),
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn find_in_headers(&mut self, headers: &Headers) {
        for (name, value) in headers.iter().filter(|(name, _)| is_credential(name)) {
            // After the first `;` of Set-Cookie come its domain and dates.
            let pairs = if name.eq_ignore_ascii_case("set-cookie") { 1 } else { usize::MAX };
            value.split(';').take(pairs).for_each(|part| self.add_with_parts(part.trim()));
        }
    }

    /// The secret is what follows the scheme in `Bearer SECRET`, the name in `id=SECRET`, the user in `me:SECRET`.
    fn add_with_parts(&mut self, text: &str) {
        self.add(text);
        if let Some((_, secret)) = text.split_once([' ', '=', ':']) {
            self.add(secret);
        }
    }

    fn add(&mut self, secret: &str) {
        if secret.len() >= MIN_SECRET_BYTES {
            let as_json = Value::from(secret).to_string();
            self.0.extend([secret.into(), as_json[1..as_json.len() - 1].into()]);
        }
    }

    pub fn into_scrubber(self) -> Result<Scrubber> {
        Ok(Scrubber(AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(self.0)?))
    }
}

/// In JSON, a bare `key` is nearly always a map's.
fn is_credential_key(key: &str) -> bool {
    key != "key" && is_credential(key)
}

pub struct Scrubber(AhoCorasick);

impl Scrubber {
    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut scrubbed = Vec::new();
        self.0.replace_all_with_bytes(bytes, &mut scrubbed, |_, _, out| {
            out.extend(REDACTED.bytes());
            true
        });
        scrubbed
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8(self.bytes(text.as_bytes())).expect("whole characters are replaced")
    }

    /// Only strings are changed, so the JSON stays valid. Without a secret, it stays as it was written.
    pub fn json(&self, json: &RawValue) -> Result<Box<RawValue>> {
        let original: Value = serde_json::from_str(json.get())?;
        let mut scrubbed = original.clone();
        self.value(&mut scrubbed);
        Ok(if scrubbed == original { json.to_owned() } else { serde_json::value::to_raw_value(&scrubbed)? })
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.contains("://") && !text.contains(char::is_whitespace) => {
                *text = self.text(&credentials::redact_url(text))
            }
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(members) => members.iter_mut().for_each(|(key, member)| match member {
                Value::String(text) if is_credential_key(key) => *text = REDACTED.into(),
                _ => self.value(member),
            }),
            _ => {}
        }
    }
}
