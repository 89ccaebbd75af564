//! What keeps a job's pods from working, as its pods' statuses and its controllers' Events give it.

use std::time::Duration;

use super::{Cluster, JobId, NameId, Object};
use crate::{
    model::{CreateFailure, Event, EventReport, Sym, Time, Trouble},
    stored::choice,
};

/// Controllers repeat an Event for as long as it is true, and Kubernetes keeps one for an hour.
const EVENT_MEMORY: Duration = Duration::from_secs(3600);
/// No more than this many of a job's idle pods are searched for a reason.
const SEARCHED: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Hindrance {
    /// `failure` is Kubernetes' word for how a container ended, and may be empty.
    Pod {
        trouble: Trouble,
        failure: Sym,
    },
    VolumeFailed,
    /// The API server refuses to create the pods.
    CreateFailed(CreateFailure),
    /// Kueue makes no Workload, because the WorkloadPriorityClass of this name does not exist.
    WorkloadPriorityClassMissing(Sym),
}

choice!(Hindrance as HindranceForm {
    "pod" Pod { "trouble" trouble: Trouble, "failure" failure: Sym },
    "volumeFailed" VolumeFailed,
    "createFailed" CreateFailed(why: CreateFailure),
    "workloadPriorityClassMissing" WorkloadPriorityClassMissing(name: Sym),
});

impl Hindrance {
    pub fn of_pod(pod: &Object) -> Option<Self> {
        let pod = pod.pod()?;
        Some(Self::Pod { trouble: pod.trouble()?, failure: pod.failure().unwrap_or_default() })
    }
}

fn name_of(object: &Object) -> NameId {
    NameId::new(&object.kind, &object.namespace, &object.name)
}

impl Cluster {
    /// Keeps what an Event says under the name of the job's subject. In a snapshot the Events come before the objects,
    /// so if the job is unknown, the name is that of the object that the Event is about.
    pub(super) fn note_hindrance(&mut self, time: Time, event: &Event) {
        let hindrance = match &event.report {
            Some(EventReport::CreateFailed(why)) => Hindrance::CreateFailed(why.clone()),
            Some(EventReport::VolumeFailed) => Hindrance::VolumeFailed,
            Some(EventReport::WorkloadPriorityClassMissing(name)) => {
                Hindrance::WorkloadPriorityClassMissing(name.clone())
            }
            _ => return,
        };
        let job = self.objects.find_object(&event.regarding).and_then(|id| self.job_of(id));
        let subject = job.and_then(|job| self.objects.get(self.jobs.get(job)?.workload_owner));
        let name = subject.map_or_else(|| NameId::of(&event.regarding), name_of);
        if self.hindrances.len() >= self.max_objects && self.hindrances.get(&name).is_none() {
            return self.coverage.note_overflow();
        }
        *self.hindrances.renew(&name, time + EVENT_MEMORY) = Some((time, hindrance));
        job.into_iter().for_each(|job| self.jobs.touch(job));
    }

    /// What a recent Event says to hinder the object, if that Event is no older than `since`.
    pub fn reported_hindrance(&self, object: &Object, since: Time) -> Option<&Hindrance> {
        let (time, hindrance) = self.hindrances.get(&name_of(object))?.as_ref()?;
        // Events give their times in whole seconds.
        (*time + Duration::from_secs(1) > since.max(object.created.unwrap_or_default())).then_some(hindrance)
    }

    /// The best reason for the job's pods not working: a pod's own, else an Event's since the newest pod was created,
    /// else that of the last pod that ended.
    pub fn hindrance(&self, id: JobId) -> Option<Hindrance> {
        let job = self.jobs.get(id)?;
        let mut pods = self.jobs.idle_pods(id).take(SEARCHED).filter_map(|(_, pod)| self.objects.get(pod));
        let reported = || self.reported_hindrance(self.objects.get(job.workload_owner)?, job.history.newest_pod);
        pods.find_map(Hindrance::of_pod).or_else(|| reported().or(job.last_hindrance.as_deref()).cloned())
    }
}
