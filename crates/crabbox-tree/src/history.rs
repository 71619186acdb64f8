use std::collections::{BTreeMap, VecDeque};

use crate::{Change, Index, TreeId};

/// Past this many changes, comparing buckets costs about as much as a delta.
const REMEMBERED: usize = 20_000;

/// The trees that an index held lately, so that a box with one of them can be sent only what changed since.
#[derive(Debug, Default)]
pub struct History {
    /// Each earlier tree, oldest first, with what its paths held before they next changed.
    steps: VecDeque<(TreeId, Vec<Change>)>,
    changes: usize,
}

impl History {
    /// Notes that the index is leaving `tree`, in which the changing paths held `before`.
    pub fn record(&mut self, tree: TreeId, before: Vec<Change>) {
        if before.is_empty() || tree == TreeId::EMPTY {
            return;
        }
        self.changes += before.len();
        self.steps.push_back((tree, before));
        while self.changes > REMEMBERED {
            self.changes -= self.steps.pop_front().map_or(0, |(_, before)| before.len());
        }
    }

    /// The paths that differ between `tree` and the index, with what they held in `tree`; none if it is forgotten.
    pub fn since(&self, tree: TreeId, index: &Index) -> Option<Vec<Change>> {
        if tree == index.id() {
            return Some(Vec::new());
        }
        if tree == TreeId::EMPTY {
            return Some(index.blobs().map(|(path, _)| (path.clone(), None)).collect());
        }
        let first = self.steps.iter().rposition(|(id, _)| *id == tree)?;
        let mut earliest = BTreeMap::new();
        for (path, blob) in self.steps.range(first..).flat_map(|(_, before)| before) {
            earliest.entry(path.clone()).or_insert(*blob);
        }
        Some(earliest.into_iter().filter(|(path, blob)| index.blob(path) != *blob).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Digest, Draft, Entry, Kind, RelPath, Stat};

    type Edits = BTreeMap<u8, Option<u8>>;

    fn edits() -> impl Strategy<Value = Edits> {
        prop::collection::btree_map(0..40u8, prop::option::of(0..3u8), 0..12)
    }

    /// Applies the edits, and returns what their paths held.
    fn edit(index: &mut Index, edits: &Edits) -> Vec<Change> {
        let apply = |(name, content): (&u8, &Option<u8>)| {
            let path = RelPath::new(format!("f{name}").as_bytes()).unwrap();
            let stat = Stat { kind: Kind::File, size: 1, ..Stat::default() };
            let before = index.blob(&path);
            index.set(
                path.clone(),
                content.map(|byte| Entry { stat, digest: Some(Digest::of(&[byte])), settled: true }),
            );
            (path, before)
        };
        edits.iter().map(apply).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_delta_takes_a_box_from_any_earlier_tree_to_this_one(
            steps in prop::collection::vec(edits(), 1..8),
            synced in 0..8usize,
        ) {
            let (mut client, mut remote, mut history) = (Index::default(), Index::default(), History::default());
            for (step, edits) in steps.iter().enumerate() {
                history.record(client.id(), edit(&mut client, edits));
                if step < synced {
                    edit(&mut remote, edits);
                }
            }
            let mut draft = Draft::default();
            let since = history.since(remote.id(), &client).unwrap();
            draft.extend(since.into_iter().map(|(path, _)| (path.clone(), client.blob(&path))).collect());
            prop_assert_eq!(draft.id(&remote), client.id());
        }

        #[test]
        fn buckets_reconcile_trees_that_share_no_history(ours in edits(), theirs in edits()) {
            let (mut client, mut remote, mut draft) = (Index::default(), Index::default(), Draft::default());
            edit(&mut client, &ours);
            edit(&mut remote, &theirs);
            let differing = client.buckets().differing(&remote.buckets());
            draft.empty(&remote, &differing);
            draft.extend(client.blobs_in(&differing).map(|(path, blob)| (path.clone(), Some(blob))).collect());
            prop_assert_eq!(draft.id(&remote), client.id());
        }
    }
}
