//! What the page says of its link to the daemon, and of the daemon's own troubles.

use chrono::{Duration, Utc};
use http::StatusCode;

use super::{RACE, browser::Browser, scenes};
use crate::{
    detection::lab::Lab,
    support::{daemon::Daemon, eventually, receiver::Receiver, recordings},
};

/// A Job that has had no pod for the last ten minutes.
fn leak_until_now() -> Lab {
    let mut lab = Lab::starting_at(Utc::now() - Duration::seconds(630));
    lab.started_job("train", 1);
    lab.wait(600);
    lab
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn it_is_live_only_while_the_daemon_answers_with_current_data() {
    let mut daemon = Daemon::launch().durable().start();
    let browser = Browser::open(&daemon.url);
    browser.expect(".connection", &["No data yet"]);
    let title = |text: &str| eventually(text, || (browser.evaluate("document.title", &[]) == text).then_some(()));
    browser.hidden(|| {
        scenes::post(&daemon, "default", &leak_until_now().records);
        title("(1) kueuewatch");
    });
    browser.expect(".connection", &["Live"]);
    daemon.post_lines("/audit/old", &recordings::lines(RACE));
    browser.expect(".connection", &["1 of 2 clusters not current"]);

    daemon.kill();
    let mut views = ["health", ""].into_iter().cycle();
    eventually("the page to notice while its user keeps clicking", || {
        browser.show(views.next().unwrap());
        (browser.texts(".connection") == ["Disconnected"]).then_some(())
    });
    browser.show("health");
    browser.find(".blind-spot", "");
    browser.evaluate("scrollTo(0, 9999)", &[]);
    assert!(browser.evaluate("scrollY", &[]) != 0 && browser.is_in_view(".banner.critical"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_finished_replay_is_not_live() {
    let log = recordings::path(RACE, "audit.jsonl.zst");
    let daemon = Daemon::launch().args(["--replay-speed", "100000", "--replay"]).args([log]).start();
    let browser = Browser::open(&format!("{}/#/health", daemon.url));
    browser.find("td", "finished");
    browser.find(".connection", "Not current: as of 2026-12-25 08:1");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_receiver_that_refuses_shows_its_reason_at_once() {
    let receiver = Receiver::answering(|_| StatusCode::UNAUTHORIZED);
    let daemon = Daemon::start(&["--alert-webhook", &receiver.url()]);
    scenes::post(&daemon, "default", &leak_until_now().records);
    let browser = Browser::open(&daemon.url);
    browser.find(".banner", "is failing");
    browser.click(".banner a", "Details");
    browser.find("td:has(.badge.critical)", "401");
}
