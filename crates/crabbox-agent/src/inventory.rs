//! All the workspaces under a work root: their sizes, their runs, and their removal.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crabbox_tree::{Context, Result, remove_all, sys};
use crabbox_wire::{Reply, RunId, Workspace, WorkspaceUse};
use rayon::prelude::*;

use crate::supervisor::{self, Chosen};
use crate::workspace::Layout;

pub fn list(work_root: &Path) -> Vec<WorkspaceUse> {
    let describe = |(layout, workspace): (Layout, Workspace)| WorkspaceUse {
        workdir: layout.home.join(&workspace.name).into(),
        bytes: size(&layout.home),
        unused_for: layout.unused_for(),
        runs: layout.holders(),
        workspace,
    };
    marked(work_root).map(describe).collect()
}

pub fn remove(work_root: &Path, key: &str) -> Result<Reply> {
    let Some((layout, _)) = marked(work_root).find(|(layout, _)| layout.key == key) else { return Ok(Reply::Done) };
    let (lock, holders) = (layout.try_lock()?, layout.holders());
    if lock.is_none() || !holders.is_empty() {
        return Ok(Reply::Busy(holders));
    }
    supervisor::stop(&layout, Chosen::All);
    // The marker goes last, so that a removal which is cut short can be done again.
    for entry in layout.home.read_dir().context("read", layout.home.display())?.flatten() {
        if entry.path() != layout.state {
            remove_all(&entry.path())?;
        }
    }
    remove_all(&layout.home).map(|()| Reply::Done)
}

pub fn stop(work_root: &Path, lease: &str, client: &str, from: Option<&str>, force: bool) -> Reply {
    let ours = marked(work_root).filter(|(_, workspace)| workspace.client == client);
    let ours: Vec<_> = ours.map(|(layout, _)| layout).collect();
    let elsewhere = ours.iter().filter(|layout| Some(layout.key.as_str()) != from);
    let in_the_way: Vec<_> = elsewhere.flat_map(Layout::holders).filter(|run| run.lease == lease).collect();
    if !force && !in_the_way.is_empty() {
        return Reply::Busy(in_the_way);
    }
    for layout in &ours {
        supervisor::stop(layout, Chosen::Lease(lease));
    }
    Reply::Done
}

/// The other workspaces with their working folders, those of the same name first, and then the most recently used.
pub fn neighbours(work_root: &Path, ours: &Layout, workdir: &Path) -> impl Iterator<Item = (Layout, PathBuf)> + use<> {
    let mut others: Vec<_> = marked(work_root).filter(|(layout, _)| layout.key != ours.key).collect();
    others
        .sort_by_cached_key(|(layout, workspace)| (Some(&*workspace.name) != workdir.file_name(), layout.unused_for()));
    others.into_iter().map(|(layout, workspace)| (layout.clone(), layout.home.join(workspace.name)))
}

/// The workspace that let this run in.
pub fn home_of(work_root: &Path, run: RunId) -> Option<Layout> {
    marked(work_root).map(|(layout, _)| layout).find(|layout| layout.started_at(run).is_some())
}

/// Says whether there was anything to end.
pub fn cancel(work_root: &Path, run: RunId) -> bool {
    home_of(work_root, run).is_some_and(|layout| supervisor::stop(&layout, Chosen::Run(run)) > 0)
}

/// Only a folder with our marker is ours to report or remove.
pub fn marked(work_root: &Path) -> impl Iterator<Item = (Layout, Workspace)> {
    let folders = work_root.read_dir().into_iter().flatten().flatten();
    let mut homes: Vec<_> = folders.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).collect();
    homes.sort_by_key(|entry| entry.file_name());
    homes.into_iter().filter_map(|entry| {
        let layout = Layout::at(&entry.path());
        let workspace = layout.marker().filter(|workspace| workspace.key == layout.key)?;
        Some((layout, workspace))
    })
}

/// The disk space that a folder's content takes.
pub fn size(folder: &Path) -> u64 {
    disk_use(folder, &Mutex::default())
}

fn disk_use(folder: &Path, linked: &Mutex<HashSet<u64>>) -> u64 {
    let entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
    let size = |entry: &std::fs::DirEntry| match entry.metadata() {
        Ok(data) if data.is_dir() => data.blocks() * 512 + disk_use(&entry.path(), linked),
        Ok(data) if data.nlink() == 1 || sys::locked(linked).insert(data.ino()) => data.blocks() * 512,
        _ => 0,
    };
    entries.par_iter().map(size).sum()
}
