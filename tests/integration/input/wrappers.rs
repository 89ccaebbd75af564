//! Wraps audit records as clouds and log shippers do. The results are synthetic.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{gzip, joined};

pub type Wrapper = fn(&[Value]) -> Vec<u8>;

const AKS_ID: &str = "/SUBSCRIPTIONS/0/RESOURCEGROUPS/ML/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/EAST";
const OTHER_LOG: &str = r#"I0131 08:00:00.000000 1 httplog.go:134] "HTTP" verb="GET" body={"kind":"Status"}"#;

/// Those that keep the record as it is. Each of the first `NAMING` names the cluster `east`.
pub const LOSSLESS: [(&str, Wrapper); 33] = [
    ("CloudWatch subscription", |records| gzip(subscription(records).to_string())),
    ("CloudWatch to Lambda", |records| text(json!({"awslogs": {"data": packed(subscription(records))}}))),
    ("CloudWatch to Kinesis", |records| {
        text(json!({"Records": [{"kinesis": {"data": packed(subscription(records))}}]}))
    }),
    ("Firehose to HTTP", |records| {
        let data: Vec<_> = deliveries(records).map(|one| json!({"data": packed(one)})).collect();
        text(json!({"requestId": "r-1", "timestamp": 1, "records": data}))
    }),
    ("Firehose to S3", |records| gzip(deliveries(records).flat_map(|one| gzip(one.to_string())).collect::<Vec<_>>())),
    ("Logs Insights", |records| {
        let cell = |field: &str, value: String| json!({"field": field, "value": value});
        let rows = each(records, |record| {
            json!([cell("@log", "1:/aws/eks/east/cluster".into()), cell("@message", record.to_string())])
        });
        pretty(json!({"results": rows, "statistics": {}, "status": "Complete"}))
    }),
    ("Event Hubs", |records| {
        let entry = |category: &str, log: String| json!({"category": category, "resourceId": AKS_ID, "properties": {"log": log, "stream": "stdout"}});
        let message = |records| json!({"records": ([vec![entry("kube-apiserver", OTHER_LOG.into())], each(records, |record| entry("kube-audit", record.to_string()))].concat())});
        joined(records.chunks(100).map(message)).into()
    }),
    ("AKSAudit table", |records| lines(records, aks_row)),
    ("AKSAudit table from the CLI", |records| pretty(each(records, |record| stringified(aks_row(record))).into())),
    ("AKSAudit table from the query API", |records| {
        let rows = each(records, |record| stringified(aks_row(record)));
        let columns: Vec<_> = rows[0].as_object().unwrap().keys().map(|name| json!({"name": name})).collect();
        let rows = each(&rows, |row| row.as_object().unwrap().values().cloned().collect());
        text(json!({"tables": [{"name": "PrimaryResult", "columns": columns, "rows": rows}]}))
    }),
    ("AzureDiagnostics table", |records| {
        lines(records, |record| json!({"_ResourceId": AKS_ID, "log_s": record.to_string()}))
    }),
    ("OTLP with strings", |records| otlp(records, |record| json!({"stringValue": record.to_string()}))),
    ("OTLP with maps", |records| otlp(records, any_value)),
    ("EventList", |records| text(json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": records}))),
    ("CloudWatch export to S3", |records| gzip(prefixed(records, "2026-12-25T08:00:00.000Z"))),
    ("filter-log-events", |records| {
        let events = each(
            records,
            |record| json!({"logStreamName": "kube-apiserver-audit-1", "ingestionTime": 1, "message": record.to_string()}),
        );
        pretty(json!({"events": events, "searchedLogStreams": []}))
    }),
    ("Logs Insights console", |records| {
        pretty(each(records, |record| json!({"@timestamp": "2026-12-25 08:00:00.000", "@message": record})).into())
    }),
    ("Logs Insights CSV", |records| {
        let rows = records
            .iter()
            .map(|record| format!("2026-12-25 08:00:00.000,\"{}\"", record.to_string().replace('"', "\"\"")));
        format!("@timestamp,@message\n{}", joined(rows)).into()
    }),
    ("OpenShift node-logs", |records| prefixed(records, "master-0.example.com").into()),
    ("Fluent Bit", |records| text(each(records, |record| json!({"date": 1.5, "log": record.to_string()})).into())),
    ("Fluent Bit stream", |records| {
        records.iter().flat_map(|record| text(json!({"date": 1.5, "log": record.to_string()}))).collect()
    }),
    ("Vector", |records| {
        lines(records, |record| json!({"host": "a", "source_type": "file", "message": record.to_string()}))
    }),
    ("Filebeat", |records| lines(records, |record| json!({"log": {"offset": 1}, "message": record.to_string()}))),
    ("Loki push", |records| text(json!({"streams": [loki_stream(records)]}))),
    ("Loki query", |records| {
        text(json!({"status": "success", "data": {"resultType": "streams", "result": [loki_stream(records)]}}))
    }),
    ("logcli", |records| prefixed(records, r#"2026-12-25T08:00:00Z {job="audit"}"#).into()),
    ("Splunk export", |records| {
        let rows = each(records, |record| json!({"preview": false, "result": {"_raw": record.to_string()}}));
        joined(rows.into_iter().chain([json!({"preview": false, "lastrow": true})])).into()
    }),
    ("Splunk results", |records| {
        let rows = each(records, |record| json!({"_raw": record.to_string(), "host": "a"}));
        text(json!({"preview": false, "init_offset": 0, "messages": [], "results": rows}))
    }),
    ("Splunk CSV", |records| {
        let rows = records.iter().map(|record| format!("\"{}\",a", record.to_string().replace('"', "\"\"")));
        format!("\"_raw\",host\n{}", joined(rows)).into()
    }),
    ("Datadog archive", |records| {
        gzip(lines(records, |record| json!({"_id": "1", "date": "2026-12-25T08:00:00.000Z", "attributes": record})))
    }),
    ("Datadog search", |records| {
        let logs = each(records, |record| json!({"id": "1", "type": "log", "attributes": {"attributes": record}}));
        text(json!({"data": logs, "meta": {"status": "done"}}))
    }),
    ("Panther", |records| {
        lines(records, |record| {
            let mut record = record.clone();
            record["stageTimestamp"] =
                record["stageTimestamp"].as_str().unwrap().replace('T', " ").replace('Z', "").into();
            record["p_log_type"] = "Amazon.EKS.Audit".into();
            record
        })
    }),
    ("logcli as JSON", |records| {
        lines(records, |record| json!({"labels": {}, "line": record.to_string(), "timestamp": "2026-12-25T08:00:00Z"}))
    }),
];

pub const NAMING: usize = 13;

pub const GKE: [(&str, Wrapper); 3] = [
    ("gcloud", |records| pretty(records.iter().rev().map(log_entry).collect())),
    ("LogEntry lines", |records| lines(records, log_entry)),
    ("Pub/Sub push", |records| {
        lines(
            records,
            |record| json!({"message": {"data": STANDARD.encode(log_entry(record).to_string()), "messageId": "1"}, "subscription": "s"}),
        )
    }),
];

/// Elastic Agent removes `metadata` from the bodies.
pub fn elastic(records: &[Value]) -> Vec<u8> {
    lines(records, |record| {
        let mut record = record.clone();
        for key in ["requestObject", "responseObject"] {
            record.get_mut(key).and_then(Value::as_object_mut).and_then(|body| body.remove("metadata"));
        }
        json!({"@timestamp": "2026-12-25T08:00:00Z", "log": {"offset": 1}, "kubernetes": {"audit": record}})
    })
}

fn text(value: Value) -> Vec<u8> {
    value.to_string().into()
}

fn pretty(value: Value) -> Vec<u8> {
    format!("{value:#}\n").into()
}

fn packed(value: Value) -> String {
    STANDARD.encode(gzip(value.to_string()))
}

fn each(records: &[Value], wrap: impl Fn(&Value) -> Value) -> Vec<Value> {
    records.iter().map(wrap).collect()
}

fn lines(records: &[Value], wrap: impl Fn(&Value) -> Value) -> Vec<u8> {
    joined(each(records, wrap)).into()
}

fn prefixed(records: &[Value], prefix: &str) -> String {
    joined(records.iter().map(|record| format!("{prefix} {record}")))
}

fn subscription(records: &[Value]) -> Value {
    let messages = records.iter().map(Value::to_string).chain([OTHER_LOG.into()]);
    let events: Vec<_> = messages.map(|message| json!({"id": "1", "timestamp": 1, "message": message})).collect();
    json!({"messageType": "DATA_MESSAGE", "logGroup": "/aws/eks/east/cluster", "logStream": "kube-apiserver-audit-1", "logEvents": events})
}

fn deliveries(records: &[Value]) -> impl Iterator<Item = Value> {
    let probe =
        json!({"messageType": "CONTROL_MESSAGE", "logGroup": "", "logEvents": [{"message": "CWL CONTROL MESSAGE"}]});
    [probe].into_iter().chain(records.chunks(100).map(subscription))
}

fn aks_row(record: &Value) -> Value {
    json!({
        "_ResourceId": AKS_ID.to_lowercase(),
        "AuditId": record["auditID"],
        "Level": record["level"],
        "Stage": record["stage"],
        "RequestUri": record["requestURI"],
        "Verb": record["verb"],
        "User": record["user"],
        "UserAgent": record["userAgent"],
        "ObjectRef": record["objectRef"],
        "ResponseStatus": record["responseStatus"],
        "RequestObject": record["requestObject"],
        "ResponseObject": record["responseObject"],
        "RequestReceivedTime": record["requestReceivedTimestamp"],
        "StageReceivedTime": record["stageTimestamp"],
    })
}

fn stringified(mut row: Value) -> Value {
    for cell in row.as_object_mut().unwrap().values_mut().filter(|cell| !cell.is_string()) {
        *cell = if cell.is_null() { "None".into() } else { cell.to_string().into() };
    }
    row
}

fn loki_stream(records: &[Value]) -> Value {
    json!({"stream": {"job": "audit"}, "values": each(records, |record| json!(["1", record.to_string()]))})
}

fn otlp(records: &[Value], body: fn(&Value) -> Value) -> Vec<u8> {
    let resource = json!({"attributes": [{"key": "k8s.cluster.name", "value": {"stringValue": "east"}}]});
    let request = |records| {
        let records = each(records, |record| json!({"timeUnixNano": "1", "body": body(record)}));
        json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]})
    };
    joined(records.chunks(100).map(request)).into()
}

fn any_value(value: &Value) -> Value {
    let one = |key: &str, value: Value| Value::from_iter([(key, value)]);
    match value {
        Value::Null => json!({}),
        Value::Bool(_) => one("boolValue", value.clone()),
        Value::Number(number) => one("intValue", number.to_string().into()),
        Value::String(_) => one("stringValue", value.clone()),
        Value::Array(elements) => one("arrayValue", one("values", elements.iter().map(any_value).collect())),
        Value::Object(members) => {
            let pairs =
                members.iter().map(|(key, value)| Value::from_iter([("key", json!(key)), ("value", any_value(value))]));
            one("kvlistValue", one("values", pairs.collect()))
        }
    }
}

fn log_entry(record: &Value) -> Value {
    let part = |key: &str| record["objectRef"][key].as_str();
    let scope =
        part("namespace").filter(|_| part("resource") != Some("namespaces")).map(|name| format!("namespaces/{name}"));
    let path = [
        part("apiGroup").or(Some("core")),
        part("apiVersion"),
        scope.as_deref(),
        part("resource"),
        part("name"),
        part("subresource"),
    ];
    let group: Vec<_> = part("apiGroup").unwrap_or("core.k8s.io").rsplit('.').map(Some).collect();
    let method =
        [group, vec![part("apiVersion"), part("resource"), part("subresource"), record["verb"].as_str()]].concat();
    let code = match record["responseStatus"]["code"].as_u64().unwrap() {
        ..300 => 0,
        400 | 422 => 3,
        403 => 7,
        404 => 5,
        409 => 10,
        _ => 13,
    };
    let last = record["stage"] == "ResponseComplete";
    json!({
        "insertId": record["auditID"],
        "logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"id": record["auditID"], "first": true, "last": last, "producer": "k8s.io"},
        "resource": {"type": "k8s_cluster", "labels": {"cluster_name": "east"}},
        "timestamp": record["stageTimestamp"],
        "receiveTimestamp": "2027-01-01T00:00:00Z",
        "protoPayload": {
            "serviceName": "k8s.io",
            "methodName": method.into_iter().flatten().collect::<Vec<_>>().join("."),
            "resourceName": path.into_iter().flatten().collect::<Vec<_>>().join("/"),
            "authenticationInfo": {"principalEmail": record["user"]["username"]},
            "requestMetadata": {"callerSuppliedUserAgent": record["userAgent"]},
            "status": {"code": code, "message": record["responseStatus"]["message"]},
            "request": record["requestObject"],
            "response": record["responseObject"],
        },
    })
}
