//! What clouds and log stores do to a record, beyond wrapping it.

use super::*;

fn causes(text: impl ToString) -> Vec<String> {
    decode(text.to_string()).problems.into_iter().map(|problem| problem.cause).collect()
}

fn log_entry(fields: Value) -> String {
    let mut entry = json!({
        "timestamp": "2026-01-31T08:00:00Z",
        "protoPayload": {
            "methodName": "io.x-k8s.kueue.v1beta2.workloads.patch",
            "resourceName": "kueue.x-k8s.io/v1beta2/namespaces/team/workloads/w",
        },
    });
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    entry.to_string()
}

#[test]
fn gke_marks_a_dry_run_with_a_label() {
    let labelled = |name: &str| observed(decode(log_entry(json!({"labels": {name: "All"}}))));
    assert_eq!(labelled("command.gke.io/dryRun"), [What::Tick]);
    assert!(matches!(labelled("authorization.k8s.io/decision")[..], [What::Change(_)]));
}

#[test]
fn a_time_without_a_zone_is_read_only_from_panther() {
    let (time, panther) = ("2026-01-31 08:00:00.38", "Amazon.EKS.Audit");
    for text in [
        record(json!({"stageTimestamp": time, "p_log_type": panther})).to_string(),
        log_entry(json!({"timestamp": time, "p_log_type": panther})),
    ] {
        assert_eq!(decode(&text).groups[0].latest_time(), "2026-01-31T08:00:00.38Z".parse().ok());
        assert!(causes(text.replace("p_log_type", "other"))[0].contains("no zone"));
    }
}

#[test]
fn a_record_that_a_cloud_cut_off_counts_as_one_without_bodies() {
    let mut head = record(json!({}));
    head.as_object_mut().unwrap().retain(|key, _| key != "stageTimestamp" && key != "responseStatus");
    let head = format!(r#"{},"responseStatus":{{"code":200}}"#, head.to_string().strip_suffix('}').unwrap());
    let bodies =
        format!(r#","requestObject":{{"spec":{{"a":[{{}},"{CANARY}\""]}}}},"responseObject":{{"metadata":{{}}"#);
    let time = "2026-01-31T08:00:07Z";
    let expected = observed(decode(record(json!({})).to_string()));
    for length in 0..=bodies.len() {
        let log = format!("{head}{}", &bodies[..length]);
        for envelope in [
            json!({"category": "kube-audit", "time": time, "properties": {"log": log}}),
            json!({"TimeGenerated": time, "log_s": log}),
            json!({"logEvents": [{"timestamp": 1_769_846_407_000_u64, "message": log}]}),
            json!({"@timestamp": "2026-01-31 08:00:07.000", "@message": format!("{log}[Truncated...]")}),
        ] {
            let batch = decode(envelope.to_string());
            assert_eq!((batch.unreadable(), batch.groups[0].latest_time()), (0, time.parse().ok()), "{envelope}");
            assert_eq!(observed(batch), expected, "{envelope}");
        }
    }
    let without_outcome = json!({"TimeGenerated": time, "log_s": head[..head.len() - 2]});
    assert_eq!(causes(without_outcome), ["JSON that is broken or cut off"]);
}

#[test]
fn a_partial_answer_ends_in_a_gap() {
    let (parsed, line) = (record(json!({})), record(json!({})).to_string());
    let datadog = json!([{"type": "log", "attributes": {"attributes": parsed}}]);
    for (mut answer, key, whole, partial) in [
        (
            json!({"tables": [{"columns": [{"name": "log_s"}], "rows": [[line]]}]}),
            "error",
            Value::Null,
            json!({"code": "PartialError"}),
        ),
        (json!({"results": [[{"field": "@message", "value": line}]]}), "status", json!("Complete"), json!("Timeout")),
        (json!({"hits": {"hits": [{"_source": parsed}]}}), "timed_out", json!(false), json!(true)),
        (json!({"hits": {"hits": [{"_source": parsed}]}}), "_shards", json!({"failed": 0}), json!({"failed": 1})),
        (json!({"results": [{"_raw": line}]}), "preview", json!(false), json!(true)),
        (json!({"preview": false, "results": [{"_raw": line}]}), "messages", json!([]), json!([{"type": "ERROR"}])),
        (json!({"data": datadog}), "meta", json!({"status": "done"}), json!({"status": "timeout"})),
    ] {
        answer[key] = whole;
        assert!(matches!(observed(decode(answer.to_string()))[..], [What::Change(_)]), "{answer}");
        answer[key] = partial;
        assert!(matches!(observed(decode(answer.to_string()))[..], [What::Change(_), What::Gap]), "{answer}");
    }
}

#[test]
fn an_export_that_lacks_what_is_needed_says_so() {
    assert!(causes(json!({"preview": false, "result": {"verb": "get"}}))[0].contains("_raw"));
    let remapped = record(json!({"responseStatus": {}, "http": {"status_code": 200}}));
    assert!(causes(json!({"_id": "1", "date": "x", "attributes": remapped}))[0].contains("Datadog pipeline"));
}
