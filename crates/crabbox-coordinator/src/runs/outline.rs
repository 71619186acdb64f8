//! A run without its output.

use crabbox_api::{Event, MAX_EVENTS, Run};
use crabbox_records::with;

use crate::rules::Caller;
use crate::{Coordinator, Result};

/// An event's type follows its number, and no string in JSON holds a bare quote.
const STEPS: &str = r#"
    SELECT body FROM events WHERE run = ?1 AND substr(body, 1, 48) NOT LIKE '%,"type":"std%' ORDER BY seq LIMIT ?2"#;

pub struct Outline {
    pub run: Run,
    /// The first events other than output.
    pub steps: Vec<Event>,
    /// Its log came whole at the end, so the events may hold only a part.
    pub has_transcript: bool,
}

impl Coordinator {
    pub async fn outline(&self, caller: &Caller, id: &str) -> Result<Outline> {
        let outline = self.read_run(caller, id, |sql, stored| {
            let parts = super::transcript_parts(sql, &stored)?;
            let steps = sql.records(STEPS, with![stored.key, MAX_EVENTS])?;
            Ok(Outline { run: stored.run, steps, has_transcript: parts > 0 })
        });
        outline.await
    }
}
