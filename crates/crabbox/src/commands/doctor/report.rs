//! The findings, as lines or as JSON.

use std::collections::BTreeMap;
use std::fmt::Display;

use crabbox_wire::Result;
use serde::Serialize;
use serde_json::json;

use crate::output;

#[derive(Serialize)]
pub struct Check {
    pub status: &'static str,
    check: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<&'static str>,
    message: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<&'static str, String>,
}

#[derive(Default)]
pub struct Report {
    pub provider: &'static str,
    pub checks: Vec<Check>,
}

impl Report {
    /// Returns the exit code.
    pub fn print(&self, as_json: bool) -> Result<u8> {
        let is_ok = self.checks.iter().all(|check| check.status != "failed");
        if as_json {
            output::print_json(&json!({ "ok": is_ok, "provider": self.provider, "checks": self.checks }))?;
        } else {
            output::print_lines(self.checks.iter().map(|Check { status, check, provider, message, details }| {
                let fix = details.get("fix").map(|fix| format!("; fix: {fix}")).unwrap_or_default();
                let provider = provider.map(|name| format!("{name}: ")).unwrap_or_default();
                format!("{status:<7} {check:<12} {provider}{}{fix}", message.replace('\n', "; "))
            }))?;
        }
        Ok(u8::from(!is_ok))
    }

    /// Adds a check that must pass. `fix` is for a failure that brings no hint of its own.
    pub fn require<T>(&mut self, check: &'static str, outcome: Result<(impl Display, T)>, fix: &str) -> Option<T> {
        match outcome {
            Ok((message, value)) => {
                self.pass(check, message);
                Some(value)
            }
            Err(failure) => {
                self.add("failed", check, failure.message, Some(failure.hint.unwrap_or_else(|| fix.into())));
                None
            }
        }
    }

    pub fn pass(&mut self, check: &'static str, message: impl Display) {
        self.add("ok", check, message.to_string(), None);
    }

    pub fn warn(&mut self, check: &'static str, message: impl Display, fix: impl Display) {
        self.add("warning", check, message.to_string(), Some(fix.to_string()));
    }

    pub fn add(&mut self, status: &'static str, check: &'static str, message: String, fix: Option<String>) {
        let details = fix.map(|fix| ("fix", fix)).into_iter().collect();
        self.checks.push(Check { status, check, provider: None, message, details });
    }

    pub fn last(&mut self) -> &mut Check {
        self.checks.last_mut().expect("a check was just added")
    }
}
