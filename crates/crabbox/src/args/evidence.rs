//! The flags that say what to keep of a run.

use std::path::PathBuf;

use clap::Args;
use crabbox_config::{Glob, RemotePath, Transfer};

use super::checked;

/// What is gathered from a command needs one, and a client that sees it end.
const NEEDS_A_COMMAND: [&str; 2] = ["sync_only", "detach"];

#[derive(Args)]
#[command(next_help_heading = "Evidence")]
pub struct EvidenceFlags {
    /// A name for the run in `history`
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Read these JUnit reports after the command: paths or globs, separated by commas
    #[arg(long, value_name = "PATHS", value_delimiter = ',', value_parser = checked::<RemotePath>,
        conflicts_with_all = NEEDS_A_COMMAND)]
    pub junit: Vec<RemotePath>,
    /// Read the JUnit reports that the command writes, wherever they are
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = checked::<bool>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub results_auto: Option<bool>,
    /// Exit 1 if a report holds a failure although the command succeeded
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = checked::<bool>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub fail_on_test_failures: Option<bool>,
    /// On success, pack the files that match into `.crabbox/runs`
    #[arg(long, value_name = "GLOB", value_parser = checked::<Glob>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub artifact_glob: Vec<Glob>,
    /// The same, and exit 7 if none matches
    #[arg(long, value_name = "GLOB", value_parser = checked::<Glob>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub require_artifact: Vec<Glob>,
    /// Exit 7 unless a JSON file on the box fits a local JSON Schema
    #[arg(long, value_name = "REMOTE=SCHEMA", value_parser = checked::<Transfer>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub require_artifact_schema: Vec<Transfer>,
    /// On success, copy one file back
    #[arg(long, value_name = "REMOTE=LOCAL", value_parser = checked::<Transfer>, conflicts_with_all = NEEDS_A_COMMAND)]
    pub download: Vec<Transfer>,
    /// Send stdout to this file, and not to the terminal or the log
    #[arg(long, value_name = "FILE", conflicts_with_all = NEEDS_A_COMMAND)]
    pub capture_stdout: Option<PathBuf>,
    /// The same for stderr
    #[arg(long, value_name = "FILE", conflicts_with_all = NEEDS_A_COMMAND)]
    pub capture_stderr: Option<PathBuf>,
    /// If the run fails, pack its log, record and artifacts into `.crabbox/captures`
    #[arg(long, conflicts_with_all = NEEDS_A_COMMAND)]
    pub capture_on_fail: bool,
    /// On success, write what ran and what came of it as Markdown
    #[arg(long, value_name = "FILE", conflicts_with_all = NEEDS_A_COMMAND)]
    pub emit_proof: Option<PathBuf>,
    /// The entry of `proofTemplates` that words it
    #[arg(long, value_name = "NAME", requires = "emit_proof")]
    pub proof_template: Option<String>,
    /// On success, write a receipt of the run as JSON, signed with Ed25519
    #[arg(long, value_name = "FILE", conflicts_with_all = NEEDS_A_COMMAND, conflicts_with = "live")]
    pub attest: Option<PathBuf>,
    /// The private key that signs it, in PKCS #8 PEM [default: your own, made on first use]
    #[arg(long, value_name = "PEM", requires = "attest")]
    pub attest_key: Option<PathBuf>,
    /// Write the kept lease's id as JSON, before the sync
    #[arg(long, value_name = "FILE")]
    pub lease_output: Option<PathBuf>,
    /// Append the timing JSON to a file: `default`, `off` or a path
    #[arg(long, value_name = "WHERE")]
    pub timing_record: Option<PathBuf>,
}
