//! Logging in, tokens, and where they may go.

use std::os::unix::fs::PermissionsExt;

use crabbox_testbed::{ADMIN_TOKEN, Fault, wait_until};

use crate::team::{CONFIG, Team, column, field, list};

#[test]
fn a_token_works_from_its_issue_to_its_revocation() {
    let team = Team::new();
    let (admin, ada, url) = (team.admin(), team.user("unused").logged_out(), team.url());
    let issued = admin.does("admin token issue ada@example.com --org acme --label laptop --ttl 24h").succeeds();
    let (token, id) = (issued.stdout.trim(), issued.stderr.split(' ').nth(1).unwrap());
    ada.bed.home().write(CONFIG, "# mine\r\nclass: tiny # small\r\n");

    ada.does("whoami").fails(2, &["no coordinator", "crabbox login"]);
    ada.types("wrong", &format!("login --url {url} --token-stdin")).fails(3, &["401", "crabbox login"]);
    ada.does(&format!("login --url {url} --no-browser")).fails(3, &["--token-stdin"]);
    ada.does("whoami").fails(2, &["no coordinator"]);

    ada.types(&format!("\u{feff}{token}\r\n"), &format!("login --url {url}/ --token-stdin")).succeeds().omits(token);
    ada.does("whoami").succeeds().prints(&format!("user=ada@example.com org=acme auth=user broker={url}\n"));
    let file = ada.bed.home().path().join(CONFIG);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(std::fs::read_to_string(&file).unwrap().starts_with("# mine\r\nclass: tiny # small\r\n"));
    assert_eq!(ada.json("config show")["broker"]["token"], "***");
    ada.does("config show").succeeds().omits(token);
    ada.does("admin leases").fails(3, &["403"]);

    admin.does("admin token list --owner ada@example.com").succeeds().omits(token).omits("unused");
    admin.does(&format!("admin token revoke {token}")).fails(2, &["not a token's id"]).omits(token);
    assert_eq!(field(&admin.does(&format!("admin token revoke {id}")).succeeds().stdout, "state"), "revoked");
    ada.does("whoami").fails(3, &["refused your token", "crabbox login"]);
    ada.does("history").fails(3, &["401"]);
    ada.does("logout").succeeds();
    ada.does("whoami").fails(3, &["needs a token"]);
}

#[test]
fn a_repository_cannot_have_the_token_sent_to_its_own_url() {
    let (team, other) = (Team::new(), Team::new());
    let ada = team.user("ada").logged_out();
    ada.types(&ada.token, &format!("login --url {} --token-stdin", team.url())).succeeds();
    ada.write(".crabbox.yaml", format!("broker:\n  url: {}\n", other.url()));
    ada.does("whoami").fails(2, &["broker.url", "crabbox trust"]);
    ada.does("trust").succeeds();
    for command in ["whoami", "run -- true", "history", "list"] {
        ada.does(command).fails(2, &["broker.url", "your secret"]);
    }
    assert_eq!(other.link.take_traffic().up, 0);

    ada.with_env("CRABBOX_COORDINATOR", team.url()).crabbox(&["whoami"]).succeeds();
    ada.write(".crabbox.yaml", format!("coordinator: {}/\n", team.url()));
    ada.does("whoami").succeeds();

    ada.does(&format!("config set-broker --url {} --mode registered --provider docker", other.url())).succeeds();
    let broker = &ada.at("..").crabbox(&["config", "show"]).succeeds().stdout;
    let shown = ["broker.token", "broker.mode", "provider"].map(|name| field(broker, name));
    assert_eq!(shown, ["-", "registered", "local-container"], "the first coordinator's token is not for the second");
}

#[test]
fn no_token_is_sent_in_the_clear_to_another_machine() {
    let (team, proxy) = (Team::new(), Team::new());
    let mut ada = team.user("ada");
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        ada.set(name, &proxy.url());
    }
    ada.does("whoami").succeeds();
    team.ended(&field(&ada.run(&[], "true").succeeds().stderr, "run"));
    assert_eq!(proxy.link.take_traffic().up, 0);

    // No name under `.invalid` leads anywhere.
    ada.set("CRABBOX_COORDINATOR", "http://coordinator.invalid");
    for command in ["whoami", "run -- true", "config set-broker", "login --token-stdin"] {
        ada.does(command).fails(2, &["plain HTTP", "https"]);
    }
}

#[test]
fn a_command_can_print_the_token() {
    let team = Team::new();
    let mut ada = team.user("ada");
    let token = ada.token.clone();
    ada.set("CRABBOX_COORDINATOR_TOKEN", "stale");
    ada.set("VAULT", &token);
    ada.set("CRABBOX_COORDINATOR_TOKEN_COMMAND", r#"["sh", "-c", "echo $VAULT"]"#);
    assert_eq!(ada.json("whoami")["owner"], "ada");
    assert_eq!(team.ended(&field(&ada.run(&[], "true").succeeds().stderr, "run"))["owner"], "ada");
    let uploader = &ada.uploaders()[0];
    assert!(!(uploader.proc_file("environ") + &uploader.proc_file("cmdline")).contains(&token));
    assert_eq!(ada.bed.home().with_env("TOKEN", &token).sh("grep -rls $TOKEN . || true"), "");

    ada.set("CRABBOX_COORDINATOR_TOKEN_COMMAND", r#"["sh", "-c", "echo $VAULT; exit 9"]"#);
    ada.does("whoami").fails(3, &["TOKEN_COMMAND", "failed"]).omits(&token);
    ada.set("CRABBOX_COORDINATOR_TOKEN_COMMAND", "pass show");
    ada.does("whoami").fails(2, &["JSON list"]);
}

#[test]
fn the_admins_token_acts_as_the_owner_that_git_names() {
    let team = Team::new();
    let mut admin = team.user("unused");
    admin.set("CRABBOX_COORDINATOR_TOKEN", ADMIN_TOKEN);
    assert_eq!(admin.json("whoami")["owner"], "test@example.com");
    admin.set("CRABBOX_OWNER", "ops");
    admin.set("CRABBOX_ORG", "acme");
    assert!(admin.does("whoami").stdout.starts_with("user=ops org=acme auth=admin "));
}

#[test]
fn logging_out_ends_the_uploader() {
    let team = Team::new();
    let ada = team.user("ada").logged_out();
    ada.types(&ada.token, &format!("login --url {} --token-stdin", team.url())).succeeds();
    team.ended(&field(&ada.run(&[], "true").succeeds().stderr, "run"));
    wait_until("there is one uploader", || ada.uploaders().len() == 1);
    ada.does("logout").succeeds();
    wait_until("the uploader ends", || ada.uploaders().is_empty());
}

#[test]
fn doctor_checks_the_coordinator_and_the_token() {
    let team = Team::new();
    let mut ada = team.user("ada");
    let failed = |ada: &crate::team::User| {
        let report: serde_json::Value = serde_json::from_slice(&ada.does("doctor --json").bytes).unwrap();
        column(&Vec::from_iter(list(&report["checks"]).into_iter().filter(|it| it["status"] == "failed")), "check")
    };
    assert!(ada.does("doctor").succeeds().stdout.contains("user=ada org=acme"));
    ada.set("CRABBOX_PROVIDER", "hetzner");
    assert_eq!(failed(&ada), "provider");
    ada.set("CRABBOX_PROVIDER", "local");
    ada.set("CRABBOX_COORDINATOR_TOKEN", "wrong");
    assert_eq!(failed(&ada), "login");
    team.link.fail(Fault::Outage);
    assert_eq!(failed(&ada), "coordinator");
}
