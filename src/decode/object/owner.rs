//! Owners of any kind, read by their row of the owner table.

use smallvec::SmallVec;

use super::{Json, MULTIKUEUE, Object, Tag, Tags, conditions};
use crate::model::{Kind, Marker, OwnerBody, OwnerKind, Sym};

pub(super) fn read(owner: &Object, tags: &Tags, kind: &Kind, rule: &OwnerKind) -> OwnerBody {
    let [replicas, managed_by, run_policy] = owner.spec.pick(["replicas", "managedBy", "runPolicy"]);
    let [states, failed, current, update] =
        owner.status.pick(["conditions", "failed", "currentRevision", "updateRevision"]);
    let holding: SmallVec<[Json; 8]> = conditions(states).filter(|state| state.holds).map(|state| state.name).collect();
    let holds = |name: &str| holding.iter().any(|state| state.is(name));
    let first_match = |markers: &[Marker]| markers.iter().find_map(|marker| matches(marker, owner, holds));
    let (ended, attempt_ended) = (first_match(&rule.ended), first_match(&rule.attempt_ended));
    OwnerBody {
        ended: ended.is_some(),
        attempt_ended: attempt_ended.is_some(),
        suspended: field(owner, rule.suspend_path()).is_true(),
        state: ended.or(attempt_ended).unwrap_or_default(),
        replicas: replicas.count(),
        has_failed_pods: kind.is("batch", "Job") && failed.count().is_some_and(|failed| failed > 0),
        multikueue: managed_by.is(MULTIKUEUE) || run_policy.get("managedBy").is(MULTIKUEUE),
        elastic: tags.annotation(Tag::ElasticJob).is("true"),
        rolling: current.is_filled() && update.is_filled() && current.bytes() != update.bytes(),
        scales_to_zero: scales_to_zero(kind, owner.spec),
    }
}

fn field<'a>(owner: &Object<'a>, path: &str) -> Json<'a> {
    match path.split_once('.') {
        Some(("spec", rest)) => owner.spec.at(rest),
        Some(("status", rest)) => owner.status.at(rest),
        _ => owner.json.at(path),
    }
}

/// The table's own word for the state, if the marker matches.
fn matches(marker: &Marker, owner: &Object, holds: impl Fn(&str) -> bool) -> Option<Sym> {
    let mut state = None;
    if !marker.conditions.is_empty() {
        state = Some(marker.conditions.iter().find(|name| holds(name))?);
    }
    if let Some(path) = &marker.field {
        let value = field(owner, path);
        state = Some(marker.values.iter().find(|wanted| value.is(wanted))?);
    }
    state.filter(|_| !marker.unless_condition.as_deref().is_some_and(holds)).map(|state| Sym::new(state))
}

fn scales_to_zero(kind: &Kind, spec: Json) -> bool {
    match kind.group().as_str() {
        "ray.io" => {
            let [job, service] = spec.pick(["rayClusterSpec", "rayClusterConfig"]);
            job.or(service).or(spec).get("enableInTreeAutoscaling").is_true()
        }
        "spark.apache.org" | "sparkoperator.k8s.io" => {
            let [settings, dynamic] = spec.pick(["sparkConf", "dynamicAllocation"]);
            settings.get("spark.dynamicAllocation.enabled").text().eq_ignore_ascii_case("true")
                || dynamic.get("enabled").is_true()
        }
        "jobset.x-k8s.io" => {
            let [jobs, startup] = spec.pick(["replicatedJobs", "startupPolicy"]);
            startup.get("startupPolicyOrder").is("InOrder")
                || jobs.elements().any(|job| job.get("dependsOn").is_filled())
        }
        _ => false,
    }
}
