//! `cargo bench -p crab`: the host beside bare Wasmtime, and the command beside cargo. It exits 1 on a missed target.

#[path = "../tests/crab/guests.rs"]
mod guests;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use crab_host::{Call, Host, Metering};
use serde_json::{Value, json};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};
use wasmtime::{Engine, Store};

fn main() -> ExitCode {
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path();
    let page = std::fs::read_to_string(guests::example("markdown/guide.html")).unwrap();
    let many_steps = |count| vec![json!({ "compute": 1 }); count];
    other_commands(scratch);
    let met = [
        trivial_call(scratch),
        reported_cpu(scratch, "probe", "run", "arithmetic", |size| json!({ "steps": [{ "compute": size * 1000 }] })),
        reported_cpu(scratch, "probe", "run", "JSON", |size| json!({ "steps": many_steps(size * 100) })),
        reported_cpu(scratch, "markdown", "convert", "HTML", |size| json!({ "html": dense(&page, size * 2) })),
        second_run(scratch),
        many_cases(scratch),
    ];
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// A page, and then many small elements: the most parsing that fits under the example's size limit.
fn dense(page: &str, elements: usize) -> String {
    format!("{page}{}", "<p><b>x</b>".repeat(elements))
}

/// Wasmtime's defaults: synchronous, with no limits and nothing counted.
struct Bare {
    pre: InstancePre<()>,
    function: ComponentExportIndex,
}

impl Bare {
    fn call(&self, args: &str) -> String {
        let mut store = Store::new(self.pre.engine(), ());
        let instance = self.pre.instantiate(&mut store).unwrap();
        let function = instance.get_typed_func::<(&str,), (Result<String, String>,)>(&mut store, self.function);
        function.unwrap().call(&mut store, (args,)).unwrap().0.unwrap()
    }
}

fn load(scratch: &Path, example: &str, tool: &str) -> (Bare, Host) {
    let bytes = std::fs::read(guests::build(example, scratch)).unwrap();
    let component = Component::from_binary(&Engine::default(), &bytes).unwrap();
    let mut linker = Linker::new(component.engine());
    linker.define_unknown_imports_as_traps(&component).unwrap();
    let interface = component.get_export_index(None, format!("tool-{tool}").as_str());
    let function = component.get_export_index(interface.as_ref(), "call").unwrap();
    (
        Bare { pre: linker.instantiate_pre(&component).unwrap(), function },
        Host::load(&bytes, Metering::Cpu, None).unwrap(),
    )
}

fn trivial_call(scratch: &Path) -> bool {
    let (bare, host) = load(scratch, "probe", "nothing");
    let ours = || wall(|| assert_eq!(host.call(Call::new("nothing", "{}")).result.unwrap(), "null"));
    let (bare, ours) = in_turn(20_000, || wall(|| assert_eq!(bare.call("{}"), "null")), ours);
    let ratio = ours.median / bare.median;
    verdict(ratio <= 1.5, format!("trivial call, µs: bare {bare}, ours {ours}: {ratio:.2} × (at most 1.5)"))
}

/// `args` makes the work for a size, which is scaled until it takes bare Wasmtime 20 ms.
fn reported_cpu(scratch: &Path, example: &str, tool: &str, work: &str, args: impl Fn(usize) -> Value) -> bool {
    let (bare, host) = load(scratch, example, tool);
    let bare_cpu = |args: &str| {
        let cpu = || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap();
        let start = cpu();
        bare.call(args);
        (cpu() - start).as_secs_f64() * 1e6
    };
    let size = (0..4).fold(1000, |size, _| (size as f64 * 20_000.0 / bare_cpu(&args(size).to_string())) as usize);
    let args = args(size).to_string();
    let expected = bare.call(&args);
    let reported = || {
        let outcome = host.call(Call::new(tool, &args));
        assert_eq!(outcome.result.unwrap(), expected);
        outcome.own.cpu as f64
    };
    let (bare, ours) = in_turn(100, || bare_cpu(&args), reported);
    let error = (ours.median / bare.median - 1.0) * 100.0;
    verdict(error.abs() <= 5.0, format!("CPU of {work}, µs: bare {bare}, reported {ours}: {error:+.1}% (within 5)"))
}

fn second_run(scratch: &Path) -> bool {
    let directory = guests::example("markdown");
    let mut cargo = guests::command("cargo", scratch);
    cargo
        .args(["build", "--quiet", "--lib", "--release", "--target", "wasm32-unknown-unknown"])
        .current_dir(&directory);
    let mut crab = guests::crab(scratch);
    crab.args(["bench", ".", "read", "--cases", "cases.jsonl", "--offline"]).current_dir(&directory);
    let mut without_guest = || {
        let mut stdout = Vec::new();
        let micros = wall(|| stdout = crab.output().unwrap().stdout);
        let report: Value = serde_json::from_slice(&stdout).unwrap();
        assert_eq!(report["passed"], true);
        (micros - report["guest_cpu_us"].as_f64().unwrap()) / 1e3
    };
    without_guest();
    let (cargo, ours) = in_turn(20, || wall(|| assert!(cargo.status().unwrap().success())) / 1e3, without_guest);
    let extra = ours.median - cargo.median;
    verdict(
        extra <= 200.0,
        format!("bench again, ms: cargo {cargo}, ours less guest {ours}: {extra:+.0} (at most 200)"),
    )
}

/// These have no target. Each must print `text`, on either stream.
fn other_commands(scratch: &Path) {
    let time = |program: &str, words: &str, text: &str| {
        let mut command = if program == "crab" { guests::crab(scratch) } else { guests::command(program, scratch) };
        let _ = std::fs::remove_dir_all(scratch.join("fresh"));
        let start = Instant::now();
        let output = command.args(words.split(' ')).output().unwrap();
        let millis = start.elapsed().as_secs_f64() * 1e3;
        let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && printed.contains(text), "{program} {words}: {printed}");
        millis
    };
    time("crab", "new hello", "hello");
    let git = ("git", "--version");
    let cargo = ("cargo", "build --lib --release --target wasm32-unknown-unknown --manifest-path hello/Cargo.toml");
    let cases = [
        ("--version", "crab ", git),
        ("completions bash", "bench", git),
        ("man pages", "", git),
        ("context list", "", git),
        ("new fresh", "fresh", ("cargo", "new --lib --vcs none fresh")),
        ("build hello", "", cargo),
        (r#"call hello hello {"name":"crab"}"#, "crab", cargo),
        ("bench hello hello --cases hello/cases.jsonl --offline", "passed", cargo),
    ];
    for (words, text, (peer, peer_words)) in cases {
        time("crab", words, text);
        let (theirs, ours) = in_turn(11, || time(peer, peer_words, ""), || time("crab", words, text));
        let [name, peer_name] = [words, peer_words].map(|words| words.split(' ').next().unwrap());
        println!(
            "      crab {name}, ms: {peer} {peer_name} {theirs}, ours {ours}: {:.2} ×",
            ours.median / theirs.median
        );
    }
}

fn many_cases(scratch: &Path) -> bool {
    let migrations = guests::example("probe/migrations");
    let manifest = format!("component = 'probe.wasm'\n[database]\nmigrations = '{}'", migrations.display());
    std::fs::write(scratch.join("crab.toml"), manifest).unwrap();
    // The first may have to compile the component, which takes more memory than any cases.
    let [_, small, large] = [1, 1000, 10_000].map(|count| {
        let args = json!({ "steps": [{ "sql": "INSERT INTO items DEFAULT VALUES" }] });
        let cases = (0..count).map(|number| format!("{}\n", json!({ "name": number.to_string(), "args": args })));
        std::fs::write(scratch.join("cases.jsonl"), cases.collect::<String>()).unwrap();
        let mut crab = guests::crab(scratch);
        crab.args(["bench", ".", "run", "--cases", "cases.jsonl", "--offline"]).stdout(Stdio::null());
        let mut mebibytes = 0.0;
        let seconds = wall(|| mebibytes = peak_memory(&mut crab)) / 1e6;
        println!("      {count} cases × 10 runs: {seconds:.1} s, {mebibytes:.0} MiB");
        (seconds, mebibytes)
    });
    let (time, memory) = (large.0 / small.0, large.1 / small.1);
    // A fifth is left for noise.
    verdict(
        time.max(memory) <= 12.0,
        format!("10 × the cases: {time:.1} × the time, {memory:.1} × the memory (linear)"),
    )
}

/// In MiB. The kernel's own figure for a child would include this process's memory, so it is read from outside.
fn peak_memory(command: &mut Command) -> f64 {
    let mut child = command.spawn().unwrap();
    let mut kibibytes = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).expect("this needs Linux");
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        kibibytes = peak.unwrap_or(kibibytes);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success());
    kibibytes / 1024.0
}

/// In microseconds.
fn wall(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e6
}

/// Alternates the two, so that whatever else the machine does falls on both.
fn in_turn(rounds: usize, mut first: impl FnMut() -> f64, mut second: impl FnMut() -> f64) -> (Spread, Spread) {
    let (first, second) = (0..rounds).map(|_| (first(), second())).unzip();
    (Spread::of(first), Spread::of(second))
}

struct Spread {
    median: f64,
    quartiles: (f64, f64),
}

impl Spread {
    fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let quarter = |n: usize| samples[samples.len() * n / 4];
        Self { median: quarter(2), quartiles: (quarter(1), quarter(3)) }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1} ({:.1}-{:.1})", self.median, self.quartiles.0, self.quartiles.1)
    }
}

fn verdict(met: bool, line: String) -> bool {
    println!("{}  {line}", if met { "met " } else { "MISS" });
    met
}
