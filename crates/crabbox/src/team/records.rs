//! The runs that the coordinator has a record of.

use std::cmp::Reverse;

use crabbox_api::{Event, Run, RunQuery, RunReply, RunsReply};
use crabbox_broker::{Client, Outbox};
use crabbox_records::Filter;
use crabbox_wire::Result;

use super::access;
use super::managed::BRISK;
use crate::app::{App, Surroundings};
use crate::output;

/// As many as one answer holds.
const MAX_RUNS: usize = 1000;

pub struct Remote {
    app: App,
    pub(super) client: Client,
    outbox: Outbox,
}

impl Remote {
    /// None if no coordinator is set. The history on this machine is still read when the config cannot be.
    pub fn open(around: &Surroundings) -> Result<Option<Self>> {
        match App::unapproved(around.clone()).inspect_err(|failure| output::warn(failure)) {
            Ok((app, approval)) if access::is_set(&app.config) => {
                approval.check().and_then(|()| Self::of(app)).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn of(app: App) -> Result<Self> {
        let outbox = Outbox::of(&app.around.places.state, &access::required(app.context())?);
        Ok(Self { client: access::client(&app)?, outbox, app })
    }

    /// Newest first, with the runs that are still on their way there. None if the coordinator is away.
    pub fn history(&self, filter: &Filter, limit: usize) -> Result<Option<Vec<Run>>> {
        // In this order, a run that arrives meanwhile is seen twice, and not never.
        let waiting = self.outbox.waiting();
        let text = |text: Option<&str>| text.unwrap_or_default().to_owned();
        let (owner, org, state) = (text(filter.owner), text(filter.org), filter.state);
        let asked = self.lease_id(filter.lease).and_then(|lease_id| {
            self.client
                .within(BRISK)
                .get(&["runs"], &RunQuery { lease_id, owner, org, state, limit: limit.min(MAX_RUNS) })
        });
        let mut runs = match asked {
            Ok(RunsReply { runs }) => runs,
            Err(error) if error.is_unreachable() => {
                output::warn(format_args!("{error}; these are only the runs of this machine"));
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        for (own, alias) in waiting {
            let sent = runs.iter().position(|run| run.id == own.id || Some(&run.id) == alias.as_ref());
            let own = match sent.map(|index| runs.remove(index)) {
                Some(Run { owner, org, .. }) => Run { owner, org, ..own },
                None => own,
            };
            runs.extend(filter.admits(&own).then_some(own));
        }
        runs.sort_by_key(|run| Reverse(run.started_at));
        runs.truncate(limit);
        Ok(Some(runs))
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        match self.client.get(&["runs", id], &()) {
            Err(error) if error.is_not_found() => Ok(None),
            reply => {
                let RunReply { mut run } = reply?;
                run.results.iter_mut().for_each(|it| it.file_count = it.file_count.max(it.files.len() as u64));
                Ok(Some(run))
            }
        }
    }

    pub fn log(&self, run: &Run) -> Result<Vec<u8>> {
        Ok(self.client.get_bytes(&["runs", &run.id, "logs"])?)
    }

    /// The wanted events past `after`, until there are more than `enough`.
    pub fn events(
        &self,
        run: &Run,
        mut after: u64,
        enough: usize,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        while events.len() <= enough {
            let page = self.client.events(&run.id, after)?.events;
            let Some(last) = page.iter().map(|it| it.event.seq).max() else { break };
            after = last;
            events.extend(page.into_iter().map(|it| it.event).filter(&is_wanted));
        }
        Ok(events)
    }

    /// None if the run is not on its way. Else what the coordinator calls it, as far as that is known.
    pub(super) fn id_on_the_way(&self, id: &str) -> Option<String> {
        let (run, alias) = self.outbox.waiting().into_iter().find(|(run, _)| run.id == id)?;
        Some(alias.filter(|alias| !alias.is_empty()).unwrap_or(run.id))
    }

    /// A coordinator need not know a run's lease by its slug.
    fn lease_id(&self, name: Option<&str>) -> crabbox_broker::Result<String> {
        let Some(name) = name else { return Ok(String::new()) };
        if let Some(lease) = self.app.store().find(name)? {
            return Ok(lease.id);
        }
        match self.client.get::<crabbox_api::LeaseReply>(&["leases", name], &()) {
            Err(error) if error.is_not_found() => Ok(name.into()),
            reply => Ok(reply?.lease.id),
        }
    }
}
