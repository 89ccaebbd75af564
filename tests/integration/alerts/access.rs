//! TLS and credentials.

use std::fs;

use nix::sys::signal::Signal;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Files, audit::Audit};
use crate::support::{
    daemon::{Daemon, event_list},
    eventually,
    pki::Pki,
    receiver::Receiver,
};

const READ_ROUTES: [&str; 6] =
    ["/api/v1/findings", "/api/v1/queues", "/api/v1/timeline", "/api/v1/waste", "/api/v1/status", "/metrics"];

/// A batch that causes a finding.
fn write(client: &Client, daemon: &Daemon, path: &str) -> RequestBuilder {
    client.post(format!("{}{path}", daemon.url)).body(event_list(&Audit::starting(1).churn("train", "alice").take()))
}

fn read(client: &Client, daemon: &Daemon, path: &str) -> RequestBuilder {
    client.get(format!("{}{path}", daemon.url))
}

#[track_caller]
fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

fn clusters(daemon: &Daemon, token: &str) -> Vec<Value> {
    let status: Value =
        read(&daemon.client, daemon, "/api/v1/status").bearer_auth(token).send().unwrap().json().unwrap();
    status["clusters"].as_array().unwrap().iter().map(|cluster| cluster["name"].clone()).collect()
}

#[test]
fn a_token_is_good_for_one_direction_and_a_writers_for_its_cluster() {
    let files = Files::new();
    let utf16: Vec<u8> = "\u{feff}s3cret-read\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let config = json!({"access": {
        "writers": [{"cluster": "prod", "tokenFile": files.put("write", "# the API server\ns3cret-write\n")}],
        "readers": [{"tokenFile": files.put("read", utf16)}],
    }});
    let daemon = Daemon::launch().config(&config.to_string()).args(["--log-level", "debug"]).start();
    let client = &daemon.client;
    for path in ["/audit", "/audit/prod", "/events", "/events/prod"] {
        assert_eq!(status(write(client, &daemon, path)), 401);
        for token in ["s3cret-read", "s3cret-wrong", "", "# the API server"] {
            assert_eq!(status(write(client, &daemon, path).bearer_auth(token)), 401, "{path} {token}");
        }
    }
    assert_eq!(status(write(client, &daemon, "/audit/test").bearer_auth("s3cret-write")), 403);
    let event = json!({"clusterName": "test", "reason": "Admitted", "lastTimestamp": "2026-01-01T00:00:00Z",
        "metadata": {"name": "e", "namespace": "data", "uid": "e"},
        "involvedObject": {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "name": "w", "namespace": "data"}});
    assert_eq!(status(client.post(format!("{}/events", daemon.url)).json(&event).bearer_auth("s3cret-write")), 403);
    assert!(!clusters(&daemon, "s3cret-read").contains(&json!("test")));
    for path in READ_ROUTES {
        assert_eq!(status(read(client, &daemon, path)), 401, "{path}");
        assert_eq!(status(read(client, &daemon, path).bearer_auth("s3cret-write")), 401, "{path}");
        assert_eq!(status(read(client, &daemon, path).header("x-amz-firehose-access-key", "s3cret-write")), 401);
    }
    for path in ["/", "/healthz", "/readyz"] {
        assert_eq!(status(read(client, &daemon, path)), 200, "{path}");
    }

    assert_eq!(status(write(client, &daemon, "/audit").bearer_auth("s3cret-write")), 200);
    assert_eq!(status(write(client, &daemon, "/audit/prod").header("X-Amz-Firehose-Access-Key", "s3cret-write")), 200);
    assert_eq!(clusters(&daemon, "s3cret-read"), ["prod"]);
    let metrics = read(client, &daemon, "/metrics").basic_auth("anyone", Some("s3cret-read")).send().unwrap();
    let metrics = metrics.error_for_status().unwrap().text().unwrap();
    assert!(metrics.contains("reason=\"forbidden\"} 2"), "{metrics}");
    assert!(!(metrics + &daemon.logs()).contains("s3cret"));
}

#[test]
fn tokens_are_rotated_and_revoked_without_a_restart() {
    let files = Files::new();
    let daemon = Daemon::start(&["--cluster", "prod", "--write-token-file", &files.put("token", "old")]);
    let answer = |token: &str| status(write(&daemon.client, &daemon, "/audit/prod").bearer_auth(token));
    assert_eq!((answer("old"), answer("new"), daemon.get("/api/v1/findings").status().as_u16()), (200, 401, 401));
    files.put("token", "new");
    eventually("the new token to work", || (answer("new") == 200).then_some(()));
    assert_eq!(answer("old"), 401);
    files.put("token", "");
    eventually("the token to be revoked", || (answer("new") == 401).then_some(()));
}

#[test]
fn client_certificates_are_told_apart_by_name_and_authority() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let server = pki.server();
    let config = |reader: &str| {
        let tls = json!({"certFile": server.cert, "keyFile": server.key, "clientCaFile": pki.ca});
        let writers = json!([{"cluster": "eu-*", "commonName": "forwarder"}]);
        json!({"access": {"tls": tls, "writers": writers, "readers": [{"commonName": reader}]}}).to_string()
    };
    let daemon = Daemon::launch().config(&config("prometheus")).start();
    let client =
        |issuer: &Pki, name: &str| pki.http_client().identity(issuer.client(name).for_client()).build().unwrap();
    let answers = |client: Client| {
        let written = ["/audit/eu-1", "/audit/us-1"].map(|path| status(write(&client, &daemon, path)));
        (written, status(read(&client, &daemon, "/metrics")))
    };
    assert_eq!(answers(client(&pki, "forwarder")), ([200, 403], 401));
    assert_eq!(answers(client(&pki, "prometheus")), ([401, 401], 200));
    assert_eq!(answers(client(&pki, "unlisted")), ([401, 401], 401));
    assert_eq!(answers(pki.http_client().build().unwrap()), ([401, 401], 401));
    assert!(write(&client(&stranger, "forwarder"), &daemon, "/audit/eu-1").send().is_err());
    assert!(daemon.client.get(daemon.url.replace("https:", "http:") + "/metrics").send().is_err());

    fs::write(daemon.config_path(), config("unlisted")).unwrap();
    daemon.signal(Signal::SIGHUP);
    eventually("the new reader", || (answers(client(&pki, "unlisted")).1 == 200).then_some(()));
    assert_eq!(answers(client(&pki, "prometheus")).1, 401);
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_fits() {
    let (old, new) = (Pki::new(), Pki::new());
    let (served, renewed) = (old.server(), new.server());
    let daemon = Daemon::start(&[
        "--tls-cert-file",
        served.cert.to_str().unwrap(),
        "--tls-key-file",
        served.key.to_str().unwrap(),
    ]);
    let trusts = |pki: &Pki| read(&pki.http_client().build().unwrap(), &daemon, "/healthz").send().is_ok();
    assert!(trusts(&old) && !trusts(&new));
    fs::copy(&renewed.cert, &served.cert).unwrap();
    eventually("the mismatch to be logged", || {
        assert!(trusts(&old));
        daemon.logs().contains("is not the key of").then_some(())
    });
    fs::copy(&renewed.key, &served.key).unwrap();
    eventually("the new certificate", || trusts(&new).then_some(()));
    assert!(!trusts(&old));
}

#[test]
fn a_pubsub_token_is_verified_against_a_key_set_from_a_file_or_a_url() {
    const KEYS: &str = include_str!("oidc/keys.json");
    let tokens: Value = serde_json::from_str(include_str!("oidc/tokens.json")).unwrap();
    let (files, issuer) = (Files::new(), Receiver::answering(|_| KEYS));
    for (source, place) in [("keySetFile", files.put("keys.json", KEYS)), ("keySetUrl", issuer.url())] {
        let oidc = json!({"audience": "kueuewatch", "email": "push@example.com", source: place});
        let config = json!({"access": {"writers": [{"cluster": "gke", "oidc": oidc}]}});
        let daemon = Daemon::launch().config(&config.to_string()).start();
        let answer = |path: &str, token: &Value| {
            status(write(&daemon.client, &daemon, path).bearer_auth(token.as_str().unwrap()))
        };
        eventually("the token to be accepted", || (answer("/audit/gke", &tokens["good"]) == 200).then_some(()));
        assert_eq!(answer("/audit/other", &tokens["good"]), 403);
        for (flaw, token) in tokens["bad"].as_object().unwrap() {
            assert_eq!(answer("/audit/gke", token), 401, "{flaw}");
        }
        assert_eq!(answer("/audit/gke", &json!("a.b.c")), 401);
    }
    assert_eq!(issuer.requests().len(), 1);
}
