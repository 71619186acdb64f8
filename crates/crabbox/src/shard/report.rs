//! How the shards ended, as one exit code, one summary and one JSON object.

use std::collections::BTreeSet;
use std::time::Duration;

use crabbox_config::format_duration;
use crabbox_records::Results;
use crabbox_wire::FailureKind;
use serde_json::{Value, json};

use super::Number;
use crate::output::{self, RED};
use crate::run::{Outcome, digest};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Passed,
    /// Its command succeeded, and its report holds a failure.
    TestsFailed,
    Failed(u8),
    /// It had no box, or its command could not be run to the end.
    Broken,
    Canceled,
}

impl Ending {
    pub fn of(outcome: &Outcome) -> Self {
        let Outcome { ended, timing, .. } = outcome;
        match ended {
            Ok(0) => Self::Passed,
            _ if timing.interrupted_by.is_some() => Self::Canceled,
            Ok(_) if timing.verdict.is_some() && timing.known("blockedStage") == Some("test") => Self::TestsFailed,
            Ok(code) => Self::Failed(*code),
            Err(_) => Self::Broken,
        }
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Passed | Self::Canceled)
    }
}

pub struct Report {
    pub shards: Vec<(Number, Outcome)>,
    pub interrupted_by: Option<i32>,
    pub took: Duration,
}

impl Report {
    pub fn exit_code(&self) -> u8 {
        let endings: Vec<_> = self.endings().collect();
        let own_code = |ending: &Ending| if let Ending::Failed(code) = ending { Some(*code) } else { None };
        let codes = Vec::from_iter(BTreeSet::from_iter(endings.iter().filter_map(own_code)));
        match (&codes[..], self.interrupted_by) {
            _ if endings.contains(&Ending::Broken) => FailureKind::Remote as u8,
            ([code], _) => *code,
            ([_, ..], _) => 1,
            ([], Some(signal)) => 128 + signal as u8,
            ([], None) => endings.contains(&Ending::TestsFailed).into(),
        }
    }

    /// The failed tests, and unless `is_quiet`, the totals.
    pub fn say(&self, is_quiet: bool) {
        let (merged, mut lines) = (self.merged(), Vec::new());
        lines.extend(self.results().flat_map(|(number, it)| digest::failures(it, &format!(" in shard {number}"))));
        if !is_quiet {
            lines.extend((merged.file_count > 0).then(|| digest::totals(&merged)));
            let count = |ending| self.endings().filter(|found| *found == ending).count();
            let (total, passed, canceled) = (self.shards.len(), count(Ending::Passed), count(Ending::Canceled));
            lines.push(format!(
                "shard summary count={total} passed={passed} failed={} canceled={canceled} total={} exit={}",
                total - passed - canceled,
                format_duration(self.took),
                self.exit_code()
            ));
        }
        if !lines.is_empty() {
            output::say(lines.join("\n"));
        }
    }

    pub fn json(&self) -> Value {
        let failed = self.results().flat_map(|(number, results)| {
            results.failed.iter().map(move |test| {
                let mut test = json!(test);
                test["shard"] = number.index.into();
                test
            })
        });
        json!({
            "checkpoint": "",
            "count": self.shards.len(),
            "shards": self.shards.iter().map(|(number, outcome)| shard_json(*number, outcome)).collect::<Value>(),
            "merged": self.merged(),
            "failed": failed.collect::<Value>(),
            "wallMs": self.took.as_millis() as u64,
            "exitCode": self.exit_code(),
        })
    }

    fn endings(&self) -> impl Iterator<Item = Ending> {
        self.shards.iter().map(|(_, outcome)| Ending::of(outcome))
    }

    fn results(&self) -> impl Iterator<Item = (Number, &Results)> {
        self.shards.iter().filter_map(|(number, outcome)| Some((*number, outcome.results.as_ref()?)))
    }

    fn merged(&self) -> Results {
        let mut merged = Results { format: "junit".into(), ..Results::default() };
        self.results().for_each(|(_, results)| merged.add(results.clone()));
        merged
    }
}

/// One line for a shard that has ended, and another if its box did not fit it.
pub fn describe(outcome: &Outcome) -> String {
    let (code, timing) = (outcome.code, &outcome.timing);
    let [run, lease, slug] = ["runId", "leaseId", "slug"].map(|name| timing.fact(name));
    let ending = match Ending::of(outcome) {
        Ending::Passed => "passed".into(),
        Ending::Canceled => "canceled".into(),
        _ => format!("{RED}failed{RED:#} exit={code}"),
    };
    let advice = timing.advice().map(|advice| format!("\n{advice}")).unwrap_or_default();
    format!("{ending} total={} run={run} lease={lease} slug={slug}{advice}", format_duration(timing.total()))
}

fn shard_json(number: Number, outcome: &Outcome) -> Value {
    let (timing, is_canceled) = (&outcome.timing, Ending::of(outcome) == Ending::Canceled);
    let failure = outcome.ended.as_ref().err().or(timing.verdict.as_ref()).filter(|_| !is_canceled);
    let mut fields = output::present(json!({
        "index": number.index,
        "leaseId": timing.known("leaseId"),
        "slug": timing.known("slug"),
        "runId": timing.known("runId"),
        "exitCode": outcome.code,
        "canceled": is_canceled.then_some(true),
        "error": failure.map(|failure| &failure.message),
    }));
    fields.insert("results".into(), json!(outcome.results));
    fields.into()
}
