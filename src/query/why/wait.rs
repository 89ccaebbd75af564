//! What a Workload waits for, and what would help.

use std::time::Duration;

use super::{
    Words,
    phrases::{amounts, by_flavor, listed, rival, some_of, with_amounts},
};
use crate::model::{QueueObstacle, Rival, Surroundings, Unseen, WaitReason, WaitReport, WorkloadRow, spoken};

const CLEAR_THE_WAY: &str = "have the job ahead that can never be admitted removed, or use a higher priority";

/// Under StrictFIFO nothing passes the first Workload, even if that can never be admitted.
fn is_held_up(around: &Surroundings) -> bool {
    around.strict_fifo && around.ahead.iter().any(Rival::is_hopeless)
}

impl Words<'_> {
    pub(super) fn wait(&mut self, workload: &WorkloadRow, wait: &WaitReport, around: &Surroundings) {
        let (local, namespace) = (workload.local_queue.as_deref().unwrap_or_default(), &workload.namespace);
        let queue =
            workload.cluster_queue.as_ref().map_or("its ClusterQueue".into(), |name| format!("ClusterQueue {name}"));
        let other_queue = match listed(around.local_queues.iter().filter(|name| **name != local), "or") {
            names if names.is_empty() => String::new(),
            names => format!("set its label kueue.x-k8s.io/queue-name to {names}, or "),
        };
        let names = listed(&around.obstacle_names, "and");
        match (wait.reason, around.obstacle) {
            (WaitReason::Quota, _) => self.lacks_quota(wait, around, &queue),
            (WaitReason::Order, _) => {
                let rule = if around.strict_fifo { "StrictFIFO" } else { "the order of admission" };
                self.say(format!("It would fit, but {rule} puts another Workload first."));
                self.place(wait, around);
                self.advise(if is_held_up(around) { CLEAR_THE_WAY } else { "give it a higher priority" });
            }
            (WaitReason::Preempting, _) => {
                self.say("It has preempted other Workloads, and waits for them to release their quota.");
            }
            (WaitReason::Topology, _) => {
                self.say("The nodes cannot hold its pods in the topology that it asks for.");
                self.advise("ask for a wider topology level, or for fewer or smaller pods");
            }
            (WaitReason::TooBig, _) => {
                let most = Some(by_flavor(&around.maximum)).filter(|most| !most.is_empty());
                let most = most.map_or("less than that".into(), |most| format!("at most {most}"));
                self.say(format!("It can never be admitted: even with borrowing, {queue} can give {most}."));
                self.advise("ask for less, or have the queue's quota or borrowing limit raised");
            }
            (WaitReason::NoFlavor, Some(QueueObstacle::ResourceNotCovered)) => {
                self.say(format!("It can never be admitted: {queue} has no quota for {names}."));
                self.advise("drop that request, or have the resource added to the queue");
            }
            (WaitReason::NoFlavor, _) => {
                self.say(format!(
                    "It can never be admitted: no flavor of {queue} suits its requests, node selector and tolerations."
                ));
                self.advise("compare its node selector and tolerations with the flavors' labels and taints");
            }
            (WaitReason::NoQueue, Some(QueueObstacle::ClusterQueueMissing)) => {
                self.say(format!("Its LocalQueue {local} points to {queue}, which does not exist."));
                self.advise(format!("{other_queue}have that ClusterQueue created"));
            }
            (WaitReason::NoQueue, _) => {
                self.say(format!("Its LocalQueue {local} does not exist in namespace {namespace}."));
                self.advise(format!("{other_queue}have that LocalQueue created"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::LocalQueueStopped)) => {
                self.say(format!("Its LocalQueue {local} is stopped."));
                self.advise(format!("{other_queue}have the LocalQueue's stopPolicy lifted"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::ClusterQueueStopped)) => {
                self.say(format!("Nothing is admitted, because {queue} is stopped."));
                self.advise("ask its administrator when the stopPolicy will be lifted");
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::ClusterQueueTerminating)) => {
                self.say(format!("Nothing is admitted, because {queue} is being deleted."));
                self.advise(format!("{other_queue}ask its administrator for another queue"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::CohortCycle)) => {
                self.say(format!("Nothing is admitted, because the Cohorts above {queue} form a cycle."));
                self.advise("an administrator has to mend their parentName");
            }
            (WaitReason::QueueInactive, _) => {
                let why = match around.inactive_reason.as_deref() {
                    _ if names.is_empty() => String::new(),
                    Some("FlavorNotFound") => format!(": there is no ResourceFlavor {names}"),
                    Some("AdmissionCheckNotFound") => format!(": there is no AdmissionCheck {names}"),
                    Some("AdmissionCheckInactive") => format!(": its AdmissionCheck {names} is not active"),
                    Some("TopologyNotFound") => format!(": there is no Topology {names}"),
                    _ => format!(": it refers to {names}, which is missing or not usable"),
                };
                self.say(format!("Nothing is admitted, because {queue} is inactive{why}."));
                self.advise("an administrator has to mend the ClusterQueue, and nothing in the job needs to change");
            }
            (WaitReason::Namespace, _) => {
                self.say(format!(
                    "It can never be admitted: the namespaceSelector of {queue} does not select namespace {namespace}."
                ));
                self.advise(format!("{other_queue}have the namespace labelled so that the ClusterQueue selects it"));
            }
            (WaitReason::Invalid, obstacle) => {
                self.say(match obstacle {
                    Some(QueueObstacle::LimitRange) => "Kueue refuses it, because its requests break a LimitRange.",
                    Some(QueueObstacle::ResourceClaims) => {
                        "Kueue refuses it, because it cannot account for its resource claims."
                    }
                    _ => "Kueue refuses its requests as not valid.",
                });
                self.advise("correct its requests, and submit it again");
            }
            (WaitReason::Gated, _) => {
                self.say("An admission gate keeps it out of the queue.");
                self.advise("the controller that set the gate has to lift it");
            }
            (WaitReason::BackOff, _) => {
                let left = around.requeue_at.map(|at| format!(" for another {}", spoken(at.since(self.answer.at))));
                self.say(format!(
                    "Kueue keeps it out of the queue{}, as a back-off after its eviction.",
                    left.unwrap_or_default()
                ));
            }
            (WaitReason::PodsMissing, _) => {
                self.say("Its pod group lacks pods, and waits for their replacements.");
                self.advise("create the missing pods, or delete the rest of the group");
            }
            (WaitReason::OnHold, _) if self.answer.owner.kind == "StatefulSet" => {
                self.say("It is on hold, because it is scaled to zero.");
                self.advise("scale it up");
            }
            (WaitReason::OnHold, _) => {
                self.say(
                    "Kueue has put it on hold, as it does when a job is scaled to zero or its operator refuses it.",
                );
                self.advise(format!("read the status of {}", self.subject()));
            }
            (WaitReason::Deactivated, _) => {
                self.say("It is deactivated, and will not run until someone reactivates it.");
                self.advise(format!("once the cause is fixed, set spec.active to true on Workload {}", workload.name));
            }
            (WaitReason::Blocked, _) => {
                self.say("Kueue admits nothing until the pods of another admitted job are ready.");
                self.advise("find that job with `kueuewatch workloads -A --state admitted`");
            }
            (WaitReason::Unknown, _) => {
                self.say("No reason for the wait can be shown.");
                self.place(wait, around);
            }
        }
        if let Some(expected) = around.expected_wait {
            let [median, longest] = [expected.median_seconds, expected.longest_seconds]
                .map(|seconds| spoken(Duration::try_from_secs_f64(seconds).unwrap_or_default()));
            self.say(format!(
                "Of {} similar Workloads that waited this long in this queue, half got quota within another {median}, \
                 and all within {longest}.",
                expected.samples
            ));
        }
    }

    fn lacks_quota(&mut self, wait: &WaitReport, around: &Surroundings, queue: &str) {
        match by_flavor(&wait.short) {
            short if short.is_empty() => self.say(format!("Too little quota is available to {queue}.")),
            short => self.say(format!("Too little quota is available: it is short of {short}.")),
        }
        if !around.holders.is_empty() {
            let scope = if self.misses(Unseen::OtherNamespaces) { "In this namespace, that" } else { "That" };
            let holders = some_of(around.holders.iter().map(with_amounts), around.holder_count);
            self.say(format!("{scope} quota is held by {holders}."));
        }
        let leakers = || around.holders.iter().filter(|holder| holder.leaks);
        if around.leaked.is_empty() {
            let sees_leaks = !around.holders.is_empty() && !self.misses(Unseen::Pods);
            self.sentences.extend(sees_leaks.then(|| "None of that is known to have leaked.".into()));
            self.advise("wait for running jobs to end, ask for less, or use a higher priority");
        } else {
            let (leaked, names) = (amounts(&around.leaked), listed(leakers().map(rival), "and"));
            self.say(format!("Of that, a leak holds {leaked} that nothing uses: see {names}."));
            self.advise(match leakers().find(|leaker| leaker.owner.is_some()) {
                Some(leaker) => format!("have the leak ended; `kueuewatch why` on {} gives the remedy", rival(leaker)),
                None => "ask the cluster's administrators to end the leak".into(),
            });
        }
        self.place(wait, around);
        if is_held_up(around) {
            self.advise(CLEAR_THE_WAY);
        }
    }

    fn place(&mut self, wait: &WaitReport, around: &Surroundings) {
        let remark = if around.strict_fifo { "holds up the queue" } else { "is not in its way" };
        let named = |each: &Rival| match each.is_hopeless() {
            true => format!("{} (which can never be admitted, and {remark})", rival(each)),
            false => rival(each),
        };
        let ahead = |count| some_of(around.ahead.iter().map(named), count);
        match wait.position {
            Some(1) if around.waiting <= 1 => self.say("No other Workload waits in its queue."),
            Some(1) => self.say(format!("It is the first of {} that wait in its queue.", around.waiting)),
            Some(position) => self.say(format!(
                "It is number {position} of {} that wait in its queue, behind {}.",
                around.waiting,
                ahead(position.saturating_sub(1))
            )),
            None if around.ahead.is_empty() => {}
            None => self.say(format!("It is at least behind {}.", ahead(0))),
        }
    }
}
