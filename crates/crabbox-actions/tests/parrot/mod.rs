//! Hydration on a machine that runs nothing. The fuzzers use it too.

use crabbox_actions::{Choice, Ended, Facts, Library, Machine, Process, Remote, Site, Workflow};
use crabbox_wire::{Result, Stream};

/// It answers every process with the same bytes.
struct Parrot(String);

impl Machine for Parrot {
    fn run(&mut self, _: &Process, output: &mut dyn FnMut(Stream, &[u8])) -> Result<Ended> {
        self.0.as_bytes().chunks(3).for_each(|chunk| output(Stream::Stdout, chunk));
        output(Stream::Stderr, self.0.as_bytes());
        Ok(Ended::Exited(0))
    }

    fn hash_files(&mut self, _: &[String]) -> Result<String> {
        Ok("hash".into())
    }

    fn place(&mut self, _: &Remote) -> Result<String> {
        Ok("/action".into())
    }

    fn node(&mut self, _: u32) -> Result<String> {
        Ok("node".into())
    }
}

struct Actions;

impl Library for Actions {
    fn read(&mut self, from: Option<&Remote>, _: &str) -> Result<Option<String>> {
        let runs = if from.is_some() { "node20, pre: a, main: b, post: c" } else { "composite, steps: [{run: a}]" };
        Ok(Some(format!("runs: {{using: {runs}}}")))
    }
}

/// What the steps said.
pub fn hydrate(text: &str, output: &str) -> Result<Vec<String>> {
    let workflow = Workflow::parse("ci.yml", text)?;
    workflow.propose();
    let plan = workflow.plan(&Choice::default())?;
    plan.describe(&mut Actions)?;
    let [workspace, scratch, tool_cache, saved, arch] = ["/w", "/s", "/t", "/c", "X64"].map(String::from);
    let (site, mut said) = (Site { workspace, scratch, tool_cache, saved, arch }, Vec::new());
    let foresight = plan.foresee(&Facts::default(), &mut Actions)?;
    crabbox_actions::run(&foresight, &site, &mut Parrot(output.into()), &mut Actions, &mut |line| {
        said.push(line.into())
    })?;
    Ok(said)
}

pub fn evaluate(expression: &str) -> Result<String> {
    let name = serde_json::Value::from(format!("<${{{{ {expression} }}}}>"));
    let said = hydrate(&format!("jobs: {{hydrate: {{steps: [{{run: a, name: {name}}}]}}}}"), "")?;
    Ok(said[0].trim_start_matches("step 1/1: ").into())
}
