//! Headless Chromium, driven over WebDriver.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crabbox_testbed::wait_until;
use serde_json::{Value, json};
use tempfile::TempDir;

/// It can look up no name, so it reaches only the addresses that a test gives it.
const FLAGS: [&str; 11] = [
    "--headless",
    "--hide-scrollbars",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
];
/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// Asking without a pause would starve the page.
const BETWEEN_LOOKS: Duration = Duration::from_millis(40);

pub struct Browser {
    session: String,
    http: ureq::Agent,
    driver: Driver,
    _turn: MutexGuard<'static, ()>,
}

struct Driver {
    process: Child,
    home: TempDir,
}

impl Driver {
    /// With its port. None if another program took that port first.
    fn start() -> Option<(Self, String)> {
        let home = tempfile::tempdir().expect("make a home for the browser");
        let log = home.path().join("driver.log");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        command.stdin(Stdio::null()).stdout(File::create(&log).expect("make the log")).stderr(Stdio::null());
        let process = command.spawn().expect("start chromedriver, which scripts/setup/pages installs");
        let mut driver = Self { process, home };
        let port = || {
            let log = fs::read_to_string(&log).ok()?;
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        wait_until("chromedriver listens", || port().is_some() || !matches!(driver.process.try_wait(), Ok(None)));
        port().map(|port| (driver, port))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = Command::new("sh").arg("-c").arg(format!("kill -KILL -{}", self.process.id())).status();
            let _ = self.process.wait();
        }
    }
}

impl Browser {
    pub fn start() -> Self {
        // One at a time, since each keeps several cores busy.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (driver, port) = (0..5).find_map(|_| Driver::start()).expect("chromedriver finds a port");
        let http = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let is_root = driver.home.path().metadata().expect("it was just made").uid() == 0;
        let flags = Vec::from_iter(FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")));
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), http, driver, _turn };
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let made = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", made["sessionId"].as_str().expect("a session has an id"));
        browser.emulate(1200, "light");
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// What the elements that match show, a line for each. Empty while the page is being replaced.
    pub fn text(&self, selector: &str) -> String {
        let script = "if (document.readyState === 'complete')
            return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent).join('\\n')";
        let answer = self.try_post("/execute/sync", json!({ "script": script, "args": [selector] }));
        answer.unwrap_or_default().as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        self.await_match(selector, |shown| shown.contains(text));
    }

    #[track_caller]
    pub fn await_match(&self, selector: &str, is_awaited: impl Fn(&str) -> bool) {
        wait_until(&format!("{selector} shows what is awaited"), || {
            std::thread::sleep(BETWEEN_LOOKS);
            is_awaited(&self.text(selector))
        });
    }

    /// It tries again if the page's script has just replaced the element.
    pub fn click(&self, selector: &str) {
        wait_until(&format!("{selector} is clicked"), || self.act_on(selector, "click", json!({})).is_ok());
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.act_on(selector, "value", json!({ "text": text })).expect("type");
    }

    pub fn cookies(&self) -> Value {
        self.devtools("Network.getCookies", json!({}))["cookies"].take()
    }

    /// The errors in its console since the last call, the policy's refusals among them.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({ "type": "browser" }));
        let errors = entries.as_array().into_iter().flatten().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| entry["message"].to_string()).collect()
    }

    /// `scheme` is `light` or `dark`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let preference = json!({ "name": "prefers-color-scheme", "value": scheme });
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": [preference] }));
    }

    /// Saves a picture of the whole page, if `CRABBOX_TEST_SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("CRABBOX_TEST_SCREENSHOTS").map(PathBuf::from) else { return };
        let mut clip = self.devtools("Page.getLayoutMetrics", json!({}))["cssContentSize"].take();
        clip["scale"] = 1.into();
        let shot = self.devtools("Page.captureScreenshot", json!({ "captureBeyondViewport": true, "clip": clip }));
        let encoded = self.driver.home.path().join("shot");
        fs::write(&encoded, shot["data"].as_str().expect("a picture comes as text")).expect("write the picture");
        let file = File::create(folder.join(format!("{name}.png"))).expect("make the picture's file");
        assert!(Command::new("base64").arg("-d").arg(encoded).stdout(file).status().is_ok_and(|it| it.success()));
    }

    fn act_on(&self, selector: &str, action: &str, body: Value) -> Result<Value, Value> {
        let found = self.try_post("/element", json!({ "using": "css selector", "value": selector }))?;
        self.try_post(&format!("/element/{}/{action}", found[ELEMENT].as_str().expect("an element has an id")), body)
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.http.post(format!("{}{path}", self.session)).content_type("application/json");
        let mut answer = request.send(body.to_string()).expect("reach chromedriver");
        let mut body: Value = serde_json::from_reader(answer.body_mut().as_reader()).expect("the answer is JSON");
        if answer.status().is_success() { Ok(body["value"].take()) } else { Err(body) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.http.delete(&self.session).call();
    }
}
