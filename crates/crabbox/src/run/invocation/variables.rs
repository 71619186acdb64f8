//! The variables that a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crabbox_config::entries::profile;
use crabbox_config::{Config, Layer, is_variable_name, keys};
use crabbox_providers::Lease;
use crabbox_tree::Shown;
use crabbox_wire::{Command, Result, RunId, Variables};

use super::helpers::MAX_INPUT;
use super::secrets::{Hidden, is_secret_name};
use super::{Values, env_file};
use crate::app::App;
use crate::args::RunArgs;
use crate::files;
use crate::output::warn;

/// What a `local` command inherits without being allowed: what a login on a box would have set, and what locates
/// toolchains, caches, certificates and a sandbox's proxy.
const LOCAL_BASE: &str = "PATH HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR TZ TMPDIR LANG LANGUAGE LC_* XDG_* \
    CARGO_HOME RUSTUP_* JAVA_HOME GOROOT GOPATH PYENV_ROOT NVM_DIR PNPM_HOME VOLTA_HOME DEVELOPER_DIR SDKROOT \
    LD_LIBRARY_PATH PKG_CONFIG_PATH SSL_CERT_* NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy \
    https_proxy all_proxy no_proxy npm_config_cache NPM_CONFIG_CACHE npm_config_store_dir NPM_CONFIG_STORE_DIR \
    pnpm_config_store_dir PNPM_CONFIG_STORE_DIR PIP_CACHE_DIR PIP_NO_CACHE_DIR UV_CACHE_DIR UV_NO_CACHE GOCACHE GOMODCACHE";

/// All of them, and those among them that came from files. A file wins over the preset, the preset over the profile,
/// and the profile over the caller's environment.
pub fn gather(
    app: &App,
    config: &Config,
    preset: Option<&Config>,
    values: &Values,
    args: &RunArgs,
    hidden: &mut Hidden,
) -> Result<(Variables, Variables)> {
    let (profile, allowed) = (config.profile(), allowed(config, args));
    let (forwarded, from_files) = (matching(app, &allowed), read_files(args, &allowed)?);
    forwarded.iter().chain(&from_files).for_each(|(name, value)| hidden.add(name, value));

    let mut written = Variables::new();
    written.extend(profile.into_iter().flat_map(Config::variables).map(|(name, value)| (name.into(), value.into())));
    for (name, value) in preset.into_iter().flat_map(Config::variables) {
        written.push((name.into(), values.fill(&value)?.into()));
    }
    written.iter().filter(|(name, _)| is_secret_name(name)).for_each(|(name, value)| hidden.add(name, value));
    let all: BTreeMap<_, _> = forwarded.into_iter().chain(written).chain(from_files.clone()).collect();
    Ok((all.into_iter().collect(), from_files))
}

/// Names and `PREFIX*` patterns.
pub fn allowed(config: &Config, args: &RunArgs) -> Vec<String> {
    let from_profile = config.profile().filter(|_| config.layer(&keys::ENV_ALLOW) < Layer::Environment);
    let from_profile = from_profile.map(|profile| profile.get(&profile::ENV_ALLOW)).unwrap_or_default();
    [config.get(&keys::ENV_ALLOW), from_profile, args.allow_env.clone()].concat()
}

fn read_files(args: &RunArgs, allowed: &[String]) -> Result<Variables> {
    let mut variables = BTreeMap::new();
    for path in &args.invocation.env_from_profile {
        let mut assignments = env_file::parse(&crabbox_evidence::text(&files::read(path, MAX_INPUT)?));
        assignments.retain(|assignment| is_allowed(assignment.name.as_ref(), allowed));
        if assignments.is_empty() {
            warn(format_args!("{} sets no allowed variable; name them with `--allow-env`", path.display()));
        }
        for env_file::Assignment { line, name, value } in assignments {
            match value {
                Ok(value) => drop(variables.insert(name.into(), value.into())),
                Err(why) => warn(format_args!("{}:{line}: {name} is skipped, since {why}", path.display())),
            }
        }
    }
    Ok(variables.into_iter().collect())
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
    matching(app, &Vec::from_iter(LOCAL_BASE.split(' ')))
}

/// Says that a variable is set, never to what.
pub fn describe_variable(name: &OsStr, value: &OsStr) -> String {
    let shown = Shown(name.as_bytes());
    if is_secret_name(name) { format!("{shown}=set len={} secret=true", value.len()) } else { format!("{shown}=set") }
}

/// The caller's variables that have one of these names, or start as a `PREFIX*` does.
pub fn matching(app: &App, patterns: &[impl AsRef<str>]) -> Variables {
    let allowed = app.around.variables.iter().filter(|(name, _)| is_allowed(name, patterns));
    allowed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn is_allowed(name: &OsStr, patterns: &[impl AsRef<str>]) -> bool {
    patterns.iter().map(|pattern| pattern.as_ref().trim()).any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => !prefix.is_empty() && name.as_bytes().starts_with(prefix.as_bytes()),
        None => name == pattern,
    })
}

pub fn assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, value) = word.as_bytes().split_at(word.as_bytes().iter().position(|&byte| byte == b'=')?);
    is_variable_name(name).then(|| (OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}
