//! Headless Chromium, driven through chromedriver's WebDriver API.

use std::{
    os::unix::fs::MetadataExt,
    process::{Command, Stdio},
};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Process, eventually, free_port, http_client};

pub const ENTER: &str = "\u{e007}";
pub const DOWN: &str = "\u{e015}";
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    client: Client,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (port, profile, client) = (free_port(), TempDir::new().unwrap(), http_client().build().unwrap());
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()));
        let base = format!("http://127.0.0.1:{port}");
        eventually("chromedriver to listen", || client.get(format!("{base}/status")).send().ok());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1440,1100";
        let mut args: Vec<_> = flags.split_whitespace().map(String::from).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium refuses to start as root with its sandbox on.
        if profile.path().metadata().unwrap().uid() == 0 {
            args.push("--no-sandbox".into());
        }
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let request = client.post(format!("{base}/session")).json(&json!({"capabilities": {"alwaysMatch": wanted}}));
        let answer: Value = request.send().unwrap().json().unwrap();
        let id = answer["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("no browser: {answer}"));
        let browser = Self { session: format!("{base}/session/{id}"), client, _driver: driver, _profile: profile };
        browser.go(url);
        browser
    }

    #[track_caller]
    fn call(&self, route: &str, body: Value) -> Value {
        let response = self.client.post(format!("{}/{route}", self.session)).json(&body).send().unwrap();
        let (status, mut answer) = (response.status(), response.json::<Value>().unwrap());
        assert!(status.is_success(), "{route} {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }

    pub fn go(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    pub fn back(&self) {
        self.call("back", json!({}));
    }

    /// Opens a view of the page that is showing, such as `queues?cluster=east`.
    pub fn show(&self, view: &str) {
        self.evaluate("location.hash = '#/' + arguments[0]", &[view]);
    }

    /// Hides the page for as long as `meanwhile` runs.
    pub fn hidden<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        self.call("window/minimize", json!({}));
        assert_eq!(self.evaluate("document.hidden", &[]), true);
        let result = meanwhile();
        self.call("window/rect", json!({"width": 1440, "height": 1100}));
        result
    }

    pub fn reload(&self) {
        self.call("refresh", json!({}));
    }

    /// The value of a JavaScript expression, in which `arguments` holds `args`.
    #[track_caller]
    pub fn evaluate(&self, expression: &str, args: &[&str]) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": args}))
    }

    /// The text of each element that the selector matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = "[...document.querySelectorAll(arguments[0])].map((element) => element.textContent)";
        serde_json::from_value(self.evaluate(texts, &[selector])).unwrap()
    }

    /// Waits for an element that matches the selector and holds the text.
    #[track_caller]
    pub fn find(&self, selector: &str, text: &str) -> Value {
        let first = "[...document.querySelectorAll(arguments[0])].find((e) => e.textContent.includes(arguments[1]))";
        let found = || Some(self.evaluate(first, &[selector, text])).filter(|element| !element.is_null());
        eventually(&format!("{selector} with {text:?}"), found)
    }

    /// Waits until the elements that the selector matches have exactly these texts.
    #[track_caller]
    pub fn expect(&self, selector: &str, texts: &[&str]) {
        let mut last = vec![];
        eventually(&format!("{selector} to be {texts:?}"), || {
            let now = self.texts(selector);
            if now != texts && now != last {
                eprintln!("{selector} is {now:?}");
            }
            last = now;
            (last == texts).then_some(())
        });
    }

    /// Whether the first element that the selector matches can be seen without scrolling, with nothing over it.
    pub fn is_in_view(&self, selector: &str) -> bool {
        let is_on_top = "((e, box = e.getBoundingClientRect()) => \
            e.contains(document.elementFromPoint(box.left + 20, box.top + 10)))(document.querySelector(arguments[0]))";
        self.evaluate(is_on_top, &[selector]) == true
    }

    /// Picks a drop-down list's option by its text.
    #[track_caller]
    pub fn choose(&self, list: &str, text: &str) {
        self.click(&format!("select[name={list}] option"), text);
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.call(&format!("element/{}/click", self.find(selector, text)[ELEMENT].as_str().unwrap()), json!({}));
    }

    /// Presses each key in turn, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.call("actions", json!({"actions": [keyboard]}));
    }

    /// Drags the mouse across an element, from and to so many pixels right of its middle.
    pub fn drag(&self, element: &Value, from: i32, to: i32) {
        let to_x = |x| json!({"type": "pointerMove", "origin": element, "x": x, "y": 0});
        let steps = [
            to_x(from),
            json!({"type": "pointerDown", "button": 0}),
            to_x(to),
            json!({"type": "pointerUp", "button": 0}),
        ];
        self.call("actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }

    #[track_caller]
    pub fn wait_for_url(&self, part: &str) {
        eventually(part, || self.evaluate("location.href.includes(arguments[0])", &[part]).as_bool().filter(|is| *is));
    }

    /// Fails on an exception, a failed request, or anything that the Content-Security-Policy had to stop.
    #[track_caller]
    pub fn assert_quiet_console(&self) {
        assert_eq!(self.call("se/log", json!({"type": "browser"})), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
    }
}
