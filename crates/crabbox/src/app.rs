//! What every command starts from: the folder, the environment and the config.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crabbox_client::{Access, Program, Source, source_failure};
use crabbox_config::{Approval, Config, Key, Layer, Loaded, Places, Repository, Value, keys};
use crabbox_providers::{Context, Store};
use crabbox_source::{Amount, Checkout, CloneSettings, GitEnvironment, Limits, Line, Location, Seed, Settings};
use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result};

use crate::args::{RunArgs, conflict};
use crate::shard::Shard;
use crate::{files, output};

/// The process's own circumstances, before any file is read.
#[derive(Clone)]
pub struct Surroundings {
    pub program: Program,
    pub here: PathBuf,
    pub variables: BTreeMap<OsString, OsString>,
    pub places: Places,
}

impl Surroundings {
    pub fn current(program: Program) -> Result<Self> {
        let here = std::env::current_dir().map_err(|error| {
            FailureKind::Usage
                .because(format!("cannot find the current folder: {error}"))
                .hint("change to one that exists")
        })?;
        let variables = std::env::vars_os().collect();
        Ok(Self { places: Places::new(&variables, std::env::home_dir(), &here)?, program, here, variables })
    }

    /// The config as it is written, approved or not.
    pub fn read_config(&self) -> Result<Loaded> {
        let location = Location::find(&self.here).ok();
        let repository = location.as_ref().map(|found| Repository { root: &found.root, identity: &found.common_dir });
        let loaded = crabbox_config::load(&self.places, &self.variables, &self.here, repository)?;
        // `watch` reads it again and again.
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        loaded.warnings.iter().filter(|warning| sys::locked(&SAID).insert((*warning).clone())).for_each(output::warn);
        Ok(loaded)
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The config file that belongs to the user.
    pub fn own_config(&self) -> &Path {
        self.places.only_file.as_ref().unwrap_or(&self.places.user_file)
    }

    /// Whether a process of ours may outlive this one.
    pub fn allows_daemons(&self) -> Result<bool> {
        self.switch("CRABBOX_NO_KEEPER").map(|is_off| !is_off)
    }

    /// A variable that is on or off, and is no setting.
    fn switch(&self, name: &str) -> Result<bool> {
        let Some(value) = self.variable(name) else { return Ok(false) };
        let bad = || FailureKind::Usage.because(format!("{name} must be true or false, not {value:?}"));
        bool::read(&[&value.to_string_lossy()]).ok_or_else(bad)
    }
}

#[derive(Clone)]
pub struct App {
    pub around: Surroundings,
    pub config: Config,
    /// The folder that is synced, if there is one here.
    pub root: Option<PathBuf>,
    /// This process syncs more than once.
    pub is_lasting: bool,
    /// The run is one of several.
    pub shard: Option<Arc<Shard>>,
    /// The client and the key of a workspace that was prepared for this checkout from elsewhere.
    pub borrowed_workspace: Option<(String, String)>,
}

impl App {
    pub fn new(around: Surroundings, config: Config, root: Option<PathBuf>) -> Self {
        Self { around, config, root, is_lasting: false, shard: None, borrowed_workspace: None }
    }

    pub fn load(around: Surroundings) -> Result<Self> {
        Self::unapproved(around).and_then(|(app, approval)| approval.check().map(|()| app))
    }

    /// With the config as it is written, and what of it needs approval.
    pub fn unapproved(around: Surroundings) -> Result<(Self, Approval)> {
        let Loaded { config, root, approval, .. } = around.read_config()?;
        Ok((Self::new(around, config, root), approval))
    }

    /// With the config as it is now, and the one flag that chooses what is synced.
    pub fn reload(&self) -> Result<Self> {
        // Not from `here`, which `--fresh-pr` moves into a stranger's code.
        let mut app = Self::load(Surroundings::current(self.around.program.clone())?)?;
        let seed = &keys::SYNC_GIT_SEED_SOURCE;
        if self.config.layer(seed) == Layer::Flag {
            let source = if self.config.get(seed) == keys::SeedSource::Local { "local" } else { "origin" };
            app.config.set(seed, source, Layer::Flag, "--git-seed-source")?;
        }
        Ok(Self { is_lasting: self.is_lasting, ..app })
    }

    pub fn is_quiet(&self, args: &RunArgs) -> Result<bool> {
        Ok(self.around.switch("CRABBOX_QUIET")? || args.quiet)
    }

    pub fn root(&self) -> Result<&Path> {
        self.root.as_deref().ok_or_else(|| source_failure(crabbox_source::Error::NoCheckout(self.around.here.clone())))
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            config: &self.config,
            places: &self.around.places,
            root: self.root.as_ref().unwrap_or(&self.around.here),
            variables: &self.around.variables,
            announce: &|text| output::say(text),
            is_canceled: &|| false,
        }
    }

    pub fn store(&self) -> Store {
        Store::new(&self.around.places.state)
    }

    pub fn access(&self) -> Result<Access> {
        let has_keeper = self.around.allows_daemons()? && self.shard.is_none();
        Ok(Access {
            program: self.around.program.clone(),
            keeper_for: self.root.clone().filter(|_| has_keeper),
            runtime_dir: self.around.variable("XDG_RUNTIME_DIR").map(PathBuf::from),
            state: self.around.places.state.clone(),
            is_lasting: self.is_lasting,
            lane: self.shard.as_ref().map(|shard| shard.lane.clone()),
        })
    }

    pub fn settings(&self) -> Result<Settings> {
        let lines = |key: &Key<Vec<String>>| -> Vec<_> {
            self.config
                .items(key)
                .iter()
                .map(|item| Line { text: item.text.clone().into(), origin: item.origin.to_string() })
                .collect()
        };
        let settings = Settings {
            directory: self.config.get(&keys::SYNC_SOURCE) == keys::Source::Directory,
            exclude: lines(&keys::SYNC_EXCLUDE),
            include: lines(&keys::SYNC_INCLUDE),
            extra: lines(&keys::SYNC_EXTRA),
            git: GitEnvironment::from_variables(self.around.variables.clone()),
            clone_as: self.clone_settings()?,
            watch: self.config.get(&keys::SYNC_WATCH),
        };
        if settings.directory && settings.include.is_empty() {
            return Err(FailureKind::Usage
                .because("sync.source: directory needs sync.include")
                .hint("list the paths to send there"));
        }
        Ok(settings)
    }

    /// None if the box gets no repository.
    fn clone_settings(&self) -> Result<Option<CloneSettings>> {
        let config = &self.config;
        let (base, is_whole) =
            (config.get(&keys::SYNC_BASE_REF), config.get(&keys::SYNC_GIT_SEED_SOURCE) == keys::SeedSource::Local);
        let (is_directory, has_git, may_seed) = (
            config.get(&keys::SYNC_SOURCE) == keys::Source::Directory,
            config.get(&keys::SYNC_GIT),
            config.get(&keys::SYNC_GIT_SEED) && config.get(&keys::CACHE_GIT),
        );
        let conflicts = [
            (is_directory && base.is_some(), "sync.baseRef", "sync.source: directory"),
            (is_whole && is_directory, "a local Git seed", "sync.source: directory"),
            (is_whole && !has_git, "a local Git seed", "sync.git: false"),
            (is_whole && !may_seed, "a local Git seed", "sync.gitSeed: false"),
        ];
        if let Some((_, one, other)) = conflicts.into_iter().find(|(conflicts, ..)| *conflicts) {
            return Err(conflict(one, other));
        }
        let seed = match (is_whole, may_seed) {
            (true, _) => Seed::Local,
            (_, true) => Seed::Origin,
            _ => Seed::None,
        };
        Ok((has_git && !is_directory).then_some(CloneSettings { base, seed }))
    }

    pub fn limits(&self) -> Limits {
        let amount = |files, bytes| Amount { files: self.config.get(files), bytes: self.config.get(bytes) };
        Limits {
            warn: amount(&keys::SYNC_WARN_FILES, &keys::SYNC_WARN_BYTES),
            fail: amount(&keys::SYNC_FAIL_FILES, &keys::SYNC_FAIL_BYTES),
            allow_large: self.config.get(&keys::SYNC_ALLOW_LARGE),
        }
    }

    pub fn source(&self) -> Result<Source> {
        let (root, client) = (self.root()?, self.client()?);
        let key = workspace_key(&client, root);
        let index_file = self.index_file(&key);
        let key = self.shard.iter().fold(key, |key, shard| shard.workspace_key(key));
        let (client, key) = self.borrowed_workspace.clone().unwrap_or((client, key));
        Ok(Source { root: root.into(), settings: self.settings()?, index_file, client, key })
    }

    /// For one look by this process, with no keeper. It is empty until it is refreshed.
    pub fn open_checkout(&self, settings: Settings) -> Result<Checkout> {
        sys::allow_many_files();
        Checkout::open(self.root()?, Settings { watch: false, ..settings }).map_err(source_failure)
    }

    pub fn index_file(&self, key: &str) -> PathBuf {
        self.around.places.state.join("indexes").join(key)
    }

    /// Tells this machine's workspaces from those of others that share a box.
    pub fn client(&self) -> Result<String> {
        let path = self.around.places.state.join("client-id");
        let read = || std::fs::read_to_string(&path).ok().filter(|id| !id.is_empty());
        let mint = || {
            // Racing first runs must agree on one id.
            let _turn = files::take_turn(&self.around.places.state)?;
            let id = read().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
            sys::write_private(&path, id.as_bytes()).map(|()| id)
        };
        read()
            .map_or_else(mint, Ok)
            .map_err(|error| FailureKind::Other.because(error).hint("set XDG_STATE_HOME to a writable folder"))
    }
}

pub fn workspace_key(client: &str, root: &Path) -> String {
    Digest::of(&[client.as_bytes(), b"\0", root.as_os_str().as_encoded_bytes()].concat()).short()
}
