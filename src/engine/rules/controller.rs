//! `stalled/controller`: Kueue itself has stopped while work is due.

use super::{CauseInfo, Context, Culprit, Draft, Evidence, Explain, Need, Occurrences, Reporter, Rule, Words};
use crate::{
    engine::{
        cluster::{Act, KueueSigns, SILENCE},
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
    let wait = cx.settings.thresholds("", "").controller;
    // A silence counts only while the audit stream was there to show its end.
    let silent_long_enough = since.max(sources.gap.unwrap_or_default()).max(sources.audit_resumed) + wait;
    let refused_work = calls.filter(|calls| kueue.has_lease || calls.last >= since + wait);
    let work_due = match (findings.kueue_work_due_since(), refused_work) {
        (Some(due), calls) => calls.map_or(due, |calls| due.min(calls.first)),
        (None, Some(calls)) if kueue.has_lease => calls.first,
        (None, Some(calls)) => calls.last,
        (None, None) => return None,
    };
    let (certain, now) = (silent_long_enough.max(work_due), cx.cluster.now());
    (certain <= now && now.since(sources.audit_last) <= SILENCE).then_some((since, certain))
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
                Occurrences { count: 1, confirmed: true, fired: Some(certain), ..Occurrences::default() },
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
