//! One scan of a checkout, for several boxes that must all get the same tree.
//!
//! No copy is made, so a file that is edited before it has been sent is out of reach. The box refuses it, and the
//! snapshot moves on to the newer tree. So the caller syncs every box until all hold [`Snapshot::tree`], then calls
//! [`Snapshot::seal`], and only then starts anything.

use std::sync::Arc;

use crabbox_source::Limits;
use crabbox_tree::TreeId;
use crabbox_wire::{Result, Verify};

use crate::keeper::Keeper;
use crate::{Program, Source};

pub struct Snapshot {
    keeper: Arc<Keeper>,
    source: Source,
}

/// A way to sync a snapshot, with connections of its own. So lanes can lead to different workspaces of one box.
#[derive(Clone)]
pub struct Lane(pub(crate) Arc<Keeper>);

impl Snapshot {
    /// Fails if the tree is past the limits.
    pub fn take(program: Program, mut source: Source, verify: Verify, limits: &Limits) -> Result<Self> {
        crabbox_tree::sys::allow_many_files();
        source.settings.watch = false;
        let keeper = Keeper::new(program);
        let mut mirror = keeper.mirror(&source)?;
        mirror.list(verify)?;
        crate::sync::check_size(&mirror.checkout, limits)?;
        mirror.freeze()?;
        drop(mirror);
        Ok(Self { keeper, source })
    }

    pub fn lane(&self) -> Lane {
        Lane(self.keeper.sibling())
    }

    pub fn tree(&self) -> Result<TreeId> {
        Ok(self.keeper.mirror(&self.source)?.index.id())
    }

    /// Moves on to what the checkout holds now.
    pub fn renew(&self) -> Result<()> {
        self.keeper.mirror(&self.source)?.refreeze()
    }

    /// From now on, a sync fails rather than bring another tree.
    pub fn seal(&self) -> Result<()> {
        self.keeper.mirror(&self.source)?.seal()
    }
}
