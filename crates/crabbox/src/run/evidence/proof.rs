//! Words a proof, from its template or from what is known of the run.

use std::path::Path;

use crabbox_config::entries::proof;
use crabbox_config::{Config, Key};
use crabbox_evidence::Proof;
use crabbox_wire::Result;

use super::Harvest;
use crate::files;
use crate::run::digest;
use crate::run::invocation::Values;

const EXCERPT_LINES: usize = 40;
const EXCERPT_BYTES: usize = 8 << 10;
const FACTS: [&str; 7] = ["provider", "leaseId", "slug", "runId", "command", "logExcerpt", "actionsUrl"];

static PARAGRAPHS: [&Key<Option<String>>; 5] = [
    &proof::BEHAVIOR_ADDRESSED,
    &proof::REAL_ENVIRONMENT_TESTED,
    &proof::EXACT_STEPS,
    &proof::OBSERVED_RESULT,
    &proof::NOT_TESTED,
];

/// Fails if the template names something that will have no value.
pub fn check(template: &Config, values: &Values) -> Result<()> {
    let values = with_facts(values, [""; FACTS.len()]);
    PARAGRAPHS.iter().filter_map(|key| template.get(key)).try_for_each(|text| values.fill(&text).map(drop))
}

fn with_facts(values: &Values, facts: [&str; FACTS.len()]) -> Values {
    let facts = FACTS.into_iter().zip(facts).map(|(name, value)| (name.into(), value.into()));
    Values(values.0.clone().into_iter().chain(facts).collect())
}

impl Harvest<'_> {
    pub(super) fn write_proof(&mut self) -> Result<()> {
        let (plan, recorder) = (self.plan, &self.witness.recorder);
        let Some((path, invocation)) = plan.wanted.proof.as_ref().zip(plan.invocation.as_ref()) else { return Ok(()) };
        let (run, command) = (&recorder.run, invocation.text());
        let tail = crabbox_evidence::plain(&String::from_utf8_lossy(&recorder.log().tail(EXCERPT_LINES)));
        let excerpt = tail[tail.ceil_char_boundary(tail.len().saturating_sub(EXCERPT_BYTES))..].trim_end();
        let values =
            with_facts(&invocation.values, [&run.provider, &run.lease_id, &run.slug, &run.id, &command, excerpt, ""]);

        let (name, template) = plan.wanted.proof_template.as_ref().map(|(name, template)| (&**name, template)).unzip();
        let paragraph = |key: &Key<Option<String>>, usual: String| {
            template.and_then(|it: &Config| it.get(key)).map_or(Ok(usual), |text| values.fill(&text))
        };
        let tests = run.results.as_ref().map(|results| format!(" Its reports say {}.", digest::counts(results)));
        let purpose = if run.label.is_empty() { "The command below runs to its end." } else { &run.label };
        let place =
            format!("Provider `{}`, lease `{}` (`{}`), run `{}`.", run.provider, run.lease_id, run.slug, run.id);
        let artifacts = self.timing.artifacts.iter().filter_map(|artifact| artifact["path"].as_str().map(Path::new));
        let proof = Proof {
            behavior: paragraph(&proof::BEHAVIOR_ADDRESSED, purpose.into())?,
            environment: paragraph(&proof::REAL_ENVIRONMENT_TESTED, place)?,
            steps: paragraph(&proof::EXACT_STEPS, command.clone())?,
            evidence: if excerpt.is_empty() { "(no output)" } else { excerpt }.into(),
            result: paragraph(&proof::OBSERVED_RESULT, format!("The command exited 0.{}", tests.unwrap_or_default()))?,
            artifacts: artifacts
                .map(|path| format!("`{}`", path.strip_prefix(&plan.home).unwrap_or(path).display()))
                .collect(),
            not_tested: paragraph(&proof::NOT_TESTED, "Anything that this command does not run.".into())?,
        };
        let size = files::write(path, recorder.secrets().mask(&proof.to_string()).as_bytes())?;
        self.made("proof", path, size, name);
        Ok(())
    }
}
