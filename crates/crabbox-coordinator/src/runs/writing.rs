//! Recording runs: by uploads that can be repeated, or by one request for each step.

use crabbox_api::{Event, Finish, MAX_EVENTS, Run, RunEvent, RunState, Telemetry, Upload, Uploaded, log_chunks};
use crabbox_records::sql::Sql;
use crabbox_records::tables::Stored;
use crabbox_records::{MAX_LOG_BYTES, with};
use jiff::Timestamp;
use serde_json::json;

use super::bounds::{OUTPUT_BYTES, RUN_BYTES, bound_event, bound_run};
use super::visible;
use crate::rules::{Caller, after, check_telemetry};
use crate::{Coordinator, Refusal, Result, text};

const MOST_SAMPLES: usize = 60;

impl Coordinator {
    pub async fn upload(&self, caller: Caller, id: &str, Upload { run, mut events }: Upload) -> Result<Uploaded> {
        text::check_id("run_", id)?;
        let is_in_order = events.windows(2).all(|pair| pair[0].seq.checked_add(1) == Some(pair[1].seq));
        if events.len() > MAX_EVENTS || !is_in_order || events.first().is_some_and(|first| first.seq == 0) {
            return Err(Refusal::invalid(format!(
                "an upload has at most {MAX_EVENTS} events, numbered from 1 with no gap"
            )));
        }
        events.iter_mut().try_for_each(bound_event)?;
        let told = owned_by(&caller, id.into(), run);
        let uploaded = self.store.write_run(id, move |sql| {
            let mut stored = match Stored::find(sql, &told.id)? {
                Some(stored) if caller.owns(&stored.run.owner) => stored,
                Some(_) => {
                    return Err(Refusal::conflict("run_id_conflict", format!("{} is another user's run", told.id)));
                }
                None => Stored::insert(sql, unfinished(told.clone()))?,
            };
            let held = stored.run.event_count;
            // A request that was overtaken by its own retry knows less than we do.
            let is_current = events.last().is_none_or(|last| last.seq >= held);
            if is_current && !is_final(&stored.run) {
                let follows_on = events.first().is_some_and(|first| first.seq <= held + 1);
                events.retain(|event| follows_on && event.seq > held);
                append(sql, &mut stored, &mut events)?;
                stored.run = merged(std::mem::take(&mut stored.run), told);
                stored.update(sql)?;
            }
            // A client that comes back to an abandoned run starts with old events, and must go on to its new ones.
            let ended = if is_current { stored.run.state != RunState::Running } else { is_final(&stored.run) };
            let seq = stored.run.event_count;
            Ok((Uploaded { seq, ended }, seq - held))
        });
        let (uploaded, added) = uploaded.await?;
        self.metrics.events.inc_by(added);
        Ok(uploaded)
    }

    pub async fn start_run(&self, caller: &Caller, run: Run) -> Result<Run> {
        let mut run = unfinished(owned_by(caller, format!("run_{}", text::random_hex(12)), run));
        run.log_bytes = 0;
        self.store.write_run(&run.id.clone(), |sql| Ok(Stored::insert(sql, run)?.run)).await
    }

    /// It may follow the run's end, as the release of its lease does.
    pub async fn add_event(&self, caller: Caller, id: &str, mut told: RunEvent) -> Result<RunEvent> {
        bound_event(&mut told.event)?;
        let added = self.change_run(caller, id, move |sql, stored| {
            let RunEvent { event, lease_id, slug, provider, target, class, server_type, .. } = told;
            let mut events = [Event { seq: stored.run.event_count + 1, created_at: Timestamp::now(), ..event }];
            append(sql, stored, &mut events)?;
            let ([event], run) = (events, &mut stored.run);
            if run.state == RunState::Running {
                run.log_bytes = run.log_bytes.saturating_add(event.data.len() as u64);
                let fields = [
                    &mut run.lease_id,
                    &mut run.slug,
                    &mut run.provider,
                    &mut run.target,
                    &mut run.class,
                    &mut run.server_type,
                    &mut run.phase,
                ];
                let values = [lease_id, slug, provider, target, class, server_type, event.phase.clone()];
                fields
                    .into_iter()
                    .zip(values)
                    .filter(|(_, value)| !value.is_empty())
                    .for_each(|(field, value)| *field = value);
                if event.kind == "run.failed" {
                    (run.state, run.ended_at) = (RunState::Failed, Some(event.created_at));
                }
            }
            Ok(event)
        });
        let (run, event) = added.await?;
        self.metrics.events.inc();
        Ok(RunEvent::of(event, &run))
    }

    pub async fn add_telemetry(&self, caller: Caller, id: &str, sample: Telemetry) -> Result<Run> {
        check_telemetry(Some(&sample))?;
        let added = self.change_run(caller, id, |_, Stored { run, .. }| {
            let mut telemetry =
                run.telemetry.take().filter(Telemetry::is_object).unwrap_or_else(|| json!({"start": sample}));
            let mut samples = telemetry["samples"].as_array().cloned().unwrap_or_default();
            samples.push(sample);
            telemetry["samples"] = samples[samples.len().saturating_sub(MOST_SAMPLES)..].into();
            run.telemetry = Some(telemetry);
            Ok(())
        });
        Ok(added.await?.0)
    }

    /// A second call changes nothing.
    pub async fn finish(&self, caller: Caller, id: &str, finish: Finish) -> Result<Run> {
        let log = if finish.log_chunks.is_empty() { finish.log } else { finish.log_chunks.concat() };
        drop(finish.log_chunks);
        let finished = self.change_run(caller, id, move |sql, stored| {
            if stored.run.exit_code.is_some() {
                return Ok(());
            }
            save_transcript(sql, stored, &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES))..])?;
            let run = &mut stored.run;
            run.end(finish.exit_code);
            run.log_bytes = run.log_bytes.max(log.len() as u64);
            run.log_truncated =
                finish.log_truncated || log.len() > MAX_LOG_BYTES || run.log_truncated && log.is_empty();
            (run.sync_ms, run.command_ms, run.results) = (finish.sync_ms, finish.command_ms, finish.results);
            (run.blocked_stage, run.retry_likely) = (finish.blocked_stage, finish.retry_likely);
            if let Some(Telemetry::Object(told)) = finish.telemetry {
                let before = run.telemetry.as_ref().and_then(Telemetry::as_object).cloned().unwrap_or_default();
                run.telemetry = Some(Telemetry::Object(before.into_iter().chain(told).collect()));
            }
            Ok(())
        });
        Ok(finished.await?.0)
    }

    async fn change_run<T: Send + 'static>(
        &self,
        caller: Caller,
        id: &str,
        change: impl FnOnce(&mut Sql, &mut Stored) -> Result<T> + Send + 'static,
    ) -> Result<(Run, T)> {
        text::check_id("run_", id).map_err(|_| Refusal::not_found("run", id))?;
        let wanted = id.to_owned();
        let changed = self.store.write_run(id, move |sql| {
            let mut stored = visible(sql, &caller, &wanted)?;
            if !caller.owns(&stored.run.owner) {
                return Err(Refusal::forbidden(format!("only {} may add to {wanted}", stored.run.owner)));
            }
            let outcome = change(sql, &mut stored)?;
            bound_run(&mut stored.run);
            stored.update(sql)?;
            Ok((stored.run, outcome))
        });
        changed.await
    }
}

/// An abandoned run is not: its client may yet come back.
fn is_final(run: &Run) -> bool {
    run.state != RunState::Running && run.phase != Run::ABANDONED
}

fn owned_by(caller: &Caller, id: String, run: Run) -> Run {
    let now = Timestamp::now();
    // A clock that is far ahead would keep the run at the top of every list.
    let is_plausible = run.started_at > Timestamp::UNIX_EPOCH && run.started_at < after(now, 300);
    let started_at = if is_plausible { run.started_at } else { now };
    let mut run = Run { id, owner: caller.owner.clone(), org: caller.org.clone(), started_at, ..run };
    bound_run(&mut run);
    run
}

fn unfinished(run: Run) -> Run {
    Run { state: RunState::Running, exit_code: None, ended_at: None, event_count: 0, last_event_at: None, ..run }
}

/// The run as its client tells it, but with our count of its events, and not ended until we have them all.
fn merged(held: Run, told: Run) -> Run {
    let told = if told.event_count <= held.event_count { told } else { unfinished(told) };
    let Run { owner, org, started_at, event_count, last_event_at, log_truncated, .. } = held;
    Run {
        owner,
        org,
        started_at,
        event_count,
        last_event_at,
        log_truncated: log_truncated || told.log_truncated,
        ..told
    }
}

fn append(sql: &mut Sql, stored: &mut Stored, events: &mut [Event]) -> Result<()> {
    if stored.bytes >= RUN_BYTES && !events.is_empty() {
        return Err(Refusal::too_large("a run", RUN_BYTES as usize));
    }
    for event in events.iter_mut() {
        if event.created_at == Timestamp::UNIX_EPOCH {
            event.created_at = Timestamp::now();
        }
        // The event itself stays, so that the numbers have no gap.
        if stored.bytes >= OUTPUT_BYTES && !event.data.is_empty() {
            (event.data, stored.run.log_truncated) = (String::new(), true);
        }
        (stored.run.event_count, stored.run.last_event_at) = (event.seq, Some(event.created_at));
    }
    Ok(stored.add_events(sql, events)?)
}

fn save_transcript(sql: &mut Sql, stored: &mut Stored, log: &str) -> Result<()> {
    for (text, part) in log_chunks(log).zip(1_u64..) {
        let body = serde_json::to_string(text)?;
        stored.bytes += body.len() as u64;
        sql.execute(
            "INSERT INTO transcripts VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            with![stored.key, part, &body],
        )?;
    }
    Ok(())
}
