//! Settings that several providers read in the same way.

use crabbox_config::{Config, Key, Layer, keys};
use crabbox_wire::{Failure, FailureKind, Result};

use crate::WORK_ROOT;

/// Absolute, or relative to the home directory on the box. The provider's own key wins.
pub fn work_root_at_home(config: &Config, own: &Key<Option<String>>) -> String {
    let written = config.get(own).or_else(|| config.get(&keys::WORK_ROOT));
    let path = written.as_deref().unwrap_or(WORK_ROOT);
    if path == "~" { "." } else { path.strip_prefix("~/").unwrap_or(path) }.to_owned()
}

/// For an image, whose user may have no home directory.
pub fn absolute_work_root(config: &Config, own: &Key<Option<String>>, general: String) -> Result<String> {
    let (key, path) = config.get(own).map_or((&keys::WORK_ROOT, general), |path| (own, path));
    if path.starts_with('/') { Ok(path) } else { Err(bad(config, key, "an absolute path on this provider", &path)) }
}

/// The image that the provider's key names, unless a stronger layer names a system.
pub fn image(config: &Config, own: &Key<Option<String>>) -> Result<String> {
    match config.get(own).filter(|_| config.layer(own) >= config.layer(&keys::OS)) {
        Some(_) if config.layer(&keys::OS) == Layer::Flag => Err(FailureKind::Usage
            .because(format!("--os and {} both name an image", own.spec.name))
            .hint("leave one of them out")),
        Some(image) if image.starts_with('-') => Err(bad(config, own, "the name of an image", &image)),
        Some(image) => Ok(image),
        // Podman does not guess a registry.
        None => Ok(format!("docker.io/library/{}", config.get(&keys::OS).word())),
    }
}

/// None unless it is set, since the default would rule out a host of another kind.
pub fn architecture(config: &Config) -> Option<&'static str> {
    config.origin(&keys::ARCHITECTURE).map(|_| config.get(&keys::ARCHITECTURE).word())
}

pub fn bad<T>(config: &Config, key: &Key<T>, expected: &str, text: &str) -> Failure {
    let origin = config.origin(key).map(|origin| format!("{origin}: ")).unwrap_or_default();
    FailureKind::Usage.because(format!("{origin}{} must be {expected}, not {text:?}", key.spec.name))
}
