//! `stalled/admission`: a Workload waits although it fits what is available to its queue.

use std::time::Duration;

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{Workload, quota::Place},
        undo::tables,
    },
    model::{Amount, Cause, FindingKind, ObjectRef, Time},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Admission,
    needs: &[Need::Workloads, Need::Queues, Need::Namespaces, Need::QuotaTree, Need::CertainFit],
    kueues_work: true,
};

#[derive(Default)]
pub struct Admission;

tables!(Admission {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
}

record!(Detail as AdmissionDetailForm { "workload" workload: ObjectRef });

fn overlooked<'a>(job: &JobView<'a>) -> Option<(Workload<'a>, Time)> {
    let (workload, wait, began) = job.waiting(|_, fits| fits)?;
    // A slice must keep the flavors of the Workload that it replaces, so its fit is sure only if it has no others.
    let is_replaced = |held: Workload<'_>| {
        let is_kept = |want: Amount| held.pod_sets.iter().flat_map(|it| &it.amounts).all(|it| it.flavor == want.flavor);
        workload.queueing.pending.as_ref().is_some_and(|pending| pending.replaces == held.object.name)
            && held.evicted.is_none()
            && wait.demand.as_ref().is_some_and(|demand| demand.options().all(is_kept))
    };
    job.holding().all(is_replaced).then_some((workload, began))
}

impl Rule for Admission {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let (quota, (workload, began)) = (job.cluster.quota(), overlooked(job)?);
        let queue = quota.queue(&quota.queue_of(workload))?;
        // While Kueue is admitting those ahead of it, its turn has not come. Kueue orders by whole seconds.
        let own = Place::of(workload);
        let is_busy =
            queue.last_served.is_some_and(|last| last <= Place { time: own.time + Duration::from_secs(1), ..own });
        // In a list, quota that came free a moment ago looks the same as quota that has long been free.
        let sources = job.cluster.coverage().sources();
        let doubtful = sources.first.is_none_or(|first| first + job.limits.admission > job.cluster.now())
            || sources.audit_first.is_none() && sources.watch_last.is_none();
        let watching_since = sources.first.filter(|_| sources.watch_last.is_some());
        Some(Claim {
            initial_onset: began.max(watching_since.unwrap_or_default()),
            onset_not_before: if is_busy { queue.rose.min(queue.changed) } else { Time::MIN },
            needs_records_since: queue.created,
            doubtful,
            ..Claim::new(INFO.kind, INFO.cause, job.limits.admission)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let workload = overlooked(job)?.0.object;
        let state = Some(Evidence::state(workload, "fits its queue's unused quota"));
        Some(Description { state, ..Description::new(job, Detail { workload: workload.reference() }) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show(&self.workload);
        words.show_kueue_log();
        words.restart_kueue("Restart Kueue, which rebuilds its cache and looks at every waiting Workload again.");
        let (owner, has_waited) = (words.owner(), words.tense("has waited", "waited"));
        format!("{owner} {has_waited} {} although it fits the unused quota{}.", words.age(), words.queue())
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        engine::tests::{
            queues::{gpus_of, quota_of},
            scene::Scene,
        },
        model::*,
    };

    #[test]
    fn quota_that_a_cohort_leaves_free_is_a_stall_until_the_admission() {
        let mut scene = Scene::with_queue(0);
        scene
            .queue("lender", "to-lender", 8)
            .cohort("all", "", 0)
            .cohort("left", "all", 0)
            .join("gpu", "left")
            .join("lender", "all");
        scene.hold("a", ("lender", "to-lender"), 8).running_pod("pod-a", "a").submit("next", "main", 8);
        scene.state("next", Verdict::NoFit, Some(Obstacle::Short(8))).wait(600).expect(&[]);
        scene.finish_job("a").wait(290).expect(&[]).wait(20).expect(&["admission"]);
        scene.admit("wl-next").expect(&["admission recovered"]);
    }

    #[test]
    fn being_overtaken_explains_a_wait_only_while_another_waits() {
        let mut scene = Scene::with_queue(8);
        scene.submit("x", "main", 1).state("x", Verdict::Overtaken, None).submit("large", "main", 9);
        scene.wait(290).expect(&[]).remove("wl-large").wait(290).expect(&[]).wait(20).expect(&["admission"]);
    }

    #[test]
    fn what_a_lender_keeps_is_not_free() {
        let mut scene = Scene::with_queue(1);
        scene.queue("lender", "to-lender", 8).join("gpu", "all").join("lender", "all").run("a", 1);
        scene.edit_terms("lender", |terms| terms.groups[0].quotas[0].lending_limit = Some(1));
        scene.submit("next", "main", 2).wait(600).expect(&[]);
    }

    #[test]
    fn reclaimable_pods_are_taken_off_only_once() {
        let submit = |stated, gpus| {
            let mut scene = Scene::with_queue(4);
            scene.run("big", 3).submit_as("half", gpus, |body| {
                let pod_set = &mut body.pod_sets[0];
                (pod_set.count, pod_set.reclaimable) = (4, 2);
                pod_set.needs = Some(Box::new(Needs { stated, written: vec![gpus_of("", 1)], ..Needs::default() }));
            });
            scene.wait(600).expect(&[]).wait_of("half").short.to_vec()
        };
        assert_eq!([submit(true, 2), submit(false, 4)], [[gpus_of("default", 1)], [gpus_of("default", 1)]]);
    }

    #[test]
    fn a_workload_that_kueue_has_not_tried_asks_for_what_its_twin_does() {
        let credits = |flavor: &str, value| Amount { resource: "example.com/credits".into(), ..gpus_of(flavor, value) };
        let mut scene = Scene::with_queue(8);
        scene.edit_terms("gpu", |terms| {
            terms.groups[0].quotas.push(FlavorQuota { resource: credits("", 0).resource, ..quota_of("default", 12) })
        });
        scene.run("a", 1).edit_workload("wl-a", |body| body.pod_sets[0].amounts.insert(0, credits("default", 10)));
        scene.submit_as("tried", 1, |body| {
            body.pod_sets[0].amounts.insert(0, credits("", 10));
            body.pod_sets[0].needs.as_mut().unwrap().stated = true;
        });
        scene.state("tried", Verdict::NoFit, Some(Obstacle::Short(8))).submit("twin", "main", 1).wait(600).expect(&[]);
        assert_eq!(*scene.wait_of("twin").short, [credits("default", 8)]);

        // With no twin to go by, Kueue may add anything.
        let spots = scene
            .remove("wl-tried")
            .wait(10)
            .submit("alone", "main", 2)
            .wait(600)
            .expect(&[])
            .engine()
            .report()
            .blind_spots;
        assert!(
            spots.iter().any(|spot| spot.causes == [Cause::Admission] && spot.why.contains("in queue gpu")),
            "{spots:?}"
        );
    }

    #[test]
    fn a_backlog_that_kueue_is_working_through_is_no_stall() {
        let mut scene = Scene::with_queue(100);
        (0..8).for_each(|job| _ = scene.submit(&format!("job{job}"), "main", 1).wait(2));
        for job in (0..7).map(|job| format!("job{job}")) {
            scene.wait(100).admit(&format!("wl-{job}")).running_pod(&format!("pod-{job}"), &job);
        }
        scene.expect(&[]).wait(290).run("younger", 1).wait(20).expect(&["admission"]);
    }

    #[test]
    fn quota_that_is_always_just_being_handed_on_is_not_free() {
        let mut scene = Scene::with_queue(0);
        scene.queue("busy", "to-busy", 2).join("gpu", "all").join("busy", "all");
        for step in 0..80 {
            let job = format!("job{step}");
            scene.hold(&job, ("busy", "to-busy"), 1).running_pod(&format!("pod-{job}"), &job).wait(5).finish_job(&job);
            if step == 0 {
                scene.submit("borrower", "main", 1);
            }
        }
        scene.expect(&[]);
    }

    #[test]
    fn kueues_own_total_is_believed_where_it_is_above_the_ledger() {
        let mut scene = Scene::with_queue(8);
        scene.edit_queue("gpu", |queue| queue.reserved = Some(vec![gpus_of("default", 1)])).submit("x", "main", 1);
        scene.wait(600).expect(&[]).edit_queue("gpu", |queue| queue.reserved = Some(vec![])).wait(290).expect(&[]);
        scene.wait(20).expect(&["admission"]);
    }

    #[test]
    fn a_back_off_that_is_long_over_explains_nothing() {
        let mut scene = Scene::with_queue(8);
        let end = scene.now + std::time::Duration::from_secs(600);
        scene.submit_as("x", 1, |body| body.facts.as_mut().unwrap().requeue_at = Some(end));
        scene.wait(950).expect(&[]).wait(20).expect(&["admission"]);
    }
}
