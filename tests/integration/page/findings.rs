//! The list of findings, its tiles, the search and the waste, in a real browser.

use serde_json::Value;

use super::{
    RACE,
    browser::{Browser, DOWN, ENTER},
    scenes::{self, BLIND, SEEING},
};
use crate::support::{daemon::Daemon, kueuewatch, recordings};

const MAIN: &str = "kueue-0.19-main";

/// The lowest contrast between any badge's text and its background, as WCAG 2 defines it.
const LOWEST_CONTRAST: &str = "(() => {
    const paper = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
    const luminance = (colour) => {
        paper.fillStyle = colour;
        paper.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...paper.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const ratios = [...document.querySelectorAll('.badge')].map((badge) => getComputedStyle(badge))
        .map(({ color, backgroundColor }) => luminance(color) / luminance(backgroundColor));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
})()";

fn gpu_seconds(finding: &Value) -> f64 {
    finding["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap_or_default()
}

fn findings_of(daemon: &Daemon, cluster: &str) -> Vec<Value> {
    let mut findings = daemon.report()["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["cluster"] == cluster);
    findings
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn costs_and_tiles_follow_the_filters_and_a_blind_cluster_shows_no_zero() {
    let daemon = scenes::two_clusters(MAIN);
    let browser = Browser::open(&daemon.url);
    browser.find("a.finding", "");
    browser.expect("select[name=cluster] option", &["All clusters", "training (us-east-1)", "training (us-west-2)"]);
    for theme in ["Dark", "Light"] {
        browser.click("header button", theme);
        let contrast = browser.evaluate(LOWEST_CONTRAST, &[]).as_f64().unwrap();
        assert!(contrast >= 4.5, "{theme}: {contrast}");
    }

    browser.choose("cluster", "us-east-1");
    let findings = findings_of(&daemon, SEEING);
    let firing = findings.iter().filter(|finding| finding["state"] == "firing").count();
    browser.expect(".tile:first-child b", &[&firing.to_string()]);
    let mut ages = browser.texts("a.finding .aside:last-child");
    assert!(
        !ages.iter().any(|age| age.starts_with("lasted") && (age.contains("blocked") || !age.contains("ended 20")))
    );
    ages.dedup_by_key(|age| age.starts_with("lasted"));
    assert_eq!(ages.len(), 2, "all that is open comes before all that has ended");

    browser.choose("sort", "Costliest");
    let costliest = findings.iter().max_by(|a, b| gpu_seconds(a).total_cmp(&gpu_seconds(b))).unwrap();
    browser
        .find(&format!("a.finding:first-child[data-key='{}'] .cost", costliest["id"].as_str().unwrap()), "GPU-hours");
    browser.click(".tile", "Firing");
    browser.wait_for_url("state=firing");
    assert_eq!(browser.texts("a.finding").len(), firing, "a tile keeps the filters");

    browser.show("");
    browser.choose("cluster", "us-west-2");
    browser.expect(".tile:nth-child(3)", &["?GPUs leaked"]);
    assert!(findings_of(&daemon, BLIND).iter().all(|finding| finding["kind"] != "quota-leak"));
    browser.show("waste?days=400");
    browser.choose("cluster", "us-west-2");
    browser.find(".empty h2", "Waste cannot be measured");
    browser.find(".note", "no Workload bodies");

    browser.click(".note a", "");
    browser.find(".blind-spot", "--watch");
    assert!(!browser.texts(".blind-spot").concat().contains("snapshot"), "the daemon takes no snapshot");
    browser.click(".blind-spot a", "quota-leak/no-pods");
    browser.find(".runbook h2", "quota-leak/no-pods");
    browser.assert_quiet_console();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_search_leads_by_keyboard_from_any_view_to_any_name() {
    let daemon = scenes::two_clusters(RACE);
    let browser = Browser::open(&format!("{}/#/health", daemon.url));
    browser.find(".blind-spot", "");
    for name in ["StatefulSet/db", "sts-race-lost/db", "statefulset-db-ae577", "db-0"] {
        browser.show("health");
        browser.press(&format!("/{name}"));
        browser.find(".results a", "sts-race-lost/");
        browser.click(".results a", "sts-race-lost/");
        browser.find("h1", "StatefulSet sts-race-lost/db");
    }
    browser.press("/us-west-2");
    browser.find(".results [aria-selected=true]", "training (us-west-2)");
    browser.press(ENTER);
    browser.wait_for_url("us-west-2");
    browser.press("/ClusterQueue/sts-race-");
    browser.find(".results [aria-selected=true]", "sts-race-lost");
    browser.press(&format!("{DOWN}{ENTER}"));
    browser.wait_for_url("queue=sts-race-won");
    browser.press("/no such thing");
    browser.find(".results", "Nothing matches");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn on_forty_days_the_page_and_the_command_give_one_figure_for_all_gpus() {
    let daemon = Daemon::start(&[]);
    scenes::post(&daemon, "default", &scenes::nightly_leaks(40).records);
    let output = kueuewatch().args(["waste", "--format", "json", "--server", &daemon.url]).output().unwrap();
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = printed["rows"].as_array().unwrap();
    assert!(["amd.com/gpu", "nvidia.com/gpu"].iter().all(|make| rows.iter().any(|row| row["resource"] == *make)));
    let hours = rows.iter().map(|row| row["seconds"].as_f64().unwrap() / 3600.0).sum::<f64>();
    assert!((9.5..10.5).contains(&hours), "30 days of two GPUs for ten minutes are not {hours} hours");

    let browser = Browser::open(&format!("{}/#/waste", daemon.url));
    browser.find(".total", "GPU-hours");
    let shown: f64 = browser.texts(".total")[0].split(' ').next().unwrap().parse().unwrap();
    assert!((shown - hours).abs() <= 0.005, "the page shows {shown}, and the command {hours}");
    assert_eq!(browser.texts(".plot .bar").len(), rows.len());
    browser.choose("days", "90");
    browser.find(".total", "13.33 GPU-hours");
    browser.assert_quiet_console();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_redacted_report_says_so_and_offers_no_command_to_copy() {
    let (browser, _folder) = scenes::saved_report(&recordings::path(RACE, "audit.jsonl.zst"), &["--redact"]);
    browser.find(".banner", "This report is redacted");
    browser.click("a.finding", "quota-leak/no-pods");
    browser.find(".command", "kubectl");
    assert!(browser.texts(".command button").is_empty());
    browser.assert_quiet_console();
}
