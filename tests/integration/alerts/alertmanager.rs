//! Real Alertmanagers.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Files, audit::Audit};
use crate::support::{Process, daemon::Daemon, eventually, free_port, http_client, receiver::Receiver};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(3);

struct Alertmanager {
    url: String,
    _process: Process,
    _files: Files,
}

impl Alertmanager {
    fn start(port: u16, downstream: &Receiver) -> Self {
        let files = Files::new();
        let config = json!({
            "global": {"resolve_timeout": format!("{}s", RESOLVE_TIMEOUT.as_secs())},
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": downstream.url()}]}],
        });
        let mut command = Command::new("prometheus-alertmanager");
        command.args(["--config.file", &files.put("config.yaml", config.to_string()), "--cluster.listen-address="]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).arg("--storage.path").arg(files.0.path());
        let process = Process::spawn(command.stderr(Stdio::null()));
        Self { url: format!("http://127.0.0.1:{port}"), _process: process, _files: files }
    }

    fn active(&self) -> Option<Vec<Value>> {
        http_client().build().unwrap().get(format!("{}/api/v2/alerts", self.url)).send().ok()?.json().ok()
    }

    #[track_caller]
    fn wait_for_only(&self, severity: &str) -> Value {
        let only = |alerts: &Vec<Value>| alerts.len() == 1 && alerts[0]["labels"]["severity"] == severity;
        eventually(&format!("one {severity} alert"), || self.active().filter(only)).remove(0)
    }
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn every_replica_shows_an_alert_firing_past_its_timeout_and_resolved() {
    let (ports, downstream, direct) = ([free_port(), free_port()], Receiver::start(), Receiver::start());
    let first = Alertmanager::start(ports[0], &downstream);
    let urls = ports.map(|port| format!("http://127.0.0.1:{port}"));
    let config =
        json!({"alerts": {"receivers": [{"name": "am", "alertmanager": {"urls": urls, "resendInterval": "2s"}}]}});
    let daemon = Daemon::launch().config(&config.to_string()).args(["--alert-webhook", &direct.url()]).start();
    let mut audit = Audit::starting(4);
    audit.leak("etl", 180).pass(140).post(&daemon);
    let shown = first.wait_for_only("warning");
    assert_eq!(shown["labels"]["id"], daemon.report()["findings"][0]["id"]);

    let second = Alertmanager::start(ports[1], &Receiver::start());
    second.wait_for_only("warning");
    let time = |value: &Value| value.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let deadline = time(&shown["endsAt"]) + RESOLVE_TIMEOUT;
    eventually("a repeat past the first end", || {
        (time(&first.wait_for_only("warning")["updatedAt"]) > deadline).then_some(())
    });
    assert!(downstream.alerts().iter().all(|alert| alert["status"] == "firing"));

    let fields = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let (theirs, ours) = (&downstream.accepted()[0], &direct.accepted()[0]);
    assert!(fields(ours).iter().all(|field| fields(theirs).contains(field)), "{theirs:#}");
    assert_eq!(fields(&ours["alerts"][0]), fields(&theirs["alerts"][0]));
    assert_eq!((&ours["version"], &ours["alerts"][0]["endsAt"]), (&theirs["version"], &theirs["alerts"][0]["endsAt"]));

    audit.pass(40).post(&daemon);
    for replica in [&first, &second] {
        replica.wait_for_only("critical");
    }
    downstream.wait_for("firing", &[("severity", "critical")]);
    audit.free("etl").pass(10).post(&daemon);
    let resolved = downstream.wait_for("resolved", &[("severity", "critical")]);
    assert!(resolved["annotations"]["outcome"].is_string(), "it expired, and was not resolved: {resolved:#}");
    eventually("the second replica to resolve it", || second.active().filter(Vec::is_empty));
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn alertmanager_gets_the_first_minutes_facts_and_an_ignore_rule_ends_its_alert() {
    let (port, downstream) = (free_port(), Receiver::start());
    let manager = Alertmanager::start(port, &downstream);
    let receivers = json!([{"name": "am", "alertmanager": {"urls": [manager.url], "resendInterval": "2s"}}]);
    let mut config = json!({"alerts": {"receivers": receivers, "externalUrl": "https://kueuewatch.example"}});
    let daemon = Daemon::launch().config(&config.to_string()).start();
    Audit::starting(4).leak("etl", 6).pass(140).post(&daemon);
    let shown = downstream.wait_for("firing", &[("owner", "etl")]);
    assert!(["flavor", "submitter", "cost"].iter().all(|fact| shown["annotations"][fact].is_string()), "{shown:#}");
    assert!(shown["generatorURL"].as_str().unwrap().starts_with("https://kueuewatch.example/#/finding/"));

    config["alerts"]["ignore"] = json!([{"cause": shown["labels"]["cause"]}]);
    std::fs::write(daemon.config_path(), config.to_string()).unwrap();
    daemon.signal(Signal::SIGHUP);
    let ended = downstream.wait_for("resolved", &[("owner", "etl")]);
    assert!(ended["annotations"]["summary"].as_str().unwrap().starts_with("An ignore rule has ended"), "{ended:#}");
    assert_eq!(manager.active(), Some(vec![]));
}
