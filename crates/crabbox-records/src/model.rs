//! The records, under the names that `--json` prints. A field that is added later needs a default.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    Succeeded,
    Failed,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Run {
    pub id: String,
    #[serde(rename = "leaseID")]
    pub lease_id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub slug: String,
    pub owner: String,
    pub org: String,
    pub provider: String,
    #[serde(skip_serializing_if = "is_default")]
    pub target: String,
    pub class: String,
    pub server_type: String,
    /// The checkout that was synced.
    #[serde(skip_serializing_if = "is_default")]
    pub repo_path: String,
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub label: String,
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub sync_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub command_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: u64,
    /// All that the command wrote to the log, kept or not.
    pub log_bytes: u64,
    pub log_truncated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub blocked_stage: String,
    #[serde(skip_serializing_if = "is_default")]
    pub retry_likely: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Results>,
    /// Samples of the box's load, as a client gave them to a coordinator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<serde_json::Value>,
    pub started_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub last_event_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub event_count: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
}

impl Run {
    /// The phase of a run that goes on with no client.
    pub const DETACHED: &str = "detached";
    /// The phase of a run whose client died before it could write down the end.
    pub const ABANDONED: &str = "abandoned";

    pub fn end(&mut self, code: u8) {
        let now = Timestamp::now();
        (self.state, self.phase) =
            if code == 0 { (State::Succeeded, "completed".into()) } else { (State::Failed, "failed".into()) };
        (self.exit_code, self.ended_at) = (Some(code), Some(now));
        self.duration_ms = now.duration_since(self.started_at).as_millis().try_into().unwrap_or(0);
    }
}

/// Something that happened in a run. What it shares with the run is not repeated here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Event {
    pub seq: u64,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: String,
    #[serde(skip_serializing_if = "is_default")]
    pub stream: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub data: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<u8>,
    pub created_at: Timestamp,
}

impl Event {
    /// What it adds to the run's log.
    pub fn log_text(&self) -> Cow<'_, str> {
        match self.kind.as_str() {
            "stdout" | "stderr" => self.data.as_str().into(),
            "output.truncated" if !self.message.is_empty() => format!("\n{}\n", self.message).into(),
            _ => "".into(),
        }
    }
}

/// A run with its events, other than its output.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub run: Run,
    pub events: Vec<Event>,
}

impl Record {
    pub fn is_detached(&self) -> bool {
        self.events.iter().any(|event| event.phase == Run::DETACHED)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Results {
    pub format: String,
    /// The first [`Self::MAX_FILES`].
    pub files: Vec<String>,
    pub file_count: u64,
    pub suites: u64,
    pub tests: u64,
    pub failures: u64,
    pub errors: u64,
    pub skipped: u64,
    pub time_seconds: f64,
    /// The first [`Self::MAX_FAILED`].
    pub failed: Vec<FailedTest>,
}

impl Results {
    pub const MAX_FILES: usize = 50;
    pub const MAX_FAILED: usize = 100;

    pub fn bad(&self) -> u64 {
        self.failures.saturating_add(self.errors)
    }

    pub fn add(&mut self, other: Self) {
        let counts = [&mut self.suites, &mut self.tests, &mut self.failures, &mut self.errors, &mut self.skipped];
        for (sum, more) in
            counts.into_iter().zip([other.suites, other.tests, other.failures, other.errors, other.skipped])
        {
            *sum = sum.saturating_add(more);
        }
        self.format = other.format;
        self.time_seconds += other.time_seconds;
        self.file_count += other.file_count;
        self.files.extend(other.files);
        self.files.truncate(Self::MAX_FILES);
        self.failed.extend(other.failed);
        self.failed.truncate(Self::MAX_FAILED);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedTest {
    pub suite: String,
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub classname: String,
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub exception: String,
    pub kind: FailedAs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailedAs {
    #[default]
    Failure,
    Error,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
