//! From what was typed to the command that the box starts.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crabbox_config::keys;
use crabbox_providers::Lease;
use crabbox_tree::{RelPath, Shown};
use crabbox_wire::{Command, FailureKind, Program, Result, RunId, Stdin, Variables};

use crate::app::App;
use crate::args::RunArgs;

/// What a `local` command inherits without being allowed: what a login on a box would have set, and what locates
/// toolchains, certificates and a sandbox's proxy.
const LOCAL_BASE: &str = "PATH HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR TZ TMPDIR LANG LANGUAGE LC_* XDG_* \
    CARGO_HOME RUSTUP_* JAVA_HOME GOROOT GOPATH PYENV_ROOT NVM_DIR PNPM_HOME VOLTA_HOME DEVELOPER_DIR SDKROOT \
    LD_LIBRARY_PATH PKG_CONFIG_PATH SSL_CERT_* NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy \
    https_proxy all_proxy no_proxy";

/// None with `--sync-only`.
pub fn build(app: &App, args: &RunArgs) -> Result<Option<Command>> {
    let usage = |message| FailureKind::Usage.because(message);
    if args.sync_only {
        return if args.words.is_empty() {
            Ok(None)
        } else {
            Err(usage("--sync-only runs no command").hint("leave one of them out"))
        };
    }
    let allowed = [app.config.get(&keys::ENV_ALLOW), args.allow_env.clone()].concat();
    let mut variables = matching(app, allowed.iter().map(|pattern| pattern.trim()));
    let program = match &args.words[..] {
        words if args.shell && !words.is_empty() => Program::Shell(words.join(OsStr::new(" "))),
        [only] if only.as_bytes().iter().any(|byte| byte.is_ascii_whitespace() || b"&|;<>*$`()".contains(byte)) => {
            Program::Shell(only.clone())
        }
        words => {
            let assignments: Variables = words.iter().map_while(|word| assignment(word)).collect();
            let program = words[assignments.len()..].to_vec();
            if program.is_empty() {
                return Err(
                    usage("there is no command to run").hint("put it after `--`, as in `crabbox run -- make test`")
                );
            }
            variables.extend(assignments);
            Program::Words(program)
        }
    };
    let below_root =
        app.around.here.strip_prefix(app.root()?).ok().and_then(|path| RelPath::new(path.as_os_str().as_bytes()));
    let folder = below_root.filter(|folder| folder.names().all(|name| name != b".git"));
    let folder = folder
        .ok_or_else(|| usage("this folder has no counterpart on the box").hint("change to one in the checkout"))?;
    let stdin = crabbox_client::stdin_kind(true);
    if matches!(stdin, Stdin::Terminal { .. }) {
        variables.splice(..0, matching(app, ["TERM", "COLORTERM", "NO_COLOR"].into_iter()));
    }
    let grace = (!args.detach).then(|| app.config.get(&keys::RUN_LINK_GRACE));
    Ok(Some(Command { program, variables, folder, stdin, files: Vec::new(), grace }))
}

/// These come last, so that no forwarded variable can override them.
pub fn add_identity(command: &mut Command, lease: &Lease, run: RunId) {
    let identity = [
        ("CRABBOX_LEASE_ID", lease.id.clone()),
        ("CRABBOX_RUN_ID", run.to_string()),
        ("CRABBOX_SLUG", lease.slug.clone()),
    ];
    command.variables.extend(identity.map(|(name, value)| (name.into(), value.into())));
}

pub fn local_base(app: &App) -> Variables {
    matching(app, LOCAL_BASE.split(' '))
}

/// A name for the command that gives none of its arguments away.
pub fn program_name(command: &Command) -> String {
    match &command.program {
        Program::Words(words) => Shown(words[0].as_bytes()).to_string(),
        Program::Shell(_) => "a shell command".into(),
    }
}

/// Says that a variable is set, never to what.
pub fn describe_variable(name: &OsStr, value: &OsStr) -> String {
    let name = Shown(name.as_bytes()).to_string();
    let is_secret =
        ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"].iter().any(|word| name.to_uppercase().contains(word));
    if is_secret { format!("{name}=set len={} secret=true", value.len()) } else { format!("{name}=set") }
}

/// The caller's variables that have one of these names, or start as a `PREFIX*` does.
fn matching<'a>(app: &App, patterns: impl Iterator<Item = &'a str> + Clone) -> Variables {
    let is_allowed = |name: &OsString| {
        patterns.clone().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => !prefix.is_empty() && name.as_bytes().starts_with(prefix.as_bytes()),
            None => name == pattern,
        })
    };
    app.around
        .variables
        .iter()
        .filter(|(name, _)| is_allowed(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, value) = word.as_bytes().split_at(word.as_bytes().iter().position(|&byte| byte == b'=')?);
    let is_name =
        !name.first()?.is_ascii_digit() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    is_name.then(|| (OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}
