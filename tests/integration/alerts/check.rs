//! `kueuewatch check`.

use axum::http::StatusCode;
use serde_json::json;

use super::{Files, mocks};
use crate::support::{kueuewatch, pki::Pki, receiver::Receiver};

/// The exit status and all output.
fn check(config: &str, args: &[&str]) -> (i32, String) {
    let files = Files::new();
    let output =
        kueuewatch().args(["check", "--config", &files.put("config.yaml", config)]).args(args).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_test_alert_goes_to_the_chosen_receivers_whatever_their_routes() {
    let (files, good, bad) = (Files::new(), Receiver::start(), Receiver::answering(|_| StatusCode::NOT_FOUND));
    let config = json!({"alerts": {"receivers": [
        {"name": "pager", "pagerduty": {"url": good.url(), "routingKeyFile": files.put("key", mocks::ROUTING_KEY)}},
        {"name": "chat", "slack": {"url": bad.url() + "/s3cret"}},
    ]}})
    .to_string();
    let (status, output) = check(&config, &[]);
    assert!(status == 0 && output.contains("is valid") && output.contains("receiver chat: slack"), "{output}");
    assert!(good.requests().is_empty());

    assert_eq!(check(&config, &["--send-test", "pager"]).0, 0);
    let actions: Vec<_> = good.accepted().iter().map(|event| event["event_action"].clone()).collect();
    assert!(actions == ["trigger", "resolve"] && bad.requests().is_empty());

    let (status, output) = check(&config, &["--send-test"]);
    assert!(status == 1 && output.contains("chat: FAILED, it answered 404") && !output.contains("s3cret"), "{output}");
    assert_eq!(check(&config, &["--send-test", "nobody"]).0, 2);
}

#[test]
fn a_mistake_is_named_with_its_place_and_without_a_secret() {
    let files = Files::new();
    let (token, empty) = (files.put("token", "s3cret\n"), files.put("empty", "\n"));
    let receiver = |body: &str| format!("alerts:\n  receivers:\n  - name: a\n    {body}\n");
    let routed = |route: &str| receiver(&format!("slack: {{url: 'http://127.0.0.1/s3cret'}}\n    routes: [{route}]"));
    for (config, expected) in [
        (receiver("slack: http://127.0.0.1/s3cret"), "line 4"),
        (receiver("slack: {url: 127.0.0.1/s3cret}"), "alerts.receivers[0]: url: not a URL"),
        (receiver("slack: {urlFile: 'http://127.0.0.1/s3cret'}"), "give its path"),
        (receiver("slack: {url: 'http://127.0.0.1/s3cret', chanel: x}"), "chanel"),
        (receiver("routes: []"), "exactly one of"),
        (receiver("pagerduty: {routingKey: s3cret}"), "routingKeyFile"),
        (receiver(&format!("pagerduty: {{routingKeyFile: {token}}}")), "32 characters"),
        (receiver(&format!("webhook: {{url: 'http://127.0.0.1/', secretFile: {token}}}")), "whsec_"),
        (receiver("alertmanager: {urls: []}"), "every replica"),
        (routed("{kind: leak}"), "quota-leak"),
        (routed("{severity: [high]}"), "critical"),
        ("alerts: {ignore: [{until: 2027-01-01}]}".into(), "alerts.ignore[0]: needs an `owner`"),
        ("alerts: {ignore: [{owner: etl}]}".into(), "KIND/NAME"),
        ("alerts: {ignore: [{namespace: a, until: 01/02/2027}]}".into(), "2027-01-31"),
        ("alerts: {externalUrl: 'https://me:s3cret@example.com'}".into(), "externalUrl"),
        (format!("access: {{readers: [{{tokenFile: {empty}}}]}}"), "is empty"),
        (format!("access: {{writers: [{{tokenFile: {token}}}]}}"), "cluster"),
        (
            format!("access: {{readers: [{{tokenFile: {token}}}], writers: [{{cluster: a, tokenFile: {token}}}]}}"),
            "same token",
        ),
        ("access: {readers: [{commonName: a}]}".into(), "clientCaFile"),
        (format!("access: {{tls: {{certFile: {token}, keyFile: {token}}}}}"), "no certificate"),
    ] {
        let (status, output) = check(&config, &[]);
        assert!(status == 2 && output.contains(expected) && !output.contains("s3cret"), "{config}\n{output}");
    }
}

#[test]
fn an_address_beyond_loopback_needs_tls_and_credentials_or_the_flag() {
    let (files, pki) = (Files::new(), Pki::new());
    let (server, token) = (pki.server(), files.put("token", "token"));
    let tls = ["--tls-cert-file", server.cert.to_str().unwrap(), "--tls-key-file", server.key.to_str().unwrap()];
    let credentials = ["--read-token-file", &token];
    for (args, expected) in [
        (&[][..], "without credentials"),
        (&tls, "without credentials"),
        (&credentials, "without TLS"),
        (&[&tls[..], &credentials].concat(), "is valid"),
        (&["--allow-insecure"], "is valid"),
    ] {
        let (status, output) = check("listen: 0.0.0.0:9797", args);
        assert!(output.contains(expected) && (status == 0) == (expected == "is valid"), "{args:?}: {output}");
    }
}

#[test]
fn a_setting_that_is_valid_but_probably_not_meant_gets_a_warning_with_its_likely_meaning() {
    for (config, place, advice) in [
        ("detection: {ownerFinished: 2M}", "detection.ownerFinished", "`2m` for minutes"),
        ("monitor: {silentAfter: 1h 30M}", "monitor.silentAfter", "`1h 30m` for minutes"),
        ("detection:\n  overrides:\n  - namespace: a, b", "detection.overrides[0].namespace", "an entry of its own"),
        ("alerts:\n  ignore:\n  - namespace: a,b", "alerts.ignore[0].namespace", "write `[a, b]`"),
        ("alerts: {ignore: [{namespace: [a, ^team-.*]}]}", "alerts.ignore[0].namespace[1]", "Try `team-*`"),
    ] {
        let (status, output) = check(config, &[]);
        assert!(status == 0 && output.contains(&format!("warning: {place}: ")) && output.contains(advice), "{output}");
    }
    let meant = "limits: {requestSize: 2M}\nretention: {age: 2months}\nalerts: {ignore: [{actor: 'CN=a, O=b'}]}";
    let (status, output) = check(meant, &[]);
    assert!(status == 0 && output.matches("warning").count() == 1 && output.contains("no receiver"), "{output}");
}
