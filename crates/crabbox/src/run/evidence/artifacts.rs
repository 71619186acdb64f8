//! Files that come back from the box. A path from there is only ever a name inside an archive.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Seek, Write};
use std::path::Path;

use crabbox_evidence::{Archive, Schema};
use crabbox_tree::Kind;
use crabbox_wire::{FailureKind, Found, Result, Search};
use serde_json::json;

use super::Harvest;
use crate::{files, output};

impl Harvest<'_> {
    pub(super) fn find_artifacts(&mut self) -> Result<Vec<Found>> {
        match self.plan.wanted.artifacts.clone() {
            globs if globs.is_empty() => Ok(Vec::new()),
            // An env helper's values are in our own folder.
            globs => self.loan.find(Search { globs, skip: vec![".crabbox".into()], since: None }),
        }
    }

    pub(super) fn require(&self, found: &[Found]) -> Result<()> {
        let wanted = &self.plan.wanted;
        let unmatched =
            wanted.artifacts.iter().enumerate().filter(|(at, _)| found.iter().all(|file| !file.globs.contains(at)));
        for (at, glob) in unmatched {
            if at < wanted.required {
                let missing = FailureKind::Remote.because(format!("no file on the box matches the required {glob}"));
                return Err(missing.hint("`*` stays within a folder, `**/` crosses folders, and symlinks do not count"));
            }
            self.status.note(format_args!("no artifact matches {glob}"));
        }
        Ok(())
    }

    pub(super) fn check_schemas(&mut self) -> Result<()> {
        let (mut reports, mut problems) = (Vec::new(), Vec::new());
        for (artifact, path, schema) in &self.plan.wanted.schemas {
            let mut checked = Err("there is no such file on the box".to_owned());
            self.loan.fetch_all(std::slice::from_ref(artifact), |_, content| {
                if let Some((_, bytes)) = content.filter(|(kind, _)| kind.is_file()) {
                    let read = files::read_from(Ok(bytes), "it", Schema::MAX_BYTES).map_err(|failure| failure.message);
                    checked = read.and_then(|bytes| schema.violations(&bytes));
                }
                Ok(())
            })?;
            // A violation may quote a key of the artifact.
            let mask = |line: &String| self.witness.recorder.secrets().mask(&crabbox_evidence::plain(line));
            let checked = checked.map(|violations| violations.iter().map(mask).collect::<Vec<_>>());
            let lines = checked.clone().unwrap_or_else(|why| vec![why]);
            reports.push(output::present(json!({
                "artifact": artifact.to_string(),
                "schema": path.to_string_lossy(),
                "valid": lines.is_empty(),
                "violations": checked.as_ref().ok().filter(|violations| !violations.is_empty()),
                "error": checked.as_ref().err(),
            })));
            if !lines.is_empty() {
                problems.push(format!("{artifact} does not fit {}:\n  {}", path.display(), lines.join("\n  ")));
            }
        }
        self.timing.note(json!({ "schemaValidations": (!reports.is_empty()).then_some(reports) }));
        if problems.is_empty() { Ok(()) } else { Err(FailureKind::Remote.because(problems.join("\n"))) }
    }

    pub(super) fn pack(&mut self, found: &[Found]) -> Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let path = files::own_folder(&self.plan.home, "runs")?.join(format!("{0}/{0}-artifacts.tgz", self.id));
        let size = self.write_archive(&path, &[], "", found)?;
        self.made("artifact-glob", &path, size, None);
        Ok(())
    }

    pub(super) fn download(&mut self) -> Result<()> {
        for (remote, path) in &self.plan.wanted.downloads {
            let missing = || FailureKind::Remote.because(format!("there is no file {remote} on the box to download"));
            let size = files::replace(path, |file| {
                self.loan
                    .fetch(remote, file)?
                    .ok_or_else(|| missing().hint("for a folder, use `--artifact-glob 'FOLDER/**/*'`"))
            })?;
            self.status.note(format_args!("downloaded {} bytes={size}", path.display()));
        }
        Ok(())
    }

    pub(super) fn bundle_failure(&mut self, code: u8) -> Result<()> {
        let (mut run, log) = (self.witness.recorder.run.clone(), self.witness.recorder.log().text());
        run.end(code);
        let own = [("run.json", serde_json::to_vec_pretty(&run).expect("records serialize")), ("output.log", log)];
        let path = files::own_folder(&self.plan.home, "captures")?.join(format!("{}.tar.gz", self.id));
        let found = self.find_artifacts()?;
        let size = self.write_archive(&path, &own, "artifacts", &found)?;
        self.timing.artifacts.push(json!({ "kind": "failure-bundle", "path": path.to_string_lossy(), "bytes": size }));
        let path = path.display();
        self.status
            .note(format_args!("failure-bundle local={path} bytes={size} secret_risk=caller-redacts-before-sharing"));
        Ok(())
    }

    pub(super) fn made(&mut self, kind: &str, path: &Path, size: u64, template: Option<&str>) {
        let artifact = json!({ "kind": kind, "path": path.to_string_lossy(), "template": template, "bytes": size });
        self.timing.artifacts.push(output::present(artifact).into());
        self.status.note(format_args!("artifact kind={kind} path={} bytes={size}", path.display()));
    }

    /// Our own files, then those from the box under `prefix`.
    fn write_archive(&mut self, path: &Path, own: &[(&str, Vec<u8>)], prefix: &str, found: &[Found]) -> Result<u64> {
        let fail = |error: io::Error| files::cannot_write(path, error);
        files::replace(path, |file| {
            let (mut archive, now) =
                (Archive::new(BufWriter::new(&mut *file)), jiff::Timestamp::now().as_second() as u64);
            own.iter()
                .try_for_each(|(name, bytes)| archive.add(name.as_ref(), 0o600, now, Cursor::new(bytes)))
                .map_err(fail)?;
            // An entry starts with its size, which is only known once all of it is here.
            let spool = tempfile::tempfile_in(path.parent().unwrap_or(path)).map_err(fail)?;
            let (paths, mut times): (Vec<_>, _) = (found.iter().map(|file| file.path.clone()).collect(), found.iter());
            self.loan.fetch_all(&paths, |name, content| {
                let mtime = times.next().map_or(0, |file| file.mtime / 1_000_000_000).max(0) as u64;
                let Some((kind, bytes)) = content.filter(|(kind, _)| kind.is_file()) else { return Ok(()) };
                let mode = if kind == Kind::Executable { 0o755 } else { 0o644 };
                let name = Path::new(prefix).join(name.as_path());
                refill(&spool, bytes).and_then(|()| archive.add(&name, mode, mtime, &spool)).map_err(fail)
            })?;
            archive.finish().and_then(|mut out| out.flush()).map_err(fail)?;
            file.stream_position().map_err(fail)
        })
    }
}

fn refill(mut spool: &File, bytes: &mut dyn io::Read) -> io::Result<()> {
    spool.set_len(0)?;
    spool.rewind()?;
    io::copy(bytes, &mut spool).map(drop)
}
