//! `workloads` and `top`, and the selection on every route.

use std::collections::BTreeSet;

use super::*;
use crate::detection::lab::Lab;

fn values<'a>(list: &'a Value, field: &str) -> BTreeSet<&'a str> {
    items(list).iter().filter_map(|item| item[field].as_str()).collect()
}

#[test]
fn the_unfinished_workloads_are_those_of_the_snapshot_from_a_log_and_page_by_page() {
    let snapshot: Value = serde_json::from_str(&recordings::unpack(COHORT, "snapshot.json.zst")).unwrap();
    let is_finished = |condition: &Value| condition["type"] == "Finished" && condition["status"] == "True";
    let expected: BTreeSet<_> = (items(&snapshot["items"]).iter())
        .filter(|object| object["kind"] == "Workload")
        .filter(|object| !object["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_finished)))
        .map(|object| object["metadata"]["name"].as_str().unwrap())
        .collect();
    assert_eq!(values(&json(&["workloads", "-A", &log()])["workloads"], "name"), expected);

    let daemon = daemon_after_recording();
    for order in ["name", "age", "priority", "gpus", "position", "evictions"] {
        let (mut paged, mut token) = (vec![], Some(String::new()));
        while let Some(next) = token {
            let next: String = url::form_urlencoded::byte_serialize(next.as_bytes()).collect();
            let page = daemon.json(&format!("/api/v1/workloads?limit=4&sort={order}&continue={next}"));
            assert_eq!(page["total"], expected.len());
            paged.extend(items(&page["workloads"]).iter().map(|row| row["name"].clone()));
            token = page["continue"].as_str().map(str::to_owned);
        }
        let whole = json(&["workloads", "--sort-by", order, "--server", &daemon.url]);
        assert_eq!(paged, items(&whole["workloads"]).iter().map(|row| row["name"].clone()).collect::<Vec<_>>());
        assert_eq!(paged.len(), expected.len());
    }
    let hopeless = json(&["workloads", "--reason=no-queue,too-big", "--kind=jobs", "--server", &daemon.url]);
    assert_eq!(values(&hopeless["workloads"], "name"), ["job-never-fits-a0b75", "job-typo-queue-c6f0b"].into());
}

#[test]
fn the_tables_read_as_kubectls_do() {
    insta::assert_snapshot!(text(&["workloads", "-n", "nlp", &at("17:05:30"), &log()]));
    insta::assert_snapshot!(text(&["top", "--limit=3", &log()]));
}

#[test]
fn top_counts_what_the_log_has_and_a_daemon_keeps_it() {
    let lines = recordings::lines(COHORT);
    let records = lines.iter().filter(|line| line.contains(r#""resource":"workloads""#));
    let records: Vec<Value> = records.map(|line| serde_json::from_str(line).unwrap()).collect();
    let creates = records.iter().filter(|record| record["verb"] == "create" && record["responseStatus"]["code"] == 201);
    let top = json(&["top", "--limit=1000", &log()]);
    let sum =
        |ranking: &str, count: &str| items(&top[ranking]).iter().map(|row| row[count].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["owners", "actors", "namespaces"].map(|ranking| sum(ranking, "creates")), [creates.count() as u64; 3]);
    assert!(sum("owners", "preemptions") > 10 && sum("owners", "evictions") >= sum("owners", "preemptions"), "{top}");

    let mut daemon = Daemon::launch().durable().start();
    daemon.post_lines("/audit", &lines);
    daemon.stop();
    daemon.restart();
    let served = json(&["top", "--limit=1000", "--server", &daemon.url]);
    assert_eq!((&served["owners"], &served["actors"]), (&top["owners"], &top["actors"]));
}

#[test]
fn every_route_takes_the_selection() {
    let daemon = daemon_after_recording();
    for (route, list, queue) in [
        ("findings?", "findings", "clusterQueue"),
        ("workloads?", "workloads", "clusterQueue"),
        ("waste?", "rows", "queue"),
        ("usage?by=namespace,queue&", "rows", "queue"),
    ] {
        let get = |selection: &str| daemon.json(&format!("/api/v1/{route}{selection}"))[list].take();
        assert!(values(&get("since=2026-12-25"), "namespace").len() > 1, "{route}");
        assert_eq!(values(&get("since=2026-12-25&namespace=nlp"), "namespace"), ["nlp"].into(), "{route}");
        assert_eq!(values(&get("since=2026-12-25&queue=vision-cq"), queue), ["vision-cq"].into(), "{route}");
        assert_eq!(items(&get("until=2026-12-24")).len(), 0, "{route}");
        for mistake in ["since=soon", "since=1d&until=2d", "limit=0", "limit=1&continue=x"] {
            assert_eq!(daemon.get(&format!("/api/v1/{route}{mistake}")).status(), 400, "{route}{mistake}");
        }
    }
    assert_eq!(values(&daemon.json("/api/v1/queues?namespace=speech-dev")["queues"], "name"), ["speech-cq"].into());
    assert_eq!(values(&daemon.json("/api/v1/top?queue=nlp-cq")["namespaces"], "name"), ["nlp"].into());
    let from_daemon = json(&["analyze", "-n", "vision", "--server", &daemon.url]);
    let from_file = json(&["analyze", "-n", "vision", &log()]);
    assert_eq!(values(&from_file["findings"], "namespace"), ["vision"].into());
    assert!(values(&from_daemon["findings"], "id").is_superset(&values(&recordings::fired(&from_file).into(), "id")));
}

#[test]
fn no_cell_is_a_formula() {
    let mut lab = Lab::new();
    lab.running_job("=1+1");
    lab.wait(60);
    let log = file(&lab.log());
    for command in [&["workloads"][..], &["top"], &["usage", "--by=owner"]] {
        let csv = text(&[command, &["--format=csv", path(&log)]].concat());
        assert!(csv.contains(",'=1+1,") && !csv.contains(",="), "{csv}");
    }
}
