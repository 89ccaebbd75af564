//! Owners of any kind, read by their row of the owner table.

use smallvec::SmallVec;

use super::{Json, MULTIKUEUE, Object, Tag, Tags, conditions};
use crate::model::{
    Census, Counted, Helper, Layout, Marker, OwnerBody, OwnerFacts, OwnerKind, Sym, Trait, Version, parse_version,
};

pub(super) fn read(owner: &Object, tags: &Tags, rule: &OwnerKind) -> OwnerBody {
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
        has_failed_pods: rule.has(Trait::BatchJob) && failed.count().is_some_and(|failed| failed > 0),
        multikueue: managed_by.is(MULTIKUEUE) || run_policy.get("managedBy").is(MULTIKUEUE),
        elastic: tags.annotation(Tag::ElasticJob).is("true"),
        rolling: current.is_filled() && update.is_filled() && current.bytes() != update.bytes(),
        scales_to_zero: scales_to_zero(rule.layout, owner.spec),
        facts: Some(facts(owner, tags, rule.layout, replicas.count())),
    }
}

fn facts(owner: &Object, tags: &Tags, layout: Option<Layout>, replicas: Option<u32>) -> OwnerFacts {
    let mut facts = OwnerFacts { priority_class: tags.label(Tag::PriorityClass).sym(), ..OwnerFacts::default() };
    facts.prebuilt = tags.either(Tag::PrebuiltWorkloadName).is_filled();
    // A status leaves out a count of zero.
    let count = |count: Json| count.count().unwrap_or(0);
    let census = |of, active, ready| owner.status.is_filled().then_some(Census { of, active, ready });
    match layout {
        Some(Layout::Job) => {
            let [active, ready, succeeded, failed, start, states] =
                owner.status.pick(["active", "ready", "succeeded", "failed", "startTime", "conditions"]);
            facts.census = census(Counted::Pods, count(active), ready.count());
            facts.started = start.exists()
                || [active, succeeded, failed].into_iter().any(|pods| count(pods) > 0)
                || conditions(states).any(|state| state.denied && state.name.is("Suspended"));
            facts.ray_cluster = tags.label(Tag::RayCluster).sym();
            facts.helper = if tags.label(Tag::RayNodeType).is("redis-cleanup") {
                Some(Helper::RedisCleanup)
            } else {
                tags.label(Tag::RayOrigin).is("RayJob").then_some(Helper::RaySubmitter)
            };
        }
        Some(Layout::Deployment) => {
            let [active, ready] = owner.status.pick(["replicas", "readyReplicas"]);
            facts.census = census(Counted::Pods, count(active), Some(count(ready)));
            facts.runs_kueue = owner.spec.at("template.spec.containers").elements().find_map(version_of_kueue);
        }
        Some(Layout::LeaderWorkerSet) => {
            let [groups, ready, updated] = owner.status.pick(["replicas", "readyReplicas", "updatedReplicas"]);
            let most = owner.spec.at("rolloutStrategy.rollingUpdateConfiguration.maxSurge").numeral();
            facts.census = census(Counted::Groups, count(groups), Some(count(ready)));
            facts.may_surge = most.trim_end_matches('%').parse::<f64>().is_ok_and(|most| most > 0.0);
            facts.updating = count(updated) < count(groups);
            facts.surge = if facts.may_surge { count(groups).saturating_sub(replicas.unwrap_or(1)) } else { 0 };
        }
        Some(Layout::JobSet) => {
            let [replicated, jobs, restarts] = owner.status.pick(["replicatedJobsStatus", "jobsStatus", "restarts"]);
            let (mut active, mut ready) = (0u32, 0u32);
            for entry in replicated.or(jobs).elements() {
                let [own_active, own_ready] = entry.pick(["active", "ready"]).map(count);
                (active, ready) = (active.saturating_add(own_active), ready.saturating_add(own_ready));
            }
            facts.census = census(Counted::Jobs, active, Some(ready));
            facts.restarts = count(restarts);
        }
        Some(Layout::PyTorchJob) => {
            let (statuses, mut active) = (owner.status.get("replicaStatuses"), 0u32);
            statuses.members(|_, status| active = active.saturating_add(count(status.get("active"))));
            facts.census = census(Counted::Pods, active, None).filter(|_| statuses.exists());
        }
        Some(Layout::RayCluster) => {
            let [running, ready] = owner.status.pick(["availableWorkerReplicas", "readyWorkerReplicas"]);
            facts.census = census(Counted::Workers, count(running), Some(count(ready)));
        }
        Some(Layout::RayJob | Layout::SparkApplication) | None => {}
    }
    facts
}

/// Kueue's image is called `kueue`, in its own registry and in mirrors of that.
fn version_of_kueue(container: Json) -> Option<Version> {
    let image = container.get("image").text();
    let name = image.rsplit('/').next()?;
    parse_version(name.strip_prefix("kueue:v")?)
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

fn scales_to_zero(layout: Option<Layout>, spec: Json) -> bool {
    match layout {
        Some(Layout::RayCluster | Layout::RayJob) => {
            let [job, service] = spec.pick(["rayClusterSpec", "rayClusterConfig"]);
            job.or(service).or(spec).get("enableInTreeAutoscaling").is_true()
        }
        Some(Layout::SparkApplication) => {
            let [settings, dynamic] = spec.pick(["sparkConf", "dynamicAllocation"]);
            settings.get("spark.dynamicAllocation.enabled").text().eq_ignore_ascii_case("true")
                || dynamic.get("enabled").is_true()
        }
        Some(Layout::JobSet) => {
            let [jobs, startup] = spec.pick(["replicatedJobs", "startupPolicy"]);
            startup.get("startupPolicyOrder").is("InOrder")
                || jobs.elements().any(|job| job.get("dependsOn").is_filled())
        }
        Some(Layout::Job | Layout::Deployment | Layout::LeaderWorkerSet | Layout::PyTorchJob) | None => false,
    }
}
