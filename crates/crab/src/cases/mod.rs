//! The cases file, checked and with the files that it names loaded.

mod format;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use crab_host::http::{Bytes, Fixture, Fixtures, MAX_BODY_BYTES, Response};
pub use format::{CaseLine, FixtureLine, SetupCall};
use serde_json::value::RawValue;

use crate::files;

pub struct Case {
    pub name: String,
    /// `FILE:LINE`.
    pub location: String,
    pub args: Box<RawValue>,
    pub expected_error: Option<String>,
    pub fixtures: Arc<Fixtures>,
    pub seed_files: Vec<PathBuf>,
    pub body_files: Vec<PathBuf>,
    pub setup: Vec<SetupCall>,
    /// Changes when the line, or a file that it names, does.
    pub digest: String,
}

pub fn load(path: &Path, live: bool) -> Result<Vec<Case>> {
    let text = files::read_text(path)?;
    let mut reader =
        Reader { directory: path.parent().unwrap_or(path), live, bodies: HashMap::new(), seeds: HashMap::new() };
    let mut first_use = HashMap::new();
    let mut cases = Vec::new();
    // Joining two files with `cat` leaves the second one's byte-order mark at the start of a line.
    let lines = text.lines().flat_map(|line| line.split('\r')).map(|line| line.trim_start_matches(files::BOM)).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
        let location = format!("{}:{number}", path.display());
        let case = reader.case(line, &location).context(location)?;
        if let Some(first) = first_use.insert(case.name.clone(), number) {
            bail!("{}: repeated name `{}`, already used on line {first}", case.location, case.name);
        }
        cases.push(case);
    }
    ensure!(!cases.is_empty(), r#"{}:1: no cases; add a line such as {{"name":"first","args":{{}}}}"#, path.display());
    Ok(cases)
}

pub fn require_object(args: &RawValue) -> Result<()> {
    ensure!(args.get().starts_with('{'), "`args` must be a JSON object, such as {{}}");
    Ok(())
}

/// Reads a file once, however many cases name it.
struct Reader<'a> {
    directory: &'a Path,
    live: bool,
    /// Contents and digest.
    bodies: HashMap<PathBuf, (Bytes, String)>,
    /// Digest.
    seeds: HashMap<PathBuf, String>,
}

impl Reader<'_> {
    fn case(&mut self, text: &str, location: &str) -> Result<Case> {
        ensure!(text.trim_start().starts_with('{'), "each line must be one JSON object, with `name` and `args`");
        let line: CaseLine = serde_json::from_str(text).map_err(without_line)?;
        ensure!(!line.name.trim().is_empty(), "`name` is empty");
        require_object(&line.args)?;
        line.setup.iter().try_for_each(|call| require_object(&call.args)).context("in `setup`")?;
        ensure!(line.expected_error.as_deref() != Some(""), "`expected_error` is empty, so any error would match it");
        let mut contents = serde_json::to_string(&line)?;
        let fixtures = line.http.unwrap_or_default();
        ensure!(!self.live || fixtures.is_empty(), "`http` fixtures cannot be used with --live-http; drop one of them");
        let body_files = fixtures.iter().flat_map(|it| &it.body_file).map(|file| self.directory.join(file)).collect();
        let fixtures =
            fixtures.into_iter().map(|fixture| self.fixture(fixture, &mut contents)).collect::<Result<_>>()?;
        let seed_files = line.seed.iter().map(|file| self.seed(file, &mut contents)).collect::<Result<_>>()?;
        Ok(Case {
            name: line.name,
            location: location.into(),
            args: line.args,
            expected_error: line.expected_error,
            fixtures: Arc::new(fixtures),
            seed_files,
            body_files,
            setup: line.setup,
            digest: files::digest(contents),
        })
    }

    fn fixture(&mut self, line: FixtureLine, contents: &mut String) -> Result<Fixture> {
        let FixtureLine { method, url, status, headers, body, body_file, delay_ms } = line;
        ensure!(http::Method::from_bytes(method.as_bytes()).is_ok(), "`{method}` is not an HTTP method");
        for (name, value) in &headers {
            let is_valid = http::HeaderName::try_from(name).is_ok() && http::HeaderValue::try_from(value).is_ok();
            ensure!(is_valid, "`{name}: {value}` is not an HTTP header");
        }
        let body = match (body, body_file) {
            (Some(_), Some(_)) => bail!("a response has both `body` and `body_file`; keep one"),
            (None, Some(file)) => {
                let (bytes, digest) = cached(&mut self.bodies, self.directory.join(file), |path| {
                    let bytes = files::read(path, MAX_BODY_BYTES).context("`body_file`")?;
                    let digest = files::digest(&bytes);
                    Ok((bytes.into(), digest))
                })?;
                contents.push_str(digest);
                bytes.clone()
            }
            (text, None) => text.unwrap_or_default().into(),
        };
        ensure!(body.len() <= MAX_BODY_BYTES, "`body` is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20);
        let headers = headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let reply = Ok(Response { status, headers, body });
        Ok(Fixture { method: method.to_ascii_uppercase(), url, reply, delay: Duration::from_millis(delay_ms) })
    }

    fn seed(&mut self, file: &Path, contents: &mut String) -> Result<PathBuf> {
        let path = self.directory.join(file);
        // Git may check the same file out with other line endings.
        let digest = |path: &Path| Ok(files::digest(files::read_text(path).context("`seed`")?.replace("\r\n", "\n")));
        contents.push_str(cached(&mut self.seeds, path.clone(), digest)?);
        Ok(path)
    }
}

fn cached<T>(cache: &mut HashMap<PathBuf, T>, path: PathBuf, load: impl FnOnce(&Path) -> Result<T>) -> Result<&T> {
    Ok(match cache.entry(path) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let loaded = load(entry.key())?;
            entry.insert(loaded)
        }
    })
}

/// The parser saw one line, so the line number in its message is always 1.
fn without_line(error: serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    if error.is_eof() {
        return anyhow!("the line ends in the middle of a case; write each case on one line");
    }
    anyhow!("{cause} (column {})", error.column())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const CASES: &str = r#"{"name":"a","args":{"n":[1]},"expected_error":"e","seed":["f"],"setup":[{"tool":"t","args":{}}]}
{"name":"b","args":{},"http":[{"method":"GET","url":"u","status":200,"headers":{"a":"b"},"body_file":"f","delay_ms":5}]}"#;
    const DAMAGE: &str =
        "null [] {} -1 0.5 1e99 1e999 true \"\" \"a\" \".\" \"é\" \"\\u0000\" \"\\ud800\" \" \r \n \u{feff}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_file_loads_or_is_named_with_its_line(
            edits in prop::collection::vec((any::<Index>(), select(Vec::from_iter(DAMAGE.split(' ')))), 1..3),
        ) {
            let mut words = Vec::from_iter(CASES.split_inclusive([':', ',', '[', ']', '}']).map(str::to_owned));
            for (at, value) in edits {
                let word = at.get_mut(&mut words);
                *word = format!("{value}{}", word.chars().last().unwrap_or_default());
            }
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("cases.jsonl");
            std::fs::write(folder.path().join("f"), "").and_then(|()| std::fs::write(&path, words.concat())).unwrap();
            if let Err(error) = load(&path, false) {
                prop_assert!(error.to_string().starts_with(&format!("{}:", path.display())), "{error:#}");
            }
        }
    }
}
