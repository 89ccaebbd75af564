//! `kueuewatch waste` against a daemon.

use std::{fs, process::Output};

use serde_json::Value;

use super::daemon_after_race;
use crate::support::{daemon::Daemon, free_port, kueuewatch, pki::Pki};

fn waste(server: &str, args: &[&str]) -> Output {
    kueuewatch().args(["waste", "--server", server]).args(args).output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_error(output: Output, text: &str) {
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && output.stdout.is_empty() && error.contains(text), "{error}");
}

#[test]
fn every_format_gives_what_the_findings_wasted() {
    let daemon = daemon_after_race();
    let run = |args: &[&str]| printed(waste(&daemon.url, &[&["--since", "2020-01-01"], args].concat()));
    let json: Value = serde_json::from_str(&run(&["--by", "namespace,cause", "--format", "json"])).unwrap();
    let is_leak = |row: &&Value| row["cause"] == "no-pods" && row["resource"] == "cpu";
    let leak = json["rows"].as_array().unwrap().iter().find(is_leak).unwrap();
    assert_eq!(leak["namespace"], "sts-race-lost");
    // Three cores, from the end of the last pod to the end of the recording 474 seconds later.
    let seconds = leak["seconds"].as_f64().unwrap();
    assert!(seconds >= 3.0 * 470.0, "{seconds}");
    let report = daemon.report();
    let found = report["findings"].as_array().unwrap().iter().find(|found| found["cause"] == "no-pods").unwrap();
    assert!(seconds <= found["wastedSeconds"]["cpu"].as_f64().unwrap() + 3.0, "{seconds} {found}");

    let csv = run(&["--format", "csv"]);
    assert!(csv.starts_with("day,cluster,namespace,queue,flavor,cause,resource,seconds,hours,unit\n"), "{csv}");
    assert!(csv.contains("\n2026-12-25,default,sts-race-lost,sts-race-lost,default,no-pods,cpu,1"), "{csv}");
    let table = run(&["--by", "queue"]);
    assert!(table.lines().any(|line| line.starts_with("sts-race-lost ") && line.contains(" 0.")), "{table}");
    assert!(!table.contains("sts-race-won"), "{table}");
    assert_eq!(run(&["--until", "2026-12-24"]), "No waste was recorded from 2020-01-01 to 2026-12-24 (UTC).\n");
}

#[test]
fn mistakes_get_an_error_that_names_them() {
    let nobody = format!("http://127.0.0.1:{}", free_port());
    assert_error(waste(&nobody, &[]), &format!("cannot reach {nobody}/api/v1/waste"));
    for date in ["last month", "01-02-26", "2026-02-30"] {
        assert_error(waste(&nobody, &["--since", date]), "a date such as");
    }
    assert_error(waste(&nobody, &["--since", "1d", "--until", "9d"]), "is before --since");
    assert_error(waste(&nobody, &["--by", "team"]), "namespace");
    let daemon = Daemon::start(&[]);
    assert_error(waste(&format!("{}/elsewhere", daemon.url), &[]), "has no /api/v1/waste");
}

#[test]
fn it_reads_over_tls_with_a_token_or_a_certificate() {
    let (pki, folder) = (Pki::new(), tempfile::tempdir().unwrap());
    let (server, client, token) = (pki.server(), pki.client("finance"), folder.path().join("token"));
    fs::write(&token, "token-of-the-reader-0123456789\n").unwrap();
    let [ca, token, cert, key] = [&pki.ca, &token, &client.cert, &client.key].map(|path| path.to_str().unwrap());
    let config = serde_json::json!({"access": {
        "tls": {"certFile": server.cert, "keyFile": server.key, "clientCaFile": ca},
        "readers": [{"tokenFile": token}, {"commonName": "finance"}],
        "writers": [{"cluster": "default", "commonName": "apiserver"}],
    }});
    let daemon = Daemon::launch().config(&config.to_string()).start();
    assert_error(waste(&daemon.url, &["--ca-file", ca]), "--token-file");
    assert_error(waste(&daemon.url, &["--ca-file", token]), "holds no certificate");
    assert_error(
        waste(&daemon.url, &["--ca-file", Pki::new().ca.to_str().unwrap(), "--token-file", token]),
        "certificate",
    );
    for credentials in [&["--token-file", token][..], &["--cert-file", cert, "--key-file", key]] {
        assert!(
            printed(waste(&daemon.url, &[&["--ca-file", ca], credentials].concat()))
                .starts_with("Waste cannot be measured")
        );
    }
}
