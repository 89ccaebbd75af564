//! Blind spots: the causes that the input cannot show, and what would fix that.

use super::{sight::Sight, state::State};
use crate::model::{BlindSpot, CAUSES, Cause, Cause::*, KUEUE_GROUP, Kind, Role, Sym, Time, spoken};

const NEED_WORKLOADS: &[Cause] = &[
    EvictionStuck,
    OwnerFinished,
    OwnerGone,
    NoPods,
    PodsNotRunning,
    NotRemoved,
    NoWorkload,
    FinishedWorkload,
    Finalizer,
    Suspended,
    Admission,
    AdmissionCheck,
];
const NEED_PODS: &[Cause] =
    &[OwnerFinished, OwnerGone, NoPods, PodsNotRunning, Inherited, NotRemoved, NoWorkload, FinishedWorkload];
const NEED_OWNERS: &[Cause] = &[OwnerFinished, NoWorkload, FinishedWorkload, Suspended];
const LIST: &str = "Run `kueuewatch serve --watch` or `kueuewatch analyze --live`, or add a snapshot from `kueuewatch setup snapshot`.";
const AUDIT: &str = "Add the audit log; `kueuewatch setup audit-policy` prints the rules that it needs.";

fn all_causes() -> Vec<Cause> {
    let mut causes: Vec<_> = CAUSES.iter().map(|(_, cause)| *cause).collect();
    causes.sort();
    causes.dedup();
    causes
}

impl State {
    /// `too_late` is how many records came too late to be used.
    pub fn blind_spots(&self, too_late: u64) -> Vec<BlindSpot> {
        let mut spots = vec![];
        let mut add = |causes: &[Cause], why: String, fix: &str| {
            spots.push(BlindSpot { cluster: self.cluster.clone(), causes: causes.to_vec(), why, fix: fix.into() });
        };
        let pulse = &*self.pulse;
        if pulse.first.is_none() {
            add(
                &all_causes(),
                "Too little has been read to tell anything.".into(),
                "Check that a source is configured and delivers.",
            );
            return spots;
        }
        if pulse.listings > 0 {
            add(NEED_WORKLOADS, "The objects are still being listed.".into(), "Wait for the list to end.");
        }
        let sight = |kind: &Kind| self.sights.get(&kind.key()).cloned().unwrap_or_default();
        let (workloads, pods) = (sight(&Kind::workload()), sight(&Kind::pod()));
        let either = format!("{LIST} Or log bodies, with the rules from `kueuewatch setup audit-policy`.");

        for (sight, name, causes) in [(&workloads, "Workload", NEED_WORKLOADS), (&pods, "pod", NEED_PODS)] {
            match (sight.listed, sight.bodies, sight.bare) {
                (None, false, true) => add(causes, format!("The audit log has no {name} bodies."), &either),
                (None, false, false) if sight.lapsed.is_none() => {
                    add(causes, format!("The input holds no {name}."), &either)
                }
                (None, true, true) => add(
                    causes,
                    format!("Some {name} records have no body, being truncated or logged at Metadata level."),
                    &either,
                ),
                (Some(listed), false, true) if !sight.watched && pulse.audit_last > listed => {
                    add(causes, format!("The audit log has no {name} bodies, and goes on after the snapshot."), LIST);
                }
                _ => {}
            }
        }
        let unlisted = |sight: &Sight| sight.listed.is_none() && sight.bodies;
        if let Some(start) = pulse.audit_first.filter(|_| unlisted(&workloads) || unlisted(&pods)) {
            let why =
                format!("The log starts at {start}. Objects that are older, and were not written since, are unknown.");
            add(NEED_WORKLOADS, why, LIST);
        }
        if workloads.listed.is_some() && !workloads.watched && workloads.namespaces.is_some() && pods.listed.is_some() {
            let flavors = sight(&Kind::new(KUEUE_GROUP, "ResourceFlavor"));
            if flavors.listed.is_none() && !flavors.bodies {
                add(
                    &[Admission],
                    "The snapshot holds no ResourceFlavor.".into(),
                    "Take it with `kueuewatch setup snapshot`.",
                );
            }
        }

        let mut sights: Vec<_> = self.sights.iter().map(|(_, sight)| sight).collect();
        sights.sort_by_key(|sight| sight.kind.qualified());
        let is_opaque =
            |sight: &&&Sight| sight.kind.role() == Role::Owner && sight.owns && !sight.bodies && sight.listed.is_none();
        let opaque: Vec<_> = sights
            .iter()
            .filter(is_opaque)
            .filter(|sight| sight.lapsed.is_none())
            .map(|sight| sight.kind.qualified())
            .collect();
        if !opaque.is_empty() && (workloads.bodies || workloads.listed.is_some()) {
            let fix = format!("{either} Name kinds of your own under `ownerKinds` in the configuration.");
            add(NEED_OWNERS, format!("The state of these owners is not visible: {}.", opaque.join(", ")), &fix);
        }
        for (sight, why) in sights.iter().filter_map(|sight| Some((sight, sight.lapsed.as_ref()?))) {
            let causes = match sight.kind.role() {
                Role::Workload => NEED_WORKLOADS,
                Role::Pod => NEED_PODS,
                Role::Owner if sight.kind.name() == "Event" => &[],
                Role::Owner => NEED_OWNERS,
                _ => &[Admission],
            };
            let fix = "Check the connection to the API server, and grant the role from `kueuewatch setup rbac`.";
            add(causes, format!("{} cannot be read: {}.", sight.kind.qualified(), why.trim_end_matches('.')), fix);
        }

        let follows = workloads.watched || workloads.bodies;
        if pulse.audit_first.is_none() {
            let mut causes = vec![WritesRefused, Controller];
            let mut why =
                "Without the audit log, refused writes, Kueue's lease and who did what are not visible.".to_owned();
            if !workloads.watched {
                causes.extend([Recreated, WriteStorm]);
                why += " Recreations show only as far as Events do, and only as suspected.";
            }
            add(&causes, why, AUDIT);
        } else {
            if !workloads.bare && !workloads.bodies {
                add(
                    &[Recreated, WriteStorm, WritesRefused],
                    "The audit log holds no write to a Workload.".into(),
                    AUDIT,
                );
            }
            if !self.kueue.has_lease {
                let why =
                    "Kueue's lease is not in the audit log, so an outage shows only if calls to its webhooks fail.";
                add(
                    &[Controller],
                    why.into(),
                    "Log writes to leases at Metadata level, as `kueuewatch setup audit-policy` does.",
                );
            }
        }
        if !follows && !pulse.saw_events {
            add(
                &[EvictedRepeatedly],
                "The input holds neither Workloads' changes nor any of Kueue's Events.".into(),
                "Run `kueuewatch serve --watch`, or add Events.",
            );
        }

        if let Some(gap) = pulse.gap.filter(|gap| workloads.listed < Some(*gap) && !self.watches(&Kind::workload())) {
            let why = format!(
                "Audit records before {gap} may have been lost, so findings that rest on that time are only suspected."
            );
            add(NEED_WORKLOADS, why, LIST);
        }
        let lags = |(last, _): &&(Time, Sym)| self.now.since(*last).as_secs() > 90;
        if let Some((last, lease)) = pulse.unheard.as_ref().filter(lags).filter(|_| !self.watches(&Kind::workload())) {
            let why = format!("Nothing has come from the API server with Lease/{lease} since {last}.");
            add(&all_causes(), why, "If it still runs, check its audit webhook or forwarder.");
        }
        let silence = self.now.since(pulse.audit_last.max(pulse.watch_last.unwrap_or_default()));
        if self.coasting && silence.as_secs() > 60 && (pulse.audit_first.is_some() || pulse.watch_last.is_some()) {
            add(&all_causes(), format!("Nothing has arrived for {}.", spoken(silence)), "Check the sources' health.");
        }
        if too_late > 0 {
            let why = format!("{too_late} records came too late to be put in order, and were not used.");
            add(&all_causes(), why, "Feed each cluster's records in time order, and each cluster under its own name.");
        }
        if pulse.untracked > 0 {
            let why = format!(
                "The limit of {} tracked objects was reached, and newer objects were ignored.",
                self.settings.max_objects
            );
            add(&all_causes(), why, "Raise the limit in the configuration's `limits`.");
        }
        spots
    }
}
