//! From what was typed, and the presets and profile that it names, to the command that the box starts.

mod caches;
mod env_file;
mod helpers;
mod probe;
mod secrets;
mod shell;
mod template;
mod variables;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crabbox_config::entries::{Map, preset};
use crabbox_config::{Config, keys};
use crabbox_records::Secrets;
use crabbox_tree::{RelPath, Shown};
use crabbox_wire::{Command, FailureKind, Program, Result, SetupUse, Stdin, Variables};

pub use self::caches::enabled_caches;
use self::helpers::Helpers;
pub use self::probe::requirements;
use self::secrets::Hidden;
pub use self::secrets::is_secret_name;
use self::shell::Place;
pub use self::template::{Values, fill_only};
pub use self::variables::{add_identity, allowed, describe_variable, is_allowed, local_base};
use crate::app::App;
use crate::args::RunArgs;
use crate::output::quoted;

#[derive(Clone)]
pub struct Invocation {
    pub command: Command,
    /// A name for the command that gives none of its arguments away.
    pub name: String,
    /// What was asked for, less its secrets: words, or one piece of shell source.
    pub words: Vec<String>,
    pub is_shell: bool,
    pub secrets: Secrets,
    pub values: Values,
}

impl Invocation {
    pub fn new(app: &App, config: &Config, preset: Option<&Config>, args: &RunArgs) -> Result<Self> {
        let flags = &args.invocation;
        let scenario = flags.scenario.clone().map(|value| ("scenario".into(), value));
        let values = Values(flags.preset_var.iter().cloned().chain(scenario).collect());
        let mut hidden = Hidden::default();
        let (mut variables, from_files) = variables::gather(app, config, preset, &values, args, &mut hidden)?;

        let source = preset.and_then(|preset| preset.get(&preset::COMMAND));
        let mut helpers = Helpers::new(if source.is_some() { RelPath::root() } else { folder(app)? });
        let is_shell = args.shell || preset.is_some_and(|preset| preset.get(&preset::SHELL));
        let mut program = match (helpers::read_script(flags)?, source) {
            (Some(_), Some(_)) => {
                let both = FailureKind::Usage.because("the preset has a command, and a script is given too");
                return Err(both.hint("leave one of them out"));
            }
            (Some(script), None) => Program::Words([helpers.script(script), args.words.clone()].concat()),
            (None, Some(source)) => expand(&source, is_shell, &values, &args.words)?,
            (None, None) => typed(&args.words, is_shell),
        };
        let words = hidden.in_program(&program);
        if let Program::Words(words) = &mut program {
            let assignments: Variables = words.iter().map_while(|word| variables::assignment(word)).collect();
            words.drain(..assignments.len());
            variables.extend(assignments);
        }
        let (name, is_shell) = match &program {
            Program::Shell(_) => ("a shell command".into(), true),
            Program::Words(words) => {
                let missing = FailureKind::Usage.because("there is no command to run");
                let first = words.first().ok_or(missing.hint("put it after `--`, as in `crabbox run -- make test`"))?;
                (Shown(first.as_bytes()).to_string(), false)
            }
        };

        let shows_tools = flags.preflight
            || flags.preflight_tools.is_some()
            || preset.is_some_and(|preset| preset.get(&preset::PREFLIGHT));
        let checks = [if shows_tools { probe::versions(config)? } else { Vec::new() }, requirements(config)].concat();
        if !checks.is_empty() {
            program = helpers.probe_before(&program, &checks);
        }
        flags.env_helper.iter().for_each(|name| helpers.env_helper(name, &from_files));

        // A terminal would merge the streams and turn their line ends into its own.
        let is_captured = args.evidence.capture_stdout.is_some() || args.evidence.capture_stderr.is_some();
        let stdin = if flags.script_stdin { Stdin::Empty } else { crabbox_client::stdin_kind(!is_captured) };
        if matches!(stdin, Stdin::Terminal { .. }) {
            variables.splice(..0, variables::matching(app, &["TERM", "COLORTERM", "NO_COLOR"]));
        }
        let grace = (!args.detach).then(|| config.get(&keys::RUN_LINK_GRACE));
        let command = Command {
            program,
            variables,
            folder: helpers.folder,
            stdin,
            files: helpers.files,
            grace,
            setup: SetupUse::IfAny,
            caches: enabled_caches(config),
        };
        let secrets = hidden.into_secrets();
        let words = words.iter().map(|word| secrets.mask(word)).collect();
        Ok(Self { command, name, words, is_shell, secrets, values })
    }

    pub fn fill(&mut self, values: &[(&str, String)]) {
        let program = match &mut self.command.program {
            Program::Words(words) => &mut words[..],
            Program::Shell(source) => std::slice::from_mut(source),
        };
        for word in program.iter_mut().chain(self.command.variables.iter_mut().map(|(_, value)| value)) {
            let chunks = word.as_bytes().utf8_chunks();
            let filled = chunks.flat_map(|it| [fill_only(values, it.valid()).as_bytes(), it.invalid()].concat());
            *word = OsString::from_vec(filled.collect());
        }
        self.words.iter_mut().for_each(|word| *word = fill_only(values, word));
    }

    /// As it would be typed into a shell.
    pub fn text(&self) -> String {
        if self.is_shell { self.words.concat() } else { quoted(&self.words) }
    }
}

/// An entry by name, from the first of `places` that has it.
pub fn entry<'a>(places: &[&'a Config], map: Map, name: &str) -> Result<&'a Config> {
    places.iter().find_map(|place| place.entry(map, name)).ok_or_else(|| {
        let known: std::collections::BTreeSet<_> = places
            .iter()
            .flat_map(|place| place.entries(map))
            .map(|(name, _)| name.escape_debug().to_string())
            .collect();
        let hint = match Vec::from_iter(known) {
            known if known.is_empty() => "add it to .crabbox.yaml; one in a profile needs `--profile NAME`".into(),
            known => format!("there is: {}", known.join(", ")),
        };
        FailureKind::Usage.because(format!("there is no {name:?} among the config's {}", map.name())).hint(hint)
    })
}

/// The words of a command in the config. None if only a shell can make sense of it.
pub fn words_of(command: &str) -> Option<Vec<String>> {
    const OPERATORS: [&str; 10] = ["&&", "||", ";", "|", ">", ">>", "<", "2>", "2>>", "2>&1"];
    let needs_shell = command.trim().contains('\n') || command.split_whitespace().any(|word| OPERATORS.contains(&word));
    shlex::split(command).filter(|_| !needs_shell)
}

fn typed(words: &[OsString], is_shell: bool) -> Program {
    match words {
        words if is_shell && !words.is_empty() => Program::Shell(words.join(OsStr::new(" "))),
        [only] if only.as_bytes().iter().any(|byte| byte.is_ascii_whitespace() || b"&|;<>*$`()".contains(byte)) => {
            Program::Shell(only.clone())
        }
        words => Program::Words(words.to_vec()),
    }
}

/// A preset's command. It is split before it is filled, so a value stays within its word.
fn expand(source: &str, is_shell: bool, values: &Values, more: &[OsString]) -> Result<Program> {
    Ok(match words_of(&template::tighten(source)).filter(|_| !is_shell) {
        Some(words) => {
            let filled = words.iter().map(|word| values.fill(word).map(OsString::from));
            Program::Words(filled.chain(more.iter().cloned().map(Ok)).collect::<Result<_>>()?)
        }
        None => {
            let filled = values.fill_shell(source.trim_end())?;
            let end = match shell::end_of(&filled) {
                Place::Comment => Some("a comment"),
                Place::HereDocument | Place::LiteralHereDocument => Some("a here-document"),
                _ => None,
            };
            if let Some(end) = end.filter(|_| !more.is_empty()) {
                let lost = FailureKind::Usage.because(format!("the preset ends in {end}, so no words can follow it"));
                return Err(lost.hint("end it with a command, or give it a {{name}} and use `--preset-var`"));
            }
            let filled = OsString::from(filled);
            Program::Shell(if more.is_empty() { filled } else { [filled, shell_words(more)].join(OsStr::new(" ")) })
        }
    })
}

/// Shell source for exactly these words.
fn shell_words(words: &[impl AsRef<OsStr>]) -> OsString {
    let joined = shlex::bytes::try_join(words.iter().map(|word| word.as_ref().as_bytes()));
    OsString::from_vec(joined.expect("arguments, variables and settings hold no NUL"))
}

/// The current folder, from the checkout's root.
pub fn folder(app: &App) -> Result<RelPath> {
    let below_root = app.around.here.strip_prefix(app.root()?).ok();
    let folder = below_root.and_then(|path| RelPath::new(path.as_os_str().as_bytes()));
    folder.filter(|folder| folder.names().all(|name| name != b".git")).ok_or_else(|| {
        FailureKind::Usage.because("this folder has no counterpart on the box").hint("change to one in the checkout")
    })
}
