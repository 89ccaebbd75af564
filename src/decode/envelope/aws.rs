//! CloudWatch Logs, as subscriptions, Firehose, Kinesis, Lambda and the CLI wrap it.

use super::{base64, dated_line, each};
use crate::{
    decode::{
        json::{Json, Members},
        sink::Sink,
    },
    model::Time,
};

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [log_events, group, lambda, records, kinesis, request_id, events, results, message, stream] = envelope.pick([
        "logEvents",
        "logGroup",
        "awslogs",
        "records",
        "Records",
        "requestId",
        "events",
        "results",
        "@message",
        "logStreamName",
    ]);
    if log_events.is_array() {
        // A CONTROL_MESSAGE only tests the destination.
        if !envelope.get("messageType").is("CONTROL_MESSAGE") {
            name_cluster(sink, group);
            each(sink, log_events, log_event);
        }
    } else if lambda.is_object() {
        base64(sink, lambda.get("data"));
    } else if records.is_array() {
        if request_id.is_string() {
            sink.batch.request_id = Some(request_id.sym().to_string());
        }
        each(sink, records, |sink, record| base64(sink, record.get("data")));
    } else if kinesis.is_array() {
        each(sink, kinesis, |sink, record| base64(sink, record.get("Data").or(record.at("kinesis.data"))));
    } else if events.is_array() {
        each(sink, events, |sink, event| {
            let [message, timestamp, ingested] = event.pick(["message", "timestamp", "ingestionTime"]);
            if message.is_string() && ingested.exists() {
                dated_line(sink, message, milliseconds(timestamp));
            } else {
                super::value(sink, event);
            }
        });
    } else if results.is_array() {
        let status = envelope.get("status");
        if status.is_string() && !status.is("Complete") {
            sink.partial_answer("Logs Insights");
        }
        each(sink, results, insights_row);
    } else if message.exists() {
        name_cluster(sink, envelope.get("@log"));
        dated_line(sink, message, envelope.get("@timestamp").time_in_utc());
    } else if stream.is_string() {
        log_event(sink, envelope.json);
    } else {
        return false;
    }
    true
}

/// `{"timestamp": MILLISECONDS, "message": ..}`.
fn log_event(sink: &mut Sink, event: Json) {
    let [message, timestamp] = event.pick(["message", "timestamp"]);
    dated_line(sink, message, milliseconds(timestamp));
}

fn milliseconds(timestamp: Json) -> Option<Time> {
    i64::try_from(timestamp.number()?).ok()?.checked_mul(1000).map(Time::from_micros)
}

/// `[{"field": "@message", "value": ..}, ..]`.
fn insights_row(sink: &mut Sink, row: Json) {
    let field = |name: &str| {
        row.elements().find(|cell| cell.get("field").is(name)).map_or(row.absent(), |cell| cell.get("value"))
    };
    name_cluster(sink, field("@log"));
    dated_line(sink, field("@message"), field("@timestamp").time_in_utc());
}

/// EKS logs to the group `/aws/eks/NAME/cluster`. Logs Insights puts the account before it.
fn name_cluster(sink: &mut Sink, group: Json) {
    let group = group.text();
    let name = group.split_once("/aws/eks/").and_then(|(_, rest)| rest.strip_suffix("/cluster"));
    sink.name_cluster(name.unwrap_or_default());
}
