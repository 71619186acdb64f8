//! `pool`: boxes that are synced and hydrated before anybody needs them.

mod args;
mod fill;
mod loan;

use crabbox_api::{Borrow, Entry, EntryReply, Loan, PoolReply, PoolSharing, PoolsReply, Register};
use crabbox_broker::Client;
use crabbox_wire::Result;

use self::args::{LoanArgs, text};
pub use self::args::{PoolCommand, PoolFlags};
pub use self::loan::borrow;
use super::{access, leases, or_dash, report};
use crate::app::App;
use crate::lease::Held;
use crate::{commands, providers};

pub fn pool(app: App, command: &PoolCommand) -> Result<()> {
    let client = || access::client(&app);
    match command {
        PoolCommand::List(args) => commands::list(app, args),
        PoolCommand::Ready { key, json } => {
            let entries = match key {
                Some(key) => client()?.get::<PoolReply>(&["ready-pools", key], &())?.pool,
                None => client()?.get::<PoolsReply>(&["ready-pools"], &())?.pools,
            };
            report(*json, &entries, entries.iter().map(describe))
        }
        PoolCommand::Register(args) => {
            let [image, ssh_host, ssh_user, work_root] =
                [&args.image, &args.ssh_host, &args.ssh_user, &args.work_root].map(text);
            let (preparation, ssh_port) = (args.preparation.get(), text(&args.ssh_port.map(|port| port.to_string())));
            let request =
                Register { lease_id: String::new(), preparation, image, ssh_host, ssh_user, ssh_port, work_root };
            let client = client()?;
            let reply =
                fill::register(&client, &mut Held::find(app, &args.id, None)?.alive()?, &args.pool.key, request)?;
            report(args.pool.json, &reply, [format!("registered {}", describe(&reply.entry))])
        }
        PoolCommand::Borrow(args) => {
            let provider =
                args.provider.as_deref().map(providers::by_name).transpose()?.map_or("", |it| it.name()).into();
            let request =
                Borrow { preparation: args.preparation.get(), provider, target: text(&args.target), heartbeat: false };
            let (reply, held) = loan::take(&app, &client()?, &args.pool.key, &request)?;
            let Entry { key, lease_id, state, borrow_token, .. } = &reply.entry;
            let (state, ssh) = (state.name(), held.endpoint());
            let line = format!("borrowed pool={key} lease={lease_id} state={state} token={borrow_token} ssh={ssh}");
            report(args.pool.json, &reply, [line])
        }
        PoolCommand::Heartbeat(args) => {
            let client = client()?;
            let reply: EntryReply =
                client.post(&["ready-pools", &args.pool.key, "heartbeat"], &args.loan(&app, &client)?)?;
            report(args.pool.json, &reply, [describe(&reply.entry)])
        }
        PoolCommand::Return { loan: args, result, reason } => {
            let client = client()?;
            let loan = Loan { result: *result, reason: text(reason), ..args.loan(&app, &client)? };
            let reply = loan::give_back(&app, &client, &args.pool.key, &loan)?;
            report(args.pool.json, &reply, [format!("returned {}", describe(&reply.entry))])
        }
        PoolCommand::Ensure(args) => fill::ensure(&app, &client()?, args),
        PoolCommand::Share { pool, off } => {
            let reply: PoolReply =
                access::admin_client(&app)?.put(&["ready-pools", &pool.key], &PoolSharing { shared: !off })?;
            report(pool.json, &reply, [format!("pool={} shared={}", pool.key, reply.shared)])
        }
    }
}

impl LoanArgs {
    fn loan(&self, app: &App, client: &Client) -> Result<Loan> {
        let is_id = self.id.contains('_');
        let lease_id = if is_id { self.id.clone() } else { leases::fetch(app, client, &self.id, None)?.id };
        Ok(Loan { lease_id, borrow_token: self.borrow_token.clone(), ..Loan::default() })
    }
}

fn describe(entry: &Entry) -> String {
    let [provider, kind, owner, borrower, compatibility] =
        [&entry.provider, &entry.server_type, &entry.owner, &entry.borrowed_by, &entry.preparation.compatibility_key]
            .map(|text| or_dash(text));
    let Entry { key, lease_id, state, shared, expires_at, .. } = entry;
    format!(
        "pool={key} lease={lease_id} state={} provider={provider} type={kind} compatibility_key={compatibility} \
         owner={owner} shared={shared} borrowed_by={borrower} expires={expires_at:.0}",
        state.name()
    )
}
