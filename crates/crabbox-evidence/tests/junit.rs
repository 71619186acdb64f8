//! The files in `reports` were written by the runners they are named for, with paths and properties trimmed.

use crabbox_evidence::junit;
use crabbox_records::{Results, Secrets};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

const NEXTEST: &str = include_str!("reports/nextest.xml");
const PYTEST: &str = include_str!("reports/pytest.xml");
const JEST: &str = include_str!("reports/jest.xml");
const MAVEN: &str = include_str!("reports/maven.xml");
const DAMAGE: &str = "-|9999999999|1e999|,|é|\x1b[|&#27;|&#0;|&a;|<![CDATA[<]]>|<failure/>|<error/>|<testsuite/>|\
    <testcase><error/></testcase>|<!DOCTYPE a [<!ENTITY a '&a;'>]>|\u{feff}";

fn parse(bytes: impl AsRef<[u8]>) -> Result<Results, String> {
    junit::parse("junit.xml", bytes.as_ref(), &Secrets::default()).map_err(|error| error.to_string())
}

fn counts(results: &Results) -> [u64; 4] {
    [results.tests, results.failures, results.errors, results.skipped]
}

#[test]
fn each_runner_gives_its_counts_and_why_a_test_failed() {
    let cases = [
        (NEXTEST, [3, 1, 0, 0], "cart::applies_a_discount", "left: 90"),
        (PYTEST, [5, 1, 1, 1], "test_discount[4]", "too dear: café & <tax>"),
        (JEST, [3, 1, 0, 1], "cart applies a discount", "Received: 90"),
        (MAVEN, [4, 1, 1, 1], "appliesADiscount", "expected:<80> but was:<90>"),
    ];
    for (report, expected, name, why) in cases {
        let results = parse(report).unwrap();
        assert_eq!((counts(&results), results.suites, &*results.failed[0].name), (expected, 1, name));
        assert!(results.failed[0].message.contains(why) && results.time_seconds > 0.0, "{results:?}");
    }
}

#[test]
fn a_report_reads_the_same_however_it_was_saved() {
    let utf16: Vec<_> = format!("\u{feff}{PYTEST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let coloured = PYTEST.replace("too dear", "\x1b[31mtoo dear\x1b[0m");
    let texts = [format!("\u{feff}{PYTEST}"), format!("\n\n{PYTEST}\n"), PYTEST.replace('\n', "\r\n"), coloured];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(parse(bytes), parse(PYTEST));
    }
}

#[test]
fn nested_suites_and_suites_that_never_started_are_counted_once() {
    let report = r#"<testsuites><testsuite tests="1" failures="1" time="1,200.5"><testsuite tests="1" failures="1" time="9">
        <testcase name="a"><failure/></testcase></testsuite></testsuite><testsuite tests="2" errors="2"/></testsuites>"#;
    let results = parse(report).unwrap();
    assert_eq!((counts(&results), results.time_seconds), ([3, 1, 2, 0], 1200.5));
}

#[test]
fn only_the_first_failures_are_kept_and_all_are_counted() {
    let case = format!("<testcase><failure>{}</failure></testcase>", "é".repeat(5000));
    let results = parse(format!("<testsuite>{}</testsuite>", case.repeat(150))).unwrap();
    assert_eq!((results.failures, results.failed.len(), results.failed[0].message.len()), (150, 100, 2000));
}

#[test]
fn what_is_no_report_says_why() {
    assert!(parse("<html/>").unwrap_err().contains("<html>"));
    assert!(parse("<!DOCTYPE a [<!ENTITY a 'b'>]><testsuite>&a;</testsuite>").unwrap_err().contains("DTD"));
    assert!(parse(&JEST[..300]).unwrap_err().contains("not XML"));
    assert_eq!(parse("<testsuite>".repeat(50_000) + &"</testsuite>".repeat(50_000)).unwrap().suites, 50_000);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_report_never_lists_more_failures_than_it_counts(
        report in select(&[NEXTEST, PYTEST, JEST, MAVEN][..]),
        edits in prop::collection::vec((any::<Index>(), 0..4usize, select(Vec::from_iter(DAMAGE.split('|')))), 1..4),
        (at, byte) in any::<(Index, Option<u8>)>(),
    ) {
        // Most edits fall between tags or values, or else nearly every result would just be no XML.
        let mut parts = Vec::from_iter(report.split_inclusive(['>', '"']));
        for (at, removed, text) in edits {
            let at = at.index(parts.len());
            parts.splice(at..parts.len().min(at + removed / 3), [text]);
        }
        let mut bytes = parts.concat().into_bytes();
        byte.into_iter().for_each(|byte| *at.get_mut(&mut bytes) = byte);
        prop_assert!(parse(bytes).ok().is_none_or(|results| results.failed.len() as u64 <= results.bad()));
    }
}
