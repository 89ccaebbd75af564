//! Alert delivery: at least once, with stable IDs, and never holding up intake.
//!
//! `tracker` decides who must be told what, a `courier` for each receiver sends it, and `receivers` has the formats.

mod alert;
mod config;
mod courier;
mod plan;
mod post;
mod receivers;
mod routing;
mod tracker;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};

#[cfg(test)]
pub use self::tracker::describe_rows;
use self::{alert::Alert, courier::Courier, receivers::Message, routing::IgnoreTarget, tracker::Tracker};
pub use self::{
    alert::Fault,
    config::{AlertArgs, AlertsConfig},
    plan::Plan,
    tracker::{ReceiverStatus, Timeliness, migrate_from_format_1},
};
use crate::model::{Finding, Ignored, Sym, Time};

const TICK: Duration = Duration::from_millis(250);
const SAVE_PATIENCE: Duration = Duration::from_secs(3);

/// A key with its new value, or `None` to delete it.
pub type Row = (Vec<u8>, Option<Vec<u8>>);

/// A durable table of the notifier's own. Both calls may block.
pub trait Storage: Send + Sync {
    fn load(&self) -> anyhow::Result<Vec<(Vec<u8>, Vec<u8>)>>;
    /// Returns once all rows are on disk, or none.
    fn write(&self, rows: &[Row]) -> anyhow::Result<()>;
}

struct Shared {
    tracker: Mutex<Tracker>,
    /// By the receiver's key. Lock it before the tracker.
    couriers: Mutex<BTreeMap<String, Courier>>,
    storage: Option<Arc<dyn Storage>>,
    /// Keeps writes in order, and says whether the last one failed.
    saving: tokio::sync::Mutex<bool>,
    stopping: CancellationToken,
    runtime: tokio::runtime::Handle,
}

impl Shared {
    fn tracker(&self) -> MutexGuard<'_, Tracker> {
        self.tracker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn couriers(&self) -> MutexGuard<'_, BTreeMap<String, Courier>> {
        self.couriers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the tracker, and wakes the couriers that have work afterwards.
    fn change(&self, change: impl FnOnce(&mut Tracker, Time)) {
        let (couriers, mut tracker) = (self.couriers(), self.tracker());
        change(&mut tracker, Time::wall());
        couriers.iter().filter(|(key, _)| tracker.has_work(key)).for_each(|(_, courier)| courier.wake());
    }

    /// Stores what changed. A failure stops no alert: it only makes a repeat after a restart more likely.
    async fn save(&self) {
        let mut failed_before = self.saving.lock().await;
        let Some(storage) = self.storage.clone() else { return self.tracker().discard_rows() };
        let (keys, rows) = self.tracker().take_rows();
        if rows.is_empty() {
            return;
        }
        let written = tokio::task::spawn_blocking(move || storage.write(&rows)).await;
        let result = written.map_err(anyhow::Error::from).flatten();
        if let Err(error) = &result {
            self.tracker().unsaved(keys);
            if !*failed_before {
                error!("cannot store which alerts were delivered: {error:#}");
            }
        }
        *failed_before = result.is_err();
    }

    /// Like `save`, but a disk that hangs holds up no alert for long. The write itself goes on.
    async fn save_or_move_on(self: &Arc<Self>) {
        let shared = self.clone();
        let _ = tokio::time::timeout(SAVE_PATIENCE, tokio::spawn(async move { shared.save().await })).await;
    }

    fn hire_couriers(self: &Arc<Self>) {
        let mut couriers = self.couriers();
        let mut old = std::mem::take(&mut *couriers);
        for receiver in &self.tracker().plan().receivers {
            couriers.insert(receiver.key.clone(), Courier::start(self, receiver.clone(), old.remove(&receiver.key)));
        }
        old.into_values().for_each(|courier| drop(courier.dismiss()));
    }
}

/// The daemon's handle. Apart from `start` and `shutdown`, no call waits for a disk or a receiver.
#[derive(Clone)]
pub struct Notifier(Arc<Shared>);

impl Notifier {
    /// Must be called inside the runtime.
    pub fn start(plan: Plan, storage: Option<Arc<dyn Storage>>) -> anyhow::Result<Self> {
        let mut tracker = Tracker::new(plan, Time::wall());
        let rows = storage.as_ref().map(|storage| storage.load()).transpose();
        for (key, value) in rows.context("cannot read which alerts were delivered")?.unwrap_or_default() {
            if let Err(error) = tracker.restore(&key, &value) {
                error!(key = ?String::from_utf8_lossy(&key), "a stored alert is unreadable and may repeat: {error}");
            }
        }
        tracker.resume(Time::wall());
        let shared = Arc::new(Shared {
            tracker: Mutex::new(tracker),
            couriers: Mutex::default(),
            storage,
            saving: tokio::sync::Mutex::default(),
            stopping: CancellationToken::new(),
            runtime: tokio::runtime::Handle::current(),
        });
        shared.hire_couriers();
        let ticking = shared.clone();
        tokio::spawn(async move {
            while ticking.stopping.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
                ticking.change(Tracker::tick);
                ticking.save_or_move_on().await;
            }
        });
        Ok(Self(shared))
    }

    /// Takes the findings that changed. Call it whenever the cluster's clock has moved, also with none.
    pub fn submit(&self, cluster: &Sym, clock: Option<Time>, timeliness: Timeliness, findings: Vec<Finding>) {
        self.0.change(|tracker, now| tracker.submit(cluster, clock, timeliness, findings, now));
    }

    /// Takes all findings of a cluster whose state was rebuilt. What was announced and is not among them is retracted.
    /// What resolved after `resolved_after` is resolved at every receiver, since another analyzer may have announced it.
    pub fn sync(&self, cluster: &Sym, findings: Vec<Finding>, resolved_after: Option<Time>) {
        self.0.change(|tracker, now| tracker.sync(cluster, findings, resolved_after, now));
    }

    /// Takes all findings of a cluster as they are now. It brings the text of the firing alerts up to date, and resolves
    /// those whose finding no longer fires or is gone.
    pub fn refresh(&self, cluster: &Sym, findings: Vec<Finding>) {
        self.0.change(|tracker, now| tracker.refresh(cluster, findings, now));
    }

    pub fn has_firing_findings(&self, cluster: &str) -> bool {
        self.0.tracker().firing_findings(cluster).next().is_some()
    }

    pub fn clusters_with_firing_findings(&self) -> BTreeSet<Sym> {
        self.0.tracker().clusters_with_firing_findings()
    }

    /// Notes on each finding the first ignore rule that matches it.
    pub fn mark_ignored(&self, findings: &mut [Finding]) {
        let (rules, now) = (self.0.tracker().plan().ignore.clone(), Time::wall());
        for finding in findings {
            let target = IgnoreTarget::from(&*finding);
            let matching = rules.iter().position(|rule| rule.matches(&target, now));
            finding.ignored = matching.map(|rule| Ignored { rule, until: rules[rule].until() });
        }
    }

    /// `cluster` is empty for a fault of the whole daemon. Raising it again only updates the summary.
    pub fn raise(&self, fault: Fault, cluster: &str, subject: &str, summary: String) {
        self.0.change(|tracker, now| tracker.raise(Alert::of_fault(fault, cluster, subject, &summary, now), now));
    }

    pub fn clear(&self, fault: Fault, cluster: &str, subject: &str) {
        self.0.change(|tracker, now| tracker.clear(&Alert::of_fault(fault, cluster, subject, "", now), now));
    }

    /// Stops alerting for a cluster without resolving its findings, because another analyzer takes it over.
    pub fn forget(&self, cluster: &str) {
        self.0.change(|tracker, now| tracker.forget(cluster, now));
    }

    pub fn reload(&self, plan: Plan) {
        self.0.change(|tracker, now| tracker.reconfigure(plan, now));
        self.0.hire_couriers();
    }

    pub fn status(&self) -> Vec<ReceiverStatus> {
        self.0.tracker().status(Time::wall())
    }

    /// Sends what is due to the receivers that work, for `patience` at most, and stores the rest.
    pub async fn shutdown(&self, patience: Duration) {
        self.0.stopping.cancel();
        let couriers = std::mem::take(&mut *self.0.couriers());
        let _ = tokio::time::timeout(patience, join_all(couriers.into_values().map(Courier::finished))).await;
        self.0.save_or_move_on().await;
        let fate = if self.0.storage.is_some() { "wait for the next start" } else { "are lost without --state-dir" };
        for status in self.status().iter().filter(|status| status.pending > 0) {
            warn!(receiver = status.name, "{} undelivered alerts {fate}", status.pending);
        }
    }
}

/// Sends a test alert and its resolution to each chosen receiver, whatever its routes, with one attempt each.
pub async fn send_test(plan: &Plan, chosen: impl Fn(&str) -> bool) -> Vec<(&str, Result<(), String>)> {
    let firing = Alert::test(Time::wall());
    let resolved = Alert { resolved_at: Some(firing.fired_at), ..firing.clone() };
    let tests = plan.receivers.iter().filter(|receiver| chosen(&receiver.name)).map(async |receiver| {
        for (alert, pause) in [(&firing, receiver.protocol.spacing()), (&resolved, Duration::ZERO)] {
            let id = alert::digest(&[&alert.id, alert.status()]);
            if let Err(failure) =
                receivers::send(receiver, &[Message { id, alert: alert.clone(), replaces: vec![] }]).await
            {
                return (receiver.name.as_str(), Err(failure.reason));
            }
            tokio::time::sleep(pause).await;
        }
        (receiver.name.as_str(), Ok(()))
    });
    join_all(tests).await
}
