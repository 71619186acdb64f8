//! What the flags, the preset and the profile ask to have kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crabbox_config::entries::{Map, preset, profile};
use crabbox_config::{Config, Glob, RemotePath, Transfer, keys};
use crabbox_evidence::Schema;
use crabbox_tree::RelPath;
use crabbox_wire::{FailureKind, Result};

use super::proof;
use super::receipt::Receipt;
use crate::app::App;
use crate::args::RunArgs;
use crate::files;
use crate::run::invocation::{self, Invocation, entry};

/// Paths and globs on the box are from the workspace's root, and local paths are absolute.
#[derive(Clone)]
pub struct Wanted {
    pub reports: Vec<String>,
    pub finds_reports: bool,
    pub fails_on_tests: bool,
    /// The required ones come first.
    pub artifacts: Vec<String>,
    pub required: usize,
    pub schemas: Vec<(RelPath, PathBuf, Schema)>,
    pub downloads: Vec<(RelPath, PathBuf)>,
    /// For stdout and stderr.
    pub captures: [Option<PathBuf>; 2],
    pub bundles_failure: bool,
    pub proof: Option<PathBuf>,
    pub proof_template: Option<(String, Config)>,
    pub receipt: Option<Arc<Receipt>>,
    pub lease_output: Option<PathBuf>,
    pub timing_record: Option<PathBuf>,
}

impl Wanted {
    /// What a flag names is taken from the current folder, and what the config names from the root.
    pub fn new(
        app: &App,
        config: &Config,
        preset: Option<&Config>,
        invocation: Option<&Invocation>,
        args: &RunArgs,
    ) -> Result<Self> {
        let (flags, folder) = (&args.evidence, invocation::folder(app)?);
        let here = |glob: &str| glob_in(&folder, glob);
        let at_root = |glob: &str| glob_in(&RelPath::root(), glob);
        let on_box = |RemotePath(path): &RemotePath| folder.join(path.as_bytes());
        let absolute = |path: &PathBuf| std::path::absolute(path).map_err(|error| files::cannot_write(path, error));
        let on_client = |transfer: &Transfer| absolute(&app.around.places.resolve(&transfer.local, Path::new("")));
        let optional = |path: &Option<PathBuf>| path.as_ref().map(absolute).transpose();

        let reports: Vec<_> = match &flags.junit[..] {
            [] => config.get(&keys::RESULTS_JUNIT).iter().map(|path| at_root(&path.0)).collect(),
            paths => paths.iter().map(|path| here(&path.0)).collect(),
        };
        let finds_reports = flags.results_auto.unwrap_or(config.get(&keys::RESULTS_AUTO));
        if flags.fail_on_test_failures == Some(true) && reports.is_empty() && !finds_reports {
            let blind = FailureKind::Usage.because("--fail-on-test-failures has no report to read");
            return Err(blind.hint("add `--junit FILE` or `--results-auto`"));
        }

        let mut artifacts: Vec<_> =
            flags.require_artifact.iter().chain(&flags.artifact_glob).map(|glob| here(&glob.0)).collect();
        let from_profile = config.profile().map(|profile| profile.get(&profile::ARTIFACT_GLOBS));
        let configured = from_profile.into_iter().chain(preset.map(|preset| preset.get(&preset::ARTIFACT_GLOBS)));
        artifacts.extend(configured.flatten().map(|Glob(glob)| at_root(&glob)));

        let schema = |transfer: &Transfer| {
            let path = on_client(transfer)?;
            let schema = Schema::parse(&files::read(&path, Schema::MAX_BYTES)?)
                .map_err(|why| FailureKind::Usage.because(format!("cannot use {}: {why}", path.display())))?;
            Ok((on_box(&transfer.remote)?, path, schema))
        };
        let download = |transfer: &Transfer| Ok((on_box(&transfer.remote)?, on_client(transfer)?));

        let places: Vec<_> = config.profile().into_iter().chain([config]).collect();
        let template = flags.proof_template.clone().or_else(|| preset?.get(&preset::PROOF_TEMPLATE));
        let template = template.filter(|_| flags.emit_proof.is_some());
        let template =
            template.map(|name| entry(&places, Map::ProofTemplates, &name).map(|it| (name, it.clone()))).transpose()?;
        if let Some(((_, template), invocation)) = template.as_ref().zip(invocation) {
            proof::check(template, &invocation.values)?;
        }

        let receipt = |path| Receipt::new(app, path, optional(&flags.attest_key)?).map(Arc::new);

        Ok(Self {
            reports,
            finds_reports,
            fails_on_tests: flags.fail_on_test_failures.unwrap_or(config.get(&keys::RESULTS_FAIL_ON_FAILURES)),
            artifacts,
            required: flags.require_artifact.len(),
            schemas: flags.require_artifact_schema.iter().map(schema).collect::<Result<_>>()?,
            downloads: flags.download.iter().map(download).collect::<Result<_>>()?,
            captures: [optional(&flags.capture_stdout)?, optional(&flags.capture_stderr)?],
            bundles_failure: flags.capture_on_fail,
            proof: optional(&flags.emit_proof)?,
            proof_template: template,
            receipt: optional(&flags.attest)?.map(receipt).transpose()?,
            lease_output: optional(&flags.lease_output)?,
            timing_record: match &flags.timing_record {
                Some(word) if word.as_os_str() == "off" => None,
                Some(word) if word.as_os_str() == "default" => Some(app.around.places.state.join("timings.jsonl")),
                path => optional(path)?,
            },
        })
    }

    /// Finds before a long command what would otherwise go wrong after it.
    pub fn check_outputs(&self, home: &Path) -> Result<()> {
        let named = self.captures.iter().chain([&self.proof, &self.lease_output, &self.timing_record]).flatten();
        let mut seen = Vec::new();
        let receipt = self.receipt.iter().map(|receipt| &receipt.path);
        for path in named.chain(receipt).chain(self.downloads.iter().map(|(_, path)| path)) {
            let identity = files::identity(path);
            if self.receipt.as_ref().is_some_and(|receipt| files::identity(&receipt.key) == identity) {
                return Err(files::cannot_write(path, "it is the signing key").hint("name another file"));
            } else if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                return Err(files::cannot_write(path, "it is a folder").hint("name a file"));
            } else if seen.contains(&identity) && !files::is_special(path) {
                let shared = FailureKind::Usage.because(format!("two outputs would both go to {}", path.display()));
                return Err(shared.hint("give each its own file"));
            }
            seen.push(identity);
        }
        let folders = [("runs", !self.artifacts.is_empty()), ("captures", self.bundles_failure)];
        folders.iter().filter(|(_, is_used)| *is_used).try_for_each(|(name, _)| files::own_path(home, name).map(drop))
    }
}

/// Only `*` and `?` are special in `glob`, and nothing is in the folder's name.
fn glob_in(folder: &RelPath, glob: &str) -> String {
    let literal = |text: &str, special: &str| -> String {
        text.chars().map(|it| if special.contains(it) { format!("[{it}]") } else { it.into() }).collect()
    };
    let prefix = literal(&String::from_utf8_lossy(folder.as_bytes()), "[]*?");
    format!("{prefix}{}{}", if folder.is_root() { "" } else { "/" }, literal(glob, "[]"))
}
