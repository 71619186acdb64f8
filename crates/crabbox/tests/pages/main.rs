//! The coordinator's pages, in a real browser. `CRABBOX_TEST_SCREENSHOTS=FOLDER` keeps a picture of each.
#![cfg(target_os = "linux")]

mod browser;
mod leases;
mod runs;
mod sessions;

use crabbox_testbed::Coordinator;

use self::browser::Browser;

const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");
/// It would add an element and run a script, were it taken for HTML.
const MARKUP: &str = r#""></pre><img id=injected src=x onerror="document.title='run'"><script>alert(1)</script>"#;

/// Opens a page, and signs in when it asks.
fn sign_in(browser: &Browser, coordinator: &Coordinator, path: &str, token: &str) {
    browser.open(&format!("{}{path}", coordinator.url()));
    browser.type_into("[name=token]", token);
    browser.click(".sign-in button");
    browser.await_text(".account", "Sign out");
    // The form came with a 401, which the browser logs.
    browser.errors();
}

/// The page fits a desktop and a phone, follows the colour scheme, and took no text for markup.
#[track_caller]
fn assert_sound(browser: &Browser, name: &str) {
    let mut backgrounds = Vec::new();
    for (device, width) in [("phone", 360), ("desktop", 1200)] {
        for scheme in ["dark", "light"] {
            browser.emulate(width, scheme);
            browser.screenshot(&format!("{name}-{device}-{scheme}"));
            let overflows =
                "[...document.querySelectorAll('html, .card')].some((it) => it.scrollWidth > it.clientWidth)";
            assert_eq!(browser.evaluate(overflows), false, "{name} is too wide for a {device}");
            backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        }
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(browser.evaluate("document.querySelectorAll('#injected, body script').length"), 0);
    assert_eq!(browser.errors(), [""; 0]);
}
