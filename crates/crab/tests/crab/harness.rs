//! A scratch directory that is the home, the working directory and a service all at once.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::guests;

pub const MIB: u64 = 1 << 20;
pub const BENCH: [&str; 5] = ["bench", ".", "run", "--cases", "cases.jsonl"];

pub struct Sandbox(TempDir);

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `examples/probe`, prebuilt, with `extra` at the end of its `crab.toml`.
    pub fn probe(extra: &str) -> Self {
        static COMPONENT: LazyLock<Vec<u8>> =
            LazyLock::new(|| std::fs::read(guests::build("probe", Sandbox::new().path())).unwrap());
        let sandbox = Self::new();
        let read = |file| std::fs::read_to_string(guests::example("probe").join(file)).unwrap();
        sandbox.write("probe.wasm", &*COMPONENT);
        sandbox.write("crab.toml", format!("name = 'probe'\ncomponent = 'probe.wasm'\n{}\n{extra}", read("crab.toml")));
        sandbox.write("migrations/001_items.sql", read("migrations/001_items.sql"));
        sandbox
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path().join(file)).unwrap()
    }

    /// Writes `rows.sql`, which fills `items` with the ids 1 to `rows`, labelled `item ID`.
    pub fn seed(&self, rows: u64) {
        let numbers = format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})");
        self.write("rows.sql", format!("{numbers} INSERT INTO items SELECT i, 'item ' || i FROM n;"));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = guests::crab(self.path());
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// Cases without a name are numbered.
    pub fn write_cases(&self, cases: &[Value]) {
        let line = |(case, number): (&Value, u32)| {
            let mut case = case.clone();
            case.as_object_mut().unwrap().entry("name").or_insert(json!(format!("case {number}")));
            format!("{case}\n")
        };
        self.write("cases.jsonl", cases.iter().zip(1..).map(line).collect::<String>());
    }

    /// Two runs of each case, unless `flags` say otherwise.
    pub fn bench(&self, cases: &[Value], flags: &[&str]) -> Run {
        self.write_cases(cases);
        let runs: &[&str] = if flags.contains(&"--runs") { &[] } else { &["--runs", "2"] };
        self.run(&[&BENCH[..], runs, flags].concat())
    }

    /// What each of the probe's steps gave.
    pub fn call(&self, steps: Value) -> Value {
        self.run(&["call", ".", "run", &json!({ "steps": steps }).to_string()]).json(0)
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self, code: i32) -> Value {
        serde_json::from_str(&self.exits(code).stdout).unwrap()
    }

    #[track_caller]
    pub fn refuses(self, cause: &str) {
        let run = self.exits(1);
        assert!(run.stderr.contains(cause), "`{cause}` is not in: {}", run.stderr);
        assert_eq!(run.stdout, "");
    }
}

/// A case for the probe.
pub fn steps(steps: Value) -> Value {
    json!({ "args": { "steps": steps } })
}

pub fn with(mut case: Value, key: &str, value: Value) -> Value {
    case[key] = value;
    case
}

/// The step that has the probe's other tool take `steps`.
pub fn child(steps: Value) -> Value {
    json!({ "call": { "tool": "child", "args": { "steps": steps } } })
}

pub fn sample(report: &Value, case: usize) -> &Value {
    &report["cases"][case]["samples"][0]
}

/// One figure of each of a case's samples, such as `/own/read`.
pub fn each(report: &Value, case: usize, pointer: &str) -> Value {
    let samples = report["cases"][case]["samples"].as_array().unwrap();
    samples.iter().map(|sample| sample.pointer(pointer).unwrap().clone()).collect()
}

/// The microseconds of a sample that were not CPU.
pub fn waited(sample: &Value) -> u64 {
    number(&sample["elapsed_us"]) - number(&sample["chain"]["cpu"])
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[track_caller]
pub fn assert_says(value: &Value, part: &str) {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

/// The case's calls were cut short for `cause`, and the report draws no conclusion from them.
#[track_caller]
pub fn assert_stopped(report: &Value, case: usize, cause: &str) {
    let sample = sample(report, case);
    assert_says(&sample["error"], cause);
    assert_eq!([&sample["complete"], &sample["matched"], &report["complete"], &report["passed"]], [false; 4]);
    assert_eq!(report["recommended"], Value::Null);
}
