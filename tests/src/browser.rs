//! Chromium without a window, driven through WebDriver.

use std::{net::TcpStream, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Address, Process, Site, free_port, http_client::request, root, wait_for, wait_until};

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _folder: Site,
}

impl Browser {
    pub fn start() -> Self {
        let folder = Site::default();
        let port = free_port();
        let mut command = folder.program("chromedriver", &[&format!("--port={port}")]);
        let mut driver = Process::start(&mut command, folder.path("chromedriver.log"));
        driver.await_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        let profile = format!("--user-data-dir={}", folder.path("profile").display());
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--hide-scrollbars",
            "--lang=en-GB",
            &profile,
        ];
        if rustix::process::geteuid().is_root() {
            // Chromium does not start as root without this.
            arguments.push("--no-sandbox");
        }
        let options = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session =
            send(port, "POST /session", json!({"capabilities": {"alwaysMatch": options}}));
        let session = session.unwrap()["sessionId"].as_str().unwrap().to_owned();
        Self { port, session, _driver: driver, _folder: folder }
    }

    fn try_command(&self, path: &str, body: Value) -> Result<Value, Value> {
        send(self.port, &format!("POST /session/{}/{path}", self.session), body)
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, body).unwrap()
    }

    #[track_caller]
    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.command("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    #[track_caller]
    pub fn script(&self, script: &str) -> Value {
        self.command("execute/sync", json!({"script": script, "args": []}))
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    /// Makes it a screen of this width, in the light or the dark scheme.
    pub fn pretend(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 760, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// The first element at an XPath that can be seen.
    #[track_caller]
    fn find(&self, xpath: &str) -> String {
        let script = "const all = document.evaluate(arguments[0], document, null, 7);
            for (let position = 0; position < all.snapshotLength; position++) {
                if (all.snapshotItem(position).checkVisibility()) return all.snapshotItem(position);
            }";
        let found = self.command("execute/sync", json!({"script": script, "args": [xpath]}));
        found[ELEMENT]
            .as_str()
            .unwrap_or_else(|| panic!("no {xpath} in {}", self.text("body")))
            .into()
    }

    /// Clicks what has this text, and stays on the page.
    #[track_caller]
    pub fn toggle(&self, text: &str) {
        let kinds = "self::a or self::button or self::summary or self::label";
        let element = self.find(&format!("//*[{kinds}][normalize-space(text()) = '{text}']"));
        self.command(&format!("element/{element}/click"), json!({}));
    }

    /// Clicks the link or button that has this text, and waits for the next page.
    #[track_caller]
    pub fn click(&self, text: &str) {
        self.script("window.isOldPage = true");
        self.toggle(text);
        let is_loaded = json!({"script": "return !window.isOldPage && document.readyState == 'complete'", "args": []});
        wait_until("the next page is there", || {
            self.try_command("execute/sync", is_loaded.clone()) == Ok(true.into())
        });
    }

    /// Types into the field that has this label, in place of what it holds.
    #[track_caller]
    pub fn type_into(&self, label: &str, text: &str) {
        let element = self
            .find(&format!("//*[@id = //label[. = '{label}']/@for or @aria-label = '{label}']"));
        self.command(&format!("element/{element}/clear"), json!({}));
        self.command(&format!("element/{element}/value"), json!({"text": text}));
    }

    /// The text of the first element that a CSS selector finds.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let text = self.script(&format!("return document.querySelector({selector:?})?.innerText"));
        text.as_str().unwrap_or_else(|| panic!("no {selector}")).into()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, holds: impl Fn(&str) -> bool) -> String {
        wait_for("the page has the text", || Some(self.text(selector)).filter(|text| holds(text)))
    }

    /// What axe-core finds serious or critical on the page.
    pub fn accessibility_faults(&self) -> Vec<Value> {
        let library = root().join("target/tools/js/node_modules/axe-core/axe.min.js");
        let library = std::fs::read_to_string(library).expect("scripts/setup installs axe-core");
        let run = "return axe.run({resultTypes: ['violations'], preload: false}).then(results => results.violations
            .filter(fault => ['serious', 'critical'].includes(fault.impact))
            .map(fault => [fault.id, fault.nodes.map(node => node.html)]));";
        let faults = self.script(&format!("if (!window.axe) {{ {library} }}\n{run}"));
        faults.as_array().unwrap().clone()
    }

    /// The errors in the console since the last call, such as what the content policy has blocked.
    pub fn errors(&self) -> Vec<Value> {
        let entries = self.command("se/log", json!({"type": "browser"}));
        // A page whose status is an error shows there too.
        entries
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }

    /// Saves the whole page as a PNG file.
    pub fn save_screenshot(&self, file: &Path) {
        let size = self.script("return [innerWidth, document.documentElement.scrollHeight]");
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let shot = self.devtools(
            "Page.captureScreenshot",
            json!({"captureBeyondViewport": true, "clip": clip}),
        );
        std::fs::write(file, BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap())
            .unwrap();
    }
}

fn send(port: u16, line: &str, body: Value) -> Result<Value, Value> {
    let headers = "Content-Type: application/json\r\n";
    let response =
        request(&Address::Port(port), line, headers, body.to_string().as_bytes()).unwrap();
    let value = serde_json::from_str::<Value>(&response.body).unwrap()["value"].take();
    if response.status == 200 { Ok(value) } else { Err(value) }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(send(self.port, &format!("DELETE /session/{}", self.session), json!({})));
    }
}
