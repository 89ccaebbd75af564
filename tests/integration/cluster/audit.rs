//! A real API server that is set up with the output of `setup`.

use std::fs;

use serde_json::{Value, json};

use super::{fired, kueue::Run, setup};
use crate::support::{
    CANARY,
    control_plane::{ADMIN, ALICE, ControlPlane, Options},
    daemon::Daemon,
    eventually,
    pki::Pki,
    receiver::Receiver,
};

fn records(plane: &ControlPlane) -> Vec<Value> {
    let log = fs::read_to_string(plane.audit_log()).unwrap();
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn create_secrets(plane: &ControlPlane) {
    let metadata = json!({"namespace": "default", "name": "private"});
    plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "b"}}));
    plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}}));
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn a_recreation_and_a_leak_reach_the_alert_webhook() {
    let receiver = Receiver::start();
    let daemon =
        Daemon::launch().config("detection: {ownerFinished: 3s}").args(["--alert-webhook", &receiver.url()]).start();
    let plane = ControlPlane::start(Options {
        policy: Some(setup(&["audit-policy"])),
        webhook: Some(setup(&["webhook-config", "--url", &daemon.url, "--cluster", "lab"])),
        log: true,
        ..Options::default()
    });
    create_secrets(&plane);
    let healthy = Run::job(&plane, "healthy");
    healthy.complete(&plane);
    healthy.release(&plane);

    Run::job(&plane, "churned").recreate(&plane, ALICE);
    let churn = receiver.wait_for("firing", &[("cause", "recreated"), ("owner", "churned"), ("cluster", "lab")]);
    assert!(churn.to_string().contains(ALICE.name), "{churn}");

    // Nothing is written after this, so only the heartbeat moves the clock.
    let leaking = Run::job(&plane, "leaking");
    leaking.complete(&plane);
    let leak = [("cause", "owner-finished"), ("owner", "leaking"), ("confidence", "confirmed")];
    receiver.wait_for("firing", &leak);
    leaking.release(&plane);
    receiver.wait_for("resolved", &leak);

    let expected = ["owner-finished leaking resolved confirmed", "recreated churned firing confirmed"];
    assert_eq!(fired(&daemon.report()), expected);
    assert!(!json!(receiver.accepted()).to_string().contains(CANARY));
    let mut logged: Vec<_> = records(&plane).iter().map(|record| record["objectRef"]["resource"].to_string()).collect();
    logged.sort();
    logged.dedup();
    assert_eq!(logged, [r#""jobs""#, r#""leases""#, r#""namespaces""#, r#""pods""#, r#""workloads""#]);
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn a_merged_policy_keeps_the_compliance_log_and_is_posted_with_credentials() {
    let (pki, folder) = (Pki::new(), tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (server, client) = (pki.server(), pki.client("kube-apiserver"));
    let [ca, cert, key, client_cert, client_key] =
        [&pki.ca, &server.cert, &server.key, &client.cert, &client.key].map(|path| path.display().to_string());
    let token = write("token", "a-token-that-is-long-enough-to-be-accepted");
    let receiver = Receiver::start();
    let access = ["--tls-cert-file", &cert, "--tls-key-file", &key, "--write-token-file", &token];
    let daemon = Daemon::launch().args(access).args(["--alert-webhook", &receiver.url()]).start();
    let url = daemon.url.replace("http:", "https:");
    let credentials =
        ["--ca-file", &ca, "--cert-file", &client_cert, "--key-file", &client_key, "--token-file", &token];

    let theirs = write("policy.yaml", super::setup::COMPLIANCE);
    let plane = ControlPlane::start(Options {
        policy: Some(setup(&["audit-policy", "--merge", &theirs])),
        webhook: Some(setup(&[&["webhook-config", "--url", &url], &credentials[..]].concat())),
        log: true,
        ..Options::default()
    });
    create_secrets(&plane);
    Run::job(&plane, "churned").recreate(&plane, ALICE);
    receiver.wait_for("firing", &[("cause", "recreated"), ("owner", "churned"), ("confidence", "confirmed")]);

    let logged = |resource: &str, verb: &str, stage: &str| {
        let is_it = |record: &Value| {
            record["objectRef"]["resource"] == resource && record["verb"] == verb && record["stage"] == stage
        };
        eventually("a record", || records(&plane).into_iter().find(is_it))["level"].clone()
    };
    assert_eq!(logged("secrets", "create", "ResponseComplete"), "Metadata");
    assert_eq!(logged("workloads", "patch", "ResponseComplete"), "RequestResponse");
    assert_eq!(logged("workloads", "patch", "RequestReceived"), "RequestResponse");
    assert_eq!(logged("leases", "update", "ResponseComplete"), "Metadata");
}
