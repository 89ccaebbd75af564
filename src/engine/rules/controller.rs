//! `stalled/controller`: Kueue itself has stopped while work is due.

use std::time::Duration;

use super::{CauseInfo, Context, Culprit, Draft, Evidence, Explain, Need, Occurrences, Reporter, Rule, Words};
use crate::{
    engine::{
        cluster::{Act, KueueSigns, MOMENT, REACTION, SILENCE},
        undo::{Cell, tables},
    },
    model::{Cause, FindingKind, KUEUE_GROUP, Kind, Outcome, Time},
    stored::record,
};

const INFO: CauseInfo =
    CauseInfo { kind: FindingKind::Stalled, cause: Cause::Controller, needs: &[Need::KueueSigns], kueues_work: false };

#[derive(Default)]
pub struct Controller {
    /// When the outage that is firing was raised. A sign of life from then on ends it.
    raised: Cell<Option<Time>>,
}

tables!(Controller { stored { "controller-outage" raised } });

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub webhooks_fail: bool,
}

record!(Detail as ControllerDetailForm { "webhooksFail" webhooks_fail: bool });

/// Since when Kueue has been down and when that became certain, if it is.
fn outage(cx: Context<'_>, findings: &dyn Reporter) -> Option<(Time, Time)> {
    let (kueue, sources) = (cx.cluster.kueue(), cx.cluster.coverage().sources());
    let calls = kueue.failed_calls.as_ref();
    // Without a lease, a Kueue that has nothing to do is silent too. Only its failing webhooks tell.
    let since = if kueue.has_lease { kueue.last_sign? } else { calls.filter(|calls| calls.count > 1)?.first };
    let takeover = kueue.lease_duration.map_or(Duration::ZERO, |duration| duration + REACTION);
    let (wait, now) = (cx.limits_of(&Culprit::Kueue, "").controller.max(takeover), cx.cluster.now());
    let refused_work = calls.filter(|calls| kueue.has_lease || calls.last >= since + wait);
    let work_due = match (findings.kueue_work_due_since(), refused_work) {
        (Some(due), calls) => calls.map_or(due, |calls| due.min(calls.first)),
        (None, Some(calls)) if kueue.has_lease => calls.first,
        (None, Some(calls)) => calls.last,
        (None, None) => return None,
    };
    // A silence counts only while a source was there to show its end.
    let is_audited = now.since(sources.audit_last) <= SILENCE && (kueue.has_audited_lease || !kueue.has_lease);
    let audited_from = sources.gap.unwrap_or_default().max(sources.audit_resumed);
    let by_audit = is_audited.then(|| (since.max(audited_from) + wait).max(work_due));
    // A watch sees no write of Kueue's own, so Kueue gets time to do the work.
    let watched_from = kueue.lease_watched.filter(|(_, last)| kueue.has_lease && now.since(*last) <= MOMENT);
    let by_watch = watched_from.map(|(first, _)| (since.max(first) + wait).max(work_due + REACTION / 2));
    let certain = by_audit.into_iter().chain(by_watch).min()?;
    (certain <= now).then_some((since, certain))
}

fn evidence(kueue: &KueueSigns) -> Vec<Evidence> {
    let (kind, name) = (Kind::new(KUEUE_GROUP, "Controller"), "kueue".into());
    let at = |time: Time, what: String| Evidence::new(Act::unwitnessed(time), &kind, &name, what);
    let last_sign = kueue.last_sign.map(|time| at(time, "last write or lease renewal".into()));
    let calls = kueue.failed_calls.as_ref();
    let failed = calls.map(|calls| at(calls.first, format!("calls to webhook {} began to fail", calls.webhook)));
    last_sign.into_iter().chain(failed).collect()
}

impl Rule for Controller {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn review(&mut self, cx: Context<'_>, findings: &mut dyn Reporter) {
        let kueue = cx.cluster.kueue();
        if let Some(raised) = *self.raised {
            if kueue.last_sign.is_some_and(|sign| sign >= raised) {
                *self.raised.get_mut() = None;
                findings.resolve(cx, &Culprit::Kueue, &INFO, Outcome::Recovered);
            }
        } else if !cx.cluster.is_coasting()
            && let Some((since, certain)) = outage(cx, findings)
        {
            *self.raised.get_mut() = Some(cx.cluster.now());
            let detail = Detail { webhooks_fail: kueue.failed_calls.is_some() };
            let draft = Draft { evidence: evidence(kueue), ..Draft::new(Culprit::Kueue, &INFO, since, detail) };
            findings.raise(
                cx,
                draft,
                Occurrences {
                    count: 1,
                    confirmed: true,
                    critical_from: Some(1),
                    fired: Some(certain),
                    ..Occurrences::default()
                },
            );
        }
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_kueue_pods();
        words.show_kueue_log();
        words.advise(
            "A restart does not help a pod that cannot be scheduled, runs out of memory or has a bad configuration.",
        );
        words.restart_kueue("If its pods look well, restart Kueue.");
        if self.webhooks_fail {
            words.advise("If its own webhook refuses the restart, leave its namespace out of that webhook. Until then, a deleted pod of Kueue may not come back.");
        }
        let webhooks = match self.webhooks_fail {
            true => words.tense(", and calls to its webhooks fail", ", and calls to its webhooks failed"),
            false => "",
        };
        format!(
            "Kueue {} for {} while work was due{webhooks}.",
            words.tense("has done nothing", "did nothing"),
            words.age()
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    /// Watches the lease for a while, in which Kueue renews it or does not.
    fn watch(scene: &mut Scene, seconds: u32, renews: bool) -> &mut Scene {
        for _ in 0..seconds / 5 {
            scene.now = scene.now + std::time::Duration::from_secs(5);
            if renews {
                show_lease(scene, Origin::Watch);
            }
            scene.push(What::WatchTick);
        }
        scene
    }

    fn show_lease(scene: &mut Scene, origin: Origin) {
        let lease =
            Lease { holder: "kueue".into(), duration_seconds: Some(137), renewed: Some(scene.now), ..Lease::default() };
        let body = Some(Body { meta: Some(Meta::default()), detail: Detail::Lease(Box::new(lease)) });
        let object =
            ObjectRef { kind: Kind::new("coordination.k8s.io", "Lease"), name: "lease".into(), ..ObjectRef::default() };
        scene.push(What::Change(Box::new(Change { object, origin, body, ..Change::default() })));
    }

    /// Work is due: a Job waits for its Workload.
    fn watched_cluster() -> Scene {
        let (mut scene, kind) = (Scene::new(), Kind::new("coordination.k8s.io", "Lease"));
        scene.job("train").edit_owner("train", |job| job.suspended = true);
        scene.workload("other", "train", &[pod_set("main", 1)]).remove("other");
        show_lease(scene.push(What::Listing { kind: kind.clone() }), Origin::List);
        scene.push(What::Listed { kind, namespaces: None, watched: true });
        scene
    }

    fn outages(scene: &Scene) -> Vec<(Severity, Option<Outcome>)> {
        let outages = scene.findings().into_iter().filter(|finding| finding.cause == Cause::Controller);
        outages.map(|finding| (finding.severity, finding.outcome)).collect()
    }

    #[test]
    fn a_watch_alone_shows_an_outage_once_a_standby_would_have_taken_over() {
        let mut scene = watched_cluster();
        assert_eq!(outages(watch(watch(&mut scene, 20, true), 190, false)), []);
        assert_eq!(outages(watch(&mut scene, 10, false)), [(Severity::Critical, None)]);
        assert_eq!(outages(watch(&mut scene, 5, true)), [(Severity::Critical, Some(Outcome::Recovered))]);
    }

    #[test]
    fn a_pause_of_the_watch_is_no_outage() {
        let mut scene = watched_cluster();
        watch(&mut scene, 20, true).now = at(900);
        assert_eq!(outages(watch(watch(&mut scene, 10, false), 10, true)), []);
    }

    #[test]
    fn a_lease_that_kueue_no_longer_uses_is_no_outage() {
        let mut scene = watched_cluster();
        scene.now = at(3600);
        watch(&mut scene, 10, false).job("next").workload("wl", "next", &[pod_set("main", 1)]).admit("wl");
        let Some(What::Change(admission)) = scene.observations.last_mut().map(|last| &mut last.what) else { panic!() };
        admission.origin = Origin::Watch;
        // Without the audit record of the Workload's creation, nothing else is a sign of life.
        let created = scene.observations.len() - 2;
        let What::Change(creation) = &mut scene.observations[created].what else { panic!() };
        creation.origin = Origin::Watch;
        assert_eq!(outages(watch(&mut scene, 600, false)), []);
    }
}
