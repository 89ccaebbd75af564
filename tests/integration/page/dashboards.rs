//! The Grafana dashboards and the alert rules, against a real Prometheus.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{
    prometheus::{Prometheus, filled},
    scenes,
};
use crate::support::{daemon::Daemon, eventually, free_port, receiver::Receiver, recordings};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboards")
}

pub fn dashboards() -> Vec<Value> {
    let paths = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let all: Vec<Value> = paths.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect();
    assert_eq!(all.len(), 4);
    all
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The queries of the panels and the annotations.
fn expressions(dashboard: &Value) -> Vec<&str> {
    let targets = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
    targets.chain(list(&dashboard["annotations"]["list"])).map(|target| text(&target["expr"])).collect()
}

/// Each `metric{labels}` in a query.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    query.match_indices('{').map(|(open, _)| {
        let start = query[..open].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
        &query[start..=open + query[open..].find('}').unwrap()]
    })
}

#[track_caller]
fn promtool(args: &[&str], input: Stdio) {
    let output = Command::new("promtool").args(args).current_dir(folder()).stdin(input).output();
    let output = output.expect("promtool must be on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn dashboards_follow_grafanas_conventions() {
    let source = json!({"type": "prometheus", "uid": "${datasource}"});
    for dashboard in dashboards() {
        assert!(text(&dashboard["uid"]).starts_with("kueuewatch-") && dashboard["editable"] == false);
        let variables = list(&dashboard["templating"]["list"]);
        let names: Vec<_> = variables.iter().map(|variable| text(&variable["name"])).collect();
        assert_eq!(names, ["datasource", "job", "instance", "cluster", "queue", "namespace", "period", "page"]);
        assert!(variables[1..3].iter().all(|variable| variable["multi"] == true && variable["allValue"] == ".+"));
        assert!(variables[1..6].iter().all(|variable| variable["refresh"] == 2 && variable["datasource"] == source));
        for panel in list(&dashboard["panels"]) {
            let wanted = [&panel["title"], &panel["description"], &panel["fieldConfig"]["defaults"]["unit"]];
            assert!(wanted.iter().all(|value| !text(value).is_empty()) && panel["datasource"] == source, "{panel}");
        }
        for query in expressions(&dashboard) {
            assert!(selectors(query).all(|each| each.contains(r#"{job=~"$job", instance=~"$instance""#)), "{query}");
            assert_eq!(query.matches("rate(").count(), query.matches("[$__rate_interval]").count(), "{query}");
        }
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_tests() {
    promtool(&["test", "rules", "alerts.test.yml"], Stdio::null());
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn every_query_gets_data_from_a_replay() {
    let address = format!("127.0.0.1:{}", free_port());
    let (prometheus, receiver) = (Prometheus::scraping(&address), Receiver::start());
    prometheus.wait_for("up");
    let log = recordings::path("kueue-0.19-main", "audit.jsonl.zst");
    let args = ["--listen", &address, "--alert-webhook", &receiver.url(), "--replay-speed", "40", "--replay"];
    let daemon = Daemon::launch().durable().args(args).args([log]).start();
    prometheus.wait_for("kueuewatch_build_info");
    scenes::post(&daemon, "third", &scenes::a_loan_and_a_stop());
    prometheus.watch_shared_cohort(&daemon, "second");
    eventually("the replay to end", || daemon.text("/api/v1/status").contains("\"finished\"").then_some(()));
    prometheus.wait_for_scrape();

    let mut empty = BTreeSet::new();
    for dashboard in dashboards() {
        let choices = prometheus.choices(&dashboard);
        // A fallback to zero must not hide a wrong name, so each selector has to match something too.
        for query in expressions(&dashboard) {
            let selected = selectors(query).map(|selector| format!("count_over_time({selector}[1h])"));
            for query in selected.chain([query.to_owned()]) {
                if choices.iter().all(|chosen| prometheus.series(&filled(&query, chosen)).is_empty()) {
                    empty.insert(query);
                }
            }
        }
    }
    let rules = fs::read_to_string(folder().join("alerts.yml")).unwrap();
    let metrics = rules.split([' ', '{', '\n']).filter(|word| word.starts_with("kueuewatch_"));
    empty.extend(metrics.filter(|metric| prometheus.series(metric).is_empty()).map(String::from));
    assert!(empty.is_empty(), "no data for {empty:#?}");

    let scraped = daemon.folder().join("metrics");
    fs::write(&scraped, daemon.text("/metrics")).unwrap();
    promtool(&["check", "metrics"], File::open(scraped).unwrap().into());
}
