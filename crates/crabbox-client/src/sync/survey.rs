//! Compares the local tree with what a workspace really holds, and changes neither.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crabbox_tree::{Blob, Buckets, RelPath};
use crabbox_wire::{Reply, Request, Result, Verify};
use itertools::{EitherOrBoth, Itertools};

use super::exchange::{Exchange, Stop};
use crate::connect::Connection;
use crate::keeper::{Caller, Keeper};
use crate::{Change, Source, Survey, Target};

const PATIENCE: Duration = Duration::from_secs(300);

pub fn survey(
    keeper: &Arc<Keeper>,
    connection: &mut Connection,
    target: &Target,
    source: &Source,
    caller: &mut Caller,
) -> Result<Survey> {
    let mut mirror = keeper.mirror(source)?;
    mirror.list(Verify::Stat)?;
    mirror.digest()?;
    let (workspace, local) = (mirror.workspace(source)?, mirror.index.id());
    let ours: Vec<_> = mirror.index.blobs().map(|(path, blob)| (path.clone(), blob)).collect();
    drop(mirror);

    let buckets = Buckets::of(ours.iter().map(|(path, blob)| (path, *blob)));
    let mut exchange = Exchange::new(connection, target, caller, PATIENCE);
    let (theirs, held) =
        ask(&mut exchange, &Request::Survey(workspace, buckets.clone())).map_err(|stop| stop.into_failure(target))?;
    let differing = buckets.differing(&theirs);
    let pairs = ours.into_iter().filter(|(path, _)| differing.contains(path)).merge_join_by(held, |a, b| a.0.cmp(&b.0));
    let differences = pairs.filter_map(|pair| match pair {
        EitherOrBoth::Both(ours, theirs) => (ours != theirs).then_some((ours.0, Change::Modified)),
        EitherOrBoth::Left((path, _)) => Some((path, Change::Added)),
        EitherOrBoth::Right((path, _)) => Some((path, Change::Removed)),
    });
    let differences = differences.collect();
    Ok(Survey { workdir: connection.workdir.clone().unwrap_or_default(), local, remote: theirs.id(), differences })
}

fn ask(exchange: &mut Exchange, request: &Request) -> Result<(Buckets, BTreeMap<RelPath, Blob>), Stop> {
    exchange.send(request)?;
    exchange.flush()?;
    let mut held = BTreeMap::new();
    loop {
        match exchange.receive()? {
            Reply::Holds(blobs) => held.extend(blobs),
            Reply::Differs(buckets) => return Ok((buckets, held)),
            _ => {}
        }
    }
}
