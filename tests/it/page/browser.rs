//! Headless Chromium, driven through WebDriver.

use serde_json::{Value, json};

use crate::support::{Daemon, Run, World, eventually};

pub struct Browser<'a> {
    world: &'a World,
    session: String,
    _driver: Daemon,
}

fn post(world: &World, url: &str, body: Value) -> Value {
    world.command("curl").args(["-sS", "--fail-with-body", "--json", &body.to_string(), url]).ok().json()["value"]
        .take()
}

impl<'a> Browser<'a> {
    pub fn open(world: &'a World, url: &str) -> Self {
        let driver = Daemon::start(world.command("chromedriver").arg("--port=0").env("TMPDIR", world.path("home")));
        let port = driver.wait_for("started successfully on port ");
        let sessions = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's own sandbox does not start as root.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = post(world, &sessions, json!({ "capabilities": { "alwaysMatch": wanted } }));
        let session = format!("{sessions}/{}", session["sessionId"].as_str().unwrap());
        let browser = Self { world, session, _driver: driver };
        browser.ask("url", json!({ "url": url }));
        browser
    }

    pub fn ask(&self, command: &str, body: Value) -> Value {
        post(self.world, &format!("{}/{command}", self.session), body)
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.ask("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.ask("element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("element/{id}/{action}"), body);
    }

    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Replaces the filter's text, key by key.
    pub fn filter(&self, text: &str) {
        self.act("#filter", "clear", json!({}));
        self.act("#filter", "value", json!({ "text": text }));
    }

    /// Waits for the status line to say this, and gives the table's cells.
    #[track_caller]
    pub fn rows_when(&self, status: &str) -> Value {
        eventually(status, || self.eval("document.getElementById('status').textContent") == status);
        self.eval("[...document.querySelectorAll('tbody tr')].map(row => [...row.cells].map(cell => cell.textContent))")
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        drop(self.world.command("curl").args(["-s", "-X", "DELETE", &self.session]).output());
    }
}
