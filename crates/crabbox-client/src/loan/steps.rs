//! What a set-up does on the pipe that holds its workspace.

use std::io::Write;

use crabbox_tree::{Kind, RelPath};
use crabbox_wire::{ParcelPiece, Reply, Request, Result, Then, frame};

use super::{Loan, lost};
use crate::Interrupts;

/// How much content goes in one message.
const PARCEL: usize = 4 << 20;

impl Loan {
    /// Passes the hold on the workspace to another run, with no sync in between.
    pub fn next(&mut self, then: Then) -> Result<()> {
        self.ask(&Request::Next(then)).map(drop)
    }

    /// Puts a folder into the box's cache of actions, unless one of that name is there.
    pub fn send_folder(
        &mut self,
        name: &RelPath,
        interrupts: &Interrupts,
        files: impl FnOnce() -> Result<Vec<(RelPath, Kind, Vec<u8>)>>,
    ) -> Result<()> {
        let mut send = |pieces, is_last| {
            interrupts.check()?;
            let parcel = frame::encode(&Request::Parcel { name: name.clone(), pieces, is_last }, frame::FAST);
            self.pipe[0].write_all(&parcel).map_err(lost)?;
            self.hear().map(|reply| matches!(reply, Reply::Done))
        };
        if send(Vec::new(), false)? {
            return Ok(());
        }
        let (mut pieces, mut size) = (Vec::new(), 0);
        for (path, kind, bytes) in files()? {
            for bytes in bytes.chunks(PARCEL).chain(bytes.is_empty().then_some(&[][..])) {
                size += bytes.len() + path.as_bytes().len();
                pieces.push(ParcelPiece { path: path.clone(), kind, bytes: bytes.into() });
                if size >= PARCEL {
                    send(std::mem::take(&mut pieces), false)?;
                    size = 0;
                }
            }
        }
        send(pieces, true).map(drop)
    }
}
