//! The configuration file, what overrides it, and SIGHUP.

use std::fs;

use nix::sys::signal::Signal;

use super::*;
use crate::support::{daemon::Daemon, receiver::Receiver};

#[test]
fn a_flag_overrides_a_variable_and_that_the_file() {
    let launch = || Daemon::launch().config("cluster: file");
    for (launch, expected) in [
        (launch(), "file"),
        (launch().env("KUEUEWATCH_CLUSTER", "variable"), "variable"),
        (launch().env("KUEUEWATCH_CLUSTER", "variable").args(["--cluster", "flag"]), "flag"),
    ] {
        let daemon = launch.start();
        daemon.post_lines("/audit", &[read_at(Utc::now())]);
        assert_eq!(daemon.json("/api/v1/status")["clusters"][0]["name"], expected);
    }
}

#[test]
fn an_unknown_key_is_an_error_that_names_file_and_line_and_shows_no_secret() {
    let yaml = "alerts:\n  receivers:\n    - {name: a, webhook: {url: 'http://127.0.0.1:1/s3cret'}}\nstatedir: /tmp\n";
    let (status, logs) = Daemon::launch().config(yaml).try_start().err().unwrap();
    assert_eq!(status.code(), Some(2));
    assert!(["config.yaml", "line 4", "statedir", "stateDir"].iter().all(|word| logs.contains(word)), "{logs}");
    assert!(!logs.contains("s3cret"), "{logs}");
}

#[test]
fn a_file_saved_by_powershell_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}cluster: wide\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    let daemon = Daemon::launch().env("KUEUEWATCH_CONFIG", file.path()).start();
    assert_eq!(daemon.report()["blindSpots"][0]["cluster"], "wide");
}

#[test]
fn remedies_name_the_context_of_their_cluster() {
    let daemon = Daemon::launch().config("contexts: {east: admin-east}").start();
    for (cluster, named) in [("east", true), ("west", false)] {
        daemon.post_lines(&format!("/audit/{cluster}"), &recordings::lines(RACE));
        let report = daemon.json(&format!("/api/v1/findings?cluster={cluster}"));
        assert_eq!(finding(&report, "quota-leak").unwrap()["remedy"].as_str().unwrap().contains("admin-east"), named);
    }
}

#[test]
fn sighup_reloads_rules_and_receivers_and_keeps_them_if_the_new_are_wrong() {
    let (daemon, receiver) = (Daemon::launch().config("").start(), Receiver::start());
    let alerts = format!("alerts: {{receivers: [{{name: hook, webhook: {{url: '{}'}}}}]}}", receiver.url());
    fs::write(daemon.config_path(), format!("detection: {{noPods: 20s}}\n{alerts}")).unwrap();
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("reloaded the configuration");
    assert_eq!(daemon.metric("kueuewatch_config_last_reload_successful", &[]), 1.0);

    fs::write(daemon.config_path(), "detection: {noPods: soon}").unwrap();
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("kept the old configuration");
    assert_eq!(daemon.metric("kueuewatch_config_last_reload_successful", &[]), 0.0);

    daemon.post_lines("/audit", &recordings::lines(RACE));
    receiver.wait_for("firing", &[("cause", "no-pods")]);
    let leak = finding(&daemon.report(), "quota-leak").unwrap().clone();
    assert_eq!((time_at(&leak["firedAt"]) - time_at(&leak["since"])).num_seconds(), 20);
}
