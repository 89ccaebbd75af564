//! The Grafana dashboards and the alert rules, against a real Prometheus.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::RACE;
use crate::support::{Process, daemon::Daemon, eventually, free_port, http_client, receiver::Receiver, recordings};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboards")
}

fn dashboards() -> Vec<Value> {
    let paths = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let all: Vec<Value> = paths.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect();
    assert_eq!(all.len(), 3);
    all
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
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

type Variables = BTreeMap<String, String>;

fn filled(query: &str, variables: &Variables) -> String {
    let query =
        variables.iter().fold(query.to_owned(), |query, (name, value)| query.replace(&format!("${name}"), value));
    assert!(!query.contains('$'), "{query} uses a variable that is not defined before it");
    query
}

struct Prometheus {
    url: String,
    client: Client,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(address: &str) -> Self {
        let (data, listen) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "kueuewatch", "static_configs": [{"targets": [address]}]}],
        });
        fs::write(data.path().join("prometheus.yml"), config.to_string()).unwrap();
        let args = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &listen];
        let process = Process::spawn(Command::new("prometheus").args(args).current_dir(&data).stderr(Stdio::null()));
        let (url, client) = (format!("http://{listen}"), http_client().build().unwrap());
        let prometheus = Self { url, client, _process: process, _folder: data };
        eventually("Prometheus to start", || {
            prometheus.client.get(format!("{}/-/ready", prometheus.url)).send().ok()?.error_for_status().ok()
        });
        prometheus
    }

    #[track_caller]
    fn ask(&self, route: &str, query: &[(&str, &str)]) -> Value {
        let request = self.client.get(format!("{}/api/v1/{route}", self.url)).query(query);
        let mut answer: Value = request.send().unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{query:?}: {answer}");
        answer["data"].take()
    }

    /// The query's numbers now, without NaN.
    #[track_caller]
    fn numbers(&self, query: &str) -> Vec<f64> {
        let data = self.ask("query", &[("query", query)]);
        let numbers = list(&data["result"]).iter().map(|series| text(&series["value"][1]).parse::<f64>().unwrap());
        numbers.filter(|number| number.is_finite()).collect()
    }

    fn wait_for(&self, query: &str) {
        eventually(query, || self.numbers(query).pop());
    }

    /// Every choice that the dashboard's variables offer: "All" where there is one, else each value.
    fn choices(&self, dashboard: &Value) -> Vec<Variables> {
        let built_in = [("__range", "1h"), ("__rate_interval", "15m"), ("__interval", "15m")];
        let mut choices = vec![built_in.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()];
        for variable in list(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
            let offered = |chosen: &Variables| {
                let query = filled(text(&variable["query"]), chosen);
                let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')).unwrap();
                let (selector, label) = arguments.rsplit_once(", ").unwrap();
                let values = self.ask(&format!("label/{label}/values"), &[("match[]", selector)]);
                let all = variable.get("allValue").filter(|_| !list(&values).is_empty());
                let values = all.map_or(list(&values), std::slice::from_ref);
                let with =
                    |value| chosen.clone().into_iter().chain([(text(&variable["name"]).into(), text(value).into())]);
                values.iter().map(|value| with(value).collect()).collect::<Vec<Variables>>()
            };
            choices = choices.iter().flat_map(offered).collect();
            assert!(!choices.is_empty(), "{} offers no value", variable["query"]);
        }
        choices
    }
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
        assert_eq!(names, ["datasource", "job", "instance", "cluster", "queue", "namespace", "page"]);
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
    daemon.post_lines("/audit/second", &recordings::lines(RACE));
    eventually("the replay to end", || daemon.text("/api/v1/status").contains("\"finished\"").then_some(()));
    prometheus.wait_for(&format!("timestamp(up == 1) > {}", chrono::Utc::now().timestamp() + 2));

    let mut empty = BTreeSet::new();
    for dashboard in dashboards() {
        let choices = prometheus.choices(&dashboard);
        // A fallback to zero must not hide a wrong name, so each selector has to match something too.
        for query in expressions(&dashboard) {
            let selected = selectors(query).map(|selector| format!("count_over_time({selector}[1h])"));
            for query in selected.chain([query.to_owned()]) {
                if choices.iter().all(|chosen| prometheus.numbers(&filled(&query, chosen)).is_empty()) {
                    empty.insert(query);
                }
            }
        }
    }
    let rules = fs::read_to_string(folder().join("alerts.yml")).unwrap();
    let metrics = rules.split([' ', '{', '\n']).filter(|word| word.starts_with("kueuewatch_"));
    empty.extend(metrics.filter(|metric| prometheus.numbers(metric).is_empty()).map(String::from));
    assert!(empty.is_empty(), "no data for {empty:#?}");

    let overview = dashboards().into_iter().find(|dashboard| dashboard["uid"] == "kueuewatch-overview").unwrap();
    let shown = prometheus.numbers(&filled(expressions(&overview)[0], &prometheus.choices(&overview)[0]))[0];
    let waste = daemon.json("/api/v1/waste");
    let gpu_rows = list(&waste["rows"]).iter().filter(|row| row["resource"] == "nvidia.com/gpu");
    let lost = gpu_rows.map(|row| row["seconds"].as_f64().unwrap() / 3600.0).sum::<f64>();
    assert!((0.8..1.3).contains(&(shown / lost)), "the overview shows {shown} GPU hours lost, and the daemon {lost}");

    let scraped = daemon.folder().join("metrics");
    fs::write(&scraped, daemon.text("/metrics")).unwrap();
    promtool(&["check", "metrics"], File::open(scraped).unwrap().into());
}
