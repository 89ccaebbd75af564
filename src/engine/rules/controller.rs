//! `stalled/controller`: Kueue itself has stopped while work is due.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        case::{Case, Detail, Opening},
        state::{CaseId, Key, State, Timer},
        story::Moment,
        wording::Words,
    },
    model::{Actor, ActorClass, Cause, FindingKind, KUEUE_GROUP, Kind, Outcome, Owner, Sym, Time, Version},
};

/// The audit stream counts as flowing if its last record is no older than this.
const FLOWING: Duration = Duration::from_secs(60);

/// What is known of Kueue's controller.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kueue {
    pub version: Option<Version>,
    /// The namespace of its service account.
    pub namespace: Sym,
    /// Its latest write or lease renewal.
    alive: Option<Time>,
    pub has_lease: bool,
    /// The calls to its webhooks that have failed since: how many, the first, the latest, and its name.
    failures: u32,
    first_failure: Time,
    last_failure: Time,
    webhook: Sym,
    /// Units that wait for something that Kueue does, and since when there have been any.
    due: u32,
    due_since: Time,
    /// The outage that is firing, or that still explains what it left undone.
    outage: Option<CaseId>,
    down: bool,
    /// Workloads that wait because admission is blocked until others' pods are ready.
    pub blocked_admissions: u32,
}

pub fn owner() -> Owner {
    Owner { api_group: KUEUE_GROUP.into(), kind: "Controller".into(), name: "kueue".into(), uid: None }
}

/// Whether Kueue being down is enough to cause this.
pub fn explains(kind: FindingKind, cause: Cause) -> bool {
    kind != FindingKind::Churn
        && !matches!(cause, Cause::PodsNotRunning | Cause::Inherited | Cause::Controller | Cause::AdmissionCheck)
}

impl State {
    pub fn note_actor(&mut self, actor: &Actor, version: Option<Version>) {
        if actor.class != ActorClass::Kueue {
            return;
        }
        self.kueue_is_alive(false);
        let kueue = self.kueue.get_mut();
        kueue.version = version.or(kueue.version);
        if kueue.namespace.is_empty() {
            let account = actor.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split(':').next());
            kueue.namespace = account.unwrap_or("kueue-system").into();
        }
    }

    pub fn kueue_is_alive(&mut self, by_lease: bool) {
        let kueue = self.kueue.get_mut();
        (kueue.alive, kueue.failures) = (Some(self.now), 0);
        kueue.has_lease |= by_lease;
        if std::mem::take(&mut kueue.down)
            && let Some(outage) = kueue.outage
        {
            self.resolve_case(outage, Outcome::Recovered);
            self.set_timer(self.now + self.settings.thresholds("", "").controller, Timer::Outage);
        }
    }

    pub fn kueue_is_unreachable(&mut self, webhook: &Sym) {
        let kueue = self.kueue.get_mut();
        if kueue.failures == 0 {
            kueue.first_failure = self.now;
        }
        (kueue.last_failure, kueue.webhook) = (self.now, webhook.clone());
        kueue.failures = kueue.failures.saturating_add(1);
    }

    pub fn count_due_work(&mut self, was_due: bool, is_due: bool) {
        if was_due != is_due {
            let kueue = self.kueue.get_mut();
            if kueue.due == 0 {
                kueue.due_since = self.now;
            }
            kueue.due = if is_due { kueue.due + 1 } else { kueue.due.saturating_sub(1) };
        }
    }

    pub fn check_controller(&mut self) {
        let kueue = &*self.kueue;
        // Without a lease, a Kueue that has nothing to do is silent too. Only its failing webhooks tell.
        let stopped =
            if kueue.has_lease { kueue.alive } else { Some(kueue.first_failure).filter(|_| kueue.failures > 1) };
        let Some(since) = stopped.filter(|_| !kueue.down && !self.coasting) else { return };
        let wait = self.settings.thresholds("", "").controller;
        let watched_from = since.max(self.pulse.gap.unwrap_or_default()).max(self.pulse.audit_resumed);
        let failing = kueue.failures > 0 && (kueue.has_lease || kueue.last_failure >= since + wait);
        let work = [(kueue.due > 0).then_some(kueue.due_since), failing.then_some(kueue.first_failure)];
        let Some(work) = work.into_iter().flatten().min() else { return };
        let fired = (watched_from + wait).max(work).max(if kueue.due > 0 || kueue.has_lease {
            work
        } else {
            kueue.last_failure
        });
        if fired > self.now || self.now.since(self.pulse.audit_last) > FLOWING {
            return;
        }
        let moment = |time: Time, what: String| Moment {
            time,
            kind: Kind::new(KUEUE_GROUP, "Controller"),
            name: "kueue".into(),
            what: what.into(),
            ..Moment::default()
        };
        let last_sign = kueue.alive.map(|time| moment(time, "last write or lease renewal".into()));
        let failed = (kueue.failures > 0)
            .then(|| moment(kueue.first_failure, format!("calls to webhook {} began to fail", kueue.webhook)));
        let evidence = last_sign.into_iter().chain(failed).collect();
        let detail = Detail { number: kueue.failures, ..Detail::default() };
        let (kind, cause) = (FindingKind::Stalled, Cause::Controller);
        let opening = Opening { root: Key::default(), kind, cause, since, detail, evidence, ..Opening::default() };
        let outage = self.raise(opening, 1, |case| {
            // Dated by the evidence, and not by whichever record happened to come next.
            if case.count == 1 {
                case.fired = fired;
            }
            (case.recurred, case.spending.until, case.confirmed) = (fired, fired, true);
        });
        let kueue = self.kueue.get_mut();
        (kueue.outage, kueue.down) = (Some(outage), true);
    }

    /// The outage that accounts for a finding that is about to fire.
    pub fn outage_explaining(&self, kind: FindingKind, cause: Cause, since: Time) -> Option<CaseId> {
        let id = self.kueue.outage.filter(|_| explains(kind, cause))?;
        (since + FLOWING >= self.cases.get(&id)?.since).then_some(id)
    }

    /// Kueue has been back long enough to catch up. What still fires has a cause of its own.
    pub fn stop_explaining(&mut self) {
        let Some(outage) = self.kueue.outage.filter(|_| !self.kueue.down) else { return };
        self.kueue.get_mut().outage = None;
        for id in self.owner_cases.under(&outage).copied().collect::<Vec<_>>() {
            if let Some(case) = self.cases.get_mut(&id).filter(|case| case.resolved.is_none()) {
                case.explained_by = None;
            }
        }
    }
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    words.comment("Check Kueue's pods:");
    words.kueue_kubectl(&["get", "pods", "--output=wide"]);
    words.show_kueue_log();
    words.comment("Restart it. This stops no running job.");
    words.restart_kueue();
    let (stopped, fail) =
        if case.resolved.is_some() { ("did nothing", "failed") } else { ("has done nothing", "fail") };
    let webhooks = if case.detail.number > 0 { format!(", and calls to its webhooks {fail}") } else { String::new() };
    format!("Kueue {stopped} for {} while work was due{webhooks}.", words.age())
}
