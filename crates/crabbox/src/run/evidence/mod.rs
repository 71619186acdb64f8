//! What is kept of a run: [`Wanted`] says what, and a [`Witness`] follows the run and gathers it.

mod artifacts;
mod proof;
mod receipt;
mod reports;
mod wanted;
mod witness;

use crabbox_client::{Interrupts, Loan};
use crabbox_tree::TreeId;
use crabbox_wire::{FailureKind, Result, RunId};

pub use self::receipt::Receipt;
pub use self::wanted::Wanted;
pub use self::witness::{Witness, settle_detached};
use super::plan::Plan;
use super::status::Status;
use super::{Timing, digest};
use crate::output::warn;

/// The steps that follow a command, while the run still holds its workspace.
pub struct Harvest<'a> {
    pub id: RunId,
    pub plan: &'a Plan,
    /// What the command started on, if there was a sync.
    pub tree: Option<TreeId>,
    pub loan: &'a mut Loan,
    pub interrupts: &'a Interrupts,
    pub witness: &'a mut Witness,
    pub status: &'a Status,
    pub timing: &'a mut Timing,
}

impl Harvest<'_> {
    /// Returns the run's exit code: the command's, unless it succeeded and one of these steps does not.
    pub fn gather(mut self, code: u8) -> u8 {
        let reports = self.read_reports(code);
        if code == 0 {
            self.timing.verdict = reports.and_then(|()| self.after_success()).err();
        }
        if let Some(signal) = self.interrupts.first() {
            self.timing.verdict = None;
            return 128 + signal as u8;
        }
        let code = self.timing.verdict.as_ref().map_or(code, |failure| failure.kind as u8);
        if code != 0 && self.plan.wanted.bundles_failure {
            self.bundle_failure(code).unwrap_or_else(|failure| warn(format_args!("no failure bundle: {failure}")));
        }
        code
    }

    fn read_reports(&mut self, code: u8) -> Result<()> {
        let wanted = &self.plan.wanted;
        let (results, mut problems) = reports::read(self.loan, wanted, self.id, self.witness.recorder.secrets());
        self.interrupts.check()?;
        let bad = results.as_ref().map_or(0, crabbox_records::Results::bad);
        if let Some(results) = &results {
            self.status.note(digest::totals(results));
        }
        self.witness.recorder.run.results = results;
        let is_decisive = wanted.fails_on_tests && code == 0;
        let unknown = (is_decisive && bad == 0).then(|| problems.pop()).flatten();
        problems.iter().for_each(warn);
        if is_decisive && bad > 0 {
            self.timing.note(serde_json::json!({ "blockedStage": "test" }));
            let tests = if bad == 1 { "test" } else { "tests" };
            return Err(FailureKind::Other.because(format!("the command succeeded, but {bad} {tests} failed")));
        }
        unknown.map_or(Ok(()), |problem| {
            let failure = FailureKind::Remote.because(format!("cannot tell whether the tests passed: {problem}"));
            Err(failure.hint("check where the test runner writes its report"))
        })
    }

    fn after_success(&mut self) -> Result<()> {
        let found = self.find_artifacts()?;
        self.require(&found)?;
        self.check_schemas()?;
        self.pack(&found)?;
        self.download()?;
        self.write_proof()?;
        self.write_receipt()
    }
}
