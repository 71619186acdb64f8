//! Where a sync's size comes from.

use std::cmp::Reverse;
use std::collections::HashMap;

use crabbox_tree::Shown;
use itertools::Itertools;

use crate::{Amount, Listing, Metric};

pub struct Hotspot {
    pub path: String,
    pub amount: Amount,
}

impl Listing {
    pub fn largest_files(&self, limit: usize) -> Vec<Hotspot> {
        let files =
            self.files().iter().map(|(path, listed)| (path.as_bytes(), Amount { files: 1, bytes: listed.stat.size }));
        largest(files, Metric::Bytes, limit)
    }

    /// Each file counts towards the first two folders of its path.
    pub fn largest_folders(&self, metric: Metric, only_dirty: bool, limit: usize) -> Vec<Hotspot> {
        let mut folders = HashMap::<&[u8], Amount>::new();
        let files = self.files().iter().filter(|(_, listed)| listed.dirty || !only_dirty);
        for (folder, files) in &files.chunk_by(|(path, _)| group(path.as_bytes())) {
            let sum = folders.entry(folder).or_default();
            files.for_each(|(_, listed)| *sum = Amount { files: sum.files + 1, bytes: sum.bytes + listed.stat.size });
        }
        largest(folders.into_iter(), metric, limit)
    }
}

fn group(path: &[u8]) -> &[u8] {
    path.iter().positions(|&byte| byte == b'/').take(2).last().map_or(b".", |slash| &path[..slash])
}

fn largest<'a>(all: impl Iterator<Item = (&'a [u8], Amount)>, metric: Metric, limit: usize) -> Vec<Hotspot> {
    let all = all.collect_vec();
    let size = |amount: &Amount| if metric == Metric::Files { amount.files } else { amount.bytes };
    let first = all.iter().k_smallest_by_key(limit.min(all.len()), |(path, amount)| (Reverse(size(amount)), *path));
    first.map(|&(path, amount)| Hotspot { path: Shown(path).to_string(), amount }).collect()
}

pub fn human_bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    match ["B", "KiB", "MiB", "GiB", "TiB"][power as usize] {
        "B" => format!("{bytes} B"),
        unit => format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32)),
    }
}
