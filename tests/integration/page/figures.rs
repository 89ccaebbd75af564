//! Each figure on the dashboards against the API's, through a real Prometheus.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    dashboards::{dashboards, list, text},
    prometheus::{Prometheus, Variables, filled},
    scenes,
};
use crate::support::{daemon::Daemon, eventually, free_port, receiver::Receiver};

const GPU: &str = "nvidia.com/gpu";

/// Rates, latencies and the process' own figures, which no route gives.
const ONLY_IN_METRICS: [&str; 14] = [
    "Workloads a minute",
    "Who deletes Workloads",
    "Time to admit",
    "Time to admit, by queue",
    "Time to ungate",
    "Workload lifetime",
    "Daemons up",
    "Refused reloads",
    "Records",
    "Dropped and refused",
    "Acknowledgement time",
    "Detection delay",
    "Deliveries",
    "Memory of the daemon",
];

/// A number from the API, with the labels that a panel may group it by.
type Fact = (Value, f64);

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

fn time(value: &Value) -> chrono::DateTime<chrono::Utc> {
    text(value).parse().unwrap()
}

struct Api<'a> {
    daemon: &'a Daemon,
    report: Value,
    status: Value,
    waste: Value,
    workloads: Value,
}

impl<'a> Api<'a> {
    fn read(daemon: &'a Daemon) -> Self {
        let [report, status, waste, workloads] = ["findings", "status", "waste?since=30d", "workloads"]
            .map(|route| daemon.json(&format!("/api/v1/{route}")));
        Self { daemon, report, status, waste, workloads }
    }

    fn clock(&self, cluster: &Value) -> chrono::DateTime<chrono::Utc> {
        time(&list(&self.status["clusters"]).iter().find(|each| each["name"] == *cluster).unwrap()["clock"])
    }

    fn wasted(&self, resource: &str) -> Vec<Fact> {
        let rows = list(&self.waste["rows"]).iter().filter(|row| row["resource"] == resource);
        rows.map(|row| (row.clone(), number(&row["seconds"]) / 3600.0)).collect()
    }

    fn firing(&self, value: impl Fn(&Value) -> f64) -> Vec<Fact> {
        let fact = |found: &Value| {
            let mut labels = found.clone();
            (labels["owner_kind"], labels["owner_name"]) =
                (found["owner"]["kind"].clone(), found["owner"]["name"].clone());
            labels["queue"] = found["clusterQueue"].clone();
            (labels, value(found))
        };
        list(&self.report["findings"]).iter().filter(|found| found["state"] == "firing").map(fact).collect()
    }

    fn queues(&self, facts: impl Fn(&Value) -> Vec<Fact>) -> Vec<Fact> {
        let labelled = |queue: &Value| {
            let mut own = facts(queue);
            for (labels, _) in &mut own {
                (labels["cluster"], labels["queue"]) = (queue["cluster"].clone(), queue["name"].clone());
                labels["cohort"] = queue["cohort"].clone();
            }
            own
        };
        list(&self.report["queues"]).iter().flat_map(labelled).collect()
    }

    fn quota(&self, resource: &str, value: impl Fn(&Value) -> f64) -> Vec<Fact> {
        self.queues(|queue| {
            let rows = list(&queue["quota"]).iter().filter(|row| row["resource"] == resource);
            rows.map(|row| (row.clone(), value(row))).collect()
        })
    }

    fn cohorts_own_gpus(&self) -> Vec<Fact> {
        let mut facts = vec![];
        for cohort in list(&self.report["cohorts"]) {
            for row in list(&cohort["quota"]).iter().filter(|row| row["resource"] == GPU) {
                let labels = json!({"cluster": cohort["cluster"], "cohort": cohort["name"], "flavor": row["flavor"]});
                facts.push((labels, number(&row["nominal"])));
            }
        }
        facts
    }

    fn states(&self) -> Vec<Fact> {
        let by_state = |(row, _): Fact| {
            let states = row["states"].as_object().unwrap().clone();
            let labels = move |state| json!({"cluster": row["cluster"], "queue": row["queue"], "state": state});
            states.into_iter().map(move |(state, amount)| (labels(state), number(&amount)))
        };
        self.quota(GPU, |_| 0.0).into_iter().flat_map(by_state).collect()
    }

    fn workloads(&self, waiting: bool, value: impl Fn(&Value) -> f64) -> Vec<Fact> {
        let fact = |row: &Value| {
            let (queue, reason, flavor) = (&row["clusterQueue"], &row["wait"]["reason"], &row["flavors"][0]);
            let labels = json!({"cluster": row["cluster"], "namespace": row["namespace"], "queue": queue, "reason": reason, "flavor": flavor});
            (labels, value(row))
        };
        list(&self.workloads["workloads"])
            .iter()
            .filter(|row| (row["state"] == "waiting") == waiting)
            .map(fact)
            .collect()
    }

    fn deeds(&self, deed: &str) -> Vec<Fact> {
        self.queues(|queue| {
            let top = self.daemon.json(&format!(
                "/api/v1/top?since=30d&cluster={}&queue={}",
                text(&queue["cluster"]),
                text(&queue["name"])
            ));
            list(&top["namespaces"]).iter().map(|row| (json!({}), number(&row[deed]))).collect()
        })
    }

    fn status(&self, part: &str, value: impl Fn(&Value) -> f64) -> Vec<Fact> {
        list(&self.status[part]).iter().map(|item| (item.clone(), value(item))).collect()
    }

    /// What a panel's query should add up.
    fn facts(&self, title: &str, target: usize) -> Vec<Fact> {
        let field = |name: &'static str| move |row: &Value| number(&row[name]);
        let in_use = |row: &Value| number(&row["held"]) - number(&row["leaked"]);
        let spots = || list(&self.report["blindSpots"]).iter();
        match (title, target) {
            ("GPU hours lost, last $period" | "GPU hours lost, by cause" | "GPU hours lost, by queue", _) => {
                self.wasted(GPU)
            }
            ("CPU hours lost, last $period", _) => self.wasted("cpu"),
            ("GPUs leaked now" | "GPUs leaked, by queue", _) => self.quota(GPU, field("leaked")),
            ("Firing" | "Firing findings" | "Firing findings, by cause", _) => self.firing(|_| 1.0),
            ("Critical", _) => self.firing(|found| f64::from(found["severity"] == "critical")),
            ("Top offenders by GPU hours", _) => self.firing(|found| number(&found["wastedSeconds"][GPU]) / 3600.0),
            ("Top offenders by CPU hours", _) => self.firing(|found| number(&found["wastedSeconds"]["cpu"]) / 3600.0),
            ("Blind spots", _) => spots().map(|spot| (spot.clone(), 1.0)).collect(),
            ("Blind causes", _) => {
                let causes =
                    spots().flat_map(|spot| list(&spot["causes"])).map(|cause| (text(cause), (json!({}), 1.0)));
                causes.collect::<BTreeMap<_, _>>().into_values().collect()
            }
            ("GPUs" | "CPU" | "Memory", _) => {
                let resource = if title == "GPUs" { GPU.into() } else { title.to_lowercase() };
                self.quota(&resource, |row| [in_use(row), number(&row["leaked"]), number(&row["nominal"])][target])
            }
            ("GPUs held against quota, by flavor" | "GPUs held against quota, by cohort", _) => {
                let mut facts = self.quota(GPU, field(["held", "nominal"][target]));
                facts.extend(self.cohorts_own_gpus().into_iter().filter(|_| target == 1));
                facts.retain(|(labels, _)| title.ends_with("flavor") || !labels["cohort"].is_null());
                facts
            }
            ("GPUs borrowed and lent", _) => self.quota(GPU, field(["borrowed", "lent"][target])),
            ("GPUs held, by what their pods do", _) => self.states(),
            ("GPUs held, by namespace and flavor", _) => self.workloads(false, |row| number(&row["held"][GPU])),
            ("CPU held, by namespace and flavor", _) => self.workloads(false, |row| number(&row["held"]["cpu"])),
            ("Waiting" | "Waiting Workloads", _) => self.workloads(true, |_| 1.0),
            ("Waiting GPUs, by reason", _) => self.workloads(true, |row| number(&row["requests"][GPU])),
            ("Oldest wait, by reason", _) => {
                self.workloads(true, |row| (self.clock(&row["cluster"]) - time(&row["since"])).as_seconds_f64())
            }
            ("Evictions" | "Evictions, by queue", _) => self.deeds("evictions"),
            ("Preemptions" | "Preemptions, by the preemptor's queue", _) => self.deeds("preemptions"),
            ("Source problems", _) => self.status("sources", |source| f64::from(source["state"] != "healthy")),
            ("Source lag", _) => self.status("sources", field("lagSeconds")),
            ("Failing receivers", _) => self.status("receivers", |receiver| f64::from(receiver["failing"] == true)),
            ("Tracked objects", _) => self.status("clusters", field("objects")),
            ("Failing stores", _) => vec![(json!({}), f64::from(!self.status["store"]["error"].is_null()))],
            ("Store size", _) => vec![(json!({}), number(&self.status["store"]["sizeBytes"]))],
            _ => panic!("say what the API gives for the panel {title:?}"),
        }
    }
}

/// How a query's series differ from the facts, if they do. Both are totalled by the labels that they share.
fn difference(query: &str, series: &[Fact], facts: &[Fact]) -> Option<String> {
    let labels = series.iter().flat_map(|(labels, _)| labels.as_object().unwrap().keys());
    let shared: Vec<_> = labels.filter(|label| facts.iter().any(|(labels, _)| labels.get(label).is_some())).collect();
    let mut totals = BTreeMap::<Vec<_>, [f64; 2]>::new();
    for (side, (labels, value)) in series.iter().map(|it| (0, it)).chain(facts.iter().map(|it| (1, it))) {
        let key = shared.iter().map(|label| labels[*label].as_str().unwrap_or_default()).collect();
        let total = &mut totals.entry(key).or_default()[side];
        *total = if query.starts_with("max by (reason)") { total.max(*value) } else { *total + value };
    }
    // The offenders are the first ten, and include findings that have ended.
    if query.contains("finding_wasted") {
        totals.retain(|_, sides| !sides.contains(&0.0));
    }
    // `increase()` extrapolates. The other figures move only as far as the clock does between two readings.
    let tolerance = if query.contains("increase(") { 0.1 } else { 0.02 };
    totals.retain(|_, [shown, given]| (*shown - *given).abs() > tolerance * *given);
    (!totals.is_empty()).then(|| format!("{totals:?}"))
}

fn compare_all(prometheus: &Prometheus, daemon: &Daemon) {
    let mut left: Vec<(String, usize, String, Variables)> = vec![];
    for dashboard in dashboards() {
        let choices = prometheus.choices(&dashboard);
        for panel in list(&dashboard["panels"]).iter().filter(|panel| !ONLY_IN_METRICS.contains(&text(&panel["title"])))
        {
            for (index, target) in list(&panel["targets"]).iter().enumerate() {
                let case = |chosen: &Variables| {
                    (text(&panel["title"]).into(), index, filled(text(&target["expr"]), chosen), chosen.clone())
                };
                left.extend(choices.iter().map(case));
            }
        }
    }
    assert!(left.len() > 100);
    let mut told = vec![];
    eventually("each figure to agree with the API", || {
        let (api, mut differences) = (Api::read(daemon), vec![]);
        left.retain(|(title, target, query, chosen)| {
            let is_chosen = |labels: &Value| {
                ["cluster", "queue"].iter().all(|name| chosen[*name] == ".*" || labels[name] == chosen[*name])
            };
            let mut facts = api.facts(title, *target);
            facts.retain(|(labels, _)| is_chosen(labels));
            let difference = difference(query, &prometheus.series(query), &facts);
            differences.extend(difference.iter().map(|how| format!("{title} #{target} in {}: {how}", chosen["queue"])));
            difference.is_some()
        });
        if differences.len() != told.len() {
            eprintln!("shown and given: {differences:#?}");
        }
        told = differences;
        left.is_empty().then_some(())
    });
}

#[test]
#[ignore = "needs prometheus"]
fn each_figure_is_the_apis_before_and_after_a_restart() {
    let (address, receiver) = (format!("127.0.0.1:{}", free_port()), Receiver::start());
    let prometheus = Prometheus::scraping(&address);
    let mut daemon =
        Daemon::launch().durable().args(["--listen", &address, "--alert-webhook", &receiver.url()]).start();
    scenes::post(&daemon, "second", &scenes::a_loan_and_a_stop());
    prometheus.watch_shared_cohort(&daemon, "default");
    let api = Api::read(&daemon);
    for facts in [
        api.wasted(GPU),
        api.quota(GPU, |row| number(&row["leaked"])),
        api.quota(GPU, |row| number(&row["lent"])),
        api.deeds("preemptions"),
        api.workloads(true, |row| f64::from(row["wait"]["reason"] == "no-queue")),
        api.workloads(true, |row| f64::from(row["wait"]["reason"] == "queue-inactive")),
    ] {
        assert!(facts.iter().any(|(_, value)| *value > 0.0), "the recording at {} has something to show", scenes::BUSY);
    }
    compare_all(&prometheus, &daemon);

    daemon.stop();
    prometheus.wait_for("up == 0");
    daemon.restart();
    prometheus.wait_for_scrape();
    // A counter that came back with its latest events would make `increase()` count them twice.
    assert_eq!(prometheus.series("sum(kueuewatch_queue_evictions_total)")[0].1, 0.0);
    compare_all(&prometheus, &daemon);
}
