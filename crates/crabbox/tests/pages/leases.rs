//! Leases and spending, with machines from a fake cloud.

use crabbox_testbed::{ADMIN_TOKEN, Api, Cloud, Coordinator, Database, Testbed};
use serde_json::json;

use crate::browser::Browser;
use crate::{BINARY, MARKUP, assert_sound, sign_in};

#[test]
fn leases_show_time_left_and_cost_and_add_up_to_the_spending() {
    let bed = Testbed::local(BINARY);
    let (cloud, key) = (Cloud::hetzner(&bed), bed.root().sh("ssh-keygen -qt ed25519 -N '' -f key; cat key.pub"));
    // A cent a second.
    let prices = [("CRABBOX_COST_RATES_JSON", r#"{"hetzner:ccx33": 36}"#), ("CRABBOX_MAX_MONTHLY_USD", "500")];
    let variables = [cloud.variables(), prices.map(|(name, value)| (name, value.into())).into()].concat();
    let coordinator = Coordinator::with(BINARY, Database::Sqlite, &variables);
    let lease = |user: &Api, slug: &str| {
        let request = json!({
            "slug": slug, "class": "standard", "sshPublicKey": key.trim(), "ttlSeconds": 10_800, "idleTimeoutSeconds": 7200,
        });
        user.post("/v1/leases", request).is(201)["lease"].take()
    };
    let (token, other) = (coordinator.token("first", "acme"), coordinator.user("second"));
    let user = coordinator.api(&token);
    let month = lease(&user, "mine")["createdAt"].as_str().unwrap()[..7].to_owned();
    lease(&other, "theirs");
    other.put("/v1/leases/static_host/registration", json!({"provider": "ssh", "serverType": MARKUP})).is(200);

    let browser = Browser::start();
    sign_in(&browser, &coordinator, "/", &token);
    assert_eq!(browser.text("td .name"), "mine");
    browser.await_match("[data-label='Time left']", |left| left.starts_with("1h ") && left.ends_with("m if idle"));
    browser.await_text("[data-label=Cost]", "$36.00 an hour");
    browser.await_match("[data-label=Cost]", |cost| cost.starts_with('$') && !cost.starts_with("$0.00"));

    other.put("/v1/leases/theirs/share", json!({"users": ["first"]})).is(200);
    user.post("/v1/leases/mine/release", json!({"delete": true})).is(200);
    browser.await_match("td .name", |names| names == "theirs");
    browser.click(".choices a:last-child");
    browser.await_text(".badge", "released");

    browser.open(&format!("{}/spending?month={month}", coordinator.url()));
    let usage = user.get(&format!("/v1/usage?month={month}")).is(200);
    let cost = format!("${:.2}", usage["usage"]["estimatedUSD"].as_f64().unwrap());
    assert_eq!(browser.text(".figures div:first-child dd"), cost);
    assert!(browser.text(".chart rect title").ends_with(&cost));
    assert!(!browser.text("main").contains("second"));

    browser.click(".account button");
    browser.await_text("h1", "Sign in");
    sign_in(&browser, &coordinator, "/leases?all=true", ADMIN_TOKEN);
    browser.await_text("[data-label=Machine]", MARKUP);
    assert_sound(&browser, "leases");
    browser.open(&format!("{}/spending?month={month}", coordinator.url()));
    browser.await_text("table", "first");
    browser.await_text(".figures", "of a limit of $500.00");
    assert_sound(&browser, "spending");
    browser.click(".choices a:first-child");
    browser.await_text("main", "Nothing was leased");
}
