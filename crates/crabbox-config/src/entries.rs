//! Settings that come in named groups: profiles, presets, proof templates and jobs.
//!
//! Each entry is a [`Config`](crate::Config) of its own, so its keys are checked, layered and trusted like any other.

use std::time::Duration;

use crate::key::{Key, Spec};
use crate::keys::{Architecture, Market, Network, Target, keys};
use crate::remote_path::{Glob, RemotePath, Transfer};
use crate::value::{Field, choice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Map {
    Profiles,
    Presets,
    ProofTemplates,
    Jobs,
    Env,
}

impl Map {
    pub fn name(self) -> &'static str {
        match self {
            Self::Profiles => "profiles",
            Self::Presets => "presets",
            Self::ProofTemplates => "proofTemplates",
            Self::Jobs => "jobs",
            Self::Env => "env",
        }
    }

    pub(crate) fn table(self) -> Table {
        let (specs, maps): (_, &[_]) = match self {
            Self::Profiles => (profile::ALL, &[Self::Env, Self::Presets, Self::ProofTemplates]),
            Self::Presets => (preset::ALL, &[Self::Env]),
            Self::ProofTemplates => (proof::ALL, &[]),
            Self::Jobs => (job::ALL, &[]),
            Self::Env => (variable::ALL, &[]),
        };
        Table { specs, maps }
    }
}

/// What a file, or one entry in it, may hold.
pub(crate) struct Table {
    pub specs: &'static [&'static Spec],
    pub maps: &'static [Map],
}

/// The entries around a setting, outermost first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope(pub Vec<(Map, String)>);

impl Scope {
    pub fn within(&self, map: Map, name: &str) -> Self {
        Self(self.0.iter().cloned().chain([(map, name.to_owned())]).collect())
    }

    pub fn parts<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let around = self.0.iter().flat_map(|(map, name)| [map.name(), name]);
        around.chain(key.split('.').filter(|part| !part.is_empty()))
    }

    /// A key's full name, fit to print.
    pub fn qualify(&self, key: &str) -> String {
        self.parts(key).collect::<Vec<_>>().join(".").escape_debug().to_string()
    }
}

pub mod profile {
    use super::*;

    keys! {
        ENV_ALLOW: Vec<String> = "envAllow".appends().needs_trust();
        ARTIFACT_GLOBS: Vec<Glob> = "artifactGlobs";
        DOCTOR_ENABLED: bool = "doctor.enabled".default(&["false"]);
        DOCTOR_TOOLS: Vec<String> = "doctor.tools";
        DOCTOR_NODE_MAJOR: Option<u64> = "doctor.nodeMajor";
        DOCTOR_MIN_DISK_GB: Option<u64> = "doctor.minDiskGB";
        DOCTOR_REQUIRE_DOCKER: bool = "doctor.requireDocker".default(&["false"]);
        DOCTOR_REQUIRE_COMPOSE: bool = "doctor.requireCompose".default(&["false"]);
    }
}

pub mod preset {
    use super::*;

    keys! {
        COMMAND: Option<String> = "command";
        SHELL: bool = "shell".default(&["false"]);
        PREFLIGHT: bool = "preflight".default(&["false"]);
        ARTIFACT_GLOBS: Vec<Glob> = "artifactGlobs";
        PROOF_TEMPLATE: Option<String> = "proofTemplate";
    }
}

pub mod proof {
    use super::*;

    keys! {
        BEHAVIOR_ADDRESSED: Option<String> = "behaviorAddressed";
        REAL_ENVIRONMENT_TESTED: Option<String> = "realEnvironmentTested";
        EXACT_STEPS: Option<String> = "exactSteps";
        OBSERVED_RESULT: Option<String> = "observedResult";
        NOT_TESTED: Option<String> = "notTested";
    }
}

pub mod job {
    use super::*;

    choice!(Stop { Auto = "auto", Always = "always", Success = "success", Failure = "failure", Never = "never" });

    keys! {
        PROVIDER: Option<String> = "provider".needs_trust();
        PROFILE: Option<String> = "profile";
        CLASS: Option<String> = "class".costs_money();
        SERVER_TYPE: Option<String> = "serverType".also(&["type"]).costs_money();
        ARCHITECTURE: Option<Architecture> = "architecture";
        MARKET: Option<Market> = "capacity.market".also(&["market"]).costs_money();
        TARGET: Option<Target> = "target";
        NETWORK: Option<Network> = "network";
        TTL: Option<Duration> = "ttl".costs_money();
        IDLE_TIMEOUT: Option<Duration> = "idleTimeout".costs_money();
        STOP: Stop = "stop".default(&["auto"]).costs_money();
        HYDRATE_ACTIONS: bool = "hydrate.actions".default(&["false"]);
        HYDRATE_GITHUB_RUNNER: bool = "hydrate.githubRunner".default(&["false"]).needs_trust();
        HYDRATE_WAIT_TIMEOUT: Option<Duration> = "hydrate.waitTimeout";
        HYDRATE_KEEP_ALIVE_MINUTES: Option<u64> = "hydrate.keepAliveMinutes";
        ACTIONS_REPO: Option<String> = "actions.repo".needs_trust();
        ACTIONS_WORKFLOW: Option<String> = "actions.workflow";
        ACTIONS_JOB: Option<String> = "actions.job";
        ACTIONS_UNTIL: Option<String> = "actions.until";
        ACTIONS_MATRIX: Vec<Field> = "actions.matrix";
        ACTIONS_REF: Option<String> = "actions.ref";
        ACTIONS_FIELDS: Vec<Field> = "actions.fields";
        COMMAND: Option<String> = "command";
        SHELL: bool = "shell".default(&["false"]);
        NO_SYNC: bool = "noSync".default(&["false"]);
        SYNC_ONLY: bool = "syncOnly".default(&["false"]);
        CHECKSUM: Option<bool> = "checksum";
        FORCE_SYNC_LARGE: bool = "forceSyncLarge".default(&["false"]);
        JUNIT: Vec<RemotePath> = "junit";
        LABEL: Option<String> = "label";
        ARTIFACT_GLOBS: Vec<Glob> = "artifactGlobs";
        REQUIRED_ARTIFACTS: Vec<Glob> = "requiredArtifacts";
        DOWNLOADS: Vec<Transfer> = "downloads".needs_trust();
    }
}

/// Each name under `env` is an entry with one nameless key.
pub(crate) mod variable {
    use super::*;

    keys! {
        VALUE: String = "";
    }
}
