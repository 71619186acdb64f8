use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use crab_host::Seed;
use crab_host::http::Responder;
use serde_json::value::RawValue;

use super::Verdict;
use crate::databases::Databases;
use crate::manifest::Manifest;
use crate::service::Service;
use crate::{cases, network, output};

const EXAMPLES: &str = r#"Examples:
  crab call hello hello '{"name":"crab"}'
  crab call notes by_author '{"author":"author-7"}' --seed notes/seed.sql"#;

/// Call a tool once, on a fresh database, and print its result
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Call {
    /// The service's directory
    directory: PathBuf,
    /// The tool to call
    tool: String,
    /// Its arguments, as a JSON object
    #[arg(default_value = "{}")]
    args: String,
    /// Apply an SQL file after the migrations; may be repeated
    #[arg(long, value_name = "FILE")]
    seed: Vec<PathBuf>,
    /// Let the tool send real requests
    #[arg(long)]
    live_http: bool,
    /// Print the result together with the error, the log and what the call used
    #[arg(long)]
    json: bool,
}

impl Call {
    pub fn run(self) -> Result<Verdict> {
        let args: &RawValue = serde_json::from_str(&self.args).context("the arguments are not JSON")?;
        cases::require_object(args)?;
        let manifest = Manifest::load(&self.directory)?;
        let is_internal = manifest.tools.get(&self.tool).is_some_and(|tool| tool.internal);
        ensure!(!is_internal, "`{}` is internal: only other tools call it, and `crab bench` measures it", self.tool);
        let seed = Seed::fresh();
        let database = Databases::migrate(&manifest, seed)?.fresh(&self.seed)?;
        let service = Service::build(manifest)?;
        service.require_tool(&self.tool)?;

        let outcome = service.host.call(crab_host::Call {
            service: Arc::new(service.manifest.for_host()),
            database,
            responder: if self.live_http { network::live() } else { Responder::replaying(&[]) },
            seed,
            ..crab_host::Call::new(&self.tool, args.get())
        });
        let error = outcome.error();
        if self.json {
            // A component in another language may return text that is not JSON.
            let parse = |text: &String| serde_json::from_str(text).unwrap_or_else(|_| serde_json::json!(text));
            output::json(&serde_json::json!({
                "result": outcome.result.as_ref().ok().map(parse),
                "error": error,
                "log": outcome.log,
                "own": outcome.own,
                "chain": outcome.chain,
                "elapsed_us": outcome.elapsed.as_micros(),
            }))?;
        } else {
            outcome.log.lines().for_each(output::aside);
            outcome.result.iter().try_for_each(|result| output::data(result))?;
            error.iter().for_each(|error| output::error(error));
        }
        Ok(if error.is_some() { Verdict::Failed } else { Verdict::Passed })
    }
}
