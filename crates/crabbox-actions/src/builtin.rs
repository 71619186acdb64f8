//! The actions that talk to GitHub's own services, and what stands in for each.

use crate::workflow::Uses;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    /// The synced tree.
    Checkout,
    Cache {
        restores: bool,
        saves: bool,
    },
    /// There is nowhere to upload to, and no later step depends on it.
    Upload,
    Download,
}

impl Builtin {
    pub fn of(uses: &Uses) -> Option<Self> {
        Some(match uses.name().as_str() {
            "actions/checkout" => Self::Checkout,
            "actions/cache" => Self::Cache { restores: true, saves: true },
            "actions/cache/restore" => Self::Cache { restores: true, saves: false },
            "actions/cache/save" => Self::Cache { restores: false, saves: true },
            "actions/upload-artifact" => Self::Upload,
            "actions/download-artifact" => Self::Download,
            _ => return None,
        })
    }
}

/// The inputs that keep an action from asking for GitHub's cache service. The box keeps its package caches anyway.
pub fn without_cache(uses: &Uses) -> &'static [(&'static str, &'static str)] {
    match uses.name().as_str() {
        "actions/setup-node" => &[("cache", ""), ("package-manager-cache", "false")],
        "actions/setup-python" | "actions/setup-java" => &[("cache", "")],
        "actions/setup-go" | "actions/setup-dotnet" | "pnpm/action-setup" => &[("cache", "false")],
        "astral-sh/setup-uv" => &[("enable-cache", "false")],
        _ => &[],
    }
}

/// An input whose default is a folder in the home folder that the action empties, under every other workspace's feet.
pub fn emptied_folder(uses: &Uses) -> Option<&'static str> {
    (uses.name() == "pnpm/action-setup").then_some("dest")
}
