//! `stalled/admission-check`: quota is reserved behind an admission check that stays Pending.

use super::{CauseInfo, Claim, Description, Explain, JobView, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{Workload, quota::charge},
        undo::tables,
    },
    model::{Cause, FindingKind, ObjectRef, Sym},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::AdmissionCheck,
    needs: &[Need::Workloads],
    kueues_work: false,
};

#[derive(Default)]
pub struct AdmissionCheck;

tables!(AdmissionCheck {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
    pub check: Sym,
}

record!(Detail as AdmissionCheckDetailForm { "workload" workload: ObjectRef, "check" check: Sym });

fn checked<'a>(job: &JobView<'a>) -> Option<Workload<'a>> {
    // On MultiKueue's manager, a check that was never seen may be MultiKueue's, whatever its name.
    let is_local = |check: &Sym| !check.is_empty() && (!job.is_remote() || job.cluster.quota().knows_check(check));
    job.holding().find(|held| held.admitted.is_none() && held.evicted.is_none() && is_local(&held.pending_check))
}

impl Rule for AdmissionCheck {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let onset_not_before = checked(job)?.reserved?;
        Some(Claim { onset_not_before, ..Claim::new(INFO.kind, INFO.cause, job.limits.admission_check) })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let workload = checked(job)?;
        let detail = Detail { workload: workload.object.reference(), check: workload.pending_check.clone() };
        Some(Description { held: charge(workload.pod_sets.iter()), ..Description::new(job, detail) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show(&self.workload);
        let check = format!("admissionchecks.kueue.x-k8s.io/{}", self.check);
        words.check_cluster("See which controller must answer the check:", &["describe", &check]);
        words.advise("That controller is down, or waits for something such as new nodes. If it cannot answer soon, free the quota.");
        words.deactivate();
        let (owner, has_waited, age) = (words.owner(), words.tense("has waited", "waited"), words.age());
        format!(
            "{owner} {has_waited} {age} for AdmissionCheck/{}, reserving {}{}.",
            self.check,
            words.amount(),
            words.queue()
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::tests::scene::*;

    #[test]
    fn a_check_that_stays_pending_is_a_stall_unless_it_is_multikueues() {
        for (check, gist) in [("provision", &["admission-check"][..]), ("multikueue", &[])] {
            let mut scene = Scene::admitted_job(1);
            scene.edit_workload("wl", |wl| (wl.admitted, wl.pending_checks) = (None, vec![check.into()]));
            scene.wait(119 * 60).expect(&[]).wait(70).expect(gist);
            let gist: Vec<_> = gist.iter().map(|_| "admission-check recovered").collect();
            scene.edit_owner("train", |job| job.multikueue = true).expect(&gist);
        }
    }
}
