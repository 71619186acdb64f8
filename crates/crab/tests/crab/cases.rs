//! Cases files and `crab.toml`, as people really save them.

use serde_json::{Value, json};

use crate::harness::*;

const GOOD: &str = r#"{"name":"good","args":{}}"#;

/// A service that would fail to build, which proves that a refusal came before the build.
fn unbuildable() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("crab.toml", "");
    sandbox
}

#[test]
fn a_bad_case_is_named_by_file_and_line_before_the_build() {
    let response = |rest| format!(r#"{{"name":"a","args":{{}},"http":[{{"method":"GET","url":"u",{rest}}}]}}"#);
    let bad = [
        (r#"{"name":"a","args":{},"expect":"x"}"#.into(), "unknown field `expect`"),
        (r#"{"name":"a"}"#.into(), "missing field `args`"),
        (r#"{"name":"a","args":[1]}"#.into(), "`args` must be a JSON object"),
        (r#"{"name":" ","args":{}}"#.into(), "`name` is empty"),
        (GOOD.into(), "repeated name `good`, already used on line 1"),
        (r#"{"name":"a","args":{},"expected_error":""}"#.into(), "`expected_error` is empty"),
        (r#"{"name":"a","args":{},"seed":["gone.sql"]}"#.into(), "`seed`: cannot read gone.sql"),
        ("{".into(), "the line ends in the middle of a case"),
        (r#"["a",{}]"#.into(), "each line must be one JSON object"),
        (response(r#""status":200,"body":"","body_file":"f""#), "a response has both `body` and `body_file`"),
        (response(r#""status":200,"body_file":"gone.html""#), "`body_file`: cannot read gone.html"),
        (response(r#""status":200,"delay":5"#), "unknown field `delay`"),
        (response(r#""status":42"#), "`status` is a number such as 200, not 42"),
        (response(r#""status":200,"delay_ms":"1s""#), "`delay_ms` is a number of milliseconds"),
        (response(r#""status":200,"headers":{"a":"b\r\nc: d"}"#), "`a: b"),
    ];
    let sandbox = unbuildable();
    for (line, cause) in bad {
        sandbox.write("cases.jsonl", format!("{GOOD}\r\n\r\n{line}\r\n"));
        sandbox.run(&BENCH).refuses(&format!("cases.jsonl:3: {cause}"));
    }
    sandbox.write("cases.jsonl", response(r#""status":200"#));
    sandbox.run(&[&BENCH[..], &["--live-http"]].concat()).refuses("cases.jsonl:1: `http` fixtures cannot be used");
    sandbox.write("cases.jsonl", "\u{feff}\n \n");
    sandbox.run(&BENCH).refuses("cases.jsonl:1: no cases");
    sandbox
        .write("cases.jsonl", format!("\u{feff}{GOOD}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.run(&BENCH).refuses("cases.jsonl:1: this is not UTF-8 text");
}

#[test]
fn a_bad_manifest_is_named_by_file_and_cause() {
    let bad = [
        ("[tools.run]\nbudget = { memroy = 1 }", "crab.toml:2: unknown field `memroy`"),
        ("\n[tools.run]\nbudget = { cpu = 0 }", "crab.toml:3: invalid value: integer `0`"),
        ("[tools.run]\nbudget = { memory = 134217728 }", "it is in MiB"),
        ("[HTTP]\nfetch = true", "crab.toml:1: unknown field `HTTP`"),
        ("", "has no Cargo.toml"),
        ("component = 'cases.jsonl'", "is not WebAssembly"),
    ];
    let sandbox = unbuildable();
    sandbox.write("cases.jsonl", GOOD);
    for (manifest, cause) in bad {
        sandbox.write("crab.toml", manifest);
        sandbox.run(&BENCH).refuses(cause);
    }
    Sandbox::probe("[tools.rnu]").run(&["build"]).refuses("[tools.rnu]: `probe` has no tool `rnu`");
    Sandbox::new().run(&BENCH).refuses("it has no crab.toml");
}

#[test]
fn a_bom_crlf_and_blank_lines_change_nothing() {
    let sandbox = Sandbox::probe("[tools.run]\nbudget = { read = 77 }\n");
    let facts = |report: Value| {
        let cases = report["cases"].as_array().unwrap().iter();
        json!([report["declared"], cases.map(|case| json!([case["digest"], case["fuel"]])).collect::<Value>()])
    };
    let clean = facts(sandbox.bench(&[steps(json!([])), steps(json!(["now"]))], &["--runs", "10"]).json(0));
    for file in ["cases.jsonl", "crab.toml"] {
        sandbox.write(file, format!("\u{feff}\r\n{}", sandbox.read(file).replace('\n', "\r\n \r\n").trim_end()));
    }
    assert_eq!(facts(sandbox.run(&BENCH).json(0)), clean);
}
