//! Owners' timelines in a real browser.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::response::{Html, IntoResponse};
use http::StatusCode;

use super::{RACE, browser::Browser, daemon_after_race, scenes};
use crate::support::{daemon::Daemon, receiver::Receiver, recordings};

const LOST: &str = "timeline?namespace=sts-race-lost&kind=StatefulSet&name=db";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_owner_that_was_never_admitted_is_waiting() {
    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &recordings::lines("kueue-0.19-main"));
    let view = "timeline?namespace=spark-released-leak&kind=SparkApplication&name=report";
    let browser = Browser::open(&format!("{}/#/{view}", daemon.url));
    browser.find(".lane.owner .state-name", "waiting");
    assert!(browser.texts(".lane .is-running").is_empty());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_name_that_comes_back_each_day_has_dated_lanes_tabs_and_bands() {
    let daemon = Daemon::launch().config("retention: {age: 30d}").start();
    scenes::post(&daemon, "default", &scenes::nightly_leaks(14).records);
    let browser = Browser::open(&format!("{}/#/?sort=newest", daemon.url));
    browser.click("a.finding", "");
    browser.find(".lane.owner", "Job #14");
    let mut days = browser.texts(".lane.owner .began");
    days.dedup();
    assert_eq!(days.len(), 12, "each lane that is drawn began on a day of its own");
    let mut tabs = browser.texts(".tabs a");
    assert_eq!(browser.texts(".tabs [aria-current]"), tabs[..1]);
    tabs.dedup();
    assert_eq!((tabs.len(), browser.texts(".band.fired").len()), (14, 14));
    assert_eq!(browser.texts(".writes td time").len(), 14);

    browser.click(".writes tr:nth-child(30) .link", "");
    browser.find(".readout", "by ");
    assert!(browser.is_in_view(".readout"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_owner_in_two_clusters_offers_both_and_the_remedy_of_neither() {
    let daemon = scenes::two_clusters(RACE);
    let browser = Browser::open(&format!("{}/#/{LOST}", daemon.url));
    browser.expect("a.choice", &[scenes::SEEING, scenes::BLIND]);
    assert!(browser.texts(".command").is_empty());
    browser.click("a.choice", scenes::SEEING);
    browser.find(".title .cluster", "us-east-1");
    browser.find(".chart", "");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_failed_request_leaves_the_chart_and_says_so() {
    let daemon = daemon_after_race();
    let page = daemon.text("/");
    let answers = ["status", "findings", LOST].map(|route| (route, daemon.text(&format!("/api/v1/{route}"))));
    let is_broken = Arc::new(AtomicBool::new(false));
    let broken = is_broken.clone();
    let proxy = Receiver::answering(move |request| {
        match answers.iter().find(|(route, _)| request.path == format!("/hook/api/v1/{route}")) {
            Some((LOST, _)) if broken.load(Ordering::Relaxed) => StatusCode::BAD_GATEWAY.into_response(),
            Some((_, answer)) => answer.clone().into_response(),
            None if request.path == "/hook" => Html(page.clone()).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        }
    });
    let browser = Browser::open(&format!("{}#/{LOST}", proxy.url()));
    browser.find(".chart", "");
    is_broken.store(true, Ordering::Relaxed);
    browser.find(".note", "It answered 502");
    assert_eq!(browser.texts(".lane.workload").len(), 2);
    is_broken.store(false, Ordering::Relaxed);
    browser.expect(".note.warning", &[]);
}
