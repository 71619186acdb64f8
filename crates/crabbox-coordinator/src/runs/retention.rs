//! Forgetting what is old.

use crabbox_api::{Run, RunState};
use crabbox_records::tables::Stored;
use crabbox_records::with;
use jiff::{SignedDuration, Timestamp};

use crate::{Coordinator, Result};

/// No lease lasts longer, so the client of a run that has been silent for this long has probably gone.
const SILENCE: SignedDuration = SignedDuration::from_hours(24);
/// Ended leases are what `usage` adds up, so those that cost anything stay for a year and a month.
const BROKERED_LEASES: SignedDuration = SignedDuration::from_hours(400 * 24);
const REGISTERED_LEASES: SignedDuration = SignedDuration::from_hours(30 * 24);

const SPARE_RUNS: &str = "
    SELECT id FROM (
        SELECT id, key, started, state, row_number() OVER newest AS place, sum(bytes) OVER newest AS total
        FROM runs WINDOW newest AS (ORDER BY key DESC)
    ) AS ranked
    WHERE state <> 'running' AND (started < ?1 OR place > ?2 OR total > ?3) ORDER BY key LIMIT 200000";

impl Coordinator {
    pub async fn prune(&self) -> Result<()> {
        let (now, keep) = (Timestamp::now(), self.settings.retention);
        self.abandon_runs(now - SILENCE).await?;
        let oldest = now.checked_sub(keep.age).unwrap_or(Timestamp::MIN).as_microsecond();
        let spare = self.store.read(move |sql| Ok(sql.query(SPARE_RUNS, with![oldest, keep.runs, keep.bytes])?));
        // One at a time, so that live runs never wait long behind it.
        for row in spare.await? {
            let id = row.text(0).to_owned();
            self.store
                .write_run(row.text(0), move |sql| Ok(sql.execute("DELETE FROM runs WHERE id = ?1", with![&id])?))
                .await?;
        }
        let [brokered, registered] = [BROKERED_LEASES, REGISTERED_LEASES].map(|age| (now - age).as_millisecond());
        let forget = "DELETE FROM leases WHERE gone < ?2 AND (brokered = 0 OR gone < ?1)";
        self.store.write(move |sql| Ok(sql.execute(forget, with![brokered, registered])?)).await
    }

    async fn abandon_runs(&self, silent_since: Timestamp) -> Result<()> {
        let query = "SELECT id FROM runs WHERE state = 'running' AND started < ?1 LIMIT 1000";
        for row in self.store.read(move |sql| Ok(sql.query(query, with![silent_since.as_microsecond()])?)).await? {
            let id = row.text(0).to_owned();
            let abandoned = self.store.write_run(row.text(0), move |sql| {
                let is_silent = |Stored { run, .. }: &Stored| {
                    run.state == RunState::Running && run.last_event_at < Some(silent_since)
                };
                let Some(mut stored) = Stored::find(sql, &id)?.filter(is_silent) else { return Ok(()) };
                (stored.run.state, stored.run.phase) = (RunState::Failed, Run::ABANDONED.into());
                Ok(stored.update(sql)?)
            });
            abandoned.await?;
        }
        Ok(())
    }
}
