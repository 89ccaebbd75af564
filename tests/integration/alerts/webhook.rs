//! The generic webhook, and what all receivers share: retries, restarts, reloads and old logs.

use std::{
    fs,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::http::StatusCode;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{Files, audit::Audit, mocks};
use crate::support::{CANARY, daemon::Daemon, eventually, receiver::Receiver, recordings};

/// Answers 503 until the flag is set.
fn down_at_first() -> (Receiver, Arc<AtomicBool>) {
    let up = Arc::new(AtomicBool::new(false));
    let flag = up.clone();
    let status = move || if flag.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (Receiver::answering(move |_| status()), up)
}

#[test]
fn the_flag_posts_firing_and_resolved_in_alertmanagers_shape_with_a_link() {
    let hook = Receiver::start();
    let daemon = Daemon::start(&["--alert-webhook", &hook.url(), "--external-url", "https://example.com/kw"]);
    let mut audit = Audit::starting(4);
    audit.leak("etl", 2).pass(180).post(&daemon);
    let firing = hook.wait_for("firing", &[("owner", "etl")]);
    let finding = &daemon.report()["findings"][0];
    let id = finding["id"].as_str().unwrap();
    let labels = json!({
        "alertname": "KueuewatchQuotaLeak", "id": id, "kind": "quota-leak", "cause": "owner-finished",
        "severity": "warning", "confidence": "confirmed", "cluster": "default", "namespace": "data", "queue": "gpu",
        "owner_kind": "Job", "owner": "etl",
    });
    assert_eq!(firing["labels"], labels);
    assert_eq!(firing["generatorURL"], format!("https://example.com/kw/#/finding/{id}"));
    assert_eq!((&firing["startsAt"], &firing["endsAt"]), (&finding["firedAt"], &json!("0001-01-01T00:00:00Z")));
    assert_eq!(firing["annotations"]["remedy"].as_str().unwrap(), finding["remedy"].as_str().unwrap().trim_end());
    let body = &hook.accepted()[0];
    assert_eq!((&body["version"], &body["status"], &body["commonLabels"]), (&json!("4"), &json!("firing"), &labels));

    audit.free("etl").pass(10).post(&daemon);
    let resolved = hook.wait_for("resolved", &[]);
    assert_eq!((&resolved["labels"], &resolved["fingerprint"]), (&labels, &firing["fingerprint"]));
    assert_eq!(resolved["endsAt"], daemon.report()["findings"][0]["resolvedAt"]);
    assert_eq!(hook.requests().len(), 2);
}

#[test]
fn retries_are_signed_afresh_and_keep_their_id_while_a_hung_receiver_holds_up_nothing() {
    let (files, hook) = (Files::new(), mocks::signed_webhook());
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    let secrets = files.put("secrets", format!("whsec_{}\r\n{}\r\n", "A".repeat(32), mocks::signing_secret()));
    let config = json!({"alerts": {"receivers": [
        {"name": "hung", "webhook": {"url": format!("http://{}/", hung.local_addr().unwrap())}},
        {"name": "signed", "webhook": {"urlFile": files.put("url", hook.url()), "secretFile": secrets}},
    ]}});
    let daemon = Daemon::launch().config(&config.to_string()).start();
    Audit::starting(1).churn("train", "alice").post(&daemon);
    hook.wait_for("firing", &[("cause", "recreated")]);
    mocks::assert_well_treated(&hook);
    let requests = hook.requests();
    assert_eq!(requests[0].header("webhook-id"), requests[2].header("webhook-id"));
    assert_ne!(requests[0].header("webhook-timestamp"), requests[2].header("webhook-timestamp"));
    assert_eq!(daemon.metric("kueuewatch_deliveries_pending", &["receiver=\"hung\""]), 1.0);
}

#[test]
fn undelivered_alerts_outlive_a_kill_and_delivered_ones_are_not_repeated() {
    let (hook, up) = down_at_first();
    let mut daemon = Daemon::launch().durable().args(["--alert-webhook", &hook.url()]).start();
    let mut audit = Audit::starting(4);
    audit.leak("brief", 1).leak("lasting", 1).pass(180).post(&daemon);
    eventually("both to be tried", || (hook.requests().len() >= 2).then_some(()));
    audit.free("brief").pass(10).post(&daemon);
    daemon.kill();
    up.store(true, Ordering::Relaxed);
    daemon.restart();
    for (status, owner) in [("firing", "brief"), ("resolved", "brief"), ("firing", "lasting")] {
        hook.wait_for(status, &[("owner", owner)]);
    }
    assert!(daemon.stop().success());
    daemon.restart();
    audit.free("lasting").pass(10).post(&daemon);
    hook.wait_for("resolved", &[("owner", "lasting")]);
    assert_eq!(hook.alerts().len(), 4, "{:#?}", hook.alerts());
}

#[test]
fn a_failing_receiver_raises_an_alert_and_a_metric_and_its_url_shows_nowhere() {
    let ((broken, up), hook) = (down_at_first(), Receiver::start());
    let url = broken.url().replace("://", "://user:s3cret-password@") + "/s3cret-path?key=s3cret-query";
    let config = json!({"alerts": {"failingAfter": "1s", "receivers": [{"name": "broken", "webhook": {"url": url}}]}});
    let launch = Daemon::launch().config(&config.to_string()).durable().args(["--log-level", "debug"]);
    let mut daemon = launch.args(["--alert-webhook", &(hook.url() + "/s3cret-flag")]).start();
    Audit::starting(1).churn("train", "alice").post(&daemon);
    let alert = hook.wait_for("firing", &[("alertname", "KueuewatchReceiverFailing"), ("subject", "broken")]);
    assert!(alert["annotations"]["summary"].as_str().unwrap().contains("503"), "{alert}");
    assert_eq!(daemon.metric("kueuewatch_receiver_failing", &["receiver=\"broken\""]), 1.0);
    let mut shown = daemon.text("/metrics") + &daemon.text("/api/v1/status");

    up.store(true, Ordering::Relaxed);
    broken.wait_for("firing", &[("cause", "recreated")]);
    hook.wait_for("resolved", &[("cause", "receiver-failing")]);
    assert_eq!(daemon.metric("kueuewatch_receiver_failing", &[]), 0.0);
    assert!(broken.requests()[0].header("authorization").starts_with("Basic "));
    daemon.stop();
    shown += &(daemon.logs() + &json!(hook.accepted()).to_string());
    for file in fs::read_dir(daemon.state_dir()).unwrap() {
        shown += &String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap_or_default());
    }
    assert!(!shown.contains("s3cret"));
}

#[test]
fn sighup_loads_new_rules_and_receivers_and_keeps_the_old_if_they_are_wrong() {
    let (old, new) = (Receiver::start(), Receiver::start());
    let config = |name: &str, url: &str, ignored: &str| {
        let receivers = json!([{"name": name, "webhook": {"url": url}}]);
        json!({"alerts": {"receivers": receivers, "ignore": [{"actor": ignored}]}}).to_string()
    };
    let daemon = Daemon::launch().config(&config("old", &old.url(), "chaos-*")).start();
    fs::write(daemon.config_path(), config("new", "not a URL", "nobody")).unwrap();
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("alerts.receivers[0]");
    Audit::starting(1).churn("ignored", "chaos-monkey").churn("train", "alice").post(&daemon);
    old.wait_for("firing", &[("owner", "train")]);

    fs::write(daemon.config_path(), config("new", &new.url(), "nobody")).unwrap();
    daemon.signal(Signal::SIGHUP);
    new.wait_for("firing", &[("owner", "ignored")]);
    new.wait_for("firing", &[("owner", "train")]);
    assert_eq!(old.alerts().len(), 1);
}

#[test]
fn an_old_log_pages_only_for_what_still_fires() {
    let (files, hook, pager) = (Files::new(), Receiver::start(), Receiver::start());
    let pagerduty = json!({"url": pager.url(), "routingKeyFile": files.put("key", mocks::ROUTING_KEY)});
    let config = json!({"alerts": {"receivers": [{"name": "pager", "pagerduty": pagerduty}]}});
    let mut audit = Audit::starting(24 * 60);
    audit.leak("over", 1000).leak("open", 1000).pass(5 * 3600).free("over").pass(3600);
    let log = files.put("audit.log", audit.take().join("\n"));
    let args = ["--alert-webhook", &hook.url(), "--replay", &log, "--replay-speed", "max"];
    let mut daemon = Daemon::launch().config(&config.to_string()).args(args).start();
    hook.wait_for("firing", &[("owner", "open")]);
    hook.wait_for("resolved", &[("owner", "over")]);
    daemon.stop();
    assert_eq!(hook.alerts().len(), 2);
    let paged: Vec<_> = pager.accepted().iter().map(|event| event["payload"]["component"].clone()).collect();
    assert_eq!(paged, ["Job data/open"]);
}

#[test]
fn a_recorded_outage_is_one_alert_and_no_alert_shows_a_secret() {
    let hook = Receiver::start();
    let daemon = Daemon::start(&["--alert-webhook", &hook.url()]);
    let lines = recordings::lines("kueue-0.19-outage");
    let explained = |report: &serde_json::Value| {
        let findings = report["findings"].as_array().unwrap();
        findings.iter().filter(|found| found["state"] == "firing" && found["explainedBy"].is_string()).count()
    };
    let mut batches = lines.chunks(10);
    while explained(&daemon.report()) < 2 {
        daemon.post_lines("/audit", batches.next().expect("the outage explains a leak and a stall"));
    }
    hook.wait_for("firing", &[("cause", "controller")]);
    daemon.post_lines("/audit", &batches.flatten().collect::<Vec<_>>());
    hook.wait_for("resolved", &[("cause", "controller")]);
    daemon.post_lines("/audit/other", &recordings::lines("kueue-0.14-race"));
    hook.wait_for("firing", &[("cluster", "other"), ("cause", "recreated")]);
    hook.wait_for("firing", &[("cluster", "other"), ("cause", "no-pods")]);
    for alert in hook.alerts() {
        assert!(alert["labels"]["cluster"] == "other" || alert["labels"]["owner"] == "kueue", "{alert:#}");
        assert!(!alert.to_string().contains(CANARY));
    }
}
