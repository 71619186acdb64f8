//! Finds the files that apply in a folder, and stacks them under the environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crabbox_tree::{Digest, remove_all, sys};
use crabbox_wire::{FailureKind, Result};

use crate::config::Setting;
use crate::file::{self, File};
use crate::keys::{self, Source};
use crate::{Approval, Config, Layer, Origin, Places};

const REPOSITORY_FILES: [&str; 2] = ["crabbox.yaml", ".crabbox.yaml"];

/// The Git checkout around the current folder.
#[derive(Clone, Copy)]
pub struct Repository<'a> {
    pub root: &'a Path,
    /// A path that all its worktrees share.
    pub identity: &'a Path,
}

pub struct Loaded {
    pub config: Config,
    /// The folder that is synced, if there is one here.
    pub root: Option<PathBuf>,
    /// The config must not be acted on until this is checked.
    pub approval: Approval,
    pub warnings: Vec<String>,
}

type Variables = BTreeMap<OsString, OsString>;

pub fn load(places: &Places, variables: &Variables, here: &Path, repository: Option<Repository>) -> Result<Loaded> {
    let stack = |root: &Path| {
        let identity =
            repository.filter(|repository| repository.root == root).map_or(root, |repository| repository.identity);
        stack(places, variables, root, identity)
    };
    let is_directory = |config: &Config| config.get(&keys::SYNC_SOURCE) == Source::Directory;
    let top = repository.map(|repository| repository.root);
    let nearer = here.ancestors().take_while(|folder| top.is_none_or(|top| *folder != top));
    for folder in nearer.filter(|folder| places.only_file.is_none() && has_config(folder)) {
        let loaded = stack(folder)?;
        if is_directory(&loaded.config)
            && (folder == here || loaded.config.layer(&keys::SYNC_SOURCE) == Layer::Repository)
        {
            return Ok(loaded);
        }
    }
    let loaded = stack(top.unwrap_or(here))?;
    match (is_directory(&loaded.config), loaded.config.layer(&keys::SYNC_SOURCE)) {
        (true, Layer::Repository) => Ok(loaded),
        (true, _) => stack(here),
        (false, _) => Ok(Loaded { root: top.map(Path::to_owned), ..loaded }),
    }
}

/// Sets or clears the host for one checkout. It is kept outside the repository.
pub fn remember_host(places: &Places, root: &Path, host: Option<&str>) -> Result<()> {
    let path = remembered_file(places, root);
    Ok(match host {
        Some(host) => {
            sys::write_private(&path, format!("static:\n  host: {}\n", serde_json::Value::from(host)).as_bytes())
        }
        None => remove_all(&path),
    }?)
}

impl Config {
    /// What one of the user's own files says by itself.
    pub fn of_file(path: &Path) -> Result<Self> {
        let mut config = Self::default();
        file::read(path, Layer::User)?.settings.into_iter().for_each(|setting| config.add(setting));
        Ok(config)
    }
}

fn remembered_file(places: &Places, root: &Path) -> PathBuf {
    places.state.join("checkouts").join(Digest::of(root.as_os_str().as_encoded_bytes()).short()).with_extension("yaml")
}

fn has_config(folder: &Path) -> bool {
    REPOSITORY_FILES.iter().any(|name| folder.join(name).exists())
}

fn stack(places: &Places, variables: &Variables, root: &Path, identity: &Path) -> Result<Loaded> {
    let mut paths = match &places.only_file {
        Some(path) => {
            let is_inside = path.starts_with(root) || path.canonicalize().is_ok_and(|real| real.starts_with(root));
            vec![(path.clone(), if is_inside { Layer::Repository } else { Layer::User })]
        }
        None => {
            let in_repository = REPOSITORY_FILES.map(|name| (root.join(name), Layer::Repository));
            [(places.user_file.clone(), Layer::User)].into_iter().chain(in_repository).collect()
        }
    };
    paths.push((remembered_file(places, root), Layer::Remembered));
    let mut all = File::default();
    for (path, layer) in paths {
        let file = file::read(&path, layer)?;
        all.settings.extend(file.settings);
        all.warnings.extend(file.warnings);
    }
    crate::broker::drop_echoes(&mut all.settings);
    let approval = Approval::new(places, identity, &all.settings);
    crate::trust::drop_repeats(&mut all.settings);

    let mut config = Config::default();
    config.costly = approval.costly.clone();
    all.settings.into_iter().for_each(|setting| config.add(setting));
    let second = keys::ALL.iter().filter_map(|spec| Some((spec, spec.second_variable?.to_owned())));
    let first = keys::ALL.iter().filter_map(|spec| Some((spec, format!("CRABBOX_{}", spec.variable?))));
    for (spec, name) in second.chain(first) {
        if let Some(value) = variables.get(OsStr::new(&name)).filter(|value| !value.is_empty()) {
            let text = value.to_str().ok_or_else(|| FailureKind::Usage.because(format!("{name} is not UTF-8 text")))?;
            config.add(Setting::from_text(spec, text, Origin { layer: Layer::Environment, place: name })?);
        }
    }
    let is_set = |name: &str| variables.get(OsStr::new(name)).is_some_and(|value| !value.is_empty());
    for lacking in keys::LACKING.iter().filter(|lacking| is_set(lacking.variable)) {
        all.warnings.push(format!("{} has no effect: {}", lacking.variable, lacking.why));
    }
    Ok(Loaded { config, root: Some(root.to_owned()), approval, warnings: all.warnings })
}
