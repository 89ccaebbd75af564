//! Objects that a file lists, and which kinds and namespaces it covers.

use std::collections::BTreeSet;

use super::{
    event,
    json::Json,
    kinds,
    object::{Object, Reading, kind_of},
    sink::{Flaw, Sink},
};
use crate::model::*;

/// What one file has said of objects so far. Its time is known only at its end.
#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    objects: Vec<Change>,
    /// The kinds that were found in a list. A stream of single objects promises no completeness.
    listed: Vec<Kind>,
    namespaces: BTreeSet<Sym>,
    /// From the header that `setup snapshot` writes.
    recorded: Option<(Time, Vec<Kind>)>,
    /// Objects may be missing from its lists, so it covers nothing.
    pub damaged: bool,
}

impl Snapshot {
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.recorded.is_none()
    }

    pub fn recorded_time(&self) -> Option<Time> {
        self.recorded.as_ref().map(|(time, _)| *time)
    }

    /// Adds a later part of the same file.
    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        other.listed.iter().for_each(|kind| self.list(kind));
        self.namespaces.extend(other.namespaces);
        self.recorded = other.recorded.or(self.recorded.take());
        self.damaged |= other.damaged;
    }

    fn list(&mut self, kind: &Kind) {
        if !self.listed.contains(kind) {
            self.listed.push(kind.clone());
        }
    }

    pub fn into_observations(self, time: Time) -> Vec<Observation> {
        let everywhere = self.recorded.map(|(_, kinds)| kinds).unwrap_or_default();
        let namespaces: Vec<_> = self.namespaces.into_iter().collect();
        let is_namespaced = |kind: &Kind| {
            matches!(kind.role(), Role::Workload | Role::Pod | Role::LocalQueue | Role::Lease | Role::Owner)
        };
        let partly = self.listed.iter().filter(|kind| !everywhere.contains(kind));
        let partly = partly.map(|kind| (kind, is_namespaced(kind).then(|| namespaces.clone())));
        let covered: Vec<_> =
            everywhere.iter().map(|kind| (kind, None)).chain(partly).filter(|_| !self.damaged).collect();

        let mut all: Vec<_> = covered.iter().map(|(kind, _)| What::Listing { kind: (*kind).clone() }).collect();
        all.extend(self.objects.into_iter().map(|mut change| {
            keep_past(&mut change, time);
            What::Change(Box::new(change))
        }));
        all.extend(covered.into_iter().map(|(kind, namespaces)| What::Listed {
            kind: kind.clone(),
            namespaces,
            watched: false,
        }));
        all.into_iter().map(|what| Observation::new(time, what)).collect()
    }
}

/// Caps the latest time that an object names at `now`. A later one comes from a clock that is ahead.
pub fn keep_past(change: &mut Change, now: Time) {
    if let Some(meta) = change.body.as_mut().and_then(|body| body.meta.as_mut()) {
        meta.last_named = meta.last_named.map(|time| time.min(now));
    }
}

/// `{"kind":"KueuewatchSnapshot","time":..,"kinds":["pods",..]}`.
pub fn header(sink: &mut Sink, json: Json) {
    let [time, kinds] = json.pick(["time", "kinds"]);
    let owners = sink.owners();
    let kind = |name: Json| {
        let name = name.text();
        let (resource, group) = name.split_once('.').unwrap_or((&name, ""));
        kinds::of_resource(group, resource, true, owners)
    };
    match (time.time(), &mut sink.snapshot) {
        (Some(time), Some(snapshot)) => snapshot.recorded = Some((time, kinds.elements().filter_map(kind).collect())),
        (None, _) => sink.flaw(Flaw::Invalid("a snapshot's header without a valid time")),
        (_, None) => sink.flaw(NOT_HERE),
    }
}

const NOT_HERE: Flaw = Flaw::Invalid("a snapshot of objects, which only `analyze` reads");

/// How an object came.
#[derive(Clone, Default)]
pub enum Source {
    #[default]
    Alone,
    /// In a list, which names the kind if its items do not.
    List(Option<Kind>),
    /// In a watch event of the type DELETED.
    Deleted,
}

pub fn object(sink: &mut Sink, json: Json, source: &Source) {
    let object = Object::new(json);
    let implied = if let Source::List(kind) = source { kind.clone() } else { None };
    let Some(kind) = kind_of(object.api_version, object.kind).or(implied) else { return sink.flaw(Flaw::Unknown) };
    let namespace = note_namespace(sink, object.metadata);
    let mut read = None;
    let sound = sink.record(json, |sink| {
        sink.snapshot.as_ref().ok_or(NOT_HERE)?;
        let is_kueues_lease = || Lease::is_kueues(&object.metadata.get("name").text());
        if kinds::is_observed(&kind, !namespace.is_empty(), is_kueues_lease, sink.owners()) {
            sink.check_size(json)?;
            let reading = Reading { listed: true, partial: false };
            read = Some(object.read(kind, sink.owners(), reading).ok_or(Flaw::Invalid("an object without a name"))?);
        }
        Ok(())
    });
    if let (true, Some((object, body)), Some(snapshot)) = (sound, read, &mut sink.snapshot) {
        if matches!(source, Source::List(_)) {
            snapshot.list(&object.kind);
        }
        let verb = if matches!(source, Source::Deleted) { Verb::Remove } else { Verb::Update };
        snapshot.objects.push(Change { object, verb, origin: Origin::List, body: Some(body), write: None });
    }
}

/// An Event outside an audit record, which keeps its own time.
pub fn event(sink: &mut Sink, json: Json, source: &Source) {
    let [metadata, cluster] = json.pick(["metadata", "clusterName"]);
    if matches!(source, Source::List(_)) {
        note_namespace(sink, metadata);
    }
    sink.name_cluster(&cluster.text());
    sink.record(json, |sink| {
        if let Some((event, time)) = event::read(json, sink.owners()) {
            sink.check_size(json)?;
            sink.observe(time.ok_or(Flaw::Invalid("an Event without a valid time"))?, What::Event(Box::new(event)));
        }
        Ok(())
    });
}

fn note_namespace(sink: &mut Sink, metadata: Json) -> Sym {
    let namespace = metadata.get("namespace").sym();
    if let Some(snapshot) = &mut sink.snapshot {
        snapshot.namespaces.extend(namespace.non_empty());
    }
    namespace
}
