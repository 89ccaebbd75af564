//! Writes an amplified log in the forms that people have it in: plain, rotated, or as a cloud exports it.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result};
use chrono::DateTime;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    amplify::{self, Shape},
    measure::show,
};

const ROTATIONS: usize = 20;

/// Gives the file's size.
fn write_file(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<u64> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    write(&mut file)?;
    // Otherwise the kernel would write it out during the measurements.
    let file = file.into_inner()?;
    file.sync_all()?;
    Ok(file.metadata()?.len())
}

fn write_line(file: &mut impl Write, line: &[u8]) -> io::Result<()> {
    file.write_all(line).and_then(|()| file.write_all(b"\n"))
}

fn lines(shape: Shape) -> Result<Vec<Vec<u8>>> {
    let mut lines = vec![];
    amplify::generate(shape, |line| {
        lines.push(line.to_vec());
        Ok(())
    })?;
    Ok(lines)
}

pub fn write_log(folder: &Path, shape: Shape) -> Result<String> {
    let (path, mut lines) = (folder.join(format!("{}-{}-{}.jsonl", shape.rounds, shape.copies, shape.noise)), 0);
    let size = write_file(&path, |file| {
        amplify::generate(shape, |line| {
            lines += 1;
            write_line(file, line)
        })
    })?;
    show(
        &format!("{} x {} copies, noise {}", shape.rounds, shape.copies, shape.noise),
        format_args!("{:.1} GB, {lines} records", size as f64 / 1e9),
    );
    Ok(path.display().to_string())
}

/// Gives the folder that holds the files.
pub fn write_rotated(folder: &Path, shape: Shape) -> Result<String> {
    let (folder, lines, mut size) = (folder.join("rotated"), lines(shape)?, 0);
    fs::create_dir(&folder)?;
    for (n, part) in lines.chunks(lines.len().div_ceil(ROTATIONS)).enumerate() {
        size += write_file(&folder.join(format!("audit-{n:02}.log.gz")), |file| {
            let mut packed = GzEncoder::new(file, Compression::default());
            write_line(&mut packed, &part.join(&b'\n'))?;
            Ok(packed.try_finish()?)
        })?;
    }
    show(&format!("{ROTATIONS} gzip files"), format_args!("{:.0} MB, {} records", size as f64 / 1e6, lines.len()));
    Ok(folder.display().to_string())
}

/// One document that lists the records, each in a cloud's wrapping.
pub struct Export {
    name: &'static str,
    /// What comes before, between and after the entries.
    frame: [&'static str; 3],
    entry: fn(&str) -> Result<String>,
    is_newest_first: bool,
}

pub const EXPORTS: [Export; 3] = [
    Export {
        name: "aws logs filter-log-events",
        frame: ["{\n    \"events\": [\n", ",\n", "\n    ],\n    \"searchedLogStreams\": []\n}\n"],
        entry: cloudwatch_event,
        is_newest_first: false,
    },
    Export { name: "gcloud logging read", frame: ["[\n", ",\n", "\n]\n"], entry: log_entry, is_newest_first: true },
    Export {
        name: "AKS's records",
        frame: ["{\"records\": [", ",", "]}\n"],
        entry: aks_record,
        is_newest_first: false,
    },
];

impl Export {
    pub fn write(&self, folder: &Path, shape: Shape) -> Result<String> {
        let (path, mut lines, [opening, between, closing]) = (folder.join("export.json"), lines(shape)?, self.frame);
        if self.is_newest_first {
            lines.reverse();
        }
        let size = write_file(&path, |file| {
            for (n, line) in lines.iter().enumerate() {
                write!(file, "{}{}", if n == 0 { opening } else { between }, (self.entry)(str::from_utf8(line)?)?)?;
            }
            Ok(file.write_all(closing.as_bytes())?)
        })?;
        show(self.name, format_args!("{:.1} GB", size as f64 / 1e9));
        Ok(path.display().to_string())
    }
}

fn time_of(record: &str) -> Result<&str> {
    Ok(&record[amplify::value_of(record.as_bytes(), "stageTimestamp").context("a record without a time")?])
}

fn cloudwatch_event(record: &str) -> Result<String> {
    let (millis, message) = (DateTime::parse_from_rfc3339(time_of(record)?)?.timestamp_millis(), json!(record));
    Ok(format!(
        r#"        {{
            "logStreamName": "kube-apiserver-audit-0123456789abcdef0123456789abcdef",
            "timestamp": {millis},
            "message": {message},
            "ingestionTime": {millis},
            "eventId": "{millis:056}"
        }}"#
    ))
}

fn aks_record(record: &str) -> Result<String> {
    const CLUSTER: &str = "/SUBSCRIPTIONS/00000000-0000-4000-8000-000000000000/RESOURCEGROUPS/ML/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/EAST";
    let (time, log) = (time_of(record)?, json!(record));
    Ok(format!(
        r#"{{ "category": "kube-audit", "operationName": "Microsoft.ContainerService/managedClusters/diagnosticLogs/Read", "properties": {{"log":{log},"stream":"stdout","pod":"kube-apiserver-0123456789-abcde"}}, "resourceId": "{CLUSTER}", "time": "{time}"}}"#
    ))
}

/// GKE's entry. It keeps all the bodies, as GKE does not, so that the findings can be checked.
fn log_entry(record: &str) -> Result<String> {
    let record: Value = serde_json::from_str(record)?;
    let part = |key: &str| record["objectRef"][key].as_str();
    let join = |parts: &[Option<&str>], between| parts.iter().flatten().copied().collect::<Vec<_>>().join(between);
    let (group, version, resource) = (part("apiGroup").or(Some("core")), part("apiVersion"), part("resource"));
    let namespace = part("namespace").filter(|_| resource != Some("namespaces"));
    let scope = namespace.and(Some("namespaces"));
    let path = join(&[group, version, scope, namespace, resource, part("name"), part("subresource")], "/");
    let method = join(&[Some("io.k8s"), group, version, resource, part("subresource"), record["verb"].as_str()], ".");
    let code = match record["responseStatus"]["code"].as_u64().unwrap_or(200) {
        ..300 => 0,
        400 | 422 => 3,
        403 => 7,
        404 => 5,
        409 => 10,
        _ => 13,
    };
    let mut payload = json!({
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "authenticationInfo": {"principalEmail": record["user"]["username"]},
        "authorizationInfo": [{"granted": true, "permission": method, "resource": path}],
        "methodName": method,
        "requestMetadata": {"callerIp": record["sourceIPs"][0], "callerSuppliedUserAgent": record["userAgent"]},
        "resourceName": path,
        "serviceName": "k8s.io",
        "status": {"code": code},
    });
    for (place, value) in [("request", &record["requestObject"]), ("response", &record["responseObject"])] {
        if !value.is_null() {
            payload[place] = value.clone();
        }
    }
    if let Some(message) = record["responseStatus"].get("message") {
        payload["status"]["message"] = message.clone();
    }
    let is_last = record["stage"] == "ResponseComplete";
    let entry = json!({
        "insertId": record["auditID"],
        "labels": record["annotations"],
        "logName": "projects/ml/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"first": true, "id": record["auditID"], "last": is_last, "producer": "k8s.io"},
        "protoPayload": payload,
        "receiveTimestamp": record["stageTimestamp"],
        "resource": {"labels": {"cluster_name": "east", "location": "us-east1", "project_id": "ml"}, "type": "k8s_cluster"},
        "timestamp": record["stageTimestamp"],
    });
    Ok(format!("  {entry:#}").replace('\n', "\n  "))
}
