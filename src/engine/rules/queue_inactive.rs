//! `stalled/queue-inactive`: Workloads wait in a ClusterQueue that admits nothing, and that nobody has stopped.

use super::{CauseInfo, Claim, Culprit, Description, Evidence, Explain, JobView, Need, Rule, Words, counted};
use crate::{
    engine::{
        cluster::{Workload, quota::Waiting},
        undo::tables,
    },
    model::{Cause, FindingKind, Outcome, QueueObstacle, Reason, Sym, Time, WaitReason},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::QueueInactive,
    needs: &[Need::Workloads, Need::Queues],
    kueues_work: false,
};
const NAMED: usize = 4;

#[derive(Default)]
pub struct QueueInactive;

tables!(QueueInactive {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// As [`Cluster::inactive_reason`](crate::engine::cluster::Cluster::inactive_reason) gives it.
    pub reason: Sym,
    /// The objects that the reason is about.
    pub names: Vec<Sym>,
}

record!(Detail as QueueInactiveDetailForm { "reason" reason: Sym, "names" names: Vec<Sym> });

fn shut_out<'a>(job: &JobView<'a>) -> Option<(Workload<'a>, Waiting, Time)> {
    use QueueObstacle::*;
    let found = job.waiting(|reason, _| reason == WaitReason::QueueInactive);
    found.filter(|(_, wait, _)| {
        matches!(wait.obstacle, Some(ClusterQueueBroken | ClusterQueueTerminating | CohortCycle))
    })
}

impl Rule for QueueInactive {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let (workload, _, began) = shut_out(job)?;
        let name = job.cluster.quota().queue_of(workload);
        let queue = job.cluster.quota().queue(&name)?;
        let inactive =
            queue.facts().and_then(|facts| facts.activity.as_ref().filter(|activity| !activity.active)?.since);
        Some(Claim {
            initial_onset: began.max(inactive.or(queue.terminating).unwrap_or_default()),
            ..Claim::new(INFO.kind, INFO.cause, job.limits.queue_inactive)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let (workload, Waiting { mut names, .. }, _) = shut_out(job)?;
        let queue = job.cluster.quota().queue_of(workload);
        names.truncate(NAMED);
        let detail = Detail { reason: job.cluster.inactive_reason(&queue)?, names };
        let state = Some(Evidence::state(workload.object, "waits in a ClusterQueue that is inactive"));
        Some(Description { state, culprit: Some(Culprit::Queue(queue)), ..Description::new(job, detail) })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        let is_open = job.cluster.quota().queue(&job.queue).is_some_and(|queue| queue.spec.is_some())
            && job.cluster.closure_of(&job.queue).is_none();
        // Kueue may admit a Workload before it writes that the queue is active again.
        let is_mended = is_open || job.holding().next().is_some();
        if is_mended { Outcome::Recovered } else { Outcome::Removed }
    }
}

impl Detail {
    fn why(&self) -> String {
        let (kind, fault) = match self.reason.as_str() {
            "Terminating" => return "it is being deleted".into(),
            "CohortCycle" => ("Cohort", "its Cohorts form a cycle"),
            "FlavorNotFound" => ("ResourceFlavor", "it names a flavor that does not exist"),
            "TopologyNotFound" => ("Topology", "one of its flavors names a Topology that does not exist"),
            "AdmissionCheckNotFound" => ("AdmissionCheck", "it names an admission check that does not exist"),
            "AdmissionCheckInactive" => ("AdmissionCheck", "one of its admission checks is inactive"),
            "" => return "Kueue has marked it inactive".into(),
            reason => return format!("Kueue has marked it inactive ({reason})"),
        };
        let names: Vec<_> = self.names.iter().map(|name| format!("{kind}/{name}")).collect();
        if names.is_empty() { fault.into() } else { format!("{fault} ({})", names.join(", ")) }
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        let queue = &words.finding.owner.name;
        words.show_queue(queue);
        let (resource, fix) = match self.reason.as_str() {
            "Terminating" => (
                None,
                "It goes once its admitted Workloads end, so leave its finalizer. Create it again then, or move the waiting jobs.",
            ),
            "CohortCycle" => (Some("cohorts"), "Remove or change the parentName of one of these Cohorts."),
            "FlavorNotFound" => {
                (Some("resourceflavors"), "Create the flavor, or correct its name in the ClusterQueue.")
            }
            "TopologyNotFound" => (Some("topologies"), "Create the Topology that the flavor names."),
            "AdmissionCheckNotFound" | "AdmissionCheckInactive" => (
                Some("admissionchecks"),
                "Create the check, or bring back its controller or its parameters. Taking it out of the ClusterQueue admits jobs unchecked.",
            ),
            _ => (None, "Mend what the Active condition of the ClusterQueue names."),
        };
        if let Some(resource) = resource {
            words.check_cluster("Compare that with what exists:", &["describe", &format!("{resource}.kueue.x-k8s.io")]);
        }
        words.by_hand(fix);
        let waiting = match words.finding.jobs {
            0 => String::new(),
            jobs => format!("; {} {} in it", counted(jobs, "Workload"), if jobs == 1 { "waits" } else { "wait" }),
        };
        let admitted = words.tense("has admitted", "admitted");
        format!("ClusterQueue/{queue} {admitted} nothing for {}: {}{waiting}.", words.age(), self.why())
    }

    fn reason(&self) -> Option<Reason> {
        let name = match self.reason.as_str() {
            "Terminating" => "terminating",
            "CohortCycle" => "cohort-cycle",
            "FlavorNotFound" => "flavor-missing",
            "TopologyNotFound" => "topology-missing",
            "AdmissionCheckNotFound" => "admission-check-missing",
            "AdmissionCheckInactive" => "admission-check-inactive",
            _ => "inactive",
        };
        Some(Reason { r#type: name.into(), text: self.why() })
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::Scene, model::*};

    fn activity(active: bool, reason: &str) -> impl FnOnce(&mut QueueFacts) {
        let activity = Activity { active, reason: reason.into(), since: None, names: vec!["h100".into()] };
        |terms| terms.activity = Some(activity)
    }

    #[test]
    fn a_broken_queue_has_one_finding_once_workloads_wait_in_it() {
        let mut scene = Scene::with_queue(8);
        scene.edit_terms("gpu", activity(false, "FlavorNotFound")).wait(600).expect(&[]);
        scene.submit("a", "main", 1).submit("b", "main", 2).wait(290).expect(&[]).wait(20).expect(&["queue-inactive"]);
        let Finding { namespace, owner, summary, .. } = &scene.findings()[0];
        assert_eq!((namespace, owner.kind.as_str(), owner.name.as_str()), (&None, "ClusterQueue", "gpu"));
        assert!(summary.ends_with("does not exist (ResourceFlavor/h100); 2 Workloads wait in it."), "{summary}");
        scene.edit_terms("gpu", activity(true, "Ready")).wait(10).expect(&["queue-inactive recovered"]);
    }

    #[test]
    fn a_queue_that_was_stopped_on_purpose_is_not_reported() {
        let mut scene = Scene::with_queue(8);
        scene.edit_terms("gpu", |terms| terms.stopped = true).edit_terms("gpu", activity(false, "Stopped"));
        scene.submit("a", "main", 1).state("a", Verdict::ClusterQueueInactive, None).wait(600).expect(&[]);
    }

    #[test]
    fn a_queue_that_is_being_deleted_is_reported() {
        let mut scene = Scene::with_queue(8);
        scene.run("a", 8).submit("b", "main", 1).delete_keeping("gpu", "kueue.x-k8s.io/resource-in-use");
        scene.wait(310).expect(&["queue-inactive"]);
    }

    #[test]
    fn a_cycle_of_cohorts_is_reported_and_its_quota_is_unknown() {
        let mut scene = Scene::with_queue(8);
        scene.cohort("left", "right", 1).join("gpu", "left").submit("a", "main", 1).cohort("right", "left", 1);
        let report = scene.wait(310).expect(&["queue-inactive"]).engine().report();
        assert!(report.findings[0].summary.contains("(Cohort/left, Cohort/right)"));
        assert!(report.cohorts.iter().all(|cohort| cohort.cycle) && report.queues[0].quota[0].available.is_none());
        assert!(report.blind_spots.iter().any(|spot| spot.why.starts_with("Cohort/left is its own ancestor")));
        scene.remove("right").wait(10).expect(&["queue-inactive recovered"]);
    }
}
