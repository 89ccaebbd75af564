//! What the engine can see, and since when. Unknown is not absent: a rule that reasons from absence asks here first.

mod kind;
mod sources;
mod unseen;

use std::time::Duration;

use self::unseen::UnseenTime;
pub use self::{
    kind::{Feed, KindCoverage, LogLevel},
    sources::{SILENCE, SourceLiveness, Sources},
};
use super::{Key, Object, identifier};
use crate::{
    engine::undo::{Cell, Expiring, Table, Timers, tables},
    model::{Change, Kind, Role, Sym, Time, Verb, What},
    stored::record,
};

const UNNAMED_MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);
/// Times are doubted for this long after two clocks were seen to differ.
const CLOCK_DOUBT: Duration = Duration::from_secs(15 * 60);

/// What is known about the objects of one kind in one namespace. [`Coverage::knowledge`] is the one way to ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knowledge {
    /// No record has been about the kind. Either it has no objects, or it is not logged.
    Nothing,
    /// Objects may exist that were never seen, so the absence of one proves nothing.
    Partial,
    /// Every object that matters is known, but not its status: the log has the bodies of creates and updates only.
    Objects,
    /// Every object that matters is known with its status, from a list or from a log that is older than it.
    States,
    /// As `States`, and a watch reports each change as it happens.
    Live,
}

impl Knowledge {
    /// Whether an object that was not seen does not exist.
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Objects | Self::States | Self::Live)
    }

    pub fn has_states(self) -> bool {
        matches!(self, Self::States | Self::Live)
    }
}

identifier! {
    /// One kind in one namespace.
    ScopeId
}

impl ScopeId {
    fn new(kind: &Kind, namespace: &str) -> Self {
        Self(Key::new(kind.key()).text(namespace))
    }
}

/// When objects were last created, and deleted, by a record that did not say which.
#[derive(Clone, Default)]
pub struct UnnamedWrites {
    pub created: Option<Time>,
    pub deleted: Option<Time>,
    /// When all of them were.
    pub emptied: Option<Time>,
}

record!(UnnamedWrites as UnnamedWritesForm { "created" created: Option<Time>, "deleted" deleted: Option<Time>, "emptied" emptied: Option<Time> });

/// The objects that were ignored because too many were tracked already.
#[derive(Clone, Default)]
pub struct Overflow {
    pub count: u64,
    pub last: Option<Time>,
}

record!(Overflow as OverflowForm { "count" count: u64, "last" last: Option<Time> });

#[derive(Default)]
pub struct Coverage {
    sources: Sources,
    /// By `Kind::key`.
    kinds: Table<u64, KindCoverage>,
    unnamed: Expiring<ScopeId, UnnamedWrites>,
    overflow: Cell<Overflow>,
    unseen: Cell<UnseenTime>,
    /// When to stop waiting for each kind's list.
    pub(super) list_limits: Timers<u64>,
    /// How many lists are waited for.
    listings: Cell<u32>,
    pub(super) now: Time,
}

tables!(Coverage {
    stored { "kinds" kinds, "unnamed-writes" unnamed, "overflow" overflow, "unseen-time" unseen, "list-limits" list_limits }
    derived { listings }
    parts { sources }
});

impl Coverage {
    /// What is known of a kind in a namespace, given that no object that matters is older than `since`. With `None`,
    /// one may be of any age. The empty namespace stands for the whole cluster.
    pub fn knowledge(&self, kind: &Kind, namespace: &str, since: Option<Time>) -> Knowledge {
        let Some(coverage) = self.kinds.get(&kind.key()) else { return Knowledge::Nothing };
        let is_listed = coverage.lists(namespace);
        // A watch has shown the objects that the audit log left unnamed.
        let unnamed = || self.unnamed.get(&ScopeId::new(kind, namespace))?.created;
        let last_missed = (!is_listed || !coverage.feed.follows_list()).then(unnamed).flatten().max(self.overflow.last);
        let none_missed_since =
            |time: Option<Time>| last_missed.is_none_or(|missed| time.is_some_and(|time| missed < time));

        let by_list = is_listed && none_missed_since(coverage.listed);
        let by_log = coverage.log.has_bodies() && self.is_logged_since(since) && none_missed_since(since);
        match () {
            () if by_list && self.is_live(coverage) => Knowledge::Live,
            () if !by_list && !by_log => Knowledge::Partial,
            () if coverage.listed.is_some() || coverage.statuses_logged => Knowledge::States,
            () => Knowledge::Objects,
        }
    }

    /// Whether all that is known of the kind is a list of one namespace, as for a user with rights in only that.
    pub fn sees_one_namespace(&self, kind: &Kind) -> bool {
        self.of_kind(kind).is_some_and(|coverage| {
            !coverage.log.has_bodies() && coverage.namespaces.as_ref().is_some_and(|names| names.len() == 1)
        })
    }

    /// Whether the audit log began no later than `time`.
    pub fn is_logged_since(&self, time: Option<Time>) -> bool {
        self.sources.audit_first.zip(time).is_some_and(|(first, time)| first <= time)
    }

    /// Whether no change to the kind's objects since `since` can have been lost.
    pub fn is_unbroken_since(&self, kind: &Kind, since: Time) -> bool {
        if self.may_be_outdated(self.of_kind(kind)) {
            return false;
        }
        let no_gap_since = |time: Time| self.sources.gap.is_none_or(|gap| gap <= time) && !self.clocks_differ();
        let Some(coverage) = self.kinds.get(&kind.key()) else { return no_gap_since(since) };
        if self.is_live(coverage) {
            return true;
        }
        // Only a log with bodies that is still flowing makes up for a watch that has stopped.
        let log_flows = coverage.log.has_bodies() && self.sources.audit_last + SILENCE >= self.now;
        // A list makes up for whatever was lost before it.
        (log_flows || !coverage.feed.follows_list()) && no_gap_since(since.max(coverage.listed.unwrap_or_default()))
    }

    /// Whether no write of Kueue's to a Workload since `since` can have been lost, as far as its lease shows.
    pub fn has_kueues_writes_since(&self, since: Time) -> bool {
        let workloads = Kind::workload();
        let is_made_up_for = |gap: Time| self.is_listed_since(&workloads, gap) || self.is_watched(&workloads);
        self.sources.kueue_gap.is_none_or(|gap| gap <= since || is_made_up_for(gap))
    }

    /// Whether a list of the kind has ended at or after `time`.
    pub fn is_listed_since(&self, kind: &Kind, time: Time) -> bool {
        self.of_kind(kind).is_some_and(|coverage| coverage.listed >= Some(time))
    }

    /// How far the times of two API servers may differ without either being taken for wrong.
    pub fn clock_slack(&self) -> Duration {
        if self.sources.has_several_servers() { SILENCE } else { Duration::ZERO }
    }

    /// Whether API servers' clocks have lately been seen to differ, so that no duration can be trusted.
    pub fn clocks_differ(&self) -> bool {
        self.sources.clocks_differed.is_some_and(|time| self.now.since(time) <= CLOCK_DOUBT)
    }

    pub(super) fn note_watched_creation(&mut self, time: Time, created: Time) {
        self.sources.note_creation(time, created);
    }

    /// Notes a record that is dated well after one of a later version of its object.
    pub(super) fn note_inversion(&mut self, kind: &Kind) {
        // A snapshot's time may be a guess.
        if self.of_kind(kind).is_some_and(|coverage| coverage.listed.is_none()) {
            self.sources.note_differing_clocks(self.now);
        }
    }

    /// Whether a `deletecollection` has taken all objects of the kind in the namespace since this one was last seen.
    pub(super) fn was_emptied(&self, object: &Object) -> bool {
        let unnamed = self.unnamed.get(&ScopeId::new(&object.kind, &object.namespace));
        unnamed.is_some_and(|unnamed| unnamed.emptied > Some(object.seen))
    }

    /// Whether the object's last body is its present state, and it cannot have been deleted unseen.
    pub fn trusts(&self, object: &Object) -> bool {
        let perhaps_purged = || {
            let unnamed = self.unnamed.get(&ScopeId::new(&object.kind, &object.namespace));
            unnamed.is_some_and(|unnamed| unnamed.deleted > Some(object.seen)) && !self.is_watched(&object.kind)
        };
        object.is_current() && (self.unnamed.is_empty() || !perhaps_purged())
    }

    pub fn sources(&self) -> &SourceLiveness {
        &self.sources
    }

    pub fn overflow(&self) -> &Overflow {
        &self.overflow
    }

    /// Whether a list is waited for. Half a list would read as objects gone missing.
    pub fn is_listing(&self) -> bool {
        *self.listings > 0
    }

    /// The sources of each kind, in no particular order. This is for saying what is missing, and not for the rules.
    pub fn kinds(&self) -> impl Iterator<Item = &KindCoverage> {
        self.kinds.iter().map(|(_, coverage)| coverage)
    }

    pub(super) fn of_kind(&self, kind: &Kind) -> Option<&KindCoverage> {
        self.kinds.get(&kind.key())
    }

    fn is_live(&self, coverage: &KindCoverage) -> bool {
        coverage.feed == Feed::Watch && self.sources.watch_last.is_some_and(|last| self.now.since(last) <= SILENCE)
    }

    /// Whether a watch reports every change of this kind right now.
    pub fn is_watched(&self, kind: &Kind) -> bool {
        self.sources.watch_last.is_some() && self.of_kind(kind).is_some_and(|coverage| self.is_live(coverage))
    }

    fn entry(&mut self, kind: &Kind) -> &mut KindCoverage {
        let coverage = self.kinds.entry(&kind.key());
        coverage.kind = kind.clone();
        coverage
    }

    /// Notes a source's sign of life.
    pub(super) fn note_source(&mut self, time: Time, what: &What) {
        // What happened between an older snapshot and the log's start is unknown.
        let is_older = |coverage: &KindCoverage| {
            !coverage.feed.follows_list() && coverage.listed.is_some_and(|listed| time.since(listed) > SILENCE)
        };
        self.note_arrival(time, matches!(what, What::Gap));
        if what.is_audited() && self.sources.audit_first.is_none() && self.kinds().any(is_older) {
            self.sources.note(time, &What::Gap);
        }
        self.sources.note(time, what);
        self.update_unseen(time, false);
    }

    pub(super) fn note_events(&mut self) {
        self.sources.note_events();
    }

    /// Notes at which level an audit record shows its kind. Gives whether it shows more than the log did so far.
    pub(super) fn note_log_level(&mut self, change: &Change) -> bool {
        let (kind, has_body) = (&change.object.kind, change.body.is_some());
        if !has_body
            && matches!(change.verb, Verb::Create | Verb::DeleteCollection { .. })
            && kind.role() != Role::Owner
        {
            let unnamed = self.unnamed.renew(&ScopeId::new(kind, &change.object.namespace), self.now + UNNAMED_MEMORY);
            *(if change.verb == Verb::Create { &mut unnamed.created } else { &mut unnamed.deleted }) = Some(self.now);
        }
        if matches!(change.verb, Verb::DeleteCollection { all: true, .. }) && self.of_kind(kind).is_some() {
            let scope = ScopeId::new(kind, &change.object.namespace);
            self.unnamed.renew(&scope, self.now + UNNAMED_MEMORY).emptied = Some(self.now);
        }
        if !matches!(change.verb, Verb::Create | Verb::Update | Verb::Status) {
            return false;
        }
        if !has_body && self.of_kind(kind).is_none_or(|old| self.now.since(old.last_bodiless) > SILENCE) {
            self.entry(kind).last_bodiless = self.now;
        }
        let has_status = has_body && change.verb == Verb::Status;
        let is_known = |old: &KindCoverage| old.log == old.log.with(has_body) && (old.statuses_logged || !has_status);
        if self.of_kind(kind).is_some_and(is_known) {
            return false;
        }
        let coverage = self.entry(kind);
        coverage.log = coverage.log.with(has_body);
        coverage.statuses_logged |= has_status;
        has_body
    }

    /// Notes that the kind has Workloads, so that not seeing it counts as a blind spot.
    pub(super) fn note_workload_owner(&mut self, kind: &Kind) {
        if kind.role() == Role::Owner && self.of_kind(kind).is_none_or(|coverage| !coverage.owns_workloads) {
            self.entry(kind).owns_workloads = true;
        }
    }

    pub(super) fn note_overflow(&mut self) {
        let overflow = self.overflow.get_mut();
        (overflow.count, overflow.last) = (overflow.count + 1, Some(self.now));
    }

    pub(super) fn begin_list(&mut self, kind: &Kind) {
        let now = self.now;
        let coverage = self.entry(kind);
        (coverage.listing, coverage.is_overdue) = (Some(now), false);
        coverage.awaited_until().into_iter().for_each(|until| self.list_limits.set(until, kind.key()));
        self.count_listings();
    }

    pub(super) fn end_list(&mut self, kind: &Kind, namespaces: Option<&[Sym]>, watched: bool) {
        let now = self.now;
        let coverage = self.entry(kind);
        coverage.unswept = Some(coverage.listing.unwrap_or(now));
        coverage.listed = Some(now);
        coverage.namespaces = namespaces.map(|names| std::sync::Arc::new(names.iter().cloned().collect()));
        coverage.feed = if watched { Feed::Watch } else { Feed::None };
        self.stop_listing(kind);
        self.update_unseen(now, false);
    }

    /// Notes that the kind cannot be read. Gives whether that ends a list.
    pub(super) fn lapse(&mut self, kind: &Kind, why: &Sym) -> bool {
        self.entry(kind).lapse(why.clone());
        self.update_unseen(self.now, false);
        self.stop_listing(kind)
    }

    fn stop_listing(&mut self, kind: &Kind) -> bool {
        let was_listing = self.entry(kind).listing.take().is_some();
        self.count_listings();
        was_listing
    }

    /// Takes the kinds whose lists are overdue for lapsed until those end. Gives whether there were any.
    pub(super) fn stop_awaiting_overdue_lists(&mut self) -> bool {
        let is_overdue = |coverage: &&KindCoverage| coverage.awaited_until().is_some_and(|until| until <= self.now);
        let overdue: Vec<_> = self.kinds().filter(is_overdue).map(|coverage| coverage.kind.key()).collect();
        for kind in &overdue {
            // The list's start is kept, since at its end that tells which objects it lacked.
            let coverage = self.kinds.entry(kind);
            coverage.is_overdue = true;
            coverage.lapse("its list has not ended yet".into());
        }
        if !overdue.is_empty() {
            self.update_unseen(self.now, false);
            self.count_listings();
        }
        !overdue.is_empty()
    }

    fn count_listings(&mut self) {
        *self.listings.get_mut() = self.kinds().filter_map(KindCoverage::awaited_until).count() as u32;
    }

    /// Whether a list that has just ended should have had an object that was last seen at `seen`.
    pub(super) fn list_missed(&self, kind: &Kind, namespace: &str, seen: Time) -> bool {
        self.of_kind(kind)
            .is_some_and(|coverage| coverage.unswept.is_some_and(|began| seen < began) && coverage.lists(namespace))
    }

    /// Notes that the objects that the ended lists did not have were dealt with.
    pub(super) fn end_sweep(&mut self) {
        let swept: Vec<_> = self.kinds().filter(|kind| kind.unswept.is_some()).map(|swept| swept.kind.key()).collect();
        swept.into_iter().for_each(|kind| self.kinds.entry(&kind).unswept = None);
    }

    pub(super) fn expire(&mut self) {
        self.unnamed.expire(self.now);
    }

    pub(super) fn rebuild(&mut self) {
        self.count_listings();
    }
}
