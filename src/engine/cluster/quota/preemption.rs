//! Preemptions, as edges from the preemptor to its victim. Kueue names the preemptor only by its UID.

use crate::{
    engine::cluster::{Act, Cluster, MOMENT, ObjectId, Transition, Workload},
    model::{Owner, PreemptedBy, Preemption, PreemptionReason, Sym, Time},
    stored::record,
};

/// The Workload at one end of a preemption, by names that outlast it.
#[derive(Clone, Default, PartialEq)]
pub struct Rival {
    pub namespace: Sym,
    pub workload: Sym,
    pub owner: Owner,
    pub owner_id: ObjectId,
}

record!(Rival as RivalForm {
    "namespace" namespace: Sym, "workload" workload: Sym, "owner" owner: Owner, "ownerId" owner_id: ObjectId,
});

impl Rival {
    /// Its owner, as `Kind namespace/name`.
    pub fn label(&self) -> String {
        format!("{} {}/{}", self.owner.kind, self.namespace, self.owner.name)
    }
}

/// A victim's side of a preemption.
#[derive(Clone, Default)]
pub struct Edge {
    /// The digest of the preemptor's UID.
    pub uid: Option<u64>,
    /// `None` if the preemptor was unknown at the time.
    pub preemptor: Option<Rival>,
    pub reason: PreemptionReason,
    pub time: Option<Time>,
    /// The victim has not been admitted since.
    pub is_open: bool,
}

record!(Edge as PreemptionEdgeForm {
    "uid" uid: Option<u64>,
    "preemptor" preemptor: Option<Rival>,
    "reason" reason: PreemptionReason,
    "time" time: Option<Time>,
    "isOpen" is_open: bool,
});

impl Cluster {
    pub fn as_rival(&self, workload: Workload<'_>) -> Option<Rival> {
        let owner_id = self.owner_of_job(self.jobs.resolve(workload.job?))?;
        let (namespace, name) = (workload.object.namespace.clone(), workload.object.name.clone());
        Some(Rival { namespace, workload: name, owner: self.objects.get(owner_id)?.as_owner(), owner_id })
    }

    fn workload_with_uid(&self, uid: Option<u64>) -> Option<Workload<'_>> {
        self.objects.workload(*self.quota.by_uid.get(&uid?)?)
    }

    /// Who last preempted a Workload, if that is known.
    pub fn rival_of(&self, victim: Workload<'_>) -> Option<Rival> {
        let edge = victim.queueing.preempted.as_ref()?;
        edge.preemptor.clone().or_else(|| self.as_rival(self.workload_with_uid(edge.uid)?))
    }

    /// A Workload's latest preemption.
    pub fn preemptor(&self, victim: Workload<'_>) -> Option<PreemptedBy> {
        let (edge, rival) = (victim.queueing.preempted.as_ref()?, self.rival_of(victim));
        Some(PreemptedBy {
            workload: rival.as_ref().map(|rival| format!("{}/{}", rival.namespace, rival.workload)),
            owner: rival.map(|rival| rival.owner),
            reason: edge.reason.as_str().into(),
            time: edge.time,
        })
    }

    /// The unfinished Workloads whose latest preemption was for this one.
    pub fn victims<'a>(&'a self, preemptor: Workload<'_>) -> impl Iterator<Item = Workload<'a>> + use<'a> {
        let uid = preemptor.object.uid.as_ref().map(|uid| uid.digest());
        uid.into_iter().flat_map(|uid| self.quota.victims.under(&uid)).filter_map(|id| self.objects.workload(*id))
    }

    /// Whether a Workload that this one has preempted still holds its quota.
    pub(super) fn awaits_victims(&self, preemptor: Workload<'_>) -> bool {
        self.victims(preemptor)
            .any(|victim| victim.holds() && victim.queueing.preempted.as_ref().is_some_and(|edge| edge.is_open))
    }

    /// The Workload that is waiting for this one's quota, or was until now.
    pub(super) fn preemptor_id(&self, victim: ObjectId) -> Option<ObjectId> {
        let edge = self.objects.workload(victim)?.facts.queueing.preempted.as_ref().filter(|edge| edge.is_open)?;
        Some(self.workload_with_uid(edge.uid)?.id)
    }

    pub(super) fn read_preemption(&mut self, victim: ObjectId, preemption: &Preemption, act: Act<'_>) {
        let uid = preemption.workload.as_ref().map(|uid| uid.digest());
        let preemptor = self.workload_with_uid(uid);
        let (id, rival) =
            (preemptor.map(|workload| workload.id), preemptor.and_then(|workload| self.as_rival(workload)));
        let Some(object) = self.objects.get_mut(victim) else { return };
        let edge = object.workload_mut().queueing.preempted.get_or_insert_default();
        let is_open = preemption.time.is_some();
        // Two cycles of the scheduler can each write the same preemption, with a time of their own.
        let is_later = edge.time.zip(preemption.time).is_none_or(|(old, new)| new.since(old) > MOMENT);
        let is_new = edge.uid != uid || is_open && (!edge.is_open || is_later);
        if is_new {
            **edge = Edge { uid, time: preemption.time, ..Edge::default() };
        }
        (edge.reason, edge.is_open) = (preemption.reason, is_open);
        edge.preemptor = edge.preemptor.take().or(rival);
        // A job that moves to another flavor takes nothing from anyone else.
        let is_anothers = preemption.reason != PreemptionReason::FlavorMigration;
        if let Some(preemptor) = id.filter(|_| is_new && is_open && is_anothers) {
            self.transitions.push(act.dated(preemption.time), Transition::Preemption { preemptor, victim });
        }
    }
}
