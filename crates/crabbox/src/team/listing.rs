//! What `list` shows of a coordinator.

use crabbox_api::{self as api, LeaseQuery, LeaseState, LeasesReply, MachinesReply};
use crabbox_config::keys;
use crabbox_wire::Result;

use super::leases::forget;
use super::{access, convert, managed, report};
use crate::app::App;
use crate::commands::{ListArgs, columns};
use crate::lease::Held;
use crate::{output, providers};

/// As many as one answer holds.
const MAX_LEASES: usize = 1000;

pub enum Listing {
    Leases(Vec<api::Lease>),
    Machines(Vec<api::Machine>),
}

impl Listing {
    /// None if the coordinator has no part in this list.
    pub fn fetch(app: &App, args: &ListArgs) -> Result<Option<Self>> {
        let mut app = app.clone();
        args.place.apply(&mut app.config)?;
        let provider = providers::select(&app.config)?;
        let (is_managed, is_narrowed) =
            (managed::is_managed(&app.config, provider), args.place.provider.is_some() || args.place.host.is_some());
        let may_manage = access::is_set(&app.config) && app.config.get(&keys::BROKER_MODE) == keys::BrokerMode::Managed;
        if !(is_managed || may_manage && !is_narrowed) {
            return Ok(None);
        }
        let is_wanted = |name: &str| !is_narrowed || name == provider.name();
        if args.all && is_managed {
            match access::admin_client(&app)?.within(managed::CLOUD_PATIENCE).get(&["pool"], &()) {
                Ok(MachinesReply { mut machines }) => {
                    machines.retain(|machine| is_wanted(&machine.provider));
                    return Ok(Some(Self::Machines(machines)));
                }
                Err(error) if error.status == Some(403) => output::warn("only an admin sees every machine"),
                Err(error) => return Err(error.into()),
            }
        }
        let client = access::client(&app)?;
        let query = LeaseQuery { state: Some(LeaseState::Active), limit: MAX_LEASES, ..LeaseQuery::default() };
        let mut leases = match client.get(&["leases"], &query) {
            Ok(LeasesReply { leases }) => leases,
            Err(error) if error.is_unreachable() && !is_managed => {
                output::warn(error);
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        let (recorded, is_listed) = (app.store().all().0, |id: &str| leases.iter().any(|lease| lease.id == id));
        for over in recorded.iter().filter(|lease| lease.is_managed() && lease.is_past_ttl() && !is_listed(&lease.id)) {
            forget(&app, over)?;
        }
        // Those that this machine made itself are listed from its own records.
        leases.retain(|lease| {
            is_wanted(&lease.provider) && recorded.iter().all(|own| own.id != lease.own_id() || own.is_managed())
        });
        Ok(Some(Self::Leases(leases)))
    }

    /// `direct` are the leases that the coordinator did not make, and `more` is the text for them.
    pub fn print(self, direct: &[Held], more: Vec<String>, is_json: bool) -> Result<()> {
        match self {
            Self::Machines(machines) => {
                let line = |it: &api::Machine| {
                    let labels = ["lease", "slug", "keep"].map(|name| it.labels.get(name).map_or("", String::as_str));
                    columns([&it.id, &it.name, &it.status, &it.server_type, &it.host], labels)
                };
                report(is_json, &machines, machines.iter().map(line).chain(more))
            }
            Self::Leases(mut leases) => {
                let line = |it: &api::Lease| {
                    let (server, keep) = (convert::server_id(it), it.keep.to_string());
                    columns(
                        [&server, &it.server_name, it.state.name(), &it.server_type, &it.host],
                        [&it.id, &it.slug, &keep],
                    )
                };
                let lines = Vec::from_iter(leases.iter().map(line).chain(more));
                let live = direct.iter().filter(|held| held.is_recorded && !held.lease.has_expired());
                leases.extend(live.map(|held| convert::describe(&held.lease)));
                report(is_json, &leases, lines)
            }
        }
    }
}
