//! Any service with a CLI: the user names the command that reaches a box, and perhaps those that make and remove it.

use std::ffi::OsString;
use std::path::Path;

use crabbox_config::{Key, is_made_of, keys};
use crabbox_wire::{Failure, FailureKind, Result};

use crate::lease::NEW_BOX_TTL;
use crate::tool::{self, Call};
use crate::{Address, Context, Ending, Lease, Machine, Pipe, Provider, Store, names, settings};

/// Stands for the last line that `exec.create` prints.
const ID: &str = "{{id}}";
const FOLDER: &str = "folder";

static COMMANDS: [&Key<Vec<String>>; 3] = [&keys::EXEC_CONNECT, &keys::EXEC_CREATE, &keys::EXEC_DESTROY];

pub struct Exec;

impl Provider for Exec {
    fn name(&self) -> &'static str {
        "exec"
    }

    fn check(&self, _: Context) -> Result<String> {
        Ok("the programs of exec.connect, exec.create and exec.destroy are installed".into())
    }

    fn ending(&self, context: Context) -> Ending {
        if context.config.get(&keys::EXEC_CREATE).is_empty() { Ending::Stays } else { Ending::Lingers }
    }

    /// The commands go into the record, so that a command in any folder can reach and remove the box.
    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let mut commands = COMMANDS.map(|key| context.config.get(key));
        check_commands(&commands)?;
        for program in commands.iter_mut().filter_map(|words| words.first_mut()) {
            let found = tool::find(context, program)?;
            if program.contains('/') {
                *program = found.to_string_lossy().into_owned();
            }
        }
        let (slug, ending) = (names::slug(id, slug)?, self.ending(context));
        let name = names::machine(id, &slug);
        let host = match ending {
            Ending::Stays => commands[0][0].rsplit('/').next().unwrap_or_default().replace(' ', "-"),
            _ => name.clone(),
        };
        let written =
            COMMANDS.iter().zip(commands).map(|(key, words)| (key.spec.name, serde_json::json!(words).to_string()));
        let details = written.chain([(FOLDER, context.root.to_string_lossy().into_owned())]);
        let machine =
            Machine { name, details: details.map(|(name, text)| (name.into(), text)).collect(), ..Machine::default() };
        let work_root = settings::work_root_at_home(context.config, &keys::EXEC_WORK_ROOT);
        let lease =
            Lease::new(context, self.name(), id.into(), slug, work_root, Address { host, ..Address::default() });
        let ttl_seconds = lease.ttl_seconds.or((ending != Ending::Stays).then_some(NEW_BOX_TTL.as_secs()));
        Ok(Lease { machine, ending, ttl_seconds, ..lease })
    }

    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        if lease.ending == Ending::Stays || !lease.machine.id.is_empty() {
            return Ok(());
        }
        let printed = run(context, lease, &keys::EXEC_CREATE)?;
        let id = printed.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        // It may reach a shell, through a prefix that joins its arguments.
        let is_plain =
            id.starts_with(|first: char| first.is_ascii_alphanumeric()) && is_made_of(id, "-_.:/@") && id.len() <= 255;
        lease.machine.id = match COMMANDS.iter().any(|key| uses_id(&recorded(lease, key))) {
            false => lease.machine.name.clone(),
            true if is_plain => id.into(),
            true => {
                return Err(FailureKind::Other
                    .because(format!("exec.create ended its output with {id:?}, which cannot be the box's {ID}"))
                    .hint("print the id last, in letters, digits and -_.:/@, or name the box yourself with {{name}}"));
            }
        };
        Ok(())
    }

    fn pipe(&self, _: Context, lease: &Lease) -> Result<Pipe> {
        // Tools such as `vagrant` find their box by the current folder.
        let enter = ["/bin/sh", "-c", r#"cd "$0" 2>/dev/null; exec "$@""#, lease.detail(FOLDER)].map(OsString::from);
        Ok(Pipe::to(lease, vec![[enter.into(), connect(lease, &["sh"])].concat()], false))
    }

    fn shell_command(&self, _: Context, lease: &Lease) -> Result<Vec<OsString>> {
        Ok(connect(lease, &["sh", "-i"]))
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        let is_made = !lease.machine.id.is_empty();
        let outcome = match lease.ending {
            Ending::Stays => return Ok(()),
            _ if !is_made && uses_id(&recorded(lease, &keys::EXEC_DESTROY)) => {
                Err(FailureKind::Other.because(format!("exec.destroy needs an {ID}")))
            }
            _ => run(context, lease, &keys::EXEC_DESTROY).map(drop),
        };
        match outcome {
            // Most often there is nothing to destroy, and trying again would never help.
            Err(failure) if !is_made => {
                (context.announce)(&format!("exec.create did not finish, so check that it left no box ({failure})"));
                Ok(())
            }
            outcome => outcome.map_err(|failure| {
                let record = Store::new(&context.places.state).path(&lease.id);
                failure.hint(format!("if the box is gone already, remove {}", record.display()))
            }),
        }
    }
}

/// Bare words mean the same whether the prefix keeps its arguments or joins them for a shell.
fn connect(lease: &Lease, words: &[&str]) -> Vec<OsString> {
    filled(lease, &keys::EXEC_CONNECT).into_iter().map(OsString::from).chain(words.iter().map(OsString::from)).collect()
}

fn check_commands([connect, create, destroy]: &[Vec<String>; 3]) -> Result<()> {
    let (problem, hint) = if connect.is_empty() {
        (
            "provider exec needs exec.connect",
            "set it to the words that run a command on the box, such as [limactl, shell, vm]",
        )
    } else if create.is_empty() != destroy.is_empty() {
        ("exec.create and exec.destroy go together", "set both to lease a box, or neither to use one that exists")
    } else if uses_id(create) || (create.is_empty() && uses_id(connect)) {
        ("{{id}} is known only after exec.create has run", "use {{name}}, {{lease}} or {{slug}}")
    } else {
        return Ok(());
    };
    Err(FailureKind::Usage.because(problem).hint(hint))
}

fn uses_id(words: &[String]) -> bool {
    words.iter().any(|word| word.contains(ID))
}

fn recorded(lease: &Lease, key: &Key<Vec<String>>) -> Vec<String> {
    serde_json::from_str(lease.detail(key.spec.name)).unwrap_or_default()
}

/// Other words in braces stay, since they may be the program's own templates.
fn filled(lease: &Lease, key: &Key<Vec<String>>) -> Vec<String> {
    let values = [
        ("{{lease}}", &lease.id),
        ("{{slug}}", &lease.slug),
        ("{{name}}", &lease.machine.name),
        (ID, &lease.machine.id),
    ];
    let fill = |word: String| values.iter().fold(word, |word, (name, value)| word.replace(name, value));
    recorded(lease, key).into_iter().map(fill).collect()
}

fn run(context: Context, lease: &Lease, key: &Key<Vec<String>>) -> Result<String> {
    let (name, words) = (key.spec.name, filled(lease, key));
    let fail = |why: String| -> Failure { FailureKind::Other.because(format!("{name} failed: {why}")) };
    if words.is_empty() {
        return Err(fail("the lease's record does not hold it".into()));
    }
    let seconds = |duration: Option<u64>| duration.map(|seconds| seconds.to_string()).unwrap_or_default();
    let (ttl, idle) = (seconds(lease.ttl_seconds), seconds(Some(lease.idle_timeout_seconds)));
    let variables = [
        ("CRABBOX_LEASE_ID", &*lease.id),
        ("CRABBOX_SLUG", &lease.slug),
        ("CRABBOX_TTL_SECONDS", &ttl),
        ("CRABBOX_IDLE_TIMEOUT_SECONDS", &idle),
        ("CRABBOX_WATCHDOG", &crate::watchdog::script(lease)),
    ];
    let folder = Some(Path::new(lease.detail(FOLDER))).filter(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
    let long = Some(context.config.get(&keys::READY_TIMEOUT).max(tool::PATIENCE));
    Call { folder, variables: &variables, long, ..Call::of(words) }.stdout(context, fail)
}
