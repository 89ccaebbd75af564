//! Audit records: which ones matter, and what each says happened.

use std::borrow::Cow;

use super::{
    denial, event,
    json::{self, Json, Members},
    kinds,
    object::{self, Object, Reading},
    repair::zoneless_time,
    selection,
    sink::{Flaw, Sink},
};
use crate::model::*;

/// How a record starts in a log file. In a webhook batch it lacks these members.
const OPENING: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;

/// The other members, in the API server's order.
const KEYS: [&str; 16] = [
    "level",
    "auditID",
    "stage",
    "requestURI",
    "verb",
    "user",
    "impersonatedUser",
    "sourceIPs",
    "userAgent",
    "objectRef",
    "responseStatus",
    "requestObject",
    "responseObject",
    "requestReceivedTimestamp",
    "stageTimestamp",
    "annotations",
];

/// An audit record's top level.
pub struct Record<'a> {
    /// The whole record, with its true end.
    pub json: Json<'a>,
    id: Json<'a>,
    stage: Json<'a>,
    uri: Json<'a>,
    verb: Json<'a>,
    user: Json<'a>,
    impersonated: Json<'a>,
    agent: Json<'a>,
    target: Json<'a>,
    status: Json<'a>,
    request: Json<'a>,
    response: Json<'a>,
    time: Json<'a>,
    earlier_time: Json<'a>,
}

/// A completed write, in the terms of no one log format.
pub struct Write<'a> {
    /// The whole record, for its size.
    pub json: Json<'a>,
    pub time: Time,
    pub method: Method,
    pub group: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub subresource: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// The UID that the request named.
    pub uid: Json<'a>,
    pub code: u16,
    /// A `Status`, or anything else with a `message`.
    pub status: Json<'a>,
    pub id: Json<'a>,
    /// Absent if the log leaves it out.
    pub uri: Json<'a>,
    /// The log marks it as a dry run, since it leaves out the URI that would show that.
    pub marked_dry_run: bool,
    /// The effective user, and the key of the name in it.
    pub user: (Json<'a>, &'static str),
    pub agent: Json<'a>,
    pub request: Json<'a>,
    pub response: Json<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Method {
    /// `None` for a read.
    pub fn of(verb: &[u8]) -> Option<Self> {
        match verb {
            b"create" => Some(Self::Create),
            b"update" => Some(Self::Update),
            b"patch" => Some(Self::Patch),
            b"delete" => Some(Self::Delete),
            b"deletecollection" => Some(Self::DeleteCollection),
            _ => None,
        }
    }
}

impl<'a> Record<'a> {
    /// Reads an object that is written as the API server writes a record, which nearly all are.
    pub fn in_order(json: Json<'a>) -> Option<Self> {
        json.try_in_order(OPENING, &KEYS).map(|(values, end)| Self::new(json.ending_at(end), values))
    }

    pub fn in_any_order(object: &Members<'a>) -> Self {
        Self::new(object.json, object.pick(KEYS))
    }

    #[inline(always)]
    fn new(json: Json<'a>, values: [Json<'a>; KEYS.len()]) -> Self {
        let [_, id, stage, uri, verb, user, impersonated, _, agent, rest @ ..] = values;
        let [target, status, request, response, earlier_time, time, _] = rest;
        Self {
            json,
            id,
            stage,
            uri,
            verb,
            user,
            impersonated,
            agent,
            target,
            status,
            request,
            response,
            time,
            earlier_time,
        }
    }

    #[inline]
    pub fn is_audit(&self) -> bool {
        self.id.exists() || (self.verb.exists() && (self.stage.exists() || self.time.exists() || self.target.exists()))
    }

    pub fn read(&self, sink: &mut Sink) -> Result<(), Flaw> {
        // Kubernetes 1.7 had only `timestamp`.
        let time = if self.time.or(self.earlier_time).exists() {
            self.time.or(self.earlier_time)
        } else {
            self.json.get("timestamp")
        };
        let time = time
            .time()
            .map_or_else(|| zoneless_time(self.json, time, "an audit record without a valid stageTimestamp"), Ok)?;
        if !self.verb.is_string() {
            return Err(Flaw::Invalid("an audit record without a verb"));
        }
        let is_complete = self.stage.is("ResponseComplete") || !self.stage.exists();
        let Some(method) = Method::of(&self.verb.bytes()).filter(|_| is_complete && self.target.exists()) else {
            sink.tick(time);
            return Ok(());
        };
        if !self.target.is_object() || (self.status.exists() && !self.status.is_object()) {
            return Err(Flaw::Invalid("an audit record whose objectRef or responseStatus is not an object"));
        }
        let [resource, namespace, name, uid, group, _, _, subresource] = self.target.pick_in_order(&[
            "resource",
            "namespace",
            "name",
            "uid",
            "apiGroup",
            "apiVersion",
            "resourceVersion",
            "subresource",
        ]);
        let code = self.code()?;
        let write = Write {
            json: self.json,
            time,
            method,
            group: group.text(),
            resource: resource.text(),
            subresource: subresource.text(),
            namespace: namespace.text(),
            name: name.text(),
            uid,
            code,
            status: self.status,
            id: self.id,
            uri: self.uri,
            marked_dry_run: false,
            user: (if self.impersonated.is_filled() { self.impersonated } else { self.user }, "username"),
            agent: self.agent,
            request: self.request,
            response: self.response,
        };
        write.read(sink)
    }

    /// The answer's status code, or zero if there was none.
    #[inline(always)]
    fn code(&self) -> Result<u16, Flaw> {
        if let Some([last @ b'0'..=b'9', b'}']) = self.status.raw().strip_prefix(br#"{"metadata":{},"code":20"#) {
            return Ok(200 + u16::from(last - b'0'));
        }
        let [message, code] = self.status.pick(["message", "code"]);
        match code.count() {
            // The API server makes this answer up when a handler gave none.
            _ if message.is("Connection closed early") => Ok(0),
            Some(code) => Ok(code.try_into().unwrap_or(0)),
            None if code.exists() => Err(Flaw::Invalid("an audit record whose status code is not a number")),
            None => Ok(0),
        }
    }
}

/// The value of a query parameter, still percent-encoded, unless it is empty.
fn parameter<'a>(uri: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut parameters = uri[memchr::memchr(b'?', uri)? + 1..].split(|byte| *byte == b'&');
    parameters.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"=").filter(|value| !value.is_empty()))
}

impl Write<'_> {
    pub fn read(&self, sink: &mut Sink) -> Result<(), Flaw> {
        let before = sink.pending.len();
        let succeeded = (200..300).contains(&self.code);
        let stores = matches!(self.method, Method::Create | Method::Update | Method::Patch);
        match (&*self.group, &*self.resource) {
            _ if self.code >= 500 => {
                if let Some(webhook) = denial::unreachable_kueue_webhook(&self.status.get("message").text()) {
                    sink.observe(self.time, What::KueueUnreachable { webhook });
                }
            }
            ("coordination.k8s.io", "leases") if succeeded && stores => self.lease(sink),
            ("coordination.k8s.io", "leases") => {}
            ("" | "events.k8s.io", "events") if succeeded && stores => {
                if let Some((event, _)) = event::read(self.response, sink.owners()).filter(|_| !self.is_dry_run()) {
                    sink.check_size(self.json)?;
                    sink.observe(self.time, What::Event(Box::new(event)));
                }
            }
            (group, resource) if succeeded || matches!(self.code, 400 | 403 | 422) => {
                let kind = kinds::of_resource(group, resource, !self.namespace.is_empty(), sink.owners());
                if let Some(kind) = kind.filter(|_| !self.is_dry_run()) {
                    sink.check_size(self.json)?;
                    if succeeded { self.success(kind, sink) } else { self.refusal(kind, sink) }
                }
            }
            _ => {}
        }
        if sink.pending.len() == before {
            sink.tick(self.time);
        }
        Ok(())
    }

    fn lease(&self, sink: &mut Sink) {
        let what = if self.namespace == "kube-system" && self.name.starts_with("apiserver-") {
            What::Heartbeat { lease: json::name(&self.name) }
        } else if Lease::is_kueues(&self.name) {
            let spec = self.response.or(self.request).get("spec");
            What::KueueLease(Some(object::lease(json::name(&self.namespace), spec)))
        } else {
            return;
        };
        if !self.is_dry_run() {
            sink.observe(self.time, what);
        }
    }

    fn has_parameter(&self, name: &str) -> bool {
        parameter(&self.uri.bytes(), name).is_some()
    }

    fn is_dry_run(&self) -> bool {
        self.marked_dry_run
            || self.has_parameter("dryRun")
            || match self.method {
                Method::Delete | Method::DeleteCollection => self.request.get("dryRun").is_filled(),
                _ => self.subresource == "eviction" && self.request.at("deleteOptions.dryRun").is_filled(),
            }
    }

    fn origin(&self) -> Origin {
        let agent = self.agent.text();
        let actor = Actor::new(json::cut(&self.user.0.get(self.user.1).text()), &agent);
        Origin::Audit { id: self.id.id(), actor, kueue: kueue_version(&agent) }
    }

    /// The object as the request names it.
    fn target(&self, kind: Kind) -> ObjectRef {
        let uid = if self.method == Method::Update { self.uid.id() } else { None };
        // The audit log places a Namespace in itself.
        let namespace = if kind.role() == Role::Namespace { Sym::default() } else { json::name(&self.namespace) };
        ObjectRef { kind, namespace, name: json::name(&self.name), uid }
    }

    fn change(&self, sink: &mut Sink, object: ObjectRef, verb: Verb, body: Option<Body>) {
        let write = matches!(object.kind.role(), Role::Workload | Role::Pod).then(|| self.kind());
        sink.observe(self.time, What::Change(Box::new(Change { object, verb, origin: self.origin(), body, write })));
    }

    fn kind(&self) -> WriteKind {
        let method = match self.method {
            Method::Create => WriteMethod::Create,
            Method::Update => WriteMethod::Update,
            Method::Patch => WriteMethod::Patch,
            Method::Delete | Method::DeleteCollection => WriteMethod::Delete,
        };
        let manager = Digest::of(parameter(&self.uri.bytes(), "fieldManager").unwrap_or_default());
        WriteKind { method, status: self.subresource == "status", manager }
    }

    fn refusal(&self, kind: Kind, sink: &mut Sink) {
        let by_kueue = || matches!(self.origin(), Origin::Audit { actor, .. } if actor.class == ActorClass::Kueue);
        if !(kind.role() == Role::Workload || (kind.role() == Role::Pod && by_kueue())) {
            return;
        }
        let [message, details] = self.status.pick(["message", "details"]);
        let message = message.text();
        let terminating = message.ends_with("because it is being terminated")
            || details.get("causes").elements().any(|cause| cause.get("reason").is("NamespaceTerminating"));
        if !terminating {
            let refusal = Refusal { code: self.code, status: self.subresource == "status", why: denial::why(&message) };
            self.change(sink, self.target(kind), Verb::Refused(Box::new(refusal)), None);
        }
    }

    fn success(&self, kind: Kind, sink: &mut Sink) {
        let response = Object::new(self.response);
        let verb = match (&*self.subresource, self.method) {
            ("", Method::DeleteCollection) => return self.delete_collection(kind, &response, sink),
            ("", Method::Delete) => Verb::Delete,
            ("", Method::Create) => Verb::Create,
            ("", _) if self.code == 201 => Verb::Create,
            ("", _) => Verb::Update,
            ("status", Method::Update | Method::Patch) => Verb::Status,
            ("scale", Method::Update | Method::Patch) => return self.scale(kind, &response, sink),
            ("eviction", Method::Create) => return self.change(sink, self.target(kind), Verb::Delete, None),
            _ => return,
        };
        let answered = response.kind.text();
        // The body spells out the kind of a resource that the owner table does not know.
        let is_stand_in = kind.name() == kind.resource() && answered.len() <= 253;
        let kind = match &*answered {
            "" | "Status" | "Table" | "PartialObjectMetadata" => kind,
            name if is_stand_in => Kind::new(kind.group(), name),
            _ => kind,
        };
        if let Some((mut object, body)) = response.read(kind.clone(), sink.owners(), Reading::default()) {
            if object.namespace.is_empty() && object.kind.role() != Role::Namespace {
                object.namespace = json::name(&self.namespace);
            }
            return self.change(sink, object, verb, Some(body));
        }
        let mut object = self.target(kind);
        match verb {
            Verb::Delete => {
                let status = if answered == "Status" { self.response } else { self.status };
                let [outcome, details] = status.pick(["status", "details"]);
                object.uid = details.get("uid").id();
                self.change(sink, object, if outcome.is("Success") { Verb::Remove } else { Verb::Delete }, None);
            }
            Verb::Status if object.kind.role() == Role::Pod && self.request.is_object() => {
                let [metadata, status] = self.request.pick(["metadata", "status"]);
                object.uid = object.uid.or_else(|| metadata.get("uid").id());
                let (phase, status) = object::pod_status(status);
                let body = Body { meta: None, detail: Detail::PodStatusPatch(phase, Some(Box::new(status))) };
                self.change(sink, object, verb, Some(body));
            }
            _ => self.change(sink, object, verb, None),
        }
    }

    fn scale(&self, kind: Kind, response: &Object, sink: &mut Sink) {
        // A Scale leaves out a count of zero.
        let replicas = if response.kind.is("Scale") {
            Some(response.spec.get("replicas").count().unwrap_or(0))
        } else {
            self.request.at("spec.replicas").count()
        };
        let mut object = self.target(kind);
        object.uid = response.metadata.get("uid").id().or(object.uid);
        self.change(sink, object, Verb::Scale { replicas }, None);
    }

    fn delete_collection(&self, kind: Kind, response: &Object, sink: &mut Sink) {
        let reading = Reading { listed: false, partial: response.kind.is("PartialObjectMetadataList") };
        let items = self.response.get("items");
        let read: Option<Vec<_>> =
            items.elements().map(|item| Object::new(item).read(kind.clone(), sink.owners(), reading)).collect();
        match read.filter(|_| items.is_array() || response.kind.text().ends_with("List")) {
            Some(read) => {
                read.into_iter().for_each(|(object, body)| self.change(sink, object, Verb::Delete, Some(body)))
            }
            None => {
                let uri = self.uri.bytes();
                let (labels, fields) = (parameter(&uri, "labelSelector"), parameter(&uri, "fieldSelector"));
                let selective = labels.or(fields).is_some();
                let selection = self.uri.exists().then(|| selection::read(labels, fields));
                // Without the URI, only the namespace controller is known to select nothing.
                let known = self.uri.exists() || self.user.0.get(self.user.1).text().ends_with(":namespace-controller");
                self.change(
                    sink,
                    self.target(kind),
                    Verb::DeleteCollection { all: known && !selective, selection },
                    None,
                );
            }
        }
    }
}
