//! The thread that reports each new tree.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crabbox_tree::{TreeId, sys};
use crabbox_wire::Result;

use super::{PATIENCE, Wake};
use crate::app::App;
use crate::output;

const RETRY: Duration = Duration::from_millis(250);

/// `base` is the tree of the last run, from which changes are counted.
pub fn start(reload: impl Fn() -> Result<App> + Send + 'static, base: Arc<Mutex<TreeId>>, wakes: Sender<Wake>) {
    let (mut seen, mut problem) = (*sys::locked(&base), None);
    std::thread::spawn(move || {
        loop {
            let (base, timeout) = (*sys::locked(&base), if problem.is_some() { Duration::ZERO } else { PATIENCE });
            let next =
                |seen, timeout| reload().and_then(|app| app.access()?.next_tree(&app.source()?, seen, base, timeout));
            // The change may have been to the config, so the tree is asked for again under the new one.
            match next(seen, timeout).and_then(|tree| Ok((tree.advice, next(tree.id, Duration::ZERO)?))) {
                Ok((advice, tree)) => {
                    advice.inspect(|setting| {
                        output::warn(format!("this checkout is polled; raise {setting} to avoid that"))
                    });
                    let is_news = problem.take().is_some() | (std::mem::replace(&mut seen, tree.id) != tree.id);
                    if is_news && wakes.send(Wake::Changed(tree)).is_err() {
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
