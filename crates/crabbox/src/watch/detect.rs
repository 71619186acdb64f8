//! The thread that reports each new tree.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crabbox_client::Tree;
use crabbox_tree::{TreeId, sys};
use crabbox_wire::Result;

use super::PATIENCE;
use crate::app::App;
use crate::output;

const RETRY: Duration = Duration::from_millis(250);

/// `base` is the tree of the last run, from which changes are counted. The thread ends once `report` returns false.
pub fn start(app: App, base: Arc<Mutex<TreeId>>, report: impl Fn(Tree) -> bool + Send + 'static) {
    let (mut seen, mut problem) = (*sys::locked(&base), None);
    let mut last_base = seen;
    std::thread::spawn(move || {
        let next = |seen, timeout| -> Result<_> {
            let (app, base) = (app.reload()?, *sys::locked(&base));
            let tree = app.access()?.next_tree(&app.source()?, seen, base, timeout)?;
            if let Some(setting) = &tree.advice {
                output::warn(format!("this checkout is polled; raise {setting} to avoid that"));
            }
            Ok((base, tree))
        };
        loop {
            let waited = if problem.is_some() { Ok(()) } else { next(seen, PATIENCE).map(drop) };
            // The config and the base may have changed during the wait, so the tree is asked for again.
            match waited.and_then(|()| next(seen, Duration::ZERO)) {
                Ok((base, tree)) => {
                    // A run may have caught an edit that was undone before it could be seen here.
                    let is_news = problem.is_some() || tree.id != seen || (base != last_base && tree.id != base);
                    (problem, seen, last_base) = (None, tree.id, base);
                    if is_news && !report(tree) {
                        return;
                    }
                }
                Err(failure) => {
                    if problem.replace(failure.message.clone()).as_ref() != Some(&failure.message) {
                        output::error(&failure);
                    }
                    std::thread::sleep(RETRY);
                }
            }
        }
    });
}
