use std::io::Read;

use crabbox_wire::{CatFile, ObjectPiece, Oid};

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
        git.stream(&["cat-file", "--batch", "--buffer"], Oid::lines(&self.ids), |output| {
            let (mut output, mut batch, mut filled) = (CatFile::new(output), Vec::new(), 0);
            for id in &self.ids {
                let mut header = output.next_object().map_err(|_| git.error(format!("object {id} cannot be read")))?;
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
            }
            Ok(send(batch))
        })
    }
}
