//! `serve --watch` and `--tail` against a real API server that logs no bodies, as on a managed cluster.

use std::fs;

use serde_json::{Value, json};

use super::{
    fired, is_blind,
    kueue::{Run, grant_role},
};
use crate::support::{
    CANARY,
    control_plane::{ADMIN, ALICE, ControlPlane, KUBERNETES, KUEUE, Options, WATCHER},
    daemon::{Daemon, Launch},
    eventually,
    receiver::Receiver,
};

const METADATA_ONLY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [get, list, watch]}
- {level: Metadata}
";

fn watcher(plane: &ControlPlane) -> Launch {
    Daemon::launch()
        .config("detection: {ownerFinished: 3s}")
        .env("KUBECONFIG", plane.kubeconfig(WATCHER))
        .args(["--watch"])
}

#[track_caller]
fn wait_for_findings(daemon: &Daemon, expected: &[&str]) -> Value {
    eventually(&format!("{expected:?}"), || Some(daemon.report()).filter(|report| fired(report) == expected))
}

fn wait_for_lists(daemon: &Daemon, resource: &str, count: usize) {
    let is_list = |line: &&str| line.contains("listed, and watching") && line.contains(resource);
    eventually(resource, || (daemon.logs().lines().filter(is_list).count() >= count).then_some(()));
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn an_old_leak_and_a_recreation_with_its_deleter_survive_a_restart_of_the_api_server() {
    let mut plane =
        ControlPlane::start(Options { policy: Some(METADATA_ONLY.into()), log: true, ..Options::default() });
    grant_role(&plane, &[]);
    let leaking = Run::job(&plane, "leaking");
    leaking.complete(&plane);
    let (mut first, mut second) = (Run::job(&plane, "first"), Run::job(&plane, "second"));
    // The daemon must find the leak with no record of how it came about.
    fs::File::create(plane.audit_log()).unwrap();

    let receiver = Receiver::start();
    let daemon = watcher(&plane).args(["--alert-webhook", &receiver.url(), "--tail"]).args([plane.audit_log()]).start();
    let leak = [("cause", "owner-finished"), ("owner", "leaking")];
    receiver.wait_for("firing", &leak);
    first.recreate(&plane, ALICE);
    let churn_by = |owner: &str, actor: &str| {
        eventually("the deleter", || {
            let findings = daemon.report()["findings"].as_array()?.clone();
            findings.into_iter().find(|found| found["owner"]["name"] == owner && found["actor"] == actor)
        })
    };
    let before = churn_by("first", ALICE.name);

    plane.stop();
    eventually("a blind spot", || is_blind(&daemon.report(), "the connection failed").then_some(()));
    plane.resume();
    for resource in ["workloads.kueue", "pods", "jobs.batch"] {
        wait_for_lists(&daemon, resource, 2);
    }
    second.recreate(&plane, ADMIN);
    assert_eq!(churn_by("second", ADMIN.name)["count"], 1);
    let after = churn_by("first", ALICE.name);
    assert_eq!((&after["id"], &after["count"]), (&before["id"], &json!(1)));
    let churn = ["recreated first firing confirmed", "recreated second firing confirmed"];
    let report = wait_for_findings(&daemon, &[&["owner-finished leaking firing confirmed"], &churn[..]].concat());
    assert_eq!(report["queues"][0]["held"]["nvidia.com/gpu"], 3.0);
    assert!(receiver.alerts().iter().all(|alert| alert["status"] == "firing"), "{:?}", receiver.alerts());

    leaking.release(&plane);
    receiver.wait_for("resolved", &leak);
    eventually("no blind spot", || (!is_blind(&daemon.report(), "the connection failed")).then_some(()));
    assert!(!daemon.logs().contains(CANARY) && !daemon.report().to_string().contains(CANARY));
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn the_watch_alone_follows_crds_and_rights_that_come_later() {
    let plane = ControlPlane::start(Options { without_kueue: true, ..Options::default() });
    grant_role(&plane, &[]);
    let daemon = watcher(&plane).start();
    eventually("a blind spot", || is_blind(&daemon.report(), "not installed").then_some(()));

    plane.install_kueue();
    plane.install("jobset.x-k8s.io/v1alpha2", "JobSet", true);
    plane.install("example.com/v1", "Simulation", true);
    wait_for_lists(&daemon, "workloads.kueue", 1);
    wait_for_lists(&daemon, "jobsets", 1);
    Run::start(&plane, "jobset.x-k8s.io/v1alpha2", "JobSet", "churned").recreate(&plane, ALICE);

    // The role does not cover this kind, which is not in the table.
    Run::start(&plane, "example.com/v1", "Simulation", "unknown").complete(&plane);
    eventually("a blind spot", || is_blind(&daemon.report(), "403").then_some(()));
    grant_role(&plane, &["--owner-kind", "Simulation.example.com"]);
    let expected = ["owner-finished unknown firing confirmed", "recreated churned firing confirmed"];
    let report = wait_for_findings(&daemon, &expected);
    assert!(!is_blind(&report, "403") && !is_blind(&report, "not installed"), "{}", report["blindSpots"]);
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn the_tail_reads_each_line_once_through_rotation_compression_and_its_own_restart() {
    let policy = METADATA_ONLY.replace("level: Metadata", "level: RequestResponse, users: [alice@example.com]");
    let flags = ["--audit-log-maxsize=1", "--audit-log-compress"].map(String::from).into();
    let plane = ControlPlane::start(Options { policy: Some(policy), log: true, flags, ..Options::default() });
    // Each write is one line of 200 kB, so the file is rotated after five.
    let mut written = 0;
    let mut write = |count: u32| {
        for number in written..written + count {
            let metadata = json!({"name": format!("flavor-{number}")});
            let flavor = json!({
                "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": metadata,
                "spec": {"padding": "x".repeat(100_000)},
            });
            plane.create(ALICE, &flavor);
        }
        written += count;
    };
    let wait_for_records = |daemon: &Daemon, count: u32| {
        let read = || daemon.metric("kueuewatch_source_records_total", &[]);
        eventually("the records", || (read() >= count.into()).then_some(()));
        assert_eq!(read(), f64::from(count));
    };
    let compressed = || {
        let files = fs::read_dir(plane.path("log")).unwrap();
        files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "gz").count()
    };

    let mut daemon = Daemon::launch().durable().args(["--tail"]).args([plane.audit_log()]).start();
    write(1);
    wait_for_records(&daemon, 1);
    write(16);
    wait_for_records(&daemon, 17);
    assert!(daemon.stop().success());
    write(16);
    eventually("six compressed files", || (compressed() >= 6).then_some(()));
    daemon.restart();
    wait_for_records(&daemon, 16);
    let input = &daemon.report()["input"];
    assert_eq!((&input["duplicates"], &input["unreadable"]), (&json!(0), &json!(0)));
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn with_a_watch_and_a_log_a_change_gains_its_own_actor_or_none() {
    const JOBS: usize = 25;
    let maker_of = |entry: &Value| match (entry["kind"].as_str().unwrap(), entry["what"].as_str().unwrap()) {
        ("Job", "created") => ALICE.name,
        ("Workload", what) if what.starts_with("deletion requested") => ADMIN.name,
        ("Job", "resumed") | ("Workload", _) => KUEUE.name,
        _ => KUBERNETES.name,
    };
    let policy = super::setup(&["audit-policy"]);
    let plane = ControlPlane::start(Options { policy: Some(policy), log: true, ..Options::default() });
    grant_role(&plane, &[]);
    let daemon = watcher(&plane).args(["--tail"]).args([plane.audit_log()]).start();
    ["workloads.kueue", "pods", "jobs.batch"].iter().for_each(|resource| wait_for_lists(&daemon, resource, 1));
    for number in 0..JOBS {
        let mut run = Run::job(&plane, &format!("job-{number}"));
        run.recreate(&plane, ADMIN);
        run.complete(&plane);
        run.release(&plane);
    }
    let changes_of = |number: usize| -> Option<Vec<Value>> {
        let path = format!("{}/api/v1/timeline?namespace=default&kind=Job&name=job-{number}", daemon.url);
        let timeline: Value = daemon.client.get(path).send().ok()?.json().ok()?;
        Some(timeline["entries"].as_array()?.iter().filter(|entry| entry["weight"] == "change").cloned().collect())
    };
    let is_named_end = |entry: &Value| entry["state"] == "finished" && entry["actor"] == KUEUE.name;
    eventually("the last record", || changes_of(JOBS - 1).filter(|changes| changes.iter().any(is_named_end)));

    let changes: Vec<_> = (0..JOBS).flat_map(|number| changes_of(number).unwrap()).collect();
    let (unnamed, named): (Vec<_>, Vec<_>) = changes.iter().partition(|entry| entry["actor"].is_null());
    let wrong: Vec<_> = named.iter().filter(|entry| entry["actor"] != maker_of(entry)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    // The API server may log two requests out of order, and the second then gets no actor.
    assert!(named.len() > 10 * unnamed.len(), "{unnamed:#?}");
}
