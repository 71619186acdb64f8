//! A service that does exactly what its arguments say, so that what the host measures has a known answer.

#![cfg(target_arch = "wasm32")]

mod wasi;

use std::arch::wasm32::{memory_grow, memory_size, unreachable};
use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use crab_sdk::db::{self, Value};
use crab_sdk::{Json, Limits, Result, http, json, tool};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// Rounds of arithmetic.
    Compute(u64),
    Spin,
    /// Asks for linear memory of this many pages, and carries on if it is refused.
    GrowTo(usize),
    Hog,
    Sleep(u64),
    Sql(String),
    Fetch {
        url: String,
        #[serde(default)]
        headers: Vec<(String, String)>,
    },
    Call {
        tool: String,
        args: Json,
    },
    Limit {
        cpu: Option<u64>,
        read: Option<u64>,
        written: Option<u64>,
        memory: Option<u64>,
    },
    /// Requests these paths of example.com through WASI, all at once.
    FetchTogether(Vec<String>),
    /// What WASI shows of the host.
    LookAround,
    Caller,
    Now,
    Random,
    Log(String),
    /// Swallows the error of the step inside.
    Try(Box<Step>),
    Fail(String),
    Panic(String),
    Trap,
}

/// Takes the steps in order, and returns what each gave.
#[tool]
fn run(steps: Vec<Step>) -> Result<Vec<Json>> {
    steps.into_iter().map(take).collect()
}

/// `run` under another name, so that it can have another budget.
#[tool]
fn child(steps: Vec<Step>) -> Result<Vec<Json>> {
    run(steps)
}

#[tool]
fn nothing() {}

fn take(step: Step) -> Result<Json> {
    Ok(match step {
        Step::Compute(rounds) => json!((0..rounds).fold(1u64, |x, n| (x ^ (x >> 31) ^ n).wrapping_mul(0x9e37_79b9))),
        Step::Spin => loop {
            black_box(());
        },
        Step::GrowTo(pages) => json!(memory_grow(0, pages - memory_size(0)) != usize::MAX),
        Step::Hog => loop {
            black_box(Vec::<u8>::with_capacity(8 << 20).leak());
        },
        Step::Sleep(milliseconds) => json!(crab_sdk::sleep(Duration::from_millis(milliseconds))),
        Step::Sql(sql) => db::query(&sql, &[])?.iter().map(column_named_value).collect(),
        Step::Fetch { url, headers } => {
            let response = http::Request { headers, ..http::Request::new("GET", url) }.send()?;
            json!([response.status, String::from_utf8_lossy(&response.body)])
        }
        Step::Call { tool, args } => crab_sdk::call(&tool, args)?,
        Step::Limit { cpu, read, written, memory } => json!(crab_sdk::limit(Limits { cpu, read, written, memory })),
        Step::FetchTogether(paths) => json!(wasi::fetch_together(&paths)?),
        Step::LookAround => wasi::look_around(),
        Step::Caller => json!([crab_sdk::caller().identity, crab_sdk::caller().tool]),
        Step::Now => json!(crab_sdk::now().duration_since(UNIX_EPOCH)?.as_millis()),
        Step::Random => json!(crab_sdk::random(8)),
        Step::Log(message) => json!(crab_sdk::log(message)),
        Step::Try(step) => take(*step).unwrap_or_else(|error| json!(error.to_string())),
        Step::Fail(message) => return Err(message.into()),
        Step::Panic(message) => panic!("{message}"),
        Step::Trap => unreachable(),
    })
}

fn column_named_value(row: &db::Row) -> Json {
    match row.get("value") {
        Ok(Value::Integer(number)) => json!(number),
        Ok(Value::Text(text)) => json!(text),
        _ => Json::Null,
    }
}
