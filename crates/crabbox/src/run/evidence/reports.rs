//! Finds and reads the test reports on the box.

use crabbox_client::Loan;
use crabbox_evidence::junit;
use crabbox_records::{Results, Secrets};
use crabbox_source::human_bytes;
use crabbox_wire::{Found, Result, RunId, Search};

use super::Wanted;
use crate::files;
use crate::output::warn;

const USUAL_NAMES: [&str; 3] = ["**/junit*.xml", "**/TEST-*.xml", "**/results.xml"];
const MAX_FOUND: usize = 50;
const MAX_FILE: u64 = 16 << 20;
const MAX_TOTAL: u64 = 64 << 20;

/// The sum of the reports, and why it may not be whole.
pub fn read(loan: &mut Loan, wanted: &Wanted, run: RunId, secrets: &Secrets) -> (Option<Results>, Vec<String>) {
    let mut reader = Reader { loan, run, secrets, results: None, problems: Vec::new() };
    if let Err(failure) = reader.read(wanted) {
        reader.problems.push(format!("cannot read the test reports: {failure}"));
    }
    (reader.results, reader.problems)
}

struct Reader<'a> {
    loan: &'a mut Loan,
    run: RunId,
    secrets: &'a Secrets,
    results: Option<Results>,
    problems: Vec<String>,
}

impl Reader<'_> {
    fn read(&mut self, wanted: &Wanted) -> Result<()> {
        let named = self.find_named(&wanted.reports)?;
        let mut others = if wanted.finds_reports { self.find_others()? } else { Vec::new() };
        others.retain(|other| named.iter().all(|found| found.path != other.path));

        let (mut paths, mut total) = (Vec::new(), 0);
        for Found { path, size, .. } in named.iter().chain(&others) {
            if *size > MAX_FILE || total + size > MAX_TOTAL {
                let [file, total] = [MAX_FILE, MAX_TOTAL].map(human_bytes);
                self.problems.push(format!("{path} is not read: a report may have {file}, and all of them {total}"));
            } else {
                total += size;
                paths.push(path.clone());
            }
        }
        self.loan.fetch_all(&paths, |path, content| {
            let content = content.map(|(_, bytes)| bytes).ok_or(std::io::ErrorKind::NotFound.into());
            let parsed =
                files::read_from(content, "it", MAX_FILE).map_err(|failure| junit::Error::Unreadable(failure.message));
            match parsed.and_then(|bytes| junit::parse(&path.to_string(), &bytes, self.secrets)) {
                Ok(results) => self.results.get_or_insert_default().add(results),
                // Other programs write a `results.xml` too.
                Err(junit::Error::OtherXml(_)) if named.iter().all(|found| found.path != *path) => {}
                Err(why) => self.problems.push(format!("{path} is no JUnit report: {why}")),
            }
            Ok(())
        })
    }

    /// A glob takes the files that this command wrote. Only if it wrote none do older ones count: a runner may skip
    /// tests whose inputs have not changed.
    fn find_named(&mut self, globs: &[String]) -> Result<Vec<Found>> {
        let (mut all, mut globs) = (Vec::<Found>::new(), globs.to_vec());
        for since in [Some(self.run), None] {
            if globs.is_empty() {
                break;
            }
            let mut found = self.loan.find(Search { globs: globs.clone(), skip: Vec::new(), since })?;
            let is_matched = |at: usize| found.iter().any(|file| file.globs.contains(&at));
            let (matched, left): (Vec<_>, _) = globs.into_iter().enumerate().partition(|(at, _)| is_matched(*at));
            for (_, glob) in matched.iter().filter(|_| since.is_none()) {
                warn(format_args!("the command did not write {glob}, so its results are from earlier"));
            }
            globs = left.into_iter().map(|(_, glob)| glob).collect();
            found.retain(|new| all.iter().all(|old| old.path != new.path));
            all.extend(found);
        }
        self.problems.extend(globs.iter().map(|glob| format!("there is no report {glob} on the box")));
        Ok(all)
    }

    fn find_others(&mut self) -> Result<Vec<Found>> {
        let globs = USUAL_NAMES.map(String::from).into();
        let mut found = self.loan.find(Search { globs, skip: vec!["node_modules".into()], since: Some(self.run) })?;
        if found.len() > MAX_FOUND {
            let count = found.len();
            self.problems.push(format!("only {MAX_FOUND} of {count} reports are read; `--junit GLOB` reads them all"));
            found.truncate(MAX_FOUND);
        }
        Ok(found)
    }
}
