//! Slack and PagerDuty.

use serde_json::{Value, json};

use super::{Files, audit::Audit, mocks};
use crate::support::{daemon::Daemon, eventually, receiver::Receiver};

fn start() -> (Daemon, Receiver, Receiver) {
    let (files, slack, pager) = (Files::new(), mocks::slack(), mocks::pagerduty());
    let config = json!({"alerts": {"externalUrl": "https://example.com", "receivers": [
        {"name": "chat", "slack": {"urlFile": files.put("url", slack.url())}},
        {"name": "pager", "pagerduty": {"url": pager.url(), "routingKeyFile": files.put("key", mocks::ROUTING_KEY)}},
    ]}});
    (Daemon::launch().config(&config.to_string()).start(), slack, pager)
}

#[track_caller]
fn message_with(receiver: &Receiver, text: &str) -> Value {
    eventually(text, || receiver.accepted().into_iter().find(|body| body.to_string().contains(text)))
}

#[test]
fn slack_hears_a_warning_and_pagerduty_only_its_escalation() {
    let (daemon, slack, pager) = start();
    let mut audit = Audit::starting(4);
    // 180 GPUs pass 8 GPU-hours after 160 seconds.
    audit.leak("etl", 180).pass(140).post(&daemon);
    let id = daemon.report()["findings"][0]["id"].as_str().unwrap().to_owned();
    let link = format!("https://example.com/#/finding/{id}");
    assert!(message_with(&slack, "Warning: quota-leak").to_string().contains(&link));
    assert!(pager.requests().is_empty());

    audit.pass(40).post(&daemon);
    message_with(&slack, "Critical: quota-leak");
    let trigger = message_with(&pager, "trigger");
    assert_eq!((&trigger["payload"]["severity"], &trigger["links"][0]["href"]), (&json!("critical"), &json!(link)));
    audit.free("etl").pass(10).post(&daemon);
    message_with(&slack, "Resolved");
    assert_eq!(message_with(&pager, "\"resolve\"")["dedup_key"], trigger["dedup_key"]);
    assert_eq!((slack.accepted().len(), pager.accepted().len()), (3, 2));
    [slack, pager].iter().for_each(mocks::assert_well_treated);
}

#[test]
fn one_fault_in_500_owners_is_a_summary() {
    let (daemon, slack, pager) = start();
    let (mut audit, names) = (Audit::starting(4), (0..500).map(|number| format!("etl-{number}")));
    names.clone().for_each(|name| _ = audit.leak(&name, 1000));
    audit.pass(180).post(&daemon);
    message_with(&slack, "500 alerts for quota-leak");
    let trigger = message_with(&pager, "500 alerts for quota-leak");
    names.for_each(|name| _ = audit.free(&name));
    audit.pass(10).post(&daemon);
    message_with(&slack, "have resolved");
    assert_eq!(message_with(&pager, "\"resolve\"")["dedup_key"], trigger["dedup_key"]);
    assert_eq!((slack.accepted().len(), pager.accepted().len()), (2, 2));
    [slack, pager].iter().for_each(mocks::assert_well_treated);
}

#[test]
fn a_name_full_of_markup_stays_text_and_within_the_limits() {
    let (daemon, slack, pager) = start();
    let markup = "<!channel> <https://example.org|click> \u{1b}[2J ``` ".to_owned() + &"&".repeat(1500);
    Audit::starting(4).churn("train", &markup).leak(&markup, 1000).pass(180).post(&daemon);
    message_with(&pager, "trigger");
    for cause in ["(recreated)", "(owner-finished)"] {
        let message = message_with(&slack, cause).to_string();
        assert!(message.contains("&lt;!channel&gt;"), "{message}");
        assert!(!["<!", "<https://example.org", "\\u001b"].iter().any(|raw| message.contains(raw)), "{message}");
    }
    [slack, pager].iter().for_each(mocks::assert_well_treated);
}
