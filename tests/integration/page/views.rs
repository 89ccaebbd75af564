//! The page and the HTML report in a real browser.

use std::fs;

use axum::response::{Html, IntoResponse};
use http::StatusCode;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    COLLECTOR, RACE,
    browser::{Browser, ENTER},
    daemon_after_race,
};
use crate::support::{CANARY, daemon::Daemon, kueuewatch, receiver::Receiver, recordings};

const MARKUP: &str = "</script><img src=x onerror=alert(1)><b id=injected>&amp;";

/// Goes from the list to the timeline, and zooms in until the half second before the delete has room for its name.
fn read_the_deleter(browser: &Browser, deleter: &str) {
    browser.click("a.finding", "churn/recreated");
    browser.find(".lane.workload", "Workload #2");
    assert!(browser.texts(".span")[0].contains('m'), "the leak lasts minutes");
    assert!(!browser.texts(".state-name").concat().contains("534 ms"));
    browser.drag(&browser.find(".lane.workload .mark", ""), -15, 25);
    browser.wait_for_url("from=");
    assert!(!browser.texts(".span")[0].contains('m'), "the drag leaves seconds");
    browser.click("button", "Zoom to evidence");
    browser.click(".lane.workload .mark.cited", "garbage-collector");
    browser.click("button[aria-label='Zoom in']", "");
    browser.find(".span", " ms");
    browser.find(".lane.workload .state-name", "admitted · 534 ms");
    browser.find(".lane.workload .caption", "garbage collector");
    browser.find(".readout", "deleted");
    assert_eq!(browser.texts(".readout .actor"), [deleter]);
}

#[test]
fn the_page_may_load_nothing_from_outside() {
    let response = Daemon::start(&[]).get("/");
    assert_eq!(response.headers()["content-type"], "text/html; charset=utf-8");
    let policy = response.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'sha256-"), "{policy}");
    assert!(!policy.contains("unsafe") && !policy.contains("http") && !policy.contains('*'), "{policy}");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_race_can_be_read_from_the_timeline() {
    let daemon = daemon_after_race();
    let browser = Browser::open(&daemon.url);
    read_the_deleter(&browser, COLLECTOR);
    browser.find(".runbook", "Workload");
    browser.click(".remedy .command button", "Copy");
    browser.find(".remedy .command button", "Copied");
    browser.reload();
    browser.find(".state-name", "admitted · 534 ms");

    browser.click("header a", "Queues");
    // The queue has GPUs, which are shown first, but it is CPUs that leak.
    browser.click("[data-name=sts-race-lost] .other-leak", "leaks 3 CPUs");
    browser.expect("[data-name=sts-race-lost] .leaked-figure", &["3"]);
    browser.show("waste?days=400");
    browser.find("td", "sts-race-lost");
    browser.find(".plot .bar", "CPU-hours");
    browser.click("header a", "Health");
    browser.find("td", "audit");

    // The links that dashboards and alerts hold.
    browser.go(&format!("{}/#/timeline?cluster=default&namespace=sts-race-won&kind=StatefulSet&name=db", daemon.url));
    browser.find(".lane.pod", "db-0");
    assert!(browser.texts(".detail").is_empty());
    let report = daemon.report();
    let leak = report["findings"].as_array().unwrap().iter().find(|found| found["cause"] == "no-pods").unwrap();
    browser.go(&format!("{}/#/finding/{}", daemon.url, leak["id"].as_str().unwrap()));
    browser.find(".detail h2", "quota-leak/no-pods");
    browser.go(&format!("{}/#/finding/unknown", daemon.url));
    browser.find(".empty", "This finding is not here");
    browser.assert_quiet_console();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn markup_in_names_shows_as_text_live_and_in_a_saved_report() {
    let deleter = format!("{MARKUP}:generic-garbage-collector");
    let renamed = |line: &String| line.replace("\"db\"", &json!(MARKUP).to_string()).replace(COLLECTOR, &deleter);
    let lines: Vec<_> = recordings::lines(RACE).iter().map(renamed).collect();
    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &lines);
    let folder = TempDir::new().unwrap();
    let (log, saved) = (folder.path().join("audit.log"), folder.path().join("report.html"));
    fs::write(&log, lines.join("\n")).unwrap();
    let html = kueuewatch().args(["analyze", "--format", "html"]).arg(&log).output().unwrap().stdout;
    assert!(!String::from_utf8_lossy(&html).contains(CANARY));
    fs::write(&saved, html).unwrap();

    let browser = Browser::open("about:blank");
    for (url, link) in [(daemon.url.clone(), "Not current"), (format!("file://{}", saved.display()), "Saved report")] {
        browser.go(&url);
        browser.find(".connection", link);
        browser.find("a.finding strong", MARKUP);
        assert!(browser.texts("img, #injected").is_empty());
        read_the_deleter(&browser, &deleter);
        assert_eq!(browser.texts("h1"), [format!("StatefulSet sts-race-lost/{MARKUP}")]);
        assert!(browser.texts("img, #injected").is_empty());
        browser.assert_quiet_console();
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_follows_the_daemon_from_locked_to_gone_by_keyboard() {
    let folder = TempDir::new().unwrap();
    let [reader, writer] = ["reader", "writer"].map(|name| {
        fs::write(folder.path().join(name), format!("token-of-the-{name}-0123456789")).unwrap();
        folder.path().join(name).display().to_string()
    });
    let mut daemon = Daemon::start(&["--read-token-file", &reader, "--write-token-file", &writer]);
    let browser = Browser::open(&daemon.url);
    browser.find("input[name=token]:focus", "");
    browser.press(&format!("token-of-the-reader-0123456789{ENTER}"));
    browser.find(".empty", "Nothing has been received");

    let batch = crate::support::daemon::event_list(&recordings::lines(RACE));
    let request = daemon.client.post(format!("{}/audit", daemon.url)).bearer_auth("token-of-the-writer-0123456789");
    assert_eq!(request.body(batch).send().unwrap().status(), 200);
    browser.find("a.finding", "quota-leak/no-pods");
    browser.press(&format!("j{ENTER}"));
    browser.find(".chart", "");
    browser.press("n");
    browser.find(".readout", "dev-user");
    browser.press(&"+".repeat(12));
    browser.find(".span", "10 ms");

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor", &[]);
    let light = background();
    browser.click("header button", "Dark");
    assert_ne!(background(), light);

    daemon.kill();
    browser.find(".banner", "The daemon does not answer");
    daemon.restart();
    browser.find(".connection", "No data yet");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn ten_thousand_findings_are_paged_and_filtered_behind_a_prefix() {
    let daemon = daemon_after_race();
    let (page, status, mut report) = (daemon.text("/"), daemon.text("/api/v1/status"), daemon.report());
    let copy = |index: usize| {
        let mut finding = report["findings"][0].clone();
        (finding["id"], finding["namespace"]) = (json!(format!("id-{index}")), json!(format!("team-{}", index % 100)));
        finding["evidence"] = json!([]);
        finding
    };
    report["findings"] = (0..10_000).map(copy).collect::<Value>();
    let report = report.to_string();
    let proxy = Receiver::answering(move |request| match request.path.as_str() {
        "/tools/kueuewatch" => Html(page.clone()).into_response(),
        "/tools/kueuewatch/api/v1/status" => status.clone().into_response(),
        "/tools/kueuewatch/api/v1/findings" => report.clone().into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    });
    let browser = Browser::open(url::Url::parse(&proxy.url()).unwrap().join("/tools/kueuewatch").unwrap().as_str());
    browser.find(".pager", "1–50 of 10,000");
    assert_eq!(browser.texts("a.finding").len(), 50);
    browser.choose("namespace", "team-42");
    browser.click(".pager button", "Next");
    browser.wait_for_url("page=2");
    assert!(browser.is_in_view("a.finding"), "the next page opens at its top");

    // The way back leads to the same filters, page and place.
    browser.evaluate("document.querySelector('a.finding:last-child').scrollIntoView()", &[]);
    let place = browser.evaluate("scrollY", &[]);
    browser.click("a.finding:last-child", "");
    browser.find(".detail", "");
    browser.back();
    browser.find(".pager", "51–100 of 100");
    assert!(place != 0 && browser.evaluate("scrollY", &[]) == place);
    browser.click("header a", "Health");
    browser.click("header a", "Findings");
    browser.wait_for_url("page=2");
    browser.reload();
    browser.find(".pager", "51–100 of 100");
    assert!(browser.texts("a.finding strong").iter().all(|owner| owner.contains("team-42/")));
}
