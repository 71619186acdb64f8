use crabbox_wire::{ObjectKind, ObjectPiece, Oid};
use itertools::Itertools;

use crate::git::Git;
use crate::{GitEnvironment, Location, Result};

const BATCH: usize = 1 << 20;

/// Objects to read from one repository. Reading them needs no checkout.
#[derive(Clone)]
pub struct Objects {
    location: Location,
    environment: GitEnvironment,
    ids: Vec<Oid>,
}

impl Objects {
    pub(crate) fn new(git: Git, ids: Vec<Oid>) -> Self {
        Self { location: git.location.clone(), environment: git.environment.clone(), ids }
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// Passes them on in batches of bounded size. Those that a partial clone lacks are left out.
    pub fn read<E>(&self, mut send: impl FnMut(Vec<ObjectPiece>) -> Result<(), E>) -> Result<Result<(), E>> {
        if self.ids.is_empty() {
            return Ok(Ok(()));
        }
        let git = Git { location: &self.location, environment: &self.environment };
        let ids: String = self.ids.iter().map(|id| format!("{id}\n")).collect();
        git.stream(&["cat-file", "--batch", "--buffer"], ids.into(), |output| {
            let (mut batch, mut filled, mut line) = (Vec::new(), 0, String::new());
            for id in &self.ids {
                line.clear();
                output
                    .read_line(&mut line)
                    .ok()
                    .filter(|&read| read > 0)
                    .ok_or_else(|| git.error(format!("object {id} cannot be read")))?;
                let Some([_, kind, size]) = line.split_whitespace().collect_array() else { continue };
                let mut header =
                    ObjectKind::ALL.into_iter().find(|known| known.name() == kind).zip(size.parse::<u64>().ok());
                let mut left = header.map_or(0, |(_, size)| size);
                while header.is_some() || left > 0 {
                    let mut bytes = vec![0; left.min(BATCH as u64) as usize];
                    output.read_exact(&mut bytes).map_err(|_| git.error(format!("object {id} is damaged")))?;
                    (left, filled) = (left - bytes.len() as u64, filled + bytes.len() + 16);
                    batch.push(ObjectPiece { header: header.take(), bytes });
                    if filled >= BATCH {
                        filled = 0;
                        if let Err(error) = send(std::mem::take(&mut batch)) {
                            return Ok(Err(error));
                        }
                    }
                }
                output.read_line(&mut line).map_err(|error| git.error(error))?;
            }
            Ok(send(batch))
        })
    }
}
