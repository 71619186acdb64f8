//! Every run reaches the coordinator, whole and once, and none waits for it.

use std::io::Read;
use std::net::TcpListener;

use crabbox_testbed::{BoxSpec, Direction, Fault, Testbed, wait_until};
use serde_json::Value;

use crate::team::{BINARY, Team, User, column, field, list, output_of, word};

const REPORT: &str =
    r#"<testsuite name="s"><testcase name="ok"/><testcase name="bad"><failure message="no"/></testcase></testsuite>"#;

/// The coordinator has exactly the events that this machine has.
#[track_caller]
fn assert_arrives(team: &Team, user: &User, id: &str) -> Value {
    let run = team.ended(id);
    let essence = |events: Vec<Value>| {
        Vec::from_iter(events.iter().map(|event| ["seq", "type", "phase", "data"].map(|name| event[name].clone())))
    };
    assert_eq!(essence(team.events(id)), essence(list(&user.json(&format!("events {id} --limit 100000")))));
    wait_until("the outbox is empty", || user.waiting_runs() == 0);
    run
}

#[test]
fn a_run_on_a_static_host_can_be_read_from_another_machine() {
    let team = Team::new();
    let mut ada = team.user_on(Testbed::ssh(BINARY, &BoxSpec::default()), "ada");
    ada.set("API_TOKEN", "open-sesame-1234");
    ada.write("report.xml", REPORT);
    let flags = ["--allow-env", "API_TOKEN", "--junit", "report.xml", "--label", "nightly"];
    let said = ada.run(&flags, "echo one; echo $API_TOKEN; exit 3").exits(3).stderr;
    let id = field(&said, "run");
    let run = assert_arrives(&team, &ada, &id);
    assert_eq!([word(&run["owner"]), word(&run["provider"])], ["ada", "ssh"]);
    assert_eq!(field(&said, "portal"), format!("{}/runs/{id}", team.url()));
    assert_eq!(field(&said, "logs"), format!("{}/v1/runs/{id}/logs", team.url()));

    let elsewhere = team.user("ada");
    assert_eq!(column(&list(&elsewhere.json("history --state failed --lease static_box")), "id"), id);
    elsewhere.does("history --state succeeded").succeeds().prints("");
    elsewhere.does("history --local").succeeds().prints("");
    elsewhere.does(&format!("logs {id}")).succeeds().prints("one\n***\n");
    elsewhere.does(&format!("logs {id} --tail 1")).succeeds().prints("***\n");
    for command in ["results", "events", "events --after 2 --limit 3", "events --type stdout"] {
        assert_eq!(elsewhere.json(&format!("{command} {id}")), ada.json(&format!("{command} {id}")), "{command}");
    }
    elsewhere.does(&format!("attach {id}")).exits(3).prints("one\n***\n").says("command.started");

    let bob = team.user("bob");
    bob.does("history").succeeds().prints("");
    for command in ["logs", "events", "results", "attach"] {
        bob.does(&format!("{command} {id}")).fails(4, &[&id]);
    }
}

#[test]
fn runs_go_on_while_the_coordinator_is_away_and_arrive_when_it_returns() {
    for fault in [Fault::Outage, Fault::Silence] {
        let team = Team::new();
        let ada = team.user("ada");
        let lease = ada.warmup("");
        team.link.fail(fault);
        let run = |word| {
            field(&ada.run(&["--id", &lease], &format!("echo {word}")).succeeds().omits("warning").stderr, "run")
        };
        let ids = ["first", "second", "third"].map(run);
        assert_eq!((team.runs().len(), ada.waiting_runs()), (0, 3));
        // A program that it starts looks like it for a moment.
        wait_until("one uploader serves them all", || ada.uploaders().len() == 1);
        team.link.restore();
        ids.iter().for_each(|id| drop(assert_arrives(&team, &ada, id)));
    }
}

#[test]
fn a_request_that_hangs_does_not_hold_up_the_next() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ada = User::new(Testbed::local(BINARY), &format!("http://{}", silent.local_addr().unwrap()), "token");
    ada.run(&[], "true").succeeds();
    silent.set_nonblocking(true).unwrap();
    let mut open = Vec::new();
    wait_until("two requests wait at once", || {
        open.extend(silent.accept().map(|(stream, _)| stream));
        // Reading ends without an error only on a connection that has been closed.
        open.retain_mut(|it| it.set_nonblocking(true).and_then(|()| it.read_to_end(&mut Vec::new())).is_err());
        open.len() > 1
    });
}

#[test]
fn history_shows_this_machines_runs_while_the_coordinator_is_away() {
    let team = Team::new();
    let ada = team.user("ada");
    team.link.fail(Fault::Outage);
    let id = field(&ada.run(&[], "echo here").succeeds().stderr, "run");
    assert!(ada.does("history").succeeds().says("only the runs of this machine").stdout.starts_with(&id));
    ada.does("logs").succeeds().prints("here\n");
    team.link.restore();
    assert_eq!(column(&list(&ada.json("history")), "id"), id);
}

#[test]
fn lost_answers_cuts_and_kills_leave_no_gap_and_no_repeat() {
    let mut team = Team::new();
    let ada = team.user("ada");
    let mut running = ada.spawn_run(&[], "while read n; do seq ${n}000 ${n}999; seq 3 >&2; done");
    let mut random = fastrand::Rng::with_seed(8);
    let mut steps = [0, 1, 2, 3, 0, 1, 2];
    random.shuffle(&mut steps);
    for (step, number) in steps.into_iter().zip(1..) {
        match step {
            0 => team.link.fail_after(random.usize(1..4000), Fault::Cut),
            1 => ada.kill_uploaders(),
            2 => team.link.only(Direction::Up),
            _ => team.server.restart(),
        }
        running.send(format!("{number}\n"));
        running.await_output(&format!("{number}999"));
        if step == 2 {
            wait_until("a request is on its way", || team.link.take_traffic().up > 0);
            team.link.cut();
            team.link.restore();
        }
        team.await_output(&format!("{number}999"));
    }
    let id = field(&running.finish().succeeds().stderr, "run");
    assert_eq!(assert_arrives(&team, &ada, &id)["exitCode"], 0);
    assert_eq!(team.runs().len(), 1);
}

#[test]
fn a_flood_arrives_as_the_log_keeps_it() {
    let team = Team::new();
    let ada = team.user("ada");
    let flood = ada.run(&[], "yes 'é and a long enough line of text' | head -c 10000000").succeeds();
    let id = field(&flood.stderr, "run");
    assert_eq!(team.ended(&id)["logTruncated"], true);
    let logs = |user: &User| user.does(&format!("logs {id}")).succeeds().stdout;
    let (here, there) = (logs(&ada), logs(&team.user("ada")));
    assert!(there.contains("bytes of output are left out"));
    // A character that the gap cuts in two is spelled otherwise.
    let ascii = |text: &str| text.bytes().filter(u8::is_ascii).collect::<Vec<_>>();
    assert!(ascii(&here) == ascii(&there), "{} and {} bytes", here.len(), there.len());
}

#[test]
fn a_run_goes_only_to_the_coordinator_that_was_set_and_the_next_command_sends_it() {
    let (team, other) = (Team::new(), Team::new());
    let ada = team.user("ada");
    team.link.fail(Fault::Outage);
    let first = field(&ada.run(&[], "true").succeeds().stderr, "run");
    ada.kill_uploaders();
    team.link.restore();

    let moved = ada.with_env("CRABBOX_COORDINATOR", other.url());
    let moved = moved.with_env("CRABBOX_COORDINATOR_TOKEN", other.server.token("ada", "acme"));
    let second = field(&moved.run(&[], "true").succeeds().stderr, "run");
    other.ended(&second);
    ada.without_env("CRABBOX_COORDINATOR").run(&[], "true").succeeds();
    assert!(team.runs().is_empty());

    ada.does("whoami").succeeds();
    assert_arrives(&team, &ada, &first);
    assert_eq!([column(&team.runs(), "id"), column(&other.runs(), "id")], [first, second]);
}

#[test]
fn runs_with_a_refused_token_wait_for_one_that_works() {
    let team = Team::new();
    let ada = team.user("ada");
    let mistyped = ada.with_env("CRABBOX_COORDINATOR_TOKEN", "mistyped");
    let mut count = 0;
    wait_until("a run warns of the token", || {
        count += 1;
        mistyped.run(&[], "true").succeeds().stderr.contains("runs wait for `crabbox login`")
    });
    ada.does("whoami").succeeds();
    wait_until("the outbox is empty", || ada.waiting_runs() == 0);
    assert_eq!(team.runs().len(), count);
}

#[test]
fn the_outbox_gives_up_what_is_too_old_and_doctor_says_so() {
    let team = Team::new();
    let ada = team.user("ada");
    team.link.fail(Fault::Outage);
    let [old, new] = [(); 2].map(|()| field(&ada.run(&[], "true").succeeds().stderr, "run"));
    ada.kill_uploaders();
    ada.bed.home().sh(&format!("touch -d '8 days ago' .config/crabbox/state/outbox/*/*/journals/{old}"));
    team.link.restore();
    ada.does("whoami").succeeds();
    assert_arrives(&team, &ada, &new);
    assert_eq!(column(&team.runs(), "id"), new);
    assert!(ada.does("doctor").succeeds().stdout.contains(&format!("{old} was not sent")));
}

#[test]
fn without_a_keeper_the_command_sends_for_itself() {
    let team = Team::new();
    let mut ada = team.user("ada");
    ada.set("CRABBOX_NO_KEEPER", "1");
    ada.set("CRABBOX_HISTORY", "off");
    let running = ada.spawn_run(&[], "echo live; cat");
    let id = team.await_output("live");
    team.link.fail(Fault::Silence);
    running.finish().succeeds();
    assert!(ada.uploaders().is_empty());
    team.link.cut();
    team.link.restore();
    wait_until("a later command has sent the rest", || ada.does("whoami").code == Some(0) && ada.waiting_runs() == 0);
    assert_eq!(team.ended(&id)["exitCode"], 0);
}

#[test]
fn a_killed_clients_run_ends_as_abandoned() {
    let team = Team::new();
    let ada = team.user("ada");
    let running = ada.spawn_run(&[], "echo begun; cat");
    let id = team.await_output("begun");
    running.kill();
    assert_eq!(team.ended(&id)["phase"], "abandoned");
    team.user("ada").does(&format!("attach {id}")).prints("begun\n").fails(7, &["abandoned"]);
}

#[test]
fn a_detached_run_ends_at_the_coordinator_with_nobody_attached() {
    let team = Team::new();
    let ada = team.user_on(Testbed::ssh(BINARY, &BoxSpec::default()), "ada");
    let started = ada.run(&["--detach"], "until [ -e ~/go ]; do sleep 0.02; done; echo done; exit 4").succeeds();
    let id = started.stdout.trim();
    wait_until("it is running there", || team.runs().iter().any(|run| run["phase"] == "detached"));
    ada.bed.box_home().write("go", "");
    assert_eq!(team.ended(id)["exitCode"], 4);
    ada.does(&format!("attach {id}")).exits(4).prints("done\n");
}

#[test]
fn attach_follows_a_run_of_another_machine_through_outages() {
    let mut team = Team::new();
    let (ada, elsewhere) = (team.user("ada"), team.user("ada"));
    let mut running = ada.spawn_run(&[], "cat; echo trouble >&2; exit 5");
    running.send("one\n");
    let id = team.await_output("one");
    let attached = elsewhere.starts(&format!("attach {id} --poll 50ms"));
    attached.await_output("one\n");
    running.send("two\n");
    attached.await_output("two\n");

    team.server.kill();
    attached.await_output("trying again");
    running.send("three\n");
    team.server.restart();
    attached.await_output("three\n");
    running.finish().exits(5);
    let followed = attached.finish().exits(5).prints("one\ntwo\nthree\n").says("trouble\n");
    assert_eq!(followed.stderr.matches("command.started").count(), 1);

    let events = team.events(&id);
    let two = events.iter().position(|event| event["data"] == "two\n").unwrap();
    assert_eq!(output_of(&events[..=two]), "one\ntwo\n");
    ada.does(&format!("attach {id} --after {}", events[two]["seq"]))
        .exits(5)
        .prints("three\n")
        .omits("command.started");
}
