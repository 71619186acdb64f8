//! The first sync. An empty workspace has no tree to keep whole, so new files are written straight to their places as
//! they arrive, and little is left to do when the last byte has come.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::time::SystemTime;

use crabbox_tree::{Context, Cursor, Digest, Entry, Kind, RelPath, Result, Stat, TreeId};
use rustix::fs::{self, Mode, OFlags};

use super::Workspace;
use super::plan::Plan;
use super::stage::Stage;

#[derive(Default)]
pub struct Fill {
    /// Where content goes that only one new file has.
    places: HashMap<Digest, (RelPath, Kind)>,
    written: Vec<(RelPath, Option<Entry>)>,
    time: Option<SystemTime>,
}

impl Fill {
    /// Writes a whole file, and says whether it could. If not, staging it will bring the reason to light.
    pub fn write(&self, cursor: &mut Cursor, digest: Digest, bytes: &[u8]) -> Result<Option<(RelPath, Option<Entry>)>> {
        let Some((path, kind)) = self.places.get(&digest) else { return Ok(None) };
        let (folder, name) = path.split();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if *kind == Kind::Executable { 0o777 } else { 0o666 });
        let created =
            cursor.make(folder, |_| Ok(())).ok().and_then(|folder| fs::openat(folder, name, flags, mode).ok());
        let Some(mut file) = created.map(File::from) else { return Ok(None) };
        file.write_all(bytes)
            .and_then(|()| self.time.map_or(Ok(()), |time| file.set_modified(time)))
            .context("write", path)?;
        let stat = Stat::from(fs::fstat(&file).context("write", path)?);
        Ok(Some((path.clone(), Some(Entry { stat, digest: Some(digest), settled: false }))))
    }

    pub fn note(&mut self, written: impl IntoIterator<Item = (RelPath, Option<Entry>)>) {
        self.written.extend(written);
    }
}

impl Workspace {
    /// Claims the paths that can be written as they arrive, if the workspace is empty.
    pub(super) fn start_filling(&mut self, plan: &Plan, stage: &Stage) -> Result<Fill> {
        // A disk that folds names needs the checks for collisions that placing makes.
        if self.index.id() != TreeId::EMPTY || super::folding::folds(&self.state) {
            return Ok(Fill::default());
        }
        let mut uses = HashMap::<_, usize>::new();
        plan.content().for_each(|(_, blob)| *uses.entry(blob.digest).or_default() += 1);
        let new =
            plan.steps.iter().filter(|step| step.found.is_none()).filter_map(|step| Some((&step.path, step.wanted?)));
        let new: Vec<_> =
            new.filter(|(_, blob)| blob.kind.is_file() && uses[&blob.digest] == 1 && !stage.has(blob.digest)).collect();
        self.index.set_all(new.iter().map(|(path, _)| ((*path).clone(), Some(Entry::default()))).collect());
        self.journal.save(&self.index, new.iter().map(|(path, _)| *path))?;
        Ok(Fill {
            places: new.into_iter().map(|(path, blob)| (blob.digest, (path.clone(), blob.kind))).collect(),
            written: Vec::new(),
            time: stage.time,
        })
    }

    /// Records what has been written, and returns how many files that is.
    pub(super) fn end_filling(&mut self, Fill { mut written, .. }: Fill) -> Result<usize> {
        let (now, count) = (SystemTime::now(), written.len());
        written
            .iter_mut()
            .filter_map(|(_, entry)| entry.as_mut())
            .for_each(|entry| entry.settled = entry.stat.is_settled(now));
        self.adopt(written).map(|()| count)
    }
}
