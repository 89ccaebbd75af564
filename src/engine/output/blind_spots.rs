//! Blind spots: the causes that the input cannot show, and what would fix that.
//!
//! This file works out which of the rules' needs go unmet. The rules themselves say which causes have which needs.

use std::{collections::BTreeSet, time::Duration};

use super::Reader;
use crate::{
    engine::{
        cluster::{Cluster, Feed, KindCoverage, Knowledge, LogLevel, SILENCE},
        order::Counts,
        rules::{CauseInfo, Context, Need, Rules},
    },
    model::{BlindSpot, KUEUE_GROUP, Kind, Role, Sym, Time, spoken},
};

const LIST: &str = "Run `kueuewatch serve --watch` or `kueuewatch analyze --live`, or add a snapshot from `kueuewatch setup snapshot`.";
/// The daemon takes no snapshot.
const WATCH: &str = "Start the daemon with `--watch`.";
const LOG_BODIES: &str = "Or log bodies, with the rules from `kueuewatch setup audit-policy`.";
const AUDIT: &str = "Add the audit log; `kueuewatch setup audit-policy` prints the rules that it needs.";
/// An API server is named as silent once its heartbeat is this overdue.
const UNHEARD: Duration = Duration::from_secs(90);
/// Lost records are a blind spot for this long, which is the longest that churn is counted over.
const LOST_RECORDS: Duration = Duration::from_secs(3600);
/// Objects that were ignored or logged without a body are one for this long. By then most were written again, or went.
const LOST_OBJECTS: Duration = Duration::from_secs(24 * 3600);

struct Survey<'a> {
    cluster: &'a Cluster,
    is_final: bool,
    workloads: KindCoverage,
    pods: KindCoverage,
    /// How to get the objects listed.
    listing: &'static str,
    spots: Vec<BlindSpot>,
}

/// A daemon's report is about the present, so its blind spots end. Any other is final, and is about all of its input.
pub fn blind_spots(reader: Reader<'_>, counts: Counts, is_daemon: bool) -> Vec<BlindSpot> {
    let (cx, cluster) = (reader.cx, reader.cx.cluster);
    let (workloads, pods) = (coverage_of(cluster, &Kind::workload()), coverage_of(cluster, &Kind::pod()));
    let listing = if is_daemon { WATCH } else { LIST };
    let mut survey = Survey { cluster, is_final: !is_daemon, workloads, pods, listing, spots: vec![] };
    if cluster.coverage().sources().first.is_none() {
        survey.add_for_all(
            "Too little has been read to tell anything.",
            "Check that a source is configured and delivers.",
        );
        return survey.spots;
    }
    survey.check_workloads_and_pods();
    survey.check_other_kinds();
    survey.check_quota(cx);
    survey.check_audit_log();
    survey.check_continuity(reader.findings.iter().any(|(_, record)| record.shares > 0 && !record.witnessed));
    if counts.last_too_late.is_some_and(|last| !survey.is_watched() && survey.still_matters(last, LOST_RECORDS)) {
        let why = format!("{} records came too late to be put in order, and were not used.", counts.too_late);
        survey.add_for_all(why, "Feed each cluster's records in time order, and each cluster under its own name.");
    }
    if cluster.coverage().overflow().last.is_some_and(|last| survey.still_matters(last, LOST_OBJECTS)) {
        let why = format!(
            "The limit of {} tracked objects was reached, and newer objects were ignored.",
            cx.settings.max_objects
        );
        survey.add_for_all(why, "Raise the limit in the configuration's `limits`.");
    }
    survey.spots
}

fn coverage_of(cluster: &Cluster, kind: &Kind) -> KindCoverage {
    cluster.coverage().kinds().find(|coverage| coverage.kind == *kind).cloned().unwrap_or_default()
}

impl Survey<'_> {
    /// Whether something that was missed at `time` is still a blind spot. A later list ends it, and so does time.
    fn still_matters(&self, time: Time, lasts: Duration) -> bool {
        self.workloads.listed < Some(time) && (self.is_final || self.cluster.now().since(time) <= lasts)
    }

    fn is_watched(&self) -> bool {
        self.cluster.coverage().knowledge(&Kind::workload(), "", None) == Knowledge::Live
    }

    fn push(&mut self, is_hidden: impl Fn(&CauseInfo) -> bool, why: String, fix: String) -> &mut BlindSpot {
        let causes: BTreeSet<_> = Rules::causes().filter(|info| is_hidden(info)).map(|info| info.cause).collect();
        let (cluster, causes) = (self.cluster.name().clone(), causes.into_iter().collect());
        self.spots.push_mut(BlindSpot { cluster, causes, why, fix, ..BlindSpot::default() })
    }

    /// Adds a blind spot for the causes that have one of these needs.
    fn add(&mut self, unmet: &[Need], why: impl Into<String>, fix: impl Into<String>) -> &mut BlindSpot {
        self.push(|info| info.needs.iter().any(|need| unmet.contains(need)), why.into(), fix.into())
    }

    fn add_for_all(&mut self, why: impl Into<String>, fix: &str) {
        self.push(|_| true, why.into(), fix.into());
    }

    fn check_workloads_and_pods(&mut self) {
        let (coverage, either) = (self.cluster.coverage(), format!("{} {LOG_BODIES}", self.listing));
        if coverage.is_listing() {
            self.add(&[Need::Workloads], "The objects are still being listed.", "Wait for the list to end.");
        }
        for (kind, name, need) in
            [(self.workloads.clone(), "Workload", Need::Workloads), (self.pods.clone(), "pod", Need::Pods)]
        {
            match (kind.listed, kind.log) {
                (None, LogLevel::Metadata) => {
                    self.add(&[need], format!("The audit log has no {name} bodies."), &either);
                }
                (None, LogLevel::Unlogged) if kind.feed == Feed::None => {
                    self.add(&[need], format!("The input holds no {name}."), &either);
                }
                (None, LogLevel::Mixed) if self.still_matters(kind.last_bodiless, LOST_OBJECTS) => {
                    let why = format!("Some {name} records have no body, being truncated or logged at Metadata level.");
                    self.add(&[need], why, &either);
                }
                (Some(listed), LogLevel::Metadata)
                    if !kind.feed.follows_list() && coverage.sources().audit_last > listed =>
                {
                    self.add(
                        &[need],
                        format!("The audit log has no {name} bodies, and goes on after the snapshot."),
                        self.listing,
                    );
                }
                _ => {}
            }
        }
        let is_unlisted = |kind: &KindCoverage| kind.listed.is_none() && kind.log.has_bodies();
        if let Some(start) =
            coverage.sources().audit_first.filter(|_| is_unlisted(&self.workloads) || is_unlisted(&self.pods))
        {
            let why =
                format!("The log starts at {start}. Objects that are older, and were not written since, are unknown.");
            self.add(&[Need::Workloads], why, self.listing).start_of_log = true;
        }
    }

    fn check_other_kinds(&mut self) {
        let is_visible = |kind: &KindCoverage| kind.listed.is_some() || kind.log.has_bodies();
        let workloads = &self.workloads;
        let is_snapshot =
            !workloads.feed.follows_list() && workloads.namespaces.is_some() && self.pods.listed.is_some();
        if is_snapshot && !is_visible(&coverage_of(self.cluster, &Kind::new(KUEUE_GROUP, "ResourceFlavor"))) {
            self.add(
                &[Need::Queues],
                "The snapshot holds no ResourceFlavor.",
                "Take it with `kueuewatch setup snapshot`.",
            );
        }

        let mut kinds: Vec<_> = self.cluster.coverage().kinds().collect();
        kinds.sort_by_key(|coverage| coverage.kind.qualified());
        let opaque =
            kinds.iter().filter(|kind| kind.owns_workloads && !is_visible(kind) && kind.feed.lapse().is_none());
        let opaque: Vec<_> = opaque.map(|coverage| coverage.kind.qualified()).collect();
        if !opaque.is_empty() && is_visible(&self.workloads) {
            let fix = format!(
                "{} {LOG_BODIES} Name kinds of your own under `ownerKinds` in the configuration.",
                self.listing
            );
            self.add(&[Need::Owners], format!("The state of these owners is not visible: {}.", opaque.join(", ")), fix);
        }
        for (kind, why) in kinds.iter().filter_map(|coverage| Some((&coverage.kind, coverage.feed.lapse()?))) {
            let unmet: &[Need] = match kind.role() {
                Role::Workload => &[Need::Workloads],
                Role::Pod => &[Need::Pods],
                Role::Owner if kind.name() == "Event" => &[],
                Role::Owner => &[Need::Owners],
                Role::Namespace => &[Need::Namespaces],
                Role::Lease => &[Need::KueueSigns],
                _ => &[Need::Queues],
            };
            let fix = "Check the connection to the API server, and grant the role from `kueuewatch setup rbac`.";
            let error = why.trim_end_matches('.');
            self.add(unmet, format!("{} cannot be read: {error}.", kind.qualified()), fix).error = Some(error.into());
        }
    }

    fn check_quota(&mut self, cx: Context<'_>) {
        let (quota, now) = (self.cluster.quota(), self.cluster.now());
        let namespaces = coverage_of(self.cluster, &Kind::namespace());
        let is_unseen =
            namespaces.listed.is_none() && !namespaces.log.has_bodies() && namespaces.feed.lapse().is_none();
        if let Some(queue) = quota.queues_selecting_by_label().min().filter(|_| is_unseen) {
            let why =
                format!("ClusterQueue/{queue} selects namespaces by their labels, and the input holds no Namespace.");
            self.add(&[Need::Namespaces], why, format!("{} {LOG_BODIES}", self.listing));
        }
        let (lines, mut unsure) = (quota.lines(), vec![]);
        for (name, _) in quota.queues() {
            let patience = cx.limits_of(&crate::engine::rules::Culprit::Queue(name.clone()), name).admission;
            let mut waits = lines.contending(name).filter_map(|line| lines.first(line));
            if waits.any(|(_, wait)| wait.fits && !wait.certain && now.since(wait.began) >= patience) {
                unsure.push(name);
            }
        }
        if let Some(queue) = unsure.iter().min() {
            let others = if unsure.len() > 1 { " and others" } else { "" };
            let why = format!(
                "Workloads that wait in queue {queue}{others} may fit its quota, but that cannot be told for certain: \
                 it rests on a topology, or on requests, labels or other Workloads that are not visible."
            );
            self.add(&[Need::CertainFit], why, "Read their QuotaReserved conditions, and Kueue's log.");
        }
        if let Some(cohort) = quota.tree().cohorts().filter(|(_, branch)| branch.in_cycle).map(|(name, _)| name).min() {
            let why = format!(
                "Cohort/{cohort} is its own ancestor. Kueue admits nothing below it, and what is available is unknown."
            );
            self.add(&[Need::QuotaTree], why, "Remove or change the parentName of one Cohort in the cycle.");
        }
    }

    fn check_audit_log(&mut self) {
        let (sources, is_watched) = (self.cluster.coverage().sources(), self.workloads.feed.follows_list());
        let unlogged = "Without the audit log, refused writes, Kueue's lease and who did what are not visible.";
        if sources.audit_first.is_none() && is_watched {
            self.add(
                &[Need::Refusals],
                "Without the audit log, refused writes and who did what are not visible.",
                AUDIT,
            );
            if !self.cluster.kueue().has_lease {
                let why = "Kueue's lease is not visible, so an outage of Kueue is not.";
                self.add(
                    &[Need::KueueSigns],
                    why,
                    "Grant the role from `kueuewatch setup rbac`, or add the audit log.",
                );
            }
        } else if sources.audit_first.is_none() {
            let why = format!("{unlogged} Recreations show only as far as Events do, and only as suspected.");
            self.add(&[Need::Refusals, Need::KueueSigns, Need::WorkloadWrites], why, AUDIT);
        } else {
            if self.workloads.log == LogLevel::Unlogged {
                self.add(&[Need::WorkloadWrites, Need::Refusals], "The audit log holds no write to a Workload.", AUDIT);
            }
            if !self.cluster.kueue().has_lease {
                let why =
                    "Kueue's lease is not in the audit log, so an outage shows only if calls to its webhooks fail.";
                self.add(
                    &[Need::KueueSigns],
                    why,
                    "Log writes to leases at Metadata level, as `kueuewatch setup audit-policy` does.",
                );
            }
        }
        if !is_watched && !self.workloads.log.has_bodies() && !sources.saw_events {
            let why = "The input holds neither Workloads' changes nor any of Kueue's Events.";
            self.add(&[Need::Evictions], why, "Run `kueuewatch serve --watch`, or add Events.");
        }
    }

    /// `has_suspects` says that a finding is firing which lost records may have brought about.
    fn check_continuity(&mut self, has_suspects: bool) {
        let (coverage, now) = (self.cluster.coverage(), self.cluster.now());
        let sources = coverage.sources();
        // A watch of Workloads makes up for audit records that were lost.
        if !self.is_watched() {
            if let Some(time) = sources.clocks_differed.filter(|_| self.is_final || coverage.clocks_differ()) {
                let why = format!("The API servers' clocks differ by more than a minute, as last seen at {time}.");
                self.add_for_all(
                    why,
                    "Set them right. `kueuewatch serve` names the wrong one, and corrects its times.",
                );
            }
            let gap = sources.gap.max(sources.kueue_gap);
            if let Some(gap) =
                gap.filter(|gap| self.still_matters(*gap, if has_suspects { Duration::MAX } else { LOST_RECORDS }))
            {
                let why = format!(
                    "Audit records before {gap} may have been lost, so findings that rest on that time are only suspected."
                );
                self.add(&[Need::Workloads], why, self.listing);
            }
            let is_overdue = |(last, _): &&(Time, Sym)| now.since(*last) > UNHEARD;
            if let Some((last, lease)) = sources.unheard.as_ref().filter(is_overdue) {
                let why = format!("Nothing has come from the API server with Lease/{lease} since {last}.");
                self.add_for_all(why, "If it still runs, check its audit webhook or forwarder.");
            }
        }
        let latest = sources.audit_first.map(|_| sources.audit_last).max(sources.watch_last);
        if let Some(silence) =
            latest.map(|latest| now.since(latest)).filter(|silence| *silence > SILENCE && self.cluster.is_coasting())
        {
            self.add_for_all(format!("Nothing has arrived for {}.", spoken(silence)), "Check the sources' health.");
        }
    }
}
