//! `--record`: the cases again, with what the upstreams answered as their fixtures.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use crab_host::http::credentials::{is_credential, redact_url};
use crab_host::http::{Fixture, Response};

use super::report::Report;
use super::secrets::{Scrubber, Secrets};
use super::workload::{Take, Workload};
use crate::cases::{Case, CaseLine, FixtureLine, SetupCall};
use crate::files;

/// Longer bodies go into files, so that a case stays readable.
const MAX_INLINE_BODY_BYTES: usize = 256;
/// These describe the connection, not the response.
const TRANSPORT_HEADERS: [&str; 3] = ["connection", "keep-alive", "transfer-encoding"];

pub fn write(path: &Path, workload: &Workload<'_>, report: &mut Report) -> Result<()> {
    let mut secrets = Secrets::default();
    workload.tapes.iter().flatten().flat_map(|take| &take.exchanges).for_each(|exchange| secrets.find_in(exchange));
    for case in workload.cases {
        let all_args = case.setup.iter().map(|call| &call.args).chain([&case.args]);
        all_args.for_each(|args| secrets.find_in_json(args.get().as_bytes()));
    }
    std::fs::create_dir_all(files::directory_of(path))?;
    let recorder = Recorder { path, scrubber: secrets.into_scrubber()? };
    let mut text = String::new();
    for (case, tape) in workload.cases.iter().zip(&workload.tapes) {
        let line = recorder.case(case, tape, &mut report.notes)?;
        text += &(serde_json::to_string(&line)? + "\n");
    }
    files::write(path, text)?;
    report.wrote("fixtures", path);
    Ok(())
}

struct Recorder<'a> {
    path: &'a Path,
    scrubber: Scrubber,
}

impl Recorder<'_> {
    fn case(&self, case: &Case, tape: &[Take], notes: &mut Vec<String>) -> Result<CaseLine> {
        let (mut fixtures, mut answered, mut unanswered) = (Vec::new(), HashSet::new(), BTreeMap::new());
        // Each request's responses come from the first call that got any.
        for take in tape {
            let known = fixtures.len();
            for Fixture { method, url, reply, delay } in take.exchanges.iter().map(|exchange| &exchange.fixture) {
                let request = (method.clone(), self.scrubber.text(&redact_url(url)));
                match reply {
                    _ if answered.contains(&request) => {}
                    Ok(response) => fixtures.push(self.fixture(request, response, delay.as_millis() as u64)?),
                    Err(error) => drop(unanswered.insert(request, error)),
                }
            }
            answered.extend(fixtures[known..].iter().map(|fixture| (fixture.method.clone(), fixture.url.clone())));
        }
        for ((method, url), error) in unanswered.into_iter().filter(|(request, _)| !answered.contains(request)) {
            notes.push(format!("case `{}` has no fixture for {method} {url}, because {error}", case.name));
        }
        let scrub = |call: &SetupCall| Ok(SetupCall { tool: call.tool.clone(), args: self.scrubber.json(&call.args)? });
        Ok(CaseLine {
            name: case.name.clone(),
            args: self.scrubber.json(&case.args)?,
            http: Some(fixtures).filter(|fixtures| !fixtures.is_empty()),
            expected_error: case.expected_error.as_deref().map(|error| self.scrubber.text(error)),
            seed: case.seed_files.iter().map(|file| self.relative(file)).collect::<Result<_>>()?,
            setup: case.setup.iter().map(scrub).collect::<Result<_>>()?,
        })
    }

    fn fixture(&self, (method, url): (String, String), response: &Response, delay_ms: u64) -> Result<FixtureLine> {
        let bytes = self.scrubber.bytes(&response.body);
        let mut headers = BTreeMap::<_, String>::new();
        for (name, value) in &response.headers {
            let value = match &**name {
                name if is_credential(name) || TRANSPORT_HEADERS.contains(&name) => continue,
                "content-length" if bytes.len() != response.body.len() => bytes.len().to_string(),
                _ => self.scrubber.text(&redact_url(value)),
            };
            headers.entry(name.clone()).and_modify(|joined| *joined += &format!(", {value}")).or_insert(value);
        }
        let (body, body_file) = match str::from_utf8(&bytes) {
            Ok(text) if text.len() <= MAX_INLINE_BODY_BYTES => (Some(text.to_owned()), None),
            _ => {
                let file = self.path.with_extension("bodies").join(&files::digest(&bytes)[..16]);
                files::write(&file, &bytes)?;
                (None, Some(self.relative(&file)?))
            }
        };
        Ok(FixtureLine { method, url, status: response.status, headers, body, body_file, delay_ms })
    }

    fn relative(&self, file: &Path) -> Result<PathBuf> {
        let file = file.canonicalize()?;
        Ok(pathdiff::diff_paths(&file, files::directory_of(self.path).canonicalize()?).unwrap_or(file))
    }
}
