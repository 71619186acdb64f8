//! What surrounds a command: the login environment, the set-up's folders and the caches.

use crabbox_tree::{Digest, sys};
use crabbox_wire::{Cache, Reply, Result, Setup, Site, Variables};

use super::{Agent, End};
use crate::login::Login;
use crate::{cache, setup};

impl Agent<'_> {
    pub(super) fn site(&mut self) -> Result<Site, End> {
        let (variables, actions_cache) = (self.variables(), cache::folder(self.work_root, Cache::Actions));
        let workspace = self.opened()?;
        let scratch = workspace.layout.scratch();
        sys::make_private(&scratch)?;
        // A cache is never a reason to fail.
        let _ = sys::make_private(&actions_cache);
        Ok(Site {
            workdir: workspace.workdir().into(),
            scratch: scratch.into(),
            actions_cache: actions_cache.into(),
            os: std::env::consts::OS.into(),
            arch: std::env::consts::ARCH.into(),
            variables,
            setup: setup::read(&workspace.layout),
        })
    }

    pub(super) fn claim_tools(&mut self, key: Digest) -> Reply {
        self.be_active();
        self.turn = cache::Turn::take(self.work_root, key);
        if self.turn.is_some() { Reply::Done } else { Reply::Busy(Vec::new()) }
    }

    pub(super) fn set_up(&mut self, record: Option<Setup>) -> Result<Reply, End> {
        setup::write(&self.opened()?.layout, record.as_ref())?;
        if let Some(record) = record {
            self.turn.take().into_iter().for_each(|turn| turn.finish(record.key));
        }
        Ok(Reply::Done)
    }

    /// What a command's own variables are added to.
    pub(super) fn variables(&mut self) -> Variables {
        self.login().map_or_else(|| std::env::vars_os().collect(), |login| login.variables.clone())
    }

    /// Waits for the login shell, the first time.
    pub(super) fn login(&mut self) -> Option<&mut Login> {
        if let Some(capture) = self.capture.take() {
            self.login = Some(capture.finish());
        }
        self.login.as_mut()
    }

    pub(super) fn describe_caches(&mut self, caches: Vec<Cache>) -> Reply {
        let variables = self.variables();
        Reply::Caches(caches.into_iter().map(|cache| cache::describe(self.work_root, cache, &variables)).collect())
    }

    pub(super) fn purge(&mut self, caches: Vec<Cache>) -> Reply {
        let variables = self.variables();
        let purged = caches.into_iter().map(|cache| cache::purge(self.work_root, cache, &variables));
        purged.collect::<Result<_>>().map_or_else(|failure| Reply::Obstacle(Some(failure)), Reply::Caches)
    }
}
