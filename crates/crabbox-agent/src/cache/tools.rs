//! Points package managers at our caches. A variable beats a tool's config files, so those are looked at first.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crabbox_tree::sys;
use crabbox_wire::Cache;
use rustix::fs::{Access, access};

use crate::environment::Environment;

/// No more of a config file is read.
const MAX_CONFIG: u64 = 1 << 20;

/// One folder that a tool can be told of. None holds config or credentials, as Cargo's home does.
struct Setting {
    cache: Cache,
    subfolder: &'static str,
    variable: &'static str,
    /// Other variables that choose the folder, or turn the cache off.
    rivals: &'static [&'static str],
    /// `./` stands for the command's folder and each above it in the project, and `$NAME` for a variable.
    files: &'static [&'static str],
    /// What chooses the folder in those files.
    keys: &'static [&'static str],
}

const SETTINGS: [Setting; 6] = [
    Setting {
        cache: Cache::Npm,
        subfolder: "",
        variable: "npm_config_cache",
        rivals: &[],
        files: &[
            "./.npmrc",
            "$HOME/.npmrc",
            "$npm_config_userconfig",
            "$npm_config_globalconfig",
            "$npm_config_prefix/etc/npmrc",
            "$NVM_BIN/../etc/npmrc",
            "/etc/npmrc",
            "/usr/etc/npmrc",
            "/usr/local/etc/npmrc",
        ],
        keys: &["cache"],
    },
    Setting {
        cache: Cache::Pnpm,
        subfolder: "",
        variable: "pnpm_config_store_dir",
        rivals: &[OLD_PNPM],
        files: &[
            "./.npmrc",
            "./pnpm-workspace.yaml",
            "$HOME/.npmrc",
            "$npm_config_userconfig",
            "$XDG_CONFIG_HOME/pnpm/rc",
            "$XDG_CONFIG_HOME/pnpm/config.yaml",
        ],
        keys: &["store-dir"],
    },
    Setting {
        cache: Cache::Pip,
        subfolder: "",
        variable: "PIP_CACHE_DIR",
        rivals: &["PIP_NO_CACHE_DIR", "XDG_CACHE_HOME"],
        files: &[
            "./.venv/pip.conf",
            "./venv/pip.conf",
            "$VIRTUAL_ENV/pip.conf",
            "$PIP_CONFIG_FILE",
            "$XDG_CONFIG_HOME/pip/pip.conf",
            "$HOME/.pip/pip.conf",
            "/etc/pip.conf",
            "/etc/xdg/pip/pip.conf",
        ],
        keys: &["cache-dir", "no-cache-dir"],
    },
    Setting {
        cache: Cache::Uv,
        subfolder: "",
        variable: "UV_CACHE_DIR",
        rivals: &["UV_NO_CACHE", "XDG_CACHE_HOME"],
        files: &["./uv.toml", "./pyproject.toml", "$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "/etc/uv/uv.toml"],
        keys: &["cache-dir", "no-cache"],
    },
    Setting {
        cache: Cache::Go,
        subfolder: "mod",
        variable: "GOMODCACHE",
        rivals: &["GOPATH"],
        files: &["$GOENV", "$XDG_CONFIG_HOME/go/env"],
        keys: &["GOMODCACHE", "GOPATH"],
    },
    Setting {
        cache: Cache::Go,
        subfolder: "build",
        variable: "GOCACHE",
        rivals: &["XDG_CACHE_HOME"],
        files: &["$GOENV", "$XDG_CONFIG_HOME/go/env"],
        keys: &["GOCACHE"],
    },
];

/// Older versions of pnpm read only this. npm warns of it on every call, so it is set only where one may be in use.
const OLD_PNPM: &str = "npm_config_store_dir";
const LAST_OLD_PNPM: u32 = 10;

/// `here` is the command's folder, in the project at `top`.
pub fn point_tools(work_root: &Path, caches: &[Cache], top: &Path, here: &Path, environment: &mut Environment) {
    let project: Vec<_> = here.ancestors().take_while(|folder| folder.starts_with(top)).collect();
    for setting in SETTINGS.iter().filter(|setting| caches.contains(&setting.cache)) {
        let folder: PathBuf = super::folder(work_root, setting.cache).join(setting.subfolder).components().collect();
        if setting.is_chosen(&project, environment) || !is_usable(&folder) {
            continue;
        }
        environment.set(setting.variable, &folder);
        if setting.cache == Cache::Pnpm && may_use_old_pnpm(&project) {
            environment.set(OLD_PNPM, &folder);
        }
    }
}

fn may_use_old_pnpm(project: &[&Path]) -> bool {
    let has = |name: &&str| project.iter().any(|folder| folder.join(name).exists());
    let pinned_version = |folder: &&Path| {
        let package = read(&folder.join("package.json"))?;
        let manager = package.split_once(r#""packageManager""#)?.1.split('"').nth(1)?;
        manager.strip_prefix("pnpm@")?.split('.').next()?.parse::<u32>().ok()
    };
    ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(has)
        && project.iter().rev().find_map(pinned_version).is_none_or(|version| version <= LAST_OLD_PNPM)
}

impl Setting {
    fn is_chosen(&self, project: &[&Path], environment: &Environment) -> bool {
        let mut files = self.files.iter().flat_map(|pattern| expand(pattern, project, environment));
        self.rivals.iter().chain([&self.variable]).any(|name| variable(environment, name).is_some())
            || files.any(|file| {
                // Other tools have a `cache-dir` in that file too.
                let prefix = file.ends_with("pyproject.toml").then_some("tool.uv.");
                read(&file).is_some_and(|text| sets_any(&text, prefix, self.keys))
            })
    }
}

fn is_usable(folder: &Path) -> bool {
    let is_writable = || access(folder.join("."), Access::WRITE_OK).is_ok();
    is_writable() || sys::make_private(folder).is_ok() && is_writable()
}

fn variable(environment: &Environment, name: &str) -> Option<PathBuf> {
    environment.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.into())
}

fn expand(pattern: &str, project: &[&Path], environment: &Environment) -> Vec<PathBuf> {
    let (start, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let starts = match start.strip_prefix('$') {
        None if start == "." => project.iter().map(PathBuf::from).collect(),
        None => vec!["/".into()],
        Some(name) => {
            let usual = || variable(environment, "HOME").filter(|_| name == "XDG_CONFIG_HOME");
            Vec::from_iter(variable(environment, name).or_else(|| Some(usual()?.join(".config"))))
        }
    };
    starts.into_iter().map(|start| if rest.is_empty() { start } else { start.join(rest) }).collect()
}

fn read(path: &Path) -> Option<String> {
    let (file, mut bytes) = (File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?, Vec::new());
    file.take(MAX_CONFIG).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads INI, TOML and YAML as far as this needs. Without a prefix, a key counts in any section.
fn sets_any(text: &str, prefix: Option<&str>, keys: &[&str]) -> bool {
    let plain = |name: &str| name.replace(['-', '_', '"', '\'', ' ', '\t'], "").to_ascii_lowercase();
    let keys: Vec<_> = keys.iter().map(|key| plain(&format!("{}{key}", prefix.unwrap_or_default()))).collect();
    let mut section = String::new();
    text.trim_start_matches('\u{feff}').lines().map(str::trim).any(|line| {
        if let Some((name, _)) =
            line.strip_prefix('[').filter(|_| prefix.is_some()).and_then(|line| line.split_once(']'))
        {
            section = format!("{name}.");
        }
        line.split_once(['=', ':']).is_some_and(|(key, _)| keys.contains(&plain(&format!("{section}{key}"))))
    })
}

#[cfg(test)]
mod tests {
    use super::sets_any;

    #[test]
    fn a_key_is_found_however_it_is_written() {
        let cases = [
            ("\u{feff}cache-dir=/x\r\n", None, true),
            ("[global]\n  Cache_Dir : /x\n", None, true),
            ("cacheDir: /x\n", None, true),
            ("# cache-dir = /x\n; cache-dir = /x\ncache-dirs = 1\nother = cache-dir\n", None, false),
            ("[tool.uv] # ours\n\"cache-dir\" = \"x\"\n", Some("tool.uv."), true),
            ("[tool]\nuv.cache-dir = \"x\"\n", Some("tool.uv."), true),
            ("[tool.uv]\npackage = false\n[tool.ruff]\ncache-dir = \"x\"\n", Some("tool.uv."), false),
        ];
        for (text, prefix, is_set) in cases {
            assert_eq!(sets_any(text, prefix, &["cache-dir"]), is_set, "{text:?}");
        }
    }
}
