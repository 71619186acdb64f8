use std::collections::HashSet;
use std::io::{Read, Write};
use std::process::Stdio;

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
        let sent = git.stream(&["cat-file", "--batch", "--buffer"], Oid::lines(&self.ids), |output| {
            let (mut output, mut batch, mut filled) = (CatFile::new(output), Vec::new(), 0);
            for (number, id) in self.ids.iter().enumerate() {
                let Ok(mut header) = output.next_object() else { return Ok(send(batch).map(|()| number)) };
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
            Ok(send(batch).map(|()| self.ids.len()))
        })?;
        let unread = match sent {
            Ok(count) if count < self.ids.len() => &self.ids[count..],
            _ => return Ok(sent.map(drop)),
        };
        // An older Git, such as 2.39, stops at the first object that a partial clone lacks.
        let held = held(git, unread)?;
        if held.len() == unread.len() {
            return Err(git.error(format!("object {} cannot be read", unread[0])));
        }
        Self::new(git, held).read(send)
    }
}

/// Those of the objects that the repository has.
fn held(git: Git, ids: &[Oid]) -> Result<Vec<Oid>> {
    let mut list = git.command(&["rev-list", "--objects", "--no-object-names", "--no-walk"]);
    list.args(["--missing=allow-any", "--ignore-missing", "--stdin"]);
    let listed =
        list.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(|mut child| {
            // It reads all of its input before it prints. If it ends sooner, its status says why.
            let _ = child.stdin.take().expect("it is piped").write_all(&Oid::lines(ids));
            child.wait_with_output()
        });
    let listed = listed.map_err(|error| git.error(format!("cannot run git: {error}")))?;
    if !listed.status.success() {
        return Err(git.failure(&listed));
    }
    let held: HashSet<_> = listed.stdout.split(|&byte| byte == b'\n').filter_map(Oid::from_hex).collect();
    Ok(ids.iter().filter(|id| held.contains(id)).copied().collect())
}
