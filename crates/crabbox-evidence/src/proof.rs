//! The Markdown that shows a reviewer what was run, where, and what came of it.

use std::fmt;

pub struct Proof {
    pub behavior: String,
    pub environment: String,
    pub steps: String,
    /// The end of the log.
    pub evidence: String,
    pub result: String,
    pub artifacts: Vec<String>,
    pub not_tested: String,
}

impl fmt::Display for Proof {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "## Real behavior proof\n")?;
        writeln!(out, "Behavior addressed: {}\n", self.behavior.trim())?;
        writeln!(out, "Real environment tested: {}\n", self.environment.trim())?;
        writeln!(out, "Exact steps or command run:\n\n{}\n", fenced("sh", &self.steps))?;
        writeln!(out, "Evidence:\n\n{}\n", fenced("text", &self.evidence))?;
        writeln!(out, "Observed result: {}\n", self.result.trim())?;
        if !self.artifacts.is_empty() {
            writeln!(out, "Additional evidence: {}\n", self.artifacts.join(", "))?;
        }
        writeln!(out, "What was not tested: {}", self.not_tested.trim())
    }
}

/// The fence is longer than any run of backticks inside it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_matches('\n'))
}
