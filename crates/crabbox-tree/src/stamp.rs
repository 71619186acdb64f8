use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::Stat;

/// Tells whether a file outside any tree, such as a config file, may have changed since it was stamped.
#[derive(Clone, Debug)]
pub struct Stamp {
    path: Box<Path>,
    stat: Option<Stat>,
    settled: bool,
    /// Held open, so that no later file can get its inode.
    _pin: Option<Arc<File>>,
}

impl Stamp {
    /// Take the stamp first, and read the file afterwards.
    pub fn take(path: &Path) -> Self {
        let (now, stat) = (SystemTime::now(), Self::look(path));
        Self { path: path.into(), stat, settled: stat.is_none_or(|stat| stat.is_settled(now)), _pin: None }
    }

    /// For a file that is only ever replaced, as Git's are. Its inode then proves freshness without a wait.
    pub fn take_replaced(path: &Path) -> Self {
        let stamp = Self::take(path);
        let is_stamped = |file: &File| rustix::fs::fstat(file).ok().map(Stat::from) == stamp.stat;
        let is_doubtful = !stamp.settled && stamp.stat.is_some_and(|stat| stat.kind.is_file());
        let pin = is_doubtful.then(|| File::open(path).ok()).flatten().filter(is_stamped).map(Arc::new);
        Self { settled: stamp.settled || pin.is_some(), _pin: pin, ..stamp }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_changed(&self) -> bool {
        Self::look(&self.path) != self.stat
    }

    pub fn is_proven_fresh(&self) -> bool {
        self.settled && !self.has_changed()
    }

    pub fn stat(&self) -> Option<Stat> {
        self.stat
    }

    fn look(path: &Path) -> Option<Stat> {
        rustix::fs::stat(path).ok().map(Stat::from)
    }
}
