//! GKE: Cloud Logging's `LogEntry`, which is no audit record but says the same, and Pub/Sub's wrappers.

use smallvec::SmallVec;

use super::{base64, each, mixed_line, value};
use crate::decode::{
    audit::{Method, Write},
    json::{Json, Members},
    repair,
    sink::{Flaw, Sink},
};

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [audit, structured, plain, resource, message, received, entries] = envelope.pick([
        "protoPayload",
        "jsonPayload",
        "textPayload",
        "resource",
        "message",
        "receivedMessages",
        "entries",
    ]);
    if audit.or(structured).or(plain).exists() {
        sink.name_cluster(&resource.get("labels").get("cluster_name").text());
    }
    if audit.is_object() {
        let [service, payload @ ..] = audit.pick([
            "serviceName",
            "methodName",
            "resourceName",
            "authenticationInfo",
            "requestMetadata",
            "status",
            "request",
            "response",
        ]);
        if service.exists() && !service.is("k8s.io") {
            sink.foreign();
        } else {
            sink.record(envelope.json, |sink| entry(sink, envelope, payload));
        }
    } else if structured.or(plain).exists() {
        mixed_line(sink, structured.or(plain));
    } else if message.get("data").is_string() {
        base64(sink, message.get("data"));
    } else if received.or(entries).is_array() {
        each(sink, received.or(entries), value);
    } else {
        return false;
    }
    true
}

fn entry<'a>(sink: &mut Sink, envelope: &Members<'a>, payload: [Json<'a>; 7]) -> Result<(), Flaw> {
    let [method, path, user, caller, status, request, response] = payload;
    let (json, [time, id, operation]) = (envelope.json, envelope.pick(["timestamp", "insertId", "operation"]));
    let time =
        time.time().map_or_else(|| repair::zoneless_time(json, time, "a LogEntry without a valid timestamp"), Ok)?;
    let [operation_id, first, last] = operation.pick(["id", "first", "last"]);
    let (method, path) = (method.text(), path.text());
    let verb = method.rsplit('.').next().unwrap_or_default();
    let is_complete = last.is_true() || !first.is_true();
    let method = Method::of(verb.as_bytes()).filter(|_| is_complete);
    let Some((method, target)) = method.and_then(|method| Some((method, Target::new(&path)?))) else {
        sink.tick(time);
        return Ok(());
    };
    let write = Write {
        json,
        time,
        method,
        group: target.group.into(),
        resource: target.resource.into(),
        subresource: target.subresource.into(),
        namespace: target.namespace.into(),
        name: target.name.into(),
        uid: json.absent(),
        code: http_code(status.get("code").number().unwrap_or(0), response),
        status,
        id: operation_id.or(id),
        uri: json.absent(),
        marked_dry_run: envelope.get("labels").get("command.gke.io/dryRun").is_filled(),
        user: (user, "principalEmail"),
        agent: caller.get("callerSuppliedUserAgent"),
        request,
        response,
    };
    write.read(sink)
}

/// The parts of `GROUP/VERSION/[namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]]`.
struct Target<'a> {
    group: &'a str,
    namespace: &'a str,
    resource: &'a str,
    name: &'a str,
    subresource: &'a str,
}

impl<'a> Target<'a> {
    fn new(path: &'a str) -> Option<Self> {
        let parts: SmallVec<[_; 8]> = path.splitn(8, '/').collect();
        let (group, namespace, rest) = match parts.as_slice() {
            [group, _, "namespaces", namespace, rest @ ..] if !rest.is_empty() => (*group, *namespace, rest),
            [group, _, rest @ ..] => (*group, "", rest),
            _ => return None,
        };
        let part = |n: usize| rest.get(n).copied().unwrap_or_default();
        let group = if group == "core" { "" } else { group };
        Some(Self { group, namespace, resource: rest.first()?, name: part(1), subresource: part(2) })
    }
}

/// The status is a gRPC code. A logged `Status` still has the HTTP one.
fn http_code(grpc: u64, response: Json) -> u16 {
    match grpc {
        0 => 200,
        _ if let Some(code @ 400..600) = response.get("code").number() => code as u16,
        3 | 9 | 11 => 400,
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        8 => 429,
        16 => 401,
        _ => 500,
    }
}
