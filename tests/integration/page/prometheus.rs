//! A real Prometheus that scrapes the daemon, and answers the dashboards' queries as Grafana would ask them.

use std::{
    collections::BTreeMap,
    fs,
    process::{Command, Stdio},
};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    dashboards::{list, text},
    scenes,
};
use crate::support::{Process, daemon::Daemon, eventually, free_port, http_client};

pub type Variables = BTreeMap<String, String>;

pub fn filled(query: &str, variables: &Variables) -> String {
    let query =
        variables.iter().fold(query.to_owned(), |query, (name, value)| query.replace(&format!("${name}"), value));
    assert!(!query.contains('$'), "{query} uses a variable that is not defined before it");
    query
}

pub struct Prometheus {
    url: String,
    client: Client,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    pub fn scraping(address: &str) -> Self {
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

    /// The query's labels and numbers now, without NaN.
    #[track_caller]
    pub fn series(&self, query: &str) -> Vec<(Value, f64)> {
        let data = self.ask("query", &[("query", query)]);
        let all = list(&data["result"])
            .iter()
            .map(|it| (it["metric"].clone(), text(&it["value"][1]).parse::<f64>().unwrap()));
        all.filter(|(_, number)| number.is_finite()).collect()
    }

    pub fn wait_for(&self, query: &str) {
        eventually(query, || self.series(query).pop());
    }

    pub fn wait_for_scrape(&self) {
        self.wait_for(&format!("timestamp(up) > {} and up == 1", chrono::Utc::now().timestamp() + 2));
    }

    /// Posts the shared cohort in two parts, so that its queues' counters are scraped before they first rise.
    pub fn watch_shared_cohort(&self, daemon: &Daemon, cluster: &str) {
        let records = scenes::shared_cohort(scenes::BUSY);
        let is_workload = |record: &Value| record["objectRef"]["resource"] == "workloads" && record["verb"] == "create";
        let (setup, rest) = records.split_at(records.iter().position(is_workload).unwrap());
        for part in [setup, rest] {
            scenes::post(daemon, cluster, part);
            self.wait_for_scrape();
        }
    }

    /// Every choice that the dashboard's variables offer: "All" where there is one, else each value.
    pub fn choices(&self, dashboard: &Value) -> Vec<Variables> {
        let built_in = [("period", "30d"), ("__range", "1h"), ("__rate_interval", "15m"), ("__interval", "15m")];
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
