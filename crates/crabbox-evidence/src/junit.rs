//! JUnit XML, as test runners really write it.
//!
//! The cases are counted, since runners disagree on what a suite's own totals include. A case that passed on a retry
//! has no `failure` of its own, so it counts as passed.

use crabbox_records::{FailedAs, FailedTest, Results, Secrets};
use roxmltree::{Document, Node};

/// How much of a failure's text is kept.
const MAX_TEXT: usize = 2000;

/// Why a file is no report.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreadable(String),
    #[error("it starts with <{0}>, not <testsuites> or <testsuite>")]
    OtherXml(String),
}

pub fn parse(name: &str, bytes: &[u8], secrets: &Secrets) -> Result<Results, Error> {
    // Some runners copy a test's colour codes into the file, which XML forbids.
    let text = crate::plain(&crate::text(bytes));
    // A report has no use for entities of its own, and a few can expand to any size.
    let options = roxmltree::ParsingOptions { allow_dtd: !text.contains("<!ENTITY"), ..Default::default() };
    let document = Document::parse_with_options(text.trim_start(), options)
        .map_err(|error| Error::Unreadable(format!("it is not XML: {error}")))?;
    let root = document.root_element();
    if !is(root, "testsuites") && !is(root, "testsuite") {
        return Err(Error::OtherXml(root.tag_name().name().into()));
    }
    let mut results =
        Results { format: "junit".into(), files: vec![secrets.mask(name)], file_count: 1, ..Results::default() };
    for node in root.descendants() {
        if is(node, "testsuite") {
            add_suite(&mut results, node);
        } else if is(node, "testcase") {
            add_case(&mut results, node, secrets);
        }
    }
    let parts =
        || root.children().filter(Node::is_element).map(|part| seconds(part).unwrap_or_else(|| cases_seconds(part)));
    results.time_seconds = seconds(root).unwrap_or_else(|| parts().sum::<f64>() + 0.0);
    Ok(results)
}

fn add_suite(results: &mut Results, suite: Node) {
    // A suite that could not start has totals and no cases.
    let has_parts = suite.children().any(|child| is(child, "testcase") || is(child, "testsuite"));
    let total = |name| attribute(suite, name).parse::<u32>().ok().filter(|_| !has_parts).map_or(0, u64::from);
    results.suites += 1;
    results.tests += total("tests");
    results.failures += total("failures");
    results.errors += total("errors");
    results.skipped += total("skipped");
}

fn add_case(results: &mut Results, case: Node, secrets: &Secrets) {
    let child = |name| case.children().find(|child| is(*child, name));
    results.tests += 1;
    let (kind, count, problem) = match (child("failure"), child("error")) {
        (Some(failure), _) => (FailedAs::Failure, &mut results.failures, failure),
        (None, Some(error)) => (FailedAs::Error, &mut results.errors, error),
        (None, None) => return results.skipped += u64::from(child("skipped").is_some()),
    };
    *count += 1;
    if results.failed.len() < Results::MAX_FAILED {
        let keep = |text: &str| {
            let text = secrets.mask(&crate::plain(text));
            text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
        };
        let suite = case.parent().map_or("", |suite| attribute(suite, "name"));
        let (headline, body) = (attribute(problem, "message"), problem.text().unwrap_or_default().trim());
        results.failed.push(FailedTest {
            suite: keep(suite),
            name: keep(attribute(case, "name")),
            classname: keep(attribute(case, "classname")),
            file: keep(attribute(case, "file")),
            // Jest gives only a body, and nextest's headline is just the start of its body.
            message: keep(if body.starts_with(headline) { body } else { headline }),
            exception: keep(attribute(problem, "type")),
            kind,
        });
    }
}

fn is(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> &'a str {
    node.attributes().find(|found| found.name().eq_ignore_ascii_case(name)).map_or("", |found| found.value().trim())
}

/// Surefire writes `1,234.5`, and some locales `0,25`.
fn seconds(node: Node) -> Option<f64> {
    let text = attribute(node, "time");
    let number: f64 = text.replace(',', if text.contains('.') { "" } else { "." }).parse().ok()?;
    (0.0..1e9).contains(&number).then_some(number)
}

fn cases_seconds(suite: Node) -> f64 {
    suite.descendants().filter(|node| is(*node, "testcase")).filter_map(seconds).sum()
}
