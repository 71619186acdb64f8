//! Git's part in a round.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};

use crabbox_source::Parcel;
use crabbox_tree::{Context, Digest, digest_of};
use crabbox_wire::{Failure, GitRound, GitState, HEARTBEAT, Holdings, Oid, Part, Result};

use super::exchange::{Exchange, Stop};
use crate::mirror::Mirror;
use crate::source_failure;

const CHUNK: u64 = 1 << 20;

/// What a box's repository was last known to be.
#[derive(Clone, Default)]
pub struct KnownGit {
    pub state: Option<Digest>,
    /// With their id.
    holdings: Option<(std::sync::Arc<Holdings>, Digest)>,
}

impl KnownGit {
    pub fn is_unknown(&self) -> bool {
        self.holdings.is_none()
    }

    pub fn holding(holdings: Holdings) -> Self {
        let id = holdings.id();
        Self { state: None, holdings: Some((holdings.into(), id)) }
    }
}

pub struct GitPlan {
    pub id: Digest,
    assumes: Option<Digest>,
    pub parcel: Option<Parcel>,
}

impl GitPlan {
    /// `known` becomes what the box will hold once it has the round. A box of which nothing is known is only asked.
    pub fn make(mirror: &mut Mirror, known: &mut KnownGit, purges: bool, asked: &HashSet<Oid>) -> Result<Option<Self>> {
        let Some(id) = mirror.git_state()? else { return Ok(None) };
        let (checkout, assumes) = (&mirror.checkout, known.holdings.as_ref().map(|(_, id)| *id));
        if !purges && (known.state == Some(id) || assumes.is_none()) {
            return Ok(Some(Self { id, assumes, parcel: None }));
        }
        let kept = known.holdings.take().map(|(holdings, _)| holdings);
        let kept = kept.filter(|holdings| !purges && holdings.scope == Some(checkout.git_scope()));
        let parcel = mirror.git_parcel(kept.as_deref(), asked)?;
        let mut holdings = kept.map(std::sync::Arc::unwrap_or_clone).unwrap_or_default();
        holdings.add(&parcel.state.brings);
        *known = KnownGit::holding(holdings);
        Ok(Some(Self { id, assumes, parcel: Some(parcel) }))
    }

    pub fn send(self, exchange: &mut Exchange) -> Result<(), Stop> {
        let (state, objects, whole) =
            self.parcel.map_or_else(Default::default, |parcel| (Some(parcel.state), parcel.objects, parcel.whole));
        // A box on this machine gets files sooner from here than from any origin.
        let state = state.map(|state| GitState { seed: state.seed.filter(|_| exchange.is_remote), ..state });
        exchange.send_part(Part::Git(Box::new(GitRound { id: self.id, assumes: self.assumes, state })))?;
        for objects in objects {
            objects.read(|pieces| exchange.send_part(Part::Objects(pieces))).map_err(source_failure)??;
        }
        let Some((whole, held)) = whole else { return Ok(()) };
        let pack = with_heartbeats(exchange, || whole.pack(&held))?.map_err(source_failure)?;
        for path in &pack.files {
            let read = || std::io::Result::Ok((digest_of(File::open(path)?)?, File::open(path)?));
            let ((digest, length), file) = read().context("read", path.display()).map_err(Failure::from)?;
            for start in (0..length).step_by(CHUNK as usize) {
                let mut bytes = Vec::new();
                (&file).take(CHUNK).read_to_end(&mut bytes).context("read", path.display()).map_err(Failure::from)?;
                exchange.send_part(Part::History(bytes, (start + CHUNK >= length).then_some(digest)))?;
            }
        }
        Ok(())
    }
}

/// Does long work in the middle of a round. The agent gives up on a client that falls silent there.
fn with_heartbeats<T: Send>(exchange: &mut Exchange, work: impl FnOnce() -> T + Send) -> Result<T, Stop> {
    let (done, result) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || drop(done.send(work())));
        loop {
            match result.recv_timeout(HEARTBEAT) {
                Err(RecvTimeoutError::Timeout) => {
                    exchange.send_part(Part::Objects(Vec::new())).and_then(|()| exchange.flush())?
                }
                result => return Ok(result.expect("the work does not panic")),
            }
        }
    })
}
