//! Keeps every command back until all the boxes hold one tree.

use std::sync::mpsc::{self, Receiver, Sender};

use crabbox_client::{Interrupts, Snapshot};
use crabbox_tree::TreeId;
use crabbox_wire::{Cause, Failure, FailureKind, Result};

/// Trees that still differ after this many passes are changing faster than they can be sent.
const PASSES: usize = 12;

enum Order {
    SyncAgain,
    Start,
}

/// The other end of a [`Place`].
type Line = (Receiver<Option<TreeId>>, Sender<Result<Order>>);

#[derive(Default)]
pub struct Lineup(Vec<Line>);

/// One shard's place. Once it is dropped, the others no longer wait for that shard.
pub struct Place {
    report: Sender<Option<TreeId>>,
    orders: Receiver<Result<Order>>,
    to_itself: Sender<Result<Order>>,
}

impl Lineup {
    pub fn add(&mut self) -> Place {
        let ((report, reports), (to_itself, orders)) = (mpsc::channel(), mpsc::channel());
        self.0.push((reports, to_itself.clone()));
        Place { report, orders, to_itself }
    }

    /// Returns once every shard has been told to start, or has given up its place.
    pub fn direct(mut self, snapshot: &Snapshot) {
        for pass in 1..=PASSES {
            let mut trees = Vec::new();
            self.0.retain(|(reports, _)| reports.recv().map(|tree| trees.push(tree)).is_ok());
            let agree = snapshot.tree().and_then(|tree| match trees.iter().all(|held| *held == Some(tree)) {
                true => snapshot.seal().map(|()| true),
                false if pass < PASSES => snapshot.renew().map(|()| false),
                false => Err(FailureKind::Sync
                    .because("the checkout keeps changing, so the shards cannot be given one tree")
                    .hint("stop what writes to it, or add that file to .crabboxignore")
                    .caused_by(Cause::Unstable)),
            });
            let order = || agree.clone().map(|agree| if agree { Order::Start } else { Order::SyncAgain });
            self.0.iter().for_each(|(_, orders)| drop(orders.send(order())));
            if !matches!(agree, Ok(false)) {
                return;
            }
        }
    }
}

impl Place {
    /// Calls `sync` until the tree that it brings is the one that all hold.
    pub fn line_up(self, interrupts: &Interrupts, mut sync: impl FnMut() -> Result<Option<TreeId>>) -> Result<()> {
        loop {
            let _ = self.report.send(sync()?);
            let to_itself = self.to_itself.clone();
            interrupts.listen(move |_| drop(to_itself.send(Err(Failure::interrupted()))));
            match self.orders.recv().expect("it has a sender itself")? {
                _ if interrupts.first().is_some() => return Err(Failure::interrupted()),
                Order::Start => return Ok(()),
                Order::SyncAgain => {}
            }
        }
    }
}
