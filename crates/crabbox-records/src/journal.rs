//! The file in which one run is written down until it is folded into the database: a line of JSON for each event, and
//! for each state of the run. Its writer holds a lock on it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Event, Record, Run, State};

/// A writer creates its journal, locks it and fills it in far less time than this.
const SETTLED: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<'a> {
    Run(Box<Cow<'a, Run>>),
    Event(Box<Cow<'a, Event>>),
}

pub(crate) fn lines(events: &[Event], run: Option<&Run>) -> Vec<u8> {
    let events = events.iter().map(|event| Line::Event(Box::new(Cow::Borrowed(event))));
    let mut text = Vec::new();
    for line in events.chain(run.map(|run| Line::Run(Box::new(Cow::Borrowed(run))))) {
        serde_json::to_writer(&mut text, &line).expect("records serialize");
        text.push(b'\n');
    }
    text
}

pub(crate) struct Journal {
    pub path: PathBuf,
    pub record: Record,
    pub is_live: bool,
}

impl Journal {
    /// None if it is gone, or holds no run. A full disk leaves such files, and they are removed.
    pub fn read(path: PathBuf) -> Option<Self> {
        let (mut file, mut text) = (File::open(&path).ok()?, Vec::new());
        let is_live = matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
        file.read_to_end(&mut text).ok()?;
        let (mut last, mut events) = (None, Vec::<Event>::new());
        for line in text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Run(run) => last = Some(run.into_owned()),
                Line::Event(event) if events.last().is_none_or(|last| last.seq < event.seq) => {
                    events.push(event.into_owned())
                }
                // A run that is taken up again repeats its earlier events.
                Line::Event(_) => {}
            }
        }
        let Some(mut run) = last else {
            if !is_live && file.metadata().ok()?.modified().ok()?.elapsed().ok()? > SETTLED {
                let _ = std::fs::remove_file(path);
            }
            return None;
        };
        match (run.state, events.last()) {
            (State::Running, Some(event)) if is_live || event.phase == Run::DETACHED => {
                run.phase.clone_from(&event.phase)
            }
            (State::Running, _) if !is_live => (run.state, run.phase) = (State::Failed, Run::ABANDONED.into()),
            _ => {}
        }
        Some(Self { path, record: Record { run, events }, is_live })
    }
}
