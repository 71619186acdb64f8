//! No text in a workflow, and no output of a step, makes the crate panic.

mod parrot;

use parrot::{evaluate, hydrate};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

const TOKENS: &str = "( ) [ ] . , * ! && || == != < >= ' '' 'é{0}' '{' '}}' '[1,{\"a\":2}]' 0 -1 1e999 0xff NaN null true \
    github env.A steps matrix inputs secrets runner.os format( join( toJSON( fromJSON( contains( case( hashFiles( always() }} ${{";
const OUTPUT: &str = ":: ::add-mask:: ::set-output name=a ::stop-commands:: ::error %0A = << END é a \n \r \0";
const WORKFLOW: &str = "\
on: {workflow_dispatch: {inputs: {a: {type: boolean, default: true}}}}
env: {A: b}
jobs:
  hydrate:
    timeout-minutes: 5
    defaults: {run: {shell: bash, working-directory: src}}
    strategy: {matrix: {os: [a, b], include: [{os: c}], exclude: [{os: a}]}}
    steps:
      - {id: one, if: always(), run: 'echo ${{ matrix.os }}', continue-on-error: true}
      - {uses: acme/js@v1, with: {a: b}, env: {B: c}}
      - {uses: actions/cache@v4, with: {path: a, key: b}}
      - uses: ./composite
";
const VALUES: &str = "~ [] {} [[a]] -1 1e99 '' true *a &a {a:{}} : # | é '${{' '${{github}}' ./ a/b@c \"\\0\" \n";

fn soup(words: &'static str) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(Vec::from_iter(words.split(' '))), 0..12)
}

#[test]
fn expressions_have_githubs_values() {
    let cases = [
        ("'it''s }}'", "it's }}"),
        ("0xff == '255' && 1.50", "1.5"),
        ("!'' && !0 && !null && !!'0'", "true"),
        ("'a' < 'B' && 'x' != 0", "true"),
        ("GitHub['JOB']", "hydrate"),
        ("github.absent.deeper", ""),
        ("fromJSON('[[1,2],[3]]')[0][1]", "2"),
        ("join(fromJSON('{\"b\":[2],\"a\":[1]}').*.*)", "1,2"),
        ("endsWith(1024, 24)", "true"),
        ("case(false, 'a', true, 'b', 'c')", "b"),
        ("toJSON(fromJSON('{\"a\":null}'))", "{\n  \"a\": null\n}"),
        ("false && fromJSON('')", "false"),
    ];
    for (expression, value) in cases {
        assert_eq!(evaluate(expression).unwrap(), format!("<{value}>"), "{expression}");
    }
}

#[test]
fn what_is_too_large_is_refused() {
    assert!(hydrate(WORKFLOW, "").is_ok());
    for expression in ["1||".repeat(5000) + "1", "(".repeat(5000), "!".repeat(30_000)] {
        assert!(evaluate(&expression).unwrap_err().message.contains("ci.yml:1"));
    }
    assert!(evaluate(&("1||".repeat(400) + "1")).is_ok());
    let doubling = format!("{}'aa'{}", "format('{0}{0}{0}{0}',".repeat(20), ")".repeat(20));
    assert!(hydrate(&WORKFLOW.replace("{A: b}", &format!("{{A: \"${{{{ {doubling} }}}}\"}}")), "").is_err());
    assert!(hydrate(&format!("jobs: {}", "[".repeat(100_000)), "").is_err());
}

proptest! {
    #![proptest_config(Config { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_expression_has_a_value_or_an_error_with_its_line(tokens in soup(TOKENS), noise in ".{0,2}") {
        if let Err(failure) = evaluate(&(tokens.join(" ") + &noise)) {
            prop_assert!(failure.message.contains("ci.yml:1: "), "{failure}");
        }
    }

    #[test]
    fn a_damaged_workflow_runs_or_is_named(edits in prop::collection::vec((any::<Index>(), select(Vec::from_iter(VALUES.split(' ')))), 1..3)) {
        let mut words = Vec::from_iter(WORKFLOW.split_inclusive([' ', '\n', ',', '}']).map(str::to_owned));
        for (at, value) in edits {
            let word = at.get_mut(&mut words);
            *word = format!("{value}{}", word.chars().last().unwrap_or(' '));
        }
        if let Err(failure) = hydrate(&words.concat(), "") {
            prop_assert!(failure.message.contains("ci.yml"), "{failure}");
        }
    }

    #[test]
    fn any_output_is_shown_or_fails_its_step(output in soup(OUTPUT)) {
        if let Err(failure) = hydrate(WORKFLOW, &output.concat()) {
            prop_assert!(failure.message.contains("GITHUB_"), "{failure}");
        }
    }
}
