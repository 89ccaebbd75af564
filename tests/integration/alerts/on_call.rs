//! What someone on call reads and does: repeats, sweeps and ignore rules.

use std::fs;

use chrono::{TimeDelta, Utc};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{Files, audit::Audit};
use crate::support::{daemon::Daemon, eventually, kueuewatch, receiver::Receiver};

#[test]
fn a_repeated_alert_has_the_present_age_and_cost() {
    let manager = Receiver::start();
    let receiver = json!({"name": "manager", "alertmanager": {"urls": [manager.url()], "resendInterval": "1s"}});
    let daemon = Daemon::launch().config(&json!({"alerts": {"receivers": [receiver]}}).to_string()).start();
    let latest = || Some(manager.accepted().last()?[0]["annotations"].clone());
    let mut audit = Audit::starting(0);
    audit.leak("etl", 6).pass(140).post(&daemon);
    let first = eventually("the alert", latest);
    audit.pass(460).post(&daemon);
    let later = eventually("new text", || latest().filter(|text| text["cost"].as_str().unwrap().starts_with("1.")));
    assert!(
        first["cost"].as_str().unwrap().starts_with("0.") && first["summary"] != later["summary"],
        "{first} {later}"
    );
}

#[test]
fn an_ignore_rule_ends_the_alert_and_shows_on_the_finding() {
    let hook = Receiver::start();
    let daemon = Daemon::launch().config("").args(["--alert-webhook", &hook.url()]).start();
    Audit::starting(1).churn("etl", "pruner").post(&daemon);
    let id = hook.wait_for("firing", &[("owner", "etl")])["labels"]["id"].clone();
    let ignored = || daemon.report()["findings"][0]["ignored"].clone();
    assert_eq!(ignored(), json!(null));
    let reload = |until| {
        let rules = json!([{"cause": "no-pods"}, {"id": id, "until": until}]);
        fs::write(daemon.config_path(), json!({"alerts": {"ignore": rules}}).to_string()).unwrap();
        daemon.signal(Signal::SIGHUP);
    };

    reload(Utc::now() + TimeDelta::days(1));
    let ended = hook.wait_for("resolved", &[("owner", "etl")]);
    assert!(ended["annotations"]["summary"].as_str().unwrap().starts_with("An ignore rule has ended this alert"));
    eventually("the rule to show", || (ignored()["rule"] == 1).then_some(()));
    assert_eq!(daemon.report()["findings"][0]["state"], "firing");
    for metric in ["kueuewatch_findings", "kueuewatch_finding_info"] {
        assert_eq!(daemon.metric(metric, &["recreated", r#"ignored="true""#]), 1.0);
    }

    reload(Utc::now() + TimeDelta::seconds(2));
    eventually("the rule to end", || (ignored().is_null() && hook.alerts().len() == 3).then_some(()));
    assert_eq!(hook.alerts()[2]["status"], "firing");
}

#[test]
fn one_actors_sweep_is_one_incident_in_the_text_report() {
    let (mut audit, files) = (Audit::starting(1), Files::new());
    for number in 0..30 {
        audit.churn(&format!("swept-{number}"), "pruner");
    }
    let log = files.put("audit.log", audit.churn("other", "jo").take().join("\n"));
    let text = String::from_utf8(kueuewatch().args(["analyze", &log]).output().unwrap().stdout).unwrap();
    assert!(text.contains("warning[churn/recreated]: One incident: pruner did this to 30 owners within"), "{text}");
    assert!((0..30).all(|number| text.contains(&format!("Job data/swept-{number} "))), "{text}");
    assert!(text.matches("\n  remedy\n").count() == 2 && text.contains("31 firing"), "{text}");
}
