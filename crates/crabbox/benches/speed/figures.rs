//! The latest figures of every scenario, kept in a file so that scenarios can be measured at different times.

use std::path::Path;
use std::sync::Mutex;
use std::{fs, mem};

use serde::{Deserialize, Serialize};

use crate::trees::Tree;

/// Those of the scenario that is running.
static NOTED: Mutex<Vec<Figure>> = Mutex::new(Vec::new());

/// Two medians that were taken in turn.
#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub case: String,
    pub input: Tree,
    pub ms: f64,
    pub peer: String,
    pub peer_ms: f64,
    /// The largest ratio that will do.
    pub goal: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    scenario: String,
    #[serde(flatten)]
    figure: Figure,
}

pub fn note(figure: Figure) {
    NOTED.lock().expect("noting does not panic").push(figure);
}

/// Replaces a scenario's figures in the file with those noted since the last call, and returns all that it holds.
/// They go in the order of `scenarios`, and those of any other are dropped.
pub fn update(file: &Path, scenario: &str, scenarios: &[String]) -> Vec<Figure> {
    let text = if file.exists() { fs::read_to_string(file).expect("read the figures") } else { String::new() };
    let read = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let mut lines: Vec<Line> = text.lines().map(read).collect();
    lines.retain(|line| line.scenario != scenario && scenarios.contains(&line.scenario));
    let noted = mem::take(&mut *NOTED.lock().expect("noting does not panic"));
    lines.extend(noted.into_iter().map(|figure| Line { scenario: scenario.into(), figure }));
    lines.sort_by_key(|line| scenarios.iter().position(|name| *name == line.scenario));

    let text = lines.iter().map(|line| serde_json::to_string(line).expect("a figure serializes") + "\n");
    fs::write(file, text.collect::<String>()).expect("write the figures");
    lines.into_iter().map(|line| line.figure).collect()
}
