//! What signing in gives, and what it refuses, as plain HTTP shows it.

use crabbox_testbed::{ADMIN_TOKEN, Coordinator, Database};
use ureq::http::Response;

use crate::BINARY;

/// It follows no redirect.
fn submit(coordinator: &Coordinator, form: &[(&str, &str)], headers: &[(&str, &str)]) -> Response<ureq::Body> {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
    let request = ureq::Agent::from(config.build()).post(format!("{}/login", coordinator.url()));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.send_form(form.iter().copied()).expect("reach the coordinator")
}

fn header<'a>(response: &'a Response<ureq::Body>, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

#[test]
fn a_cookie_opens_the_pages_on_every_replica_and_nothing_else() {
    let coordinator = Coordinator::with(BINARY, Database::Postgres, &[] as &[(&str, &str)]);
    let (replica, token) = (coordinator.replica(), coordinator.token("first", "acme"));
    let run = coordinator.api(&token).post("/v1/runs", serde_json::json!({})).is(201)["run"]["id"].take();
    let run = format!("/runs/{}", run.as_str().unwrap());
    let response = submit(&coordinator, &[("token", &format!(" {token}\n"))], &[]);
    let cookie = header(&response, "set-cookie").split(';').next().unwrap();
    assert!(!cookie.contains(&token[17..]), "{cookie}");
    let viewer = replica.api("").with_header("cookie", cookie);
    for path in ["/leases", "/runs", &run, &format!("{run}/log"), "/spending"] {
        let page = viewer.get(path);
        assert_eq!(page.status, 200, "{path}");
        assert!(
            page.headers["content-security-policy"]
                .to_str()
                .unwrap()
                .starts_with("default-src 'none'; script-src 'self';")
        );
        assert_eq!(replica.api("").get(path).status, 401, "{path}");
    }
    assert_eq!(viewer.get("/spending?month=soon").status, 400);
    viewer.get("/v1/whoami").refuses(401, "unauthorized");
    assert_eq!(replica.api("").get(&format!("/runs?token={token}")).status, 401);
}

#[test]
fn signing_in_needs_a_good_token_our_own_form_and_a_private_way() {
    let coordinator = Coordinator::start(BINARY);
    let remote = ("host", "crabbox.example");
    for (token, headers, status) in [
        ("wrong", &[][..], 401),
        (&"x".repeat(9000), &[], 413),
        (ADMIN_TOKEN, &[("sec-fetch-site", "same-site")], 403),
        (ADMIN_TOKEN, &[remote], 403),
    ] {
        let response = submit(&coordinator, &[("token", token)], headers);
        assert_eq!((response.status().as_u16(), header(&response, "set-cookie")), (status, ""), "{headers:?}");
    }
    let page = coordinator.api("").with_header(remote.0, remote.1).get("/runs").text;
    assert!(page.contains("plain HTTP") && !page.contains("<input"), "{page}");
    let proxied = submit(&coordinator, &[("token", ADMIN_TOKEN)], &[remote, ("x-forwarded-proto", "https")]);
    assert!(header(&proxied, "set-cookie").ends_with("; Secure"));
}

#[test]
fn signing_in_leads_only_to_our_own_pages() {
    let coordinator = Coordinator::start(BINARY);
    let after =
        |next| header(&submit(&coordinator, &[("token", ADMIN_TOKEN), ("next", next)], &[]), "location").to_owned();
    assert_eq!(after("/runs?state=failed"), "/runs?state=failed");
    for elsewhere in ["//other.example", "/\\other.example", "https://other.example", "/\n", ""] {
        assert_eq!(after(elsewhere), "/");
    }
}
