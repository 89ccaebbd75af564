//! A real API server as the writer, over TLS.

use std::ffi::OsStr;

use serde_json::{Value, json};

use super::Files;
use crate::support::{
    control_plane::{ALICE, ControlPlane, Options},
    daemon::Daemon,
    eventually, kueuewatch,
    pki::Pki,
};

fn setup(args: &[&OsStr]) -> String {
    let output = kueuewatch().arg("setup").args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn an_api_server_delivers_over_tls_with_a_certificate_or_a_token_and_not_otherwise() {
    let (files, pki) = (Files::new(), Pki::new());
    let (server, client) = (pki.server(), pki.client("kube-apiserver"));
    let (token, wrong_token) = (files.put("write", "write-token\n"), files.put("wrong", "wrong-token\n"));
    let config = json!({"access": {
        "tls": {"certFile": server.cert, "keyFile": server.key, "clientCaFile": pki.ca},
        "writers": [{"cluster": "by-certificate", "commonName": "kube-apiserver"}, {"cluster": "by-token", "tokenFile": token}],
        "readers": [{"tokenFile": files.put("read", "read-token")}],
    }});
    let mut daemon = Daemon::launch().config(&config.to_string()).start();
    let headers = [(reqwest::header::AUTHORIZATION, "Bearer read-token".try_into().unwrap())].into_iter().collect();
    daemon.client = pki.http_client().default_headers(headers).build().unwrap();
    let webhook = |cluster: &str, credentials: &[&OsStr]| {
        let args = ["webhook-config", "--url", &daemon.url, "--cluster", cluster, "--ca-file"].map(OsStr::new);
        setup(&[&args[..], &[pki.ca.as_os_str()], credentials].concat())
    };
    let start = |webhook: String| {
        let policy = Some(setup(&["audit-policy".as_ref()]));
        let plane = ControlPlane::start(Options { policy, webhook: Some(webhook), ..Options::default() });
        let metadata = json!({"name": "train", "namespace": "default"});
        plane.create(
            ALICE,
            &json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata, "spec": {}}),
        );
        plane
    };
    let tracked = || -> Vec<Value> {
        let status = daemon.json("/api/v1/status");
        let clusters = status["clusters"].as_array().unwrap().iter().filter(|cluster| cluster["objects"] != 0);
        clusters.map(|cluster| cluster["name"].clone()).collect()
    };

    let plane = start(webhook("by-token", &["--token-file".as_ref(), wrong_token.as_ref()]));
    let refused = || daemon.metric("kueuewatch_requests_refused_total", &["unauthenticated"]);
    eventually("the wrong token to be refused", || (refused() > 0.0).then_some(()));
    drop(plane);
    assert_eq!((tracked().len(), daemon.metric("kueuewatch_source_records_total", &[])), (0, 0.0));

    let certificate = ["--cert-file".as_ref(), client.cert.as_os_str(), "--key-file".as_ref(), client.key.as_os_str()];
    for (cluster, credentials) in
        [("by-certificate", &certificate[..]), ("by-token", &["--token-file".as_ref(), token.as_ref()])]
    {
        let _plane = start(webhook(cluster, credentials));
        eventually(&format!("the Workload to arrive {cluster}"), || tracked().contains(&json!(cluster)).then_some(()));
    }
}
