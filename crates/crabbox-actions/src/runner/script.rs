//! `run` steps, and their shells.

use crabbox_config::quote;
use crabbox_wire::Result;

use super::process::Launch;
use super::steps::Outputs;
use super::{Frame, Job};
use crate::workflow::{Node, Place, Step};

/// A function of the wrapper's.
pub const BASH_OR_SH: &str = "bash_or_sh";
/// The variable in which a step's script travels.
pub const SCRIPT: &str = "CRABBOX_STEP_SCRIPT";

/// A shell's program and arguments, with `{0}` where the script goes.
pub fn shell_words(shell: &str, place: &Place) -> Result<Vec<String>> {
    let template = match shell.trim().to_lowercase().as_str() {
        "bash" => "bash --noprofile --norc -eo pipefail {0}",
        "sh" => "sh -e {0}",
        "python" => "python {0}",
        "pwsh" => r#"pwsh -command "$ErrorActionPreference = 'stop'; . '{0}'; exit $LASTEXITCODE""#,
        "cmd" | "powershell" => return Err(place.fail(format!("the shell {shell} needs Windows"))),
        _ => shell,
    };
    let unusable =
        || place.fail(format!("the shell {shell:?} must be bash, sh, python, pwsh, or a command with {{0}}"));
    shlex::split(template).filter(|_| template.contains("{0}")).ok_or_else(unusable)
}

impl Job<'_> {
    pub(super) fn run_step(&mut self, step: &Step, script: &Node, frame: &Frame, outputs: &mut Outputs) -> Result<()> {
        // The defaults do not reach into a composite action.
        let plan = self.plan;
        let setting = |key| step.node.get(key).or(plan.default(key).filter(|_| frame.inputs.is_none()));
        let folder = setting("working-directory").map(|node| self.text(frame, node)).transpose()?;
        let shell = match setting("shell") {
            Some(node) => {
                let words = shell_words(&self.text(frame, node)?, &node.place)?;
                Vec::from_iter(words.iter().map(|word| quote(word))).join(" ")
            }
            None => format!("{BASH_OR_SH} -e '{{0}}'"),
        };
        let script = self.text(frame, script)?;
        self.launch(Launch { folder, ..self.script(&shell, script) }, frame, outputs)
    }

    /// `shell` is source with `{0}` inside single quotes. A script that holds a secret is read from a pipe.
    pub(super) fn script(&self, shell: &str, script: String) -> Launch {
        let extension = if shell.starts_with("'pwsh'") { ".ps1" } else { "" };
        let file = format!("{}/step-{}{extension}", self.site.scratch, self.processes);
        let run = |file: &str| format!("unset {SCRIPT}; {}", shell.replace("{0}", &format!("'{}'", quote(file))));
        let command = match self.log.hides(&script) {
            true => format!("printf '%s\\n' \"${SCRIPT}\" | {{ {} 4<&0 </dev/null; }}", run("/dev/fd/4")),
            false => format!("printf '%s\\n' \"${SCRIPT}\" >{} && {}", quote(&file), run(&file)),
        };
        Launch { command, folder: None, variables: vec![(SCRIPT.into(), script)] }
    }
}
