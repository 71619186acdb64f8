//! Ready boxes, and who may borrow them.

use crabbox_testbed::{BoxSpec, Testbed, wait_until};

use crate::team::{BINARY, Team, User, column, field, list};

const WORKFLOW: &str = "\
on: workflow_dispatch
jobs:
  hydrate:
    runs-on: ubuntu-latest
    steps:
      - run: mkdir -p build; echo hydrated >>build/log
";

fn with_workflow(user: User) -> User {
    user.write(".github/workflows/setup.yml", WORKFLOW);
    user.write(".crabbox.yaml", "actions:\n  workflow: .github/workflows/setup.yml\n");
    user.does("trust").succeeds();
    user
}

fn states(user: &User) -> String {
    column(&list(&user.json("pool ready")), "state")
}

#[test]
fn a_borrower_on_another_machine_finds_the_hydration_done() {
    let team = Team::with_cloud(&[]);
    let [filler, ada] = [(); 2].map(|()| with_workflow(team.user("ada")));
    filler.does("pool ensure org/app").fails(5, &["0 of 1", "--create"]);
    ada.run(&["--pool", "org/app"], "true").fails(5, &["pool_empty"]);
    for _ in 0..2 {
        filler.does("pool ensure org/app --create --compatibility-key v1 -- --class tiny --ttl 3h").succeeds();
    }
    let id = field(&filler.does("pool ready org/app").succeeds().stdout, "lease");
    assert_eq!((team.cloud().machines().len(), &team.lease(&id)["idleTimeoutSeconds"]), (1, &10800.into()));

    ada.write("a.txt", "edited\n");
    ada.run(&["--pool", "org/app", "--pool-compatibility-key", "v2"], "true").exits(5);
    let script = "cat build/log a.txt; sleep 4242 >/dev/null 2>&1 & echo $! >build/pid";
    ada.run(&["--pool", "org/app", "--pool-compatibility-key", "v1"], script).succeeds().prints("hydrated\nedited\n");
    assert_eq!(states(&ada), "ready");
    let leftover = "cat build/log a.txt; grep -ls sleep /proc/$(cat build/pid || echo self)/cmdline; exit 1";
    filler.run(&["--pool", "org/app", "--pool-return", "ready"], leftover).exits(1).prints("hydrated\none\n");

    ada.run(&["--pool", "org/app"], "exit 2").exits(2).says("result=drain");
    wait_until("the box is deleted", || team.cloud().leftovers().is_empty());
    assert_eq!(ada.bed.home().sh("find . -path '*/testboxes/*' -o -path '*/state/leases/*.json'"), "");
}

#[test]
fn a_box_passes_between_users_only_in_a_shared_pool() {
    let team = Team::with_cloud(&[]);
    let (ada, bob) = (team.user("ada"), team.user("bob"));
    let id = ada.warmup("");
    ada.run(&["--id", &id], "mkdir build; echo ada >build/note").succeeds();
    ada.does(&format!("pool register app --id {id} --ref main")).succeeds();
    bob.does("pool ready").succeeds().prints("");
    bob.does("pool borrow app").exits(5);
    bob.does("pool share app").fails(3, &["403"]);

    team.admin().does("pool share app").succeeds().prints("pool=app shared=true\n");
    bob.does("pool borrow app").exits(5);
    ada.does(&format!("pool register app --id {id} --ref main")).succeeds();
    bob.does("pool borrow app --ref other").exits(5);
    let borrowed = bob.does("pool borrow app --ref main --provider hetzner").succeeds().stdout;
    assert!(borrowed.starts_with(&format!("borrowed pool=app lease={id} state=busy token=")), "{borrowed}");
    ada.run(&["--pool", "app"], "true").exits(5);
    bob.run(&["--id", &id], "cat build/note").succeeds().prints("ada\n");

    let loan = format!("app --id {id} --borrow-token {}", field(&borrowed, "token"));
    bob.does(&format!("pool heartbeat {loan}")).succeeds();
    bob.does(&format!("pool return app --id {id} --borrow-token guess")).fails(2, &["not_borrowed"]);
    bob.does(&format!("pool return {loan} --reason done")).succeeds();
    bob.run(&["--id", &id], "true").exits(4);
    assert_eq!(states(&bob), "ready");
    bob.run(&["--pool", "app", "--pool-return", "release"], "true").succeeds();
    wait_until("the box is deleted", || team.cloud().leftovers().is_empty());
}

#[test]
fn a_host_of_the_users_own_can_be_pooled() {
    let team = Team::new();
    let ada = team.user_on(Testbed::ssh(BINARY, &BoxSpec::default()), "ada");
    ada.does("pool ensure app --create").succeeds();
    let elsewhere =
        ada.with_env("XDG_STATE_HOME", ada.bed.root().path().join("other")).without_env("CRABBOX_STATIC_HOST");
    assert_eq!(elsewhere.run(&["--pool", "app"], "pwd").succeeds().stdout, ada.output("pwd"));
    ada.run(&["--pool", "app"], "false").exits(1);
    ada.does("pool ensure app").exits(5);
    ada.does("list").succeeds().prints("");
}

#[test]
fn flags_that_do_not_fit_a_pool_are_refused() {
    let ada = Team::new().user("ada");
    for flag in
        ["--id x", "--stop-after never", "--keep", "--keep-on-failure", "--full-resync", "--detach", "--class tiny"]
    {
        ada.does(&format!("run --pool app {flag} -- true")).fails(2, &[flag.split(' ').next().unwrap()]);
    }
    ada.does("run --pool-return drain -- true").fails(2, &["--pool"]);
    ada.does("watch --pool app -- true").fails(2, &["--pool"]);
    ada.does("pool ensure app --min-ready 2 --max-ready 1").fails(2, &["--max-ready"]);
    ada.does("pool ensure app --create -- --actions-runner").fails(2, &["--actions-runner"]);
    ada.logged_out().does("run --pool app -- true").fails(2, &["no coordinator"]);
}
