//! `forward` to an analyzer over HTTP.

use std::{
    fs,
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http::StatusCode;
use serde_json::Value;

use chrono::{DateTime, Duration, Utc};

use super::{
    log::Log,
    sidecar::{Sidecar, forward_in_thirds},
};
use crate::support::{
    CANARY,
    daemon::{Daemon, event_list},
    eventually, kueuewatch,
    pki::Pki,
    receiver::Receiver,
    recordings,
};

/// A server that answers 503 until the switch is turned on.
fn switched(on: bool) -> (Receiver, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(on));
    let seen = switch.clone();
    let status =
        move |_: &_| if seen.load(Ordering::SeqCst) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (Receiver::answering(status), switch)
}

fn accepted_messages(destination: &Receiver) -> Vec<Value> {
    let accepted = destination.requests().into_iter().filter(|request| request.status == 200);
    accepted.map(|request| serde_json::from_slice(&zstd::decode_all(&*request.body).unwrap()).unwrap()).collect()
}

fn accepted_records(destination: &Receiver) -> u64 {
    accepted_messages(destination).iter().map(|message| message["records"].as_u64().unwrap()).sum()
}

#[test]
fn three_forwarders_give_the_findings_of_analyze_and_clusters_stay_apart() {
    let daemon = Daemon::start(&[]);
    let (race, outage) = (Log::of("kueue-0.14-race"), Log::of("kueue-0.19-outage"));
    let first_half = Log { lines: race.lines[..race.lines.len() / 2].to_vec() };
    // Three of them have the same names and UIDs, and one of those stops halfway.
    let clusters = [("default", &race), ("east", &race), ("aws:cluster/slow", &first_half), ("west", &outage)];
    for (cluster, log) in clusters {
        forward_in_thirds(log, &["--to", &daemon.url, "--cluster", cluster]);
    }
    let found = clusters.map(|(cluster, log)| log.expect_in(&daemon, cluster));
    assert!(found[1].len() > found[2].len() && !found[3].is_empty());
    assert!(found[0].iter().all(|ours| found[1].iter().all(|theirs| ours["id"] != theirs["id"])));
    for cluster in ["east", "west"] {
        let records = daemon.metric("kueuewatch_source_records_total", &[&format!("cluster=\"{cluster}\"")]);
        assert_eq!(records as usize, clusters.iter().find(|(name, _)| *name == cluster).unwrap().1.lines.len());
    }
}

#[test]
fn messages_are_versioned_small_and_hold_heartbeats_but_no_template() {
    let destination = Receiver::start();
    let log = Log::of("kueue-0.19-frameworks");
    assert!(log.lines.iter().any(|line| line.contains(CANARY)));
    let sidecar = Sidecar::start(&["--to", &destination.url()]);
    sidecar.post_lines(&log.share(0, 1));
    let messages = accepted_messages(&destination);
    assert!(messages.iter().all(|message| message["kueuewatch"] == 2));
    let text = Value::from(messages).to_string();
    assert!(text.contains("heartbeat") && !text.contains(CANARY));
    let sent: usize = destination.requests().iter().map(|request| request.body.len()).sum();
    assert_eq!(sidecar.counter("sent_bytes"), sent as u64);
    assert!(sidecar.counter("sent_bytes") * 20 < sidecar.counter("received_bytes"));
}

#[test]
fn a_batch_is_acknowledged_only_after_both_backends_and_the_earlier_one_gets_it_once() {
    let ((analyzer, analyzer_up), (earlier, earlier_up)) = (switched(false), switched(true));
    let sidecar = Sidecar::start(&["--to", &analyzer.url(), "--also", &format!("{}/s3cret", earlier.url())]);
    let log = Log::of("kueue-0.14-race");
    let (first, second) = (event_list(&log.lines[..400]), event_list(&log.lines[400..800]));

    assert_eq!(sidecar.post("/audit", first.clone()), 503);
    analyzer_up.store(true, Ordering::SeqCst);
    assert_eq!(sidecar.post("/audit", first.clone()), 200);
    assert_eq!(accepted_records(&analyzer), 400);
    let [passed] = &earlier.requests()[..] else { panic!("the earlier backend got it twice") };
    assert!(passed.body == first.as_bytes() && passed.path.ends_with("/s3cret"));
    assert_eq!(passed.header("content-type"), "application/json");

    earlier_up.store(false, Ordering::SeqCst);
    assert_eq!(sidecar.post("/audit", second.clone()), 503);
    assert_eq!(accepted_records(&analyzer), 800, "the analyzer does not wait for the other backend");
    earlier_up.store(true, Ordering::SeqCst);
    assert_eq!(sidecar.post("/audit", second), 200);
    assert_eq!((sidecar.counter("failures"), sidecar.counter("also_failures")), (1, 1));

    assert_eq!(sidecar.post("/audit", "{broken".into()), 200);
    assert_eq!(sidecar.counter("unreadable_records"), 1);
    assert_eq!(earlier.requests().last().unwrap().body, b"{broken");
    assert!(!sidecar.logs().contains("s3cret"));
    assert!(sidecar.stop().success());
}

#[test]
fn a_tailed_file_outlasts_an_outage_and_a_restart_with_each_line_sent_once() {
    let (analyzer, up) = switched(true);
    let folder = tempfile::tempdir().unwrap();
    let (path, position) = (folder.path().join("audit.log"), folder.path().join("position"));
    let log = Log::of("kueue-0.14-race");
    let append = |lines: &[String]| {
        let mut file = fs::File::options().create(true).append(true).open(&path).unwrap();
        file.write_all((lines.join("\n") + "\n").as_bytes()).unwrap();
    };
    let url = analyzer.url();
    let args = ["--to", &url, "--tail", path.to_str().unwrap(), "--position-file", position.to_str().unwrap()];

    append(&log.lines[..500]);
    let sidecar = Sidecar::start(&args);
    eventually("the first lines", || (sidecar.counter("records") == 500).then_some(()));
    up.store(false, Ordering::SeqCst);
    append(&log.lines[500..1000]);
    eventually("a retry", || (sidecar.counter("failures") > 1).then_some(()));
    assert!(sidecar.stop().success());

    fs::rename(&path, folder.path().join("audit-2020-01-01T08-00-00.000.log")).unwrap();
    append(&log.lines[1000..]);
    let sidecar = Sidecar::start(&args);
    eventually("another retry", || (sidecar.counter("failures") > 0).then_some(()));
    up.store(true, Ordering::SeqCst);
    eventually("the rest", || (sidecar.counter("records") as usize >= log.lines.len() - 500).then_some(()));
    assert_eq!(accepted_records(&analyzer) as usize, log.lines.len());
}

#[test]
fn a_restart_before_the_first_acknowledgement_loses_no_rotated_file() {
    let (analyzer, up) = switched(false);
    let folder = tempfile::tempdir().unwrap();
    let (path, position) = (folder.path().join("audit.log"), folder.path().join("position"));
    let (log, url) = (Log::of("kueue-0.14-race"), analyzer.url());
    let args = ["--to", &url, "--tail", path.to_str().unwrap(), "--position-file", position.to_str().unwrap()];
    fs::write(&path, log.lines[..500].join("\n") + "\n").unwrap();
    let sidecar = Sidecar::start(&args);
    eventually("a retry", || (sidecar.counter("failures") > 0).then_some(()));
    drop(sidecar);

    fs::rename(&path, folder.path().join("audit-2020-01-01T08-00-00.000.log")).unwrap();
    fs::write(&path, log.lines[500..600].join("\n") + "\n").unwrap();
    up.store(true, Ordering::SeqCst);
    let sidecar = Sidecar::start(&args);
    eventually("both files", || (sidecar.counter("records") == 600).then_some(()));
    assert_eq!(accepted_records(&analyzer), 600);
}

#[test]
fn an_event_from_a_clock_that_is_ahead_moves_no_clock() {
    let daemon = Daemon::start(&[]);
    let sidecar = Sidecar::start(&["--to", &daemon.url]);
    assert_eq!(sidecar.post("/events", super::log::events_from(Utc::now() + Duration::hours(8))), 200);
    let input = daemon.report()["input"].take();
    assert_eq!(input["used"], 5);
    assert!(input["to"].as_str().unwrap().parse::<DateTime<Utc>>().unwrap() <= Utc::now());
}

#[test]
fn it_reaches_an_analyzer_over_tls_with_a_token_or_a_certificate() {
    let pki = Pki::new();
    let (server, client) = (pki.server(), pki.client("east"));
    let folder = tempfile::tempdir().unwrap();
    let (token, ours) = (folder.path().join("token"), folder.path().join("ours"));
    fs::write(&token, "a-token-that-is-long-enough\n").unwrap();
    fs::write(&ours, "a-token-that-has-expired-by-now\n").unwrap();
    let config = format!(
        "access:\n  tls: {{certFile: {:?}, keyFile: {:?}, clientCaFile: {:?}}}\n  readers: [{{anonymous: true}}]\n  \
         writers: [{{cluster: west, tokenFile: {token:?}}}, {{cluster: east, commonName: east}}]",
        server.cert, server.key, pki.ca
    );
    let mut daemon = Daemon::launch().config(&config).start();
    daemon.client = pki.http_client().build().unwrap();
    let [ca, cert, key, ours] = [&pki.ca, &client.cert, &client.key, &ours].map(|path| path.to_str().unwrap());
    let batch = || event_list(&Log::of("kueue-0.14-race").lines[..100]);

    let to = ["--to", &daemon.url, "--to-ca-file", ca];
    let with_token = Sidecar::start(&[&to[..], &["--to-token-file", ours]].concat());
    assert_eq!(with_token.post("/audit", batch()), 503);
    eventually("the refusal in the log", || with_token.logs().contains("401").then_some(()));
    fs::copy(&token, ours).unwrap();
    assert_eq!(with_token.post("/audit", batch()), 200);
    let with_certificate = Sidecar::start(&[&to[..], &["--to-cert-file", cert, "--to-key-file", key]].concat());
    assert_eq!(with_certificate.post("/audit/east", batch()), 200);
    assert_eq!(with_certificate.post("/audit/west", batch()), 503);
    for cluster in ["cluster=\"west\"", "cluster=\"east\""] {
        assert_eq!(daemon.metric("kueuewatch_source_records_total", &[cluster]), 100.0);
    }
}

#[test]
fn a_replay_ends_when_all_of_it_is_acknowledged() {
    let analyzer = Receiver::start();
    let mut command = kueuewatch();
    command.args(["forward", "--to", &analyzer.url(), "--replay-speed", "max", "--replay"]);
    let output = command.arg(recordings::path("kueue-0.14-race", "audit.jsonl.zst")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(accepted_records(&analyzer) as usize, recordings::lines("kueue-0.14-race").len());
}

#[test]
fn a_wrong_set_up_is_refused_at_the_start() {
    let to = "--to=http://127.0.0.1:1";
    for (args, message) in [
        (&[][..], "needs a destination"),
        (&["--to=analyzer:9797"], "http:// or https://"),
        (&[to, "--kafka-brokers=127.0.0.1:1"], "one destination"),
        (&[to, "--to-token-file=/nowhere/token"], "/nowhere/token"),
        (&[to, "--cluster=two words"], "cluster's name"),
        (&[to, "--tail=/nowhere/audit.log", "--also=http://127.0.0.1:1"], "--also"),
    ] {
        let output = kueuewatch().args(["forward", "--listen=127.0.0.1:0"]).args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{args:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{args:?}: {output:?}");
    }
}
