//! Joins the changes that a watch showed to the audited requests that made them.
//!
//! A watch often delivers a change before the API server has logged its request, and many logs have no bodies. The
//! change is then known without its actor, and the request without its effect. A change gains an actor only if no other
//! actor's request could have made it, since a wrong name does more harm than none.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    time::Duration,
};

use super::{Change, Entry, Origin, Time, Verb, Weight};

/// A request without a body is taken to be logged within this time of the change that it made.
const NEAR: Duration = Duration::from_secs(2);

/// What is known about the write behind a timeline entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteTrace {
    /// A watch showed it. Otherwise the audit log did.
    pub watched: bool,
    /// The object's `resourceVersion` after the write.
    pub version: Option<u64>,
    /// `None` if a watch showed a change that several kinds of request can make.
    pub request: Option<RequestKind>,
    /// The object is gone after it.
    pub removes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Create,
    Update,
    /// A write to the `status` subresource.
    Status,
    Delete,
}

impl WriteTrace {
    /// `None` for what a list found, and for a refusal.
    pub fn of(change: &Change) -> Option<Self> {
        let meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let request = match change.verb {
            Verb::Create => RequestKind::Create,
            Verb::Update | Verb::Scale { .. } => RequestKind::Update,
            Verb::Status => RequestKind::Status,
            Verb::Delete | Verb::Remove | Verb::DeleteCollection { .. } => RequestKind::Delete,
            Verb::Refused(_) => return None,
        };
        let removes = change.verb == Verb::Remove
            || meta
                .is_some_and(|meta| meta.deletion.is_some() && meta.finalizers.is_empty() && meta.grace_seconds == 0);
        // The items that a `deletecollection` returns are as they were before it.
        let version = meta.filter(|meta| change.verb != Verb::Delete || meta.deletion.is_some());
        let version = version.and_then(|meta| meta.version);
        match change.origin {
            Origin::Audit { .. } => Some(Self { watched: false, version, request: Some(request), removes }),
            Origin::Watch => {
                let request = (request == RequestKind::Create).then_some(request);
                Some(Self { watched: true, version, request, removes })
            }
            Origin::List => None,
        }
    }

    fn could_be_made_by(&self, logged: &Self) -> bool {
        match (self.request, logged.request) {
            (Some(needed), Some(made)) => needed == made,
            (None, Some(made)) => made != RequestKind::Create,
            (_, None) => true,
        }
    }
}

/// An entry that has a trace.
#[derive(Clone, Copy)]
struct TracedEntry {
    index: usize,
    time: Time,
    trace: WriteTrace,
}

/// One object's writes, each list in order of time.
#[derive(Default)]
struct ObjectWrites {
    watched: Vec<TracedEntry>,
    /// The first request that gave each version. Later ones changed nothing, and were answered with the same version.
    by_version: HashMap<u64, TracedEntry>,
    first_removal: Option<TracedEntry>,
    /// The requests whose version was not logged.
    unversioned: Vec<TracedEntry>,
    versions: BTreeSet<u64>,
    /// The versions that were applied before an earlier one was seen. Their entries tell that one's changes too.
    premature: BTreeSet<u64>,
}

fn around(entries: &[TracedEntry], time: Time, reach: Duration) -> Range<usize> {
    entries.partition_point(|entry| entry.time < time - reach)
        ..entries.partition_point(|entry| entry.time <= time + reach)
}

impl ObjectWrites {
    fn add(&mut self, entry: TracedEntry) {
        let WriteTrace { watched, version, removes, .. } = entry.trace;
        if let Some(version) = version.filter(|version| self.versions.insert(*version)) {
            self.premature
                .extend(self.versions.range(version..).nth(1).filter(|next| self.by_version.contains_key(next)));
        }
        match version {
            _ if watched => self.watched.push(entry),
            Some(version) => _ = self.by_version.entry(version).or_insert(entry),
            None => self.unversioned.push(entry),
        }
        if removes && !watched {
            self.first_removal.get_or_insert(entry);
        }
    }

    /// The request whose response shows that it made the change.
    fn proven_request(&self, change: &WriteTrace) -> Option<TracedEntry> {
        let by_version = change.version.and_then(|version| self.by_version.get(&version).copied());
        self.first_removal.filter(|_| change.removes).or(by_version)
    }

    /// The indexes of the requests that may have made the change. Empty if its request may be missing from the log.
    fn possible_requests(&self, change: &TracedEntry) -> Vec<usize> {
        if let Some(request) = self.proven_request(&change.trace) {
            return vec![request.index];
        }
        let near = &self.unversioned[around(&self.unversioned, change.time, NEAR)];
        let request = change.trace.request;
        // An object is created and deleted once, but may be updated by requests that the log leaves out or has lost.
        if !matches!(request, Some(RequestKind::Create | RequestKind::Delete))
            && (self.lacks_request(change.time, near, |kind| kind != Some(RequestKind::Create))
                || request.is_some() && self.lacks_request(change.time, near, |kind| kind == request))
        {
            return vec![];
        }
        near.iter().filter(|request| change.trace.could_be_made_by(&request.trace)).map(|entry| entry.index).collect()
    }

    /// Whether more changes of some kinds were watched around `time` than the requests in `near` can have made.
    fn lacks_request(&self, time: Time, near: &[TracedEntry], counts: impl Fn(Option<RequestKind>) -> bool) -> bool {
        let changes = self.watched[around(&self.watched, time, NEAR / 2)].iter().map(|change| change.trace);
        let unproven = changes.filter(|change| counts(change.request) && self.proven_request(change).is_none());
        let versions: BTreeSet<_> = unproven.filter_map(|change| change.version).collect();
        // A request that removed the object is proven to have made that change, and so made none of these.
        versions.len() > near.iter().filter(|request| counts(request.trace.request) && !request.trace.removes).count()
    }
}

/// Names the actors of watched changes, and drops what merely repeats another entry. The entries are in order of time.
pub(super) fn attribute(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut objects = BTreeMap::<u32, ObjectWrites>::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(trace) = entry.write {
            objects.entry(entry.lane).or_default().add(TracedEntry { index, time: entry.time, trace });
        }
    }
    let mut repeats = vec![false; entries.len()];
    for writes in objects.values() {
        for change in &writes.watched {
            let requests = writes.possible_requests(change);
            let Some(&first) = requests.first() else { continue };
            if entries[change.index].weight == Weight::Routine {
                repeats[change.index] = true;
            } else if requests.iter().all(|&other| entries[other].actor == entries[first].actor) {
                let Entry { actor, actor_class, audit_id, weight, .. } = entries[first].clone();
                let (entry, is_only) = (&mut entries[change.index], requests.len() == 1);
                (entry.actor, entry.actor_class, entry.audit_id) = (actor, actor_class, audit_id.filter(|_| is_only));
                repeats[first] |= is_only && weight == Weight::Routine;
            }
        }
    }
    for entry in entries.iter_mut().filter(|entry| entry.weight == Weight::Change) {
        let writes = objects.get(&entry.lane).filter(|writes| !writes.watched.is_empty());
        let version = entry.write.and_then(|write| write.version);
        if writes.zip(version).is_some_and(|(writes, version)| writes.premature.contains(&version)) {
            (entry.actor, entry.actor_class, entry.audit_id) = Default::default();
        }
    }
    entries.into_iter().zip(repeats).filter_map(|(entry, repeats)| (!repeats).then_some(entry)).collect()
}
