//! Limits that catch a sync which is larger than anyone meant.

use serde::{Deserialize, Serialize};

use crate::{Amount, Checkout, Summary};

/// A limit of 0 is no limit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub warn: Amount,
    pub fail: Amount,
    pub allow_large: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Files,
    Bytes,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Reason {
    pub status: Status,
    pub metric: Metric,
    pub actual: u64,
    pub limit: u64,
}

/// What is held against the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Candidate,
    /// A dirty checkout is judged by its changes, so that a small patch on a large tree passes.
    DirtyDelta,
    CandidateAndGitObjects,
}

pub struct Guardrail {
    pub scope: Scope,
    pub amount: Amount,
    /// Failures first.
    pub reasons: Vec<Reason>,
}

impl Guardrail {
    pub fn status(&self) -> Status {
        self.reasons.first().map_or(Status::Ok, |reason| reason.status)
    }
}

impl Checkout {
    pub fn guardrail(&self, limits: &Limits) -> Guardrail {
        let Summary { candidate, dirty, .. } = self.listing.summary();
        let (scope, amount) = match self.whole_history() {
            Some(whole) => {
                (Scope::CandidateAndGitObjects, Amount { bytes: candidate.bytes + whole.bytes, ..candidate })
            }
            None if dirty.files > 0 => (Scope::DirtyDelta, dirty),
            None => (Scope::Candidate, candidate),
        };
        Guardrail { scope, amount, reasons: limits.reached_by(amount) }
    }
}

impl Limits {
    pub fn reached_by(&self, amount: Amount) -> Vec<Reason> {
        let levels = [(!self.allow_large).then_some((Status::Failed, self.fail)), Some((Status::Warning, self.warn))];
        let checks = levels.into_iter().flatten().flat_map(|(status, limit)| {
            [
                Reason { status, metric: Metric::Files, actual: amount.files, limit: limit.files },
                Reason { status, metric: Metric::Bytes, actual: amount.bytes, limit: limit.bytes },
            ]
        });
        checks.filter(|check| check.limit > 0 && check.actual >= check.limit).collect()
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (level, bytes) = (if self.status == Status::Failed { "fail" } else { "warn" }, crate::human_bytes);
        match self.metric {
            Metric::Files => write!(out, "{} files (sync.{level}Files is {})", self.actual, self.limit),
            Metric::Bytes => write!(out, "{} (sync.{level}Bytes is {})", bytes(self.actual), bytes(self.limit)),
        }
    }
}
