//! What only Hetzner does.

use crabbox_testbed::Mishap;
use serde_json::{Value as Json, json};

use crate::account::Account;

#[test]
fn each_class_has_its_candidates_in_order() {
    let account = Account::hetzner();
    let classes = [
        ("--class standard", "ccx33 cpx62 cx53"),
        ("--class fast", "ccx43 cpx62 cx53"),
        ("--class large", "ccx53 ccx43 cpx62 cx53"),
        ("--class Beast", "ccx63 ccx53 ccx43 cpx62 cx53"),
        ("--class cx23", "cx23"),
        ("--type ccx33", "ccx33"),
        ("--type cax41 --arch arm64", "cax41"),
    ];
    for (flags, types) in classes {
        account.cloud.reset();
        account.refuse_launches("resource_unavailable", |_| true);
        account.crabbox(&format!("warmup {flags}")).fails(1, &["resource_unavailable", "hetzner.location"]);
        assert_eq!(account.types_tried(), types);
        account.assert_clean(flags);
    }
}

#[test]
fn each_move_is_announced_and_recorded() {
    let account = Account::hetzner();
    account.cloud.refuse("ccx63", "resource_limit_exceeded");
    account.cloud.refuse("ccx53", "forbidden");
    account
        .cloud
        .intercept(|call| (call.launches() == Some("ccx43")).then_some(Mishap::FailLater("resource_unavailable")));
    let lease = account.warmup("");
    assert_eq!((&*lease.server_type, account.cloud.machines().len()), ("cpx62", 1));
    let attempts = account.record(&lease)["machine"]["attempts"].clone();
    assert_eq!([0, 1, 2].map(|index| attempts[index]["category"].clone()), ["quota", "policy", "capacity"]);
    (lease.outcome)
        .says("ccx63 in fsn1 was refused for quota: Hetzner says: resource limit exceeded")
        .says("; trying ccx53 in fsn1")
        .says("; trying ccx43 in fsn1")
        .says("; trying cpx62 in fsn1")
        .says("got cpx62 in fsn1 instead of ccx63 in fsn1; ask for a higher limit");
}

#[test]
fn an_idle_box_gets_advice_that_goes_by_its_type_and_not_by_the_class_asked_for() {
    let account = Account::hetzner();
    let lease = account.warmup("--type ccx33");
    let running = account.app.spawn_run(&["--id", &lease.id, "--timing-json"], "echo sta''rted; cat");
    running.await_output("started");
    // The advice is for commands that last at least this long.
    std::thread::sleep(std::time::Duration::from_secs(30));
    let outcome = running.finish().succeeds();
    let report: Json =
        serde_json::from_str(outcome.stderr.lines().find(|line| line.starts_with('{')).unwrap()).unwrap();
    let advice = json!([report["classFit"], report["suggestedClass"]]);
    if report["cores"] == 1 {
        assert_eq!(advice, json!([null, null]));
    } else {
        assert_eq!(advice, json!(["mostly-idle", "small"]));
        outcome.says("the box was mostly idle").says("try `--class small`");
    }
}

#[test]
fn any_other_error_stops() {
    let account = Account::hetzner();
    account.cloud.refuse("ccx63", "invalid_input");
    account.crabbox("warmup").fails(1, &["invalid_input"]);
    assert_eq!(account.types_tried(), "ccx63");
    account.befall("POST /ssh_keys", 1, Mishap::Refuse("token_readonly"));
    account.crabbox("warmup").fails(3, &["read and write token"]);
    account.assert_clean("after errors");
}

#[test]
fn a_repeat_that_meets_the_quota_finds_its_own_server() {
    let account = Account::hetzner();
    account.befall("POST /servers", 1, Mishap::LoseReply);
    account.refuse_launches("resource_limit_exceeded", |_| true);
    account.warmup("").outcome.omits("refused");
    assert_eq!((&*account.types_tried(), account.cloud.machines().len()), ("ccx63 ccx63", 1));
}

#[test]
fn what_hetzner_lacks_is_refused_or_announced() {
    let account = Account::hetzner();
    account.crabbox("warmup --market spot").fails(2, &["--market"]);
    account.crabbox("warmup --arch arm64").fails(2, &["cax41"]);
    account.warmup("--os ubuntu:26.04").outcome.says("the image is ubuntu-24.04");
}

#[test]
fn the_location_the_image_and_a_second_key_can_be_set() {
    let mut account = Account::hetzner();
    let token = account.app.sh("printf %s $HCLOUD_TOKEN");
    account.app = account.app.without_env("HCLOUD_TOKEN").with_env("HETZNER_TOKEN", format!("{token}\n"));
    let first = account.warmup("");
    account.set("CRABBOX_HETZNER_SSH_KEY", "absent");
    account.crabbox("warmup").fails(3, &["hetzner.sshKey", "absent"]);

    account.set("CRABBOX_HETZNER_SSH_KEY", &format!("crabbox-{}", first.id.replace('_', "-")));
    account.set("CRABBOX_HETZNER_LOCATION", "HEL1");
    account.set("CRABBOX_HETZNER_IMAGE", "debian-13");
    let second = account.warmup("");
    assert_eq!(["location", "image"].map(|name| account.launches()[1].get(name).to_owned()), ["hel1", "debian-13"]);
    assert_eq!(
        account.on(&second, "tail -n 1 ~/.ssh/authorized_keys").trim(),
        account.record(&first)["address"]["publicKey"]
    );
}

#[test]
fn a_server_that_is_off_is_reported_and_a_later_command_deletes_it() {
    let account = Account::hetzner();
    let lease = account.warmup("");
    account.cloud.power_off(&lease.address);
    account.app.with_env("CRABBOX_NO_KEEPER", "1").run(&["--id", &lease.id], "true").fails(4, &["its server is off"]);

    account.bed.home().sh("find . -path '*/leases/*.json' -exec touch -d '2 hours ago' {} +");
    account.crabbox("config path").succeeds().says("deleted expired lease");
    account.assert_clean("after reaping");
}

#[test]
fn cleanup_touches_only_what_carries_our_labels() {
    let account = Account::hetzner();
    let script = "import json, os, urllib.request as http
for name, maker in [('ours', 'crabbox'), ('foreign', 'other')]:
    labels = dict(crabbox='true', created_by=maker, lease='cbx_0123456789ab')
    labels.update(created_at='1', ttl_secs='9', idle_timeout_secs='9')
    body, token = json.dumps(dict(name=name, labels=labels)).encode(), os.environ['HCLOUD_TOKEN']
    url = os.environ['HCLOUD_ENDPOINT'] + '/firewalls'
    http.urlopen(http.Request(url, body, dict(Authorization='Bearer ' + token)))";
    account.python(script);
    account.app.without_env("CRABBOX_PROVIDER").crabbox(&["cleanup", "--provider", "hetzner"]).succeeds();
    assert_eq!(account.cloud.leftovers(), ["firewall foreign"]);
}
