//! The caches that a command's tools are pointed at.

use crabbox_config::{Config, Key, keys};
use crabbox_wire::Cache;

/// The caches that the config leaves on.
pub fn enabled_caches(config: &Config) -> Vec<Cache> {
    Cache::ALL.into_iter().filter(|cache| switch(*cache).is_none_or(|key| config.get(key))).collect()
}

fn switch(cache: Cache) -> Option<&'static Key<bool>> {
    Some(match cache {
        Cache::Pnpm => &keys::CACHE_PNPM,
        Cache::Npm => &keys::CACHE_NPM,
        Cache::Pip => &keys::CACHE_PIP,
        Cache::Uv => &keys::CACHE_UV,
        Cache::Go => &keys::CACHE_GO,
        Cache::Git => &keys::CACHE_GIT,
        Cache::Docker => &keys::CACHE_DOCKER,
        Cache::Actions => return None,
    })
}
