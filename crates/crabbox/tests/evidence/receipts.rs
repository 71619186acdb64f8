//! Signed receipts, checked by `openssl` as the docs say.

use crabbox_testbed::Checkout;
use serde_json::Value;

use crate::fixture::{Mode, json, tests};
use crate::latest;

tests!([local, ssh]: a_receipt_binds_the_command_the_tree_and_what_came_of_them);

fn receipt(app: &Checkout, name: &str) -> Value {
    serde_json::from_str(&app.sh(&format!("cat ../{name}"))).unwrap()
}

fn verifies(app: &Checkout, receipt: &Value, key: &str) -> bool {
    ["payload", "signature"].iter().for_each(|part| app.write(format!("../{part}"), receipt[part].as_str().unwrap()));
    app.write("../signer.pem", key);
    let script = "cd ..; base64 -d signature >raw
        openssl pkeyutl -verify -pubin -inkey signer.pem -rawin -in payload -sigfile raw || true";
    app.sh(script).contains("Verified Successfully")
}

fn a_receipt_binds_the_command_the_tree_and_what_came_of_them(mode: Mode) {
    let (_bed, app) = mode.app();
    app.crabbox(&["warmup", "--slug", "mine"]).succeeds();
    let flags = ["--id", "mine", "--attest", "../first", "--download", "out.log=got.log", "--allow-env", "API_KEY"];
    let script = "echo hunter22 é | tee out.log";
    app.with_env("API_KEY", "hunter22").run(&flags, script).succeeds().says("artifact kind=receipt path=");
    let mut first = receipt(&app, "first");
    let (key, signed) =
        (first["publicKey"].as_str().unwrap().to_owned(), first["payload"].as_str().unwrap().to_owned());
    assert!(verifies(&app, &first, &key) && !signed.contains("hunter22"), "{first}");

    let (said, run) = (serde_json::from_str::<Value>(&signed).unwrap(), latest(&app));
    assert_eq!([&said["runId"], &said["command"]], [&run["id"], &run["command"]]);
    assert_eq!(said["fingerprint"], json(&app, &["inspect", "mine"])["sync"]["localFingerprint"]);
    assert_eq!(said["logSha256"], app.sh("crabbox logs | sha256sum")[..64]);
    assert_eq!(said["files"], serde_json::json!([{"path": "got.log", "sha256": app.sh("sha256sum got.log")[..64]}]));
    first["payload"] = signed.replace("echo", "make").into();
    assert!(!verifies(&app, &first, &key));

    app.run(&["--attest", "../second"], "true").succeeds();
    assert!(verifies(&app, &receipt(&app, "second"), &key));
    assert_eq!(app.sh("stat -c %a ../second ~/.config/crabbox/state/attest-key.pem"), "600\n600\n");
    for (folder, flag, is_shell) in [(".", "--shell", true), ("src", "--quiet", false)] {
        let path = app.path().with_file_name("placed");
        app.at(folder).crabbox(&["run", flag, "--attest", path.to_str().unwrap(), "--", "true"]).succeeds();
        let said: Value = serde_json::from_str(receipt(&app, "placed")["payload"].as_str().unwrap()).unwrap();
        assert!(said["folder"] == folder && said["shell"] == is_shell, "{said}");
    }
    app.run(&["--attest", "../third"], "false").exits(1);
    app.sh("test ! -e ../third");
}

#[test]
fn a_key_of_the_users_signs_unless_it_is_unfit_or_at_risk() {
    let (_bed, app) = Mode::Local.app();
    app.sh("openssl genpkey -algorithm ed25519 | tee synced.pem >../key; openssl genpkey -algorithm x25519 >../other");
    app.run(&["--attest", "../signed", "--attest-key", "../key"], "true").succeeds();
    assert!(verifies(&app, &receipt(&app, "signed"), &app.sh("openssl pkey -pubout <../key")));

    for (output, key, cause) in [
        ("../out", "../other", "Ed25519"),
        ("../out", "a.txt", "Ed25519"),
        ("../out", "../absent", "absent"),
        ("../out", "synced.pem", "would be synced"),
        ("../key", "../key", "signing key"),
    ] {
        app.run(&["--attest", output, "--attest-key", key], "echo started").fails(2, &[cause]).prints("");
    }
    app.run(&["--attest-key", "../key"], "true").fails(2, &["--attest "]);
    app.run(&["--attest", "../out", "--live"], "true").fails(2, &["--live"]);
    app.crabbox(&["watch", "--attest", "../out", "true"]).fails(2, &["--attest"]);
}
