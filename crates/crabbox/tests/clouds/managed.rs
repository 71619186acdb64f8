//! What a box is like, and who gets in.

use crabbox_testbed::wait_until;
use serde_json::Value as Json;

use crate::account::Account;

crate::on_both!(
    a_run_leases_a_box_and_leaves_nothing,
    a_warm_lease_needs_no_credentials_and_no_calls,
    each_lease_has_keys_of_its_own,
    a_box_with_another_host_key_is_refused,
    the_user_data_is_valid_and_holds_no_credentials,
    ingress_follows_the_caller,
    named_networks_replace_the_callers_address,
    the_user_the_port_and_the_work_root_can_be_set,
    a_box_that_is_still_booting_is_awaited,
    a_box_powers_off_when_idle_even_after_a_reboot,
    missing_or_bad_credentials_stop_at_once,
    bad_settings_are_refused_before_any_call,
);

fn a_run_leases_a_box_and_leaves_nothing(account: Account) {
    let outcome = account.app.run(&[], r#"cat a.txt; echo "$USER"; pwd | cut -d/ -f-3"#);
    let outcome = outcome.succeeds().prints("one\ncrabbox\n/work/crabbox\n");
    assert_eq!(outcome.stderr.contains("may be billed"), account.provider == "hetzner", "{outcome:?}");
    assert_eq!(account.types_tried(), account.either("ccx63", "c7a.48xlarge"));
    account.assert_clean("after the run");
}

fn a_warm_lease_needs_no_credentials_and_no_calls(mut account: Account) {
    // ssh reads spaces in some of its options as separators.
    account.set("XDG_CONFIG_HOME", &format!("{}/Application Support", account.bed.home().path().display()));
    let lease = account.warmup("");
    assert!(account.crabbox("doctor").stdout.contains(account.either("the token works", "the credentials work in")));
    account.cloud.reset();
    let app = account.app.without_env("HCLOUD_TOKEN").without_env("AWS_ACCESS_KEY_ID");
    app.run(&["--id", &lease.id], "cat a.txt").succeeds().prints("one\n");
    let ssh = app.crabbox(&["ssh", &lease.id]).succeeds().stdout;
    assert_eq!(app.sh(&format!("{} 'echo $SSH_CONNECTION | cut -d\" \" -f4'", ssh.trim())), "2222\n");
    assert!(account.cloud.calls().is_empty());
}

fn each_lease_has_keys_of_its_own(account: Account) {
    let (first, second) = (account.warmup(""), account.warmup(""));
    let addresses = [&first, &second].map(|lease| account.record(lease)["address"].clone());
    assert_ne!(addresses[0]["publicKey"], addresses[1]["publicKey"]);
    assert_ne!(addresses[0]["hostKey"], addresses[1]["hostKey"]);
    let authorized = account.on(&first, "cat ~/.ssh/authorized_keys");
    assert_eq!(authorized.trim(), addresses[0]["publicKey"]);
    let folder = account.bed.home().at(".config/crabbox/testboxes").at(&first.id);
    assert_eq!(folder.sh("stat -c '%a %n' *"), "600 id_ed25519\n600 id_ed25519.pub\n600 known_hosts\n");
}

fn a_box_with_another_host_key_is_refused(account: Account) {
    let lease = account.warmup("");
    account.bed.add_ssh_config("StrictHostKeyChecking no");
    account
        .cloud
        .disk(&lease.address)
        .at("etc/ssh")
        .sh("rm ssh_host*; ssh-keygen -qt ed25519 -N '' -f ssh_host_ed25519_key");
    account.cloud.reboot(&lease.address);
    account
        .app
        .with_env("CRABBOX_NO_KEEPER", "1")
        .run(&["--id", &lease.id], "echo in")
        .fails(5, &["host key"])
        .prints("");
}

fn the_user_data_is_valid_and_holds_no_credentials(account: Account) {
    let disk = account.cloud.disk(&account.warmup("").address);
    let tool = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools/cloud-init/usr");
    let validate =
        r#"PYTHONPATH="$TOOL/lib/python3/dist-packages" "$TOOL/bin/cloud-init" schema --config-file cloud/user-data"#;
    assert!(disk.with_env("TOOL", tool).sh(validate).starts_with("Valid"));

    let text = disk.sh("cat cloud/user-data");
    assert!(account.cloud.variables().iter().all(|(name, value)| name.ends_with("DISABLED") || !text.contains(value)));
    let config: Json = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    assert_eq!(config["users"][0]["sudo"], "ALL=(ALL) NOPASSWD:ALL");
    assert!(disk.sh("cat etc/systemd/system/*").contains("StartLimitIntervalSec=0\n[Service]"));
    let sshd = disk.sh("cat etc/ssh/sshd_config.d/*");
    assert!(sshd.starts_with("Port 22\nPort 2222\n") && sshd.contains("AuthenticationMethods publickey\n"), "{sshd}");
}

/// The networks that the calls so far have let in.
fn admitted(account: &Account) -> Vec<String> {
    let sources = |call: &crabbox_testbed::Call| match call.action.as_str() {
        "AuthorizeSecurityGroupIngress" => vec![call.parameters["IpPermissions.1.IpRanges.1.CidrIp"].clone()],
        _ => call.parameters["rules"][0]["source_ips"].as_array().cloned().unwrap_or_default(),
    };
    let all = account.cloud.calls().iter().flat_map(sources).map(|source| source.as_str().unwrap().into()).collect();
    Vec::from_iter::<std::collections::BTreeSet<String>>(all)
}

fn ingress_follows_the_caller(account: Account) {
    account.cloud.move_caller("198.51.100.7");
    let lease = account.warmup("");
    assert_eq!(admitted(&account), ["198.51.100.7/32"]);
    let ssh = format!("{} true", account.crabbox(&format!("ssh {}", lease.id)).succeeds().stdout.trim());

    account.cloud.reset();
    account.cloud.move_caller("203.0.113.9");
    account.app.spawn_sh(&ssh).finish().exits(255);
    let app = account.app.with_env("CRABBOX_NO_KEEPER", "1");
    app.run(&["--id", &lease.id], "cat a.txt").succeeds().prints("one\n").says("now lets in 203.0.113.9/32");
    assert_eq!(admitted(&account), ["203.0.113.9/32"]);

    account.cloud.move_caller("198.51.100.7");
    account.app.spawn_sh(&ssh).finish().exits(255);
}

fn named_networks_replace_the_callers_address(mut account: Account) {
    account.set("CRABBOX_SSH_ADDRESS_URL", &format!("{}/v1/nothing", account.cloud.url()));
    account.crabbox("warmup").fails(1, &["your public address", "sshCIDRs"]);
    account.assert_clean("with no address");
    account.set("CRABBOX_AWS_SSH_CIDRS", "127.0.0.9/8, 192.0.2.1");
    account.warmup("");
    assert_eq!(admitted(&account), ["127.0.0.0/8", "192.0.2.1/32"]);
}

fn the_user_the_port_and_the_work_root_can_be_set(mut account: Account) {
    account.set("CRABBOX_SSH_USER", "builder");
    account.app.write(".crabbox.yaml", "ssh:\n  fallbackPorts: []\n");
    account.set("CRABBOX_WORK_ROOT", "/srv/it's $HOME: \"here\"");
    let lease = account.warmup("--ssh-port 2200");
    let seen = account.on(&lease, "echo $USER; pwd | cut -d/ -f-3; grep Port /etc/ssh/sshd_config.d/*");
    assert_eq!(seen, "builder\n/srv/it's $HOME: \"here\"\nPort 2200\n");
}

fn a_box_that_is_still_booting_is_awaited(account: Account) {
    account.cloud.set_booting(true);
    let run = account.app.spawn_run(&[], "cat a.txt");
    let question = account.either("GET /firewalls", "DescribeSecurityGroups");
    wait_until("the client asks what is wrong", || {
        account.cloud.calls().iter().skip_while(|call| call.launches().is_none()).any(|call| call.action == question)
    });
    account.cloud.set_booting(false);
    run.finish().succeeds().prints("one\n").omits("now lets in");
}

fn a_box_powers_off_when_idle_even_after_a_reboot(account: Account) {
    let lease = account.warmup("");
    account.cloud.reboot(&lease.address);
    let shorten =
        account.app.with_env("CRABBOX_NO_KEEPER", "1").run(&["--id", &lease.id, "--idle-timeout", "3s"], "true");
    // On a slow machine, the lease may not last until the command has started.
    assert!(matches!(shorten.code, Some(0 | 4 | 5)), "{shorten:?}");
    wait_until("the box powers off", || account.cloud.running() == 0);
    assert_eq!(account.cloud.machines().len(), account.either(1, 0));

    account.forget_leases();
    account.crabbox("cleanup").succeeds();
    account.assert_clean("after a cleanup from elsewhere");
}

fn missing_or_bad_credentials_stop_at_once(mut account: Account) {
    let variable = account.either("HCLOUD_TOKEN", "AWS_ACCESS_KEY_ID");
    account.set("CRABBOX_CAPACITY_REGIONS", "us-east-1,us-west-2");
    account.app.without_env(variable).crabbox(&["warmup"]).fails(3, &[variable]).omits("warning");
    assert!(account.cloud.calls().is_empty());
    account.set(variable, "not-the-right-one");
    account.crabbox("warmup").fails(3, &[variable]).omits("not-the-right-one").omits("warning");
    assert_eq!(account.cloud.calls().len(), 1);
    account.assert_clean("with bad credentials");
}

fn bad_settings_are_refused_before_any_call(account: Account) {
    let place = account.either("CRABBOX_HETZNER_LOCATION", "CRABBOX_AWS_REGION");
    let settings = [
        (place, "a/b", "a/b"),
        ("CRABBOX_SERVER_TYPE", "big one", "big one"),
        ("CRABBOX_SSH_USER", "a;b", "ssh.user"),
        ("CRABBOX_AWS_SSH_CIDRS", "everyone", "sshCIDRs"),
        ("CRABBOX_AWS_SSH_CIDRS", "2001:db8::/32", "IPv4"),
    ];
    for (variable, value, word) in settings {
        account.app.with_env(variable, value).crabbox(&["warmup"]).fails(2, &[word]);
    }
    account
        .crabbox(account.either("warmup --type cx23 --arch arm64", "warmup --type c7a.large --arch arm64"))
        .fails(2, &["amd64"]);
    let aws = ["region", "ami", "securityGroupId", "subnetId", "instanceProfile", "sshCIDRs"].map(|key| ("aws", key));
    let others = [
        ("hetzner", "location"),
        ("hetzner", "image"),
        ("hetzner", "sshKey"),
        ("capacity", "regions"),
        ("ssh", "addressURL"),
    ];
    for (section, key) in aws.into_iter().chain(others) {
        account.app.write(".crabbox.yaml", format!("{section}:\n  {key}: x\n"));
        account.crabbox("warmup").fails(2, &[&format!("{section}.{key}"), "trust"]);
    }
    assert!(account.cloud.calls().is_empty());
}

#[test]
fn a_repository_spends_nothing_without_approval() {
    let account = Account::hetzner();
    account.app.write(".crabbox.yaml", "provider: hetzner\n");
    account.app.without_env("CRABBOX_PROVIDER").run(&[], "true").fails(2, &["provider", "crabbox trust"]);
    for (setting, key, command) in [
        ("class: beast", "class", "run -- true"),
        ("serverType: ccx63", "serverType", "warmup --lease-id cbx_0123456789ab"),
        ("lease: {ttl: 20h}", "lease.ttl", "shard --count 2 -- true"),
        ("jobs: {a: {command: 'true', stop: never}}", "jobs.a.stop", "job run a"),
        ("class: tiny", "class", "warmup"),
    ] {
        account.app.write(".crabbox.yaml", setting);
        account.crabbox(command).fails(2, &[key, "may cost money", "crabbox trust"]);
    }
    assert!(account.cloud.calls().is_empty());
    account.crabbox("trust").succeeds().prints("trusted class: \"tiny\"\n");
    account.warmup("");
    account.crabbox("trust --revoke").succeeds();
    account.crabbox("warmup").fails(2, &["class"]);
}
