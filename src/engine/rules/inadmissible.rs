//! `stalled/inadmissible`: a Workload waits for something that no amount of waiting will bring.

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{
            Workload,
            quota::{Amounts, Waiting, base_units, value_of},
        },
        undo::tables,
    },
    model::{Amount, Cause, FindingKind, ObjectRef, QueueObstacle, Reason, Severity, Sym, Time, WaitReason},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Inadmissible,
    needs: &[Need::Workloads, Need::Queues, Need::QuotaTree, Need::Namespaces],
    kueues_work: false,
};
const NAMED: usize = 4;

#[derive(Default)]
pub struct Inadmissible;

tables!(Inadmissible {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
    pub reason: WaitReason,
    pub obstacle: Option<QueueObstacle>,
    /// The queue that is missing, or the resources that are not covered.
    pub names: Vec<Sym>,
    /// The most that the queue could give of what it asks too much of, and how much more it asks for.
    pub maximum: Amounts,
    pub excess: Amounts,
}

record!(Detail as InadmissibleDetailForm {
    "workload" workload: ObjectRef,
    "reason" reason: WaitReason,
    "obstacle" obstacle: Option<QueueObstacle>,
    "names" names: Vec<Sym>,
    "maximum" maximum: Amounts,
    "excess" excess: Amounts,
});

fn hopeless<'a>(job: &JobView<'a>) -> Option<(Workload<'a>, Waiting, Time)> {
    use WaitReason::*;
    job.waiting(|reason, _| matches!(reason, TooBig | NoFlavor | NoQueue | Namespace | Invalid))
}

impl Rule for Inadmissible {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let (_, _, began) = hopeless(job)?;
        Some(Claim { initial_onset: began, ..Claim::new(INFO.kind, INFO.cause, job.limits.inadmissible) })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let (workload, Waiting { reason, obstacle, mut names, maximum, short, .. }, _) = hopeless(job)?;
        names.truncate(NAMED);
        let detail = Detail { workload: workload.object.reference(), reason, obstacle, names, maximum, excess: short };
        let state = Some(Evidence::state(workload.object, format!("cannot be admitted: {}", detail.why())));
        Some(Description { state, ..Description::new(job, detail) })
    }
}

impl Detail {
    fn why(&self) -> String {
        let named = |kind: &str| self.names.first().map(|name| format!("{kind}/{name} does not exist"));
        match (self.reason, self.obstacle) {
            (_, Some(QueueObstacle::LocalQueueMissing)) => {
                named("LocalQueue").unwrap_or("it names no LocalQueue".into())
            }
            (WaitReason::NoQueue, _) => named("ClusterQueue").unwrap_or("its ClusterQueue does not exist".into()),
            (_, Some(QueueObstacle::ResourceNotCovered)) => {
                format!(
                    "its queue has no quota for {}",
                    self.names.iter().map(Sym::as_str).collect::<Vec<_>>().join(" or ")
                )
            }
            (WaitReason::NoFlavor, _) => {
                "no flavor of its queue suits its node selector, tolerations and topology".into()
            }
            (WaitReason::Namespace, _) => "its ClusterQueue does not select its namespace".into(),
            (WaitReason::TooBig, _) => {
                self.too_big().unwrap_or("it asks for more than its queue could ever give".into())
            }
            (_, Some(QueueObstacle::LimitRange)) => "its requests break a LimitRange".into(),
            (_, Some(QueueObstacle::ResourceClaims)) => "Kueue cannot account for its resource claims".into(),
            _ => "Kueue refuses its requests as not valid".into(),
        }
    }

    /// A job that runs and only asks for more does not count, since deactivating that would stop it.
    fn holds_up_others(&self, words: &Words<'_>) -> bool {
        let terms = words.cluster().quota().queue(words.finding.queue).and_then(|queue| queue.facts());
        matches!(self.reason, WaitReason::TooBig | WaitReason::NoFlavor | WaitReason::Invalid)
            && terms.is_some_and(|terms| terms.strict_fifo)
            && words.job().is_some_and(|job| job.pods.in_use() == 0 && job.holding().next().is_none())
    }

    /// Tells of the flavor that comes nearest.
    fn too_big(&self) -> Option<String> {
        let resource = &self.maximum.first()?.resource;
        let most = self.maximum.iter().filter(|most| most.resource == *resource).max_by_key(|most| most.value)?;
        let excess = Some(value_of(&self.excess, most)).filter(|excess| *excess > 0)?;
        let asked = Amount { value: most.value.saturating_add(excess), ..most.clone() };
        let spell = |value: f64| match resource.as_str() {
            "memory" | "ephemeral-storage" => bytesize::ByteSize::b(value as u64).to_string(),
            _ => value.to_string(),
        };
        let (asked, limit) = (spell(base_units(&asked)), spell(base_units(most)));
        Some(format!("it asks for {asked} of {resource}, and ResourceFlavor/{} can give {limit} at most", most.flavor))
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_workloads();
        match self.reason {
            WaitReason::NoQueue if self.obstacle == Some(QueueObstacle::ClusterQueueMissing) => {
                words.check_cluster("See which ClusterQueues exist:", &["get", "clusterqueues.kueue.x-k8s.io"])
            }
            WaitReason::NoQueue => {
                words.check("See which queues the namespace has:", &["get", "localqueues.kueue.x-k8s.io"])
            }
            _ => words.show_queue(words.finding.queue),
        }
        if self.reason == WaitReason::NoFlavor {
            words.check_cluster(
                "See the labels and taints of the flavors:",
                &["describe", "resourceflavors.kueue.x-k8s.io"],
            );
        }
        words.by_hand(match self.reason {
            WaitReason::NoQueue => "Create the queue, or correct the label kueue.x-k8s.io/queue-name of the job.",
            WaitReason::Namespace => {
                "Submit it to another queue, or have the namespaceSelector of the ClusterQueue take this namespace."
            }
            WaitReason::TooBig => "Submit it with smaller requests or to a larger queue, or raise the quota.",
            WaitReason::NoFlavor => {
                "Submit it again with requests, a node selector and tolerations that suit one of the flavors."
            }
            _ => "Its QuotaReserved condition says what is wrong. Submit it again with that put right.",
        });
        if self.holds_up_others(words) {
            words.advise("Its queue is StrictFIFO, so it holds up every Workload behind it.");
            words.deactivate();
        }
        format!(
            "{} {} be admitted{}: {}.",
            words.owner(),
            words.tense("cannot", "could not"),
            words.queue(),
            self.why()
        )
    }

    fn reason(&self) -> Option<Reason> {
        Some(Reason { r#type: self.reason.as_str().into(), text: self.why() })
    }

    fn severity(&self) -> Severity {
        Severity::Info
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::Scene, model::*};

    #[test]
    fn a_job_that_is_too_big_is_told_so_until_the_quota_is_raised() {
        let mut scene = Scene::with_queue(8);
        scene.submit("x", "main", 16).wait(290).expect(&[]).wait(20).expect(&["inadmissible"]);
        let finding = &scene.findings()[0];
        let summary = "Job team/x cannot be admitted in queue gpu: it asks for 16 of nvidia.com/gpu, and ResourceFlavor/default can give 8 at most.";
        assert_eq!((finding.severity, finding.summary.as_str()), (Severity::Info, summary));
        scene.cohort("all", "", 8).join("gpu", "all").wait(10).expect(&["inadmissible recovered"]);
    }

    #[test]
    fn a_missing_queue_needs_a_list_or_kueues_word() {
        Scene::with_queue(8).submit("x", "misspelt", 1).wait(310).expect(&["inadmissible"]);
        let mut unlisted = Scene::new();
        unlisted.submit("x", "misspelt", 1).wait(310).expect(&[]);
        unlisted.state("x", Verdict::LocalQueueMissing, None).wait(310).expect(&["inadmissible"]);
        assert!(unlisted.findings()[0].summary.ends_with(": LocalQueue/misspelt does not exist."));
    }

    #[test]
    fn a_cohort_that_is_only_partly_known_may_have_more_to_lend() {
        let mut scene = Scene::new();
        scene.flavor("default", FlavorFacts::default()).queue("gpu", "main", 8).join("gpu", "all");
        scene.submit("x", "main", 16).state("x", Verdict::NoFit, Some(Obstacle::Short(2))).wait(600).expect(&[]);
        scene.state("x", Verdict::NoFit, Some(Obstacle::AboveMaximum(12))).wait(310).expect(&["inadmissible"]);
    }

    #[test]
    fn a_resource_without_quota_counts_only_once_kueue_objects() {
        let mut scene = Scene::with_queue(8);
        scene
            .submit_as("x", 1, |body| body.pod_sets[0].amounts[0].resource = "example.com/nic".into())
            .wait(600)
            .expect(&[]);
        scene.state("x", Verdict::NoFit, Some(Obstacle::NotCovered)).wait(310).expect(&["inadmissible"]);
        assert!(scene.findings()[0].summary.ends_with(": its queue has no quota for example.com/nic."));
    }
}
