//! The store's bounds, and what it does when its files are not as it left them.

use std::path::Path;
use std::time::Duration;

use crabbox_records::sql::{Schema, Sql};
use crabbox_records::{Error, Filter, Limits, MAX_LOG_BYTES, Recorder, Run, Secrets, State, Store, Stream};

fn start(folder: &Path, number: u32) -> Recorder {
    let started_at = jiff::Timestamp::from_second(number.into()).unwrap();
    let run = Run { id: format!("run_{number}"), started_at, ..Run::default() };
    let mut recorder = Recorder::new(Some(folder.into()), run, Secrets::new([b"sesame".to_vec()]));
    recorder.event("run.started", "starting", "");
    recorder
}

fn record(folder: &Path, number: u32) -> Result<(), Error> {
    let mut recorder = start(folder, number);
    recorder.output(Stream::Stdout, b"hello\n");
    recorder.run.end(0);
    recorder.finish()
}

fn ids(store: &mut Store) -> Vec<String> {
    store.history(&Filter::default(), 1000).into_iter().map(|run| run.id).collect()
}

fn count(folder: &Path, name: &str) -> usize {
    folder.join(name).read_dir().unwrap().count()
}

#[test]
fn runs_fold_their_journals_without_a_reader() {
    let folder = tempfile::tempdir().unwrap();
    (0..70).for_each(|number| record(folder.path(), number).unwrap());
    assert_eq!(count(folder.path(), "journals"), 6);
    let newest_first: Vec<_> = (0..70).rev().map(|number| format!("run_{number}")).collect();
    assert_eq!(ids(&mut Store::open(folder.path())), newest_first);
}

#[test]
fn the_oldest_runs_and_logs_make_room() {
    let folder = tempfile::tempdir().unwrap();
    (0..10).for_each(|number| record(folder.path(), number).unwrap());
    let mut store = Store::with_limits(folder.path(), Limits { runs: 3, log_bytes: 8192, ..Limits::default() });
    assert_eq!(ids(&mut store), ["run_9", "run_8", "run_7"]);
    let logs: Vec<_> = store.history(&Filter::default(), 3).iter().map(|run| store.log(run).unwrap().text()).collect();
    assert_eq!(logs, [&b"hello\n"[..], b"hello\n", b""]);
    assert_eq!(count(folder.path(), "logs"), 2);
}

#[test]
fn large_records_do_not_outgrow_the_database() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..20 {
        let mut recorder = start(folder.path(), number);
        recorder.run.label = "x".repeat(100_000);
        recorder.finish().unwrap();
    }
    let mut store = Store::with_limits(folder.path(), Limits { database_bytes: 390_000, ..Limits::default() });
    assert_eq!(ids(&mut store), ["run_19", "run_18", "run_17"]);
}

#[test]
fn a_flood_keeps_its_two_ends_and_no_part_of_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(folder.path(), 1);
    // Every cut between chunks falls inside the secret.
    let chunk = [b"ame", &[b'.'; 65_000][..], b"ses"].concat();
    recorder.output(Stream::Stdout, b"first ses");
    (0..400).for_each(|_| recorder.output(Stream::Stdout, &chunk));
    recorder.output(Stream::Stdout, b"ame last");
    recorder.run.end(0);
    recorder.finish().unwrap();

    let mut store = Store::open(folder.path());
    let run = store.record("run_1").unwrap().run;
    let text = String::from_utf8(store.log(&run).unwrap().text()).unwrap();
    assert!(run.log_truncated && run.log_bytes == 400 * 65_006 + 17);
    assert!(text.starts_with("first ***.") && text.ends_with(".*** last") && text.contains("left out here"));
    assert!(text.len().abs_diff(MAX_LOG_BYTES) < 2 * chunk.len() && !text.contains("ses") && !text.contains("ame"));
}

#[test]
fn a_character_cut_between_chunks_arrives_whole_in_the_events() {
    let mut recorder = Recorder::new(None, Run::default(), Secrets::default());
    "né €".bytes().for_each(|byte| recorder.output(Stream::Stderr, &[byte]));
    let data: String = recorder.log().merge_with(Vec::new()).into_iter().map(|event| event.data).collect();
    assert_eq!(data, "né €");
}

#[test]
fn a_run_is_running_while_its_writer_lives_and_abandoned_after() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(folder.path(), 1);
    recorder.flush();
    let state = || Store::open(folder.path()).record("run_1").map(|found| (found.run.state, found.run.phase)).unwrap();
    assert_eq!(state(), (State::Running, "starting".into()));
    drop(recorder);
    assert_eq!(state(), (State::Failed, Run::ABANDONED.into()));
}

#[test]
fn a_run_that_is_taken_up_again_replaces_its_record() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(folder.path(), 1);
    recorder.event("run.detached", Run::DETACHED, "");
    recorder.finish().unwrap();
    let left = Store::open(folder.path()).record("run_1").unwrap();
    assert_eq!(left.run.state, State::Running);

    let mut recorder = Recorder::resume(Some(folder.path().into()), left, Secrets::default());
    recorder.event("command.finished", "command", "");
    recorder.run.end(3);
    recorder.finish().unwrap();
    let mut store = Store::open(folder.path());
    let ended = store.record("run_1").unwrap();
    assert_eq!((ids(&mut store).len(), ended.run.exit_code, ended.events.len()), (1, Some(3), 3));
}

#[test]
fn a_locked_database_warns_one_run_and_loses_none() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), 0).unwrap();
    Store::open(folder.path());
    let other = rusqlite::Connection::open(folder.path().join("history.sqlite")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_eq!((1..100).filter(|&number| record(folder.path(), number).is_err()).count(), 1);
    drop(other);
    assert_eq!(ids(&mut Store::open(folder.path())).len(), 100);
}

#[test]
fn a_database_from_a_newer_program_is_left_alone_and_journals_stay_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history.sqlite");
    Sql::sqlite(&path, Duration::ZERO).unwrap().migrate(&Schema { name: "records", migrations: &[""; 99] }).unwrap();
    let before = std::fs::read(&path).unwrap();
    (0..300).for_each(|number| drop(record(folder.path(), number)));
    let mut store = Store::open(folder.path());
    assert!(matches!(store.trouble(), Some(Error::TooNew(99))));
    assert_eq!((ids(&mut store)[0].as_str(), count(folder.path(), "journals")), ("run_299", 256));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn a_later_schema_runs_only_its_new_migrations() {
    let folder = tempfile::tempdir().unwrap();
    let mut sql = Sql::sqlite(&folder.path().join("db"), Duration::ZERO).unwrap();
    let steps = &["CREATE TABLE notes (a INTEGER); INSERT INTO notes VALUES (1)", "UPDATE notes SET a = a + 1"];
    for count in [1, 2, 2] {
        sql.migrate(&Schema { name: "notes", migrations: &steps[..count] }).unwrap();
    }
    assert_eq!(sql.integer("SELECT a FROM notes", &[]).unwrap(), 2);
}
