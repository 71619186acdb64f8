//! The signed statement of what ran, on which tree, and what came of it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crabbox_evidence::Signer;
use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Harvest;
use crate::app::App;
use crate::run::would_sync;
use crate::{files, output};

pub struct Receipt {
    pub path: PathBuf,
    pub key: PathBuf,
    signer: Signer,
}

impl Receipt {
    /// Without a key, it takes the user's own.
    pub fn new(app: &App, path: PathBuf, key: Option<PathBuf>) -> Result<Self> {
        let key = key.map_or_else(|| own_key(&app.around.places.state), Ok)?;
        let unfit = || {
            FailureKind::Usage
                .because(format!("{} is not an unencrypted Ed25519 private key in PKCS #8 PEM", key.display()))
                .hint("make one with `openssl genpkey -algorithm ed25519`")
        };
        let signer = Signer::from_pem(&files::read(&key, Signer::MAX_BYTES)?).ok_or_else(unfit)?;
        if would_sync(app, &key)? {
            let exposed = FailureKind::Usage.because(format!("the signing key {} would be synced", key.display()));
            return Err(exposed.hint("move it out of the checkout, or add it to .crabboxignore"));
        }
        Ok(Self { path, key, signer })
    }
}

/// Makes it on first use. Of runs that race to do so, one wins and all sign with its key.
fn own_key(state: &Path) -> Result<PathBuf> {
    let path = state.join("attest-key.pem");
    if !path.exists() {
        sys::make_private(state)?;
        let make = || {
            let mut draft = tempfile::NamedTempFile::new_in(state)?;
            draft.write_all(Signer::generate_pem().as_bytes())?;
            draft.persist_noclobber(&path).map(drop).map_err(|refusal| refusal.error)
        };
        make().or_else(|error| if path.exists() { Ok(()) } else { Err(files::cannot_write(&path, error)) })?;
    }
    Ok(path)
}

impl Harvest<'_> {
    pub(super) fn write_receipt(&mut self) -> Result<()> {
        let (wanted, recorder) = (&self.plan.wanted, &self.witness.recorder);
        let Some(receipt) = &wanted.receipt else { return Ok(()) };
        let made = self.timing.artifacts.iter().filter_map(|artifact| artifact["path"].as_str().map(Path::new));
        let named = wanted.downloads.iter().map(|(_, path)| path).chain(wanted.captures.iter().flatten());
        let files = made.chain(named.map(PathBuf::as_path)).filter(|path| !files::is_special(path));
        let (run, invocation) = (&recorder.run, self.plan.invocation.as_ref());
        let folder = invocation.map(|it| &it.command.folder).filter(|folder| !folder.is_root());
        let statement = output::present(json!({
            "format": 1,
            "runId": run.id,
            "leaseId": run.lease_id,
            "provider": run.provider,
            "label": (!run.label.is_empty()).then_some(&run.label),
            "command": run.command,
            "shell": invocation.is_some_and(|it| it.is_shell),
            "folder": folder.map_or_else(|| ".".to_owned(), |folder| folder.to_string()),
            "exitCode": 0,
            "startedAt": run.started_at,
            "signedAt": jiff::Timestamp::now(),
            "fingerprint": self.tree.map(|tree| tree.to_string()),
            "logSha256": hex::encode(Sha256::digest(recorder.log().text())),
            "results": run.results,
            "files": files.map(|path| describe(path, &self.plan.home)).collect::<Result<Vec<_>>>()?,
        }));
        let size = files::write(&receipt.path, format!("{:#}\n", receipt.signer.sign(&statement.into())).as_bytes())?;
        self.made("receipt", &receipt.path, size, None);
        Ok(())
    }
}

fn describe(path: &Path, home: &Path) -> Result<Value> {
    let hash = File::open(path)
        .and_then(files::sha256)
        .map_err(|error| FailureKind::Usage.because(format!("cannot read {}: {error}", path.display())))?;
    let name = path.strip_prefix(home).unwrap_or(path).to_string_lossy();
    Ok(json!({ "path": name, "sha256": hex::encode(hash) }))
}
