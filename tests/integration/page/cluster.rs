//! The views of a whole cluster in a real browser: the cohort tree, Workloads, `why` and usage.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    browser::{Browser, ENTER},
    scenes::{self, BUSY},
};
use crate::{
    detection::lab::Lab,
    support::{daemon::Daemon, kueuewatch},
};

const GPU: &str = "nvidia.com/gpu";
const PRICES: &str = "usage: {currency: USD, prices: [{flavor: h100, resource: nvidia.com/gpu, perHour: 4}, \
                      {resource: nvidia.com/gpu, perHour: 1}]}";

/// The GPU rows of `kueuewatch usage`.
fn usage(input: &[&str], by: &str) -> Vec<Value> {
    let output = kueuewatch().args(["usage", "--format", "json", "--by", by]).args(input).output().unwrap();
    let mut rows = serde_json::from_slice::<Value>(&output.stdout).unwrap()["rows"].as_array().unwrap().clone();
    rows.retain(|row| row["resource"].as_str().unwrap().ends_with("/gpu"));
    rows
}

fn hours(rows: &[Value], state: &str) -> f64 {
    rows.iter().map(|row| row["seconds"][state].as_f64().unwrap() / 3600.0).sum()
}

/// The page rounds to hundredths, as the command does. A daemon's figures rise while its clock runs on.
#[track_caller]
fn assert_tile(browser: &Browser, label: &str, expected: f64) {
    browser.find(".tile", label);
    let at = browser.texts(".tile").iter().position(|tile| tile.contains(label)).unwrap();
    let shown: f64 = browser.texts(".tile b")[at].parse().unwrap();
    assert!(
        expected > 0.0 && (shown - expected).abs() < 0.005 + expected / 100.0,
        "{label}: the page has {shown}, the command {expected}"
    );
}

/// What is the same on the daemon's page and in a saved report. `input` gives the commands the same data.
fn walk_through(browser: &Browser, report: &Value, input: &[&str]) {
    browser.click("header a", "Queues");
    browser.find("tbody.cohort", "Cohort");
    let mut sums = [0.0; 3];
    for queue in report["queues"].as_array().unwrap() {
        let rows = queue["quota"].as_array().unwrap().iter().filter(|row| row["resource"] == GPU);
        let rows: Vec<_> = rows.filter(|row| row["nominal"] != 0.0 || row["held"] != 0.0).collect();
        for (field, sum) in ["leaked", "borrowed", "lent"].iter().zip(&mut sums) {
            let given: Vec<_> = rows.iter().map(|row| row[field].as_f64().unwrap()).collect();
            let shown = browser.texts(&format!("tbody.queue[data-name={}] .{field}-figure", queue["name"]));
            assert_eq!(shown, given.iter().map(f64::to_string).collect::<Vec<_>>(), "{field} of {}", queue["name"]);
            *sum += given.iter().sum::<f64>();
        }
    }
    assert!(sums[0] > 0.0 && sums[1] > 0.0, "something is leaked and borrowed: {sums:?}");
    assert!(!browser.texts(".working-figure, .idle-figure").contains(&"?".into()));
    browser.find(".holders a", "vision/bad-image");

    browser.click("header a", "Workloads");
    browser.choose("reason", "too-big");
    browser.expect(".workloads td:first-child a", &["nlp/never-fits"]);
    browser.click(".workloads a", "never-fits");
    let why = kueuewatch().args(["why", "never-fits", "--format", "json"]).args(input).output().unwrap();
    let why: Value = serde_json::from_slice(&why.stdout).unwrap();
    browser.find(".answer", &why["answers"][0]["sentences"][1].as_str().unwrap().replace('`', ""));
    browser.find(".lane.workload", "");
    browser.click(".answer .summary a", "nlp-cq");
    browser.find(".waiters tr", "larger than its queue can ever give");

    // From a victim to its preemptor, and back.
    browser.press(&format!("/Job/backlog-1{ENTER}"));
    browser.find("h1", "vision/backlog-1");
    browser.find(".answer dt", "Preempted by");
    let preemptor = browser.texts(".answer .preemptor").remove(0);
    browser.click(".answer .preemptor a", "");
    browser.find("h1", &preemptor);
    browser.click(".answer dd .rival a", "vision/backlog-1");
    browser.find("h1", "vision/backlog-1");

    browser.click("header a", "Usage");
    let rows = usage(input, "namespace");
    assert_tile(browser, "GPU-hours held", hours(&rows, "held"));
    assert_tile(browser, "running", hours(&rows, "running"));
    browser.find(".plot .bar.working", "running");
    browser.click(".usage button", "nlp");
    browser.find("h2", ": nlp");
    let nlp: Vec<_> = rows.iter().filter(|row| row["namespace"] == "nlp").cloned().collect();
    assert_tile(browser, "GPU-hours held", hours(&nlp, "held"));
    browser.choose("by", "flavor");
    browser.choose("in", "money");
    browser.find(".usage button", "h100");
    assert_tile(browser, "USD held", usage(input, "flavor").iter().filter_map(|row| row["cost"].as_f64()).sum());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_shared_cohort_can_be_read_on_the_page() {
    let daemon = Daemon::launch().config(PRICES).start();
    scenes::post(&daemon, "default", &scenes::shared_cohort(BUSY));
    let browser = Browser::open(&daemon.url);
    walk_through(&browser, &daemon.report(), &["--server", &daemon.url]);

    // A pod of a healthy job leads to the job, although a drop-down list still has the focus.
    browser.press("/Pod/llm-sft");
    browser.click(".results a", "of Job llm-sft");
    browser.find(".answer .badge", "running");
    browser.press(&format!("/Namespace/speech-dev{ENTER}"));
    browser.expect(".workloads td:first-child a", &["speech-dev/quota-blocked"]);
    browser.assert_quiet_console();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_saved_report_has_the_same_views_and_says_what_it_leaves_out() {
    let folder = TempDir::new().unwrap();
    let (log, config) = (folder.path().join("audit.log"), folder.path().join("config.yaml"));
    fs::write(&log, scenes::shared_cohort(BUSY).iter().map(|record| format!("{record}\n")).collect::<String>())
        .unwrap();
    fs::write(&config, PRICES).unwrap();
    let input = ["--config", config.to_str().unwrap(), log.to_str().unwrap()];
    let (browser, _report) = scenes::saved_report(&log, &input[..2]);
    walk_through(&browser, &crate::support::recordings::analyze(input), &input);
    browser.find("footer", "leaves out all others");
    browser.show("timeline?namespace=nlp&kind=Job&name=elsewhere");
    browser.find(".empty", "not included in this report");
    browser.assert_quiet_console();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn what_cannot_be_seen_is_not_shown_as_free_or_unused() {
    let daemon = scenes::two_clusters(super::RACE);
    // This log starts after its queue was made, so older Workloads may hold the quota.
    let mut late = Lab::new();
    late.wait(3600);
    late.records.clear();
    late.wait(60);
    late.patch("admin", late.named("ClusterQueue", "gpu"), json!({"metadata": {"labels": {"a": "b"}}}));
    late.wait(60);
    scenes::post(&daemon, "late", &late.records);
    let browser = Browser::open(&format!("{}/#/queues?cluster=late", daemon.url));
    browser.expect(".quota-figure, .free-figure", &["8", "?"]);
    for (view, text) in [("Queues", "No queue has been seen"), ("Usage", "Usage cannot be measured")] {
        browser.click("header a", view);
        browser.choose("cluster", "us-west-2");
        browser.find(".empty", text);
        browser.find(".note", "no Workload bodies");
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn on_forty_days_usage_has_the_commands_days_and_hours() {
    let daemon = Daemon::start(&[]);
    scenes::post(&daemon, "default", &scenes::nightly_leaks(40).records);
    let browser = Browser::open(&format!("{}/#/usage", daemon.url));
    let mut rows = usage(&["--server", &daemon.url], "day");
    assert_tile(&browser, "GPU-hours held", hours(&rows, "held"));
    browser.find(".plot .bar", "");
    rows.retain(|row| row["seconds"]["noPod"] != 0.0);
    assert!((30..=31).contains(&rows.len()) && browser.texts(".plot .bar.idle").len() == rows.len());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn among_many_queues_the_largest_leak_comes_first_under_its_cohort() {
    let mut lab = Lab::new();
    for index in 0..120 {
        lab.cluster_queue(&format!("team-{index:03}"), json!({"cohortName": format!("org-{}", index % 2)}));
    }
    for name in ["borrower", "lender"] {
        lab.cluster_queue(name, json!({"cohortName": "pair"}));
    }
    for (queue, gpus) in [("team-002", 1), ("team-077", 8), ("borrower", 16)] {
        let job = lab.owner("batch/v1", "Job", queue, json!({}));
        let workload = lab.workload(job, gpus, json!({}));
        let mut status = lab.admission(workload, u64::MAX);
        status["admission"]["clusterQueue"] = json!(queue);
        lab.admit_with(workload, status);
        for _ in (0..gpus).filter(|_| queue == "borrower") {
            lab.running_pod(job, "main");
        }
    }
    lab.wait(400);
    let daemon = Daemon::start(&[]);
    scenes::post(&daemon, "default", &lab.records);
    let browser = Browser::open(&format!("{}/#/queues", daemon.url));
    browser.find(".pager", "1–40 of 123");
    assert_eq!(browser.texts(".tree tbody > tr > th a, .tree .opener")[..2], ["org-1", "team-077"]);
    browser.find(".holders", "team/team-077");
    browser.click(".pager button", "Next");
    browser.expect("tbody.cohort th a", &["org-1", "org-0"]);

    // The columns are quota, working, idle, leaked, borrowed, lent, free and waiting.
    browser.show("queues?queue=lender");
    browser.expect("[data-name=lender] > tr > .number", &["8", "0", "0", "0", "0", "8", "0", "0"]);
    browser.expect("[data-name=borrower] > tr > .number", &["8", "16", "0", "0", "8", "0", "0", "0"]);
}
