//! Snapshots and Events in files.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{saved::utf16, *};

const LEAKY: &str = "kueue-0.19-frameworks";

fn snapshot(recording: &str) -> Value {
    serde_json::from_str(&recordings::unpack(recording, "snapshot.json.zst")).unwrap()
}

fn end_of(recording: &str) -> String {
    let expected: Value =
        serde_json::from_slice(&fs::read(recordings::path(recording, "expected.json")).unwrap()).unwrap();
    expected["endsAt"].as_str().unwrap().to_owned()
}

fn at_end(recording: &str, content: impl AsRef<[u8]>) -> Run {
    Folder::new().analyze(&["--format=json", "--at", &end_of(recording), "-"], content.as_ref())
}

#[test]
fn json_and_yaml_give_the_same_findings_however_they_were_saved() {
    let list = snapshot(LEAKY);
    let expected = at_end(LEAKY, list.to_string()).report();
    assert!(!recordings::fired(&expected).is_empty());

    let items = list["items"].as_array().unwrap();
    let yaml = serde_saphyr::to_string(&list).unwrap();
    // The padding takes the list past the number of nodes that the YAML parser allows by default.
    let long = format!(
        "apiVersion: v1\nitems:\n{}padding: [{}]\nkind: List\n",
        joined(items.iter().map(|item| format!("- {item}"))),
        "1,".repeat(250_000)
    );
    let lists = joined(
        items.chunks(50).map(|items| format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items}))),
    );
    for (form, content) in [
        ("YAML", yaml.clone().into_bytes()),
        (
            "YAML from PowerShell",
            utf16(&format!("\u{feff}Warning: v1beta1 is deprecated\n{yaml}").replace('\n', "\r\n"), u16::to_le_bytes),
        ),
        ("long YAML", long.into_bytes()),
        ("several lists", lists.into_bytes()),
    ] {
        assert_same_findings(&at_end(LEAKY, content).report(), &expected, form);
    }
}

#[test]
fn the_report_says_where_a_snapshots_time_came_from() {
    let (folder, list) = (Folder::new(), snapshot(RECORDING).to_string());
    let file = fs::File::options().write(true).open(folder.file("plain", &list)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)).unwrap();
    folder.file(
        "dated",
        format!("{}\n{list}", json!({"kind": "KueuewatchSnapshot", "time": "2027-01-01T00:00:00Z", "kinds": ["pods"]})),
    );
    let dating = |args: &[&str], input: &str| {
        let summary =
            &folder.analyze(&[&["--format=json"], args].concat(), input.as_bytes()).report()["input"]["snapshots"][0];
        format!("{} {}", summary["timeFrom"].as_str().unwrap(), &summary["time"].as_str().unwrap()[..10])
    };
    assert_eq!(dating(&["plain"], ""), "modification time 2027-01-15");
    assert_eq!(dating(&["plain", "--at=2027-02-01T00:00:00Z"], ""), "--at 2027-02-01");
    assert_eq!(dating(&["dated", "--at=2027-02-01T00:00:00Z"], ""), "recorded 2027-01-01");
    assert!(dating(&["-"], &list).starts_with("now "));
}

#[test]
fn a_snapshot_that_is_cut_off_raises_no_alarm_for_what_it_lacks() {
    let mut list = snapshot(LEAKY);
    let whole = recordings::fired(&at_end(LEAKY, list.to_string()).report());
    list["items"].as_array_mut().unwrap().sort_by_key(|item| item["kind"] == "Pod");
    let text = format!("{list:#}");
    let second_pod = text.match_indices("\n      \"kind\": \"Pod\"").nth(1).unwrap().0;
    let run = at_end(LEAKY, &text[..second_pod]);
    assert!(run.err.contains("the snapshot is incomplete"), "{}", run.err);
    for found in recordings::fired(&run.report()) {
        assert!(
            whole.iter().any(|real| real["namespace"] == found["namespace"] && real["kind"] == found["kind"]),
            "{found}"
        );
    }
}

#[test]
fn events_alone_count_once_in_each_form() {
    let recording = "kueue-0.19-readiness";
    let mut events = snapshot(recording)["items"].take();
    events.as_array_mut().unwrap().retain(|item| item["kind"] == "Event");
    let expected = at_end(recording, json!({"kind": "List", "items": events}).to_string()).report();
    assert!(recordings::fired(&expected).iter().any(|found| found["cause"] == "evicted-repeatedly"));

    let events = events.as_array().unwrap();
    let watched = |change: &'static str| events.iter().map(move |event| json!({"type": change, "object": event}));
    let exported = events.iter().cloned().map(|mut event| {
        event.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
        event
    });
    let logged = events.iter().map(|event| json!({"logName": "projects/p/logs/events", "jsonPayload": event}));
    for (form, content) in [
        (
            "--watch, which prints an Event again when it expires",
            joined(events.iter().chain(events).map(|event| format!("{event:#}"))),
        ),
        ("--output-watch-events", joined(watched("ADDED").chain(watched("DELETED")))),
        ("kubernetes-event-exporter", joined(exported)),
        ("GKE's event log", joined(logged)),
    ] {
        assert_same_findings(&at_end(recording, content).report(), &expected, form);
    }
}
