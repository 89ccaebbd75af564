//! A scripted cluster. Each call writes one object, as a complete audit log would show it.
//!
//! Objects are known by their names, which must differ between kinds. All are in the namespace `team`.

use std::{collections::BTreeMap, time::Duration};

use super::engine;
use crate::{
    engine::{Engine, Options},
    model::*,
};

pub const GPU: &str = "nvidia.com/gpu";

pub const fn at(seconds: i64) -> Time {
    Time::from_micros(1_800_000_000_000_000 + seconds * 1_000_000)
}

pub fn condition(reason: &str) -> Option<Condition> {
    Some(Condition { since: None, reason: reason.into() })
}

/// A PodSet whose pods ask for one GPU each.
pub fn pod_set(name: &str, count: u32) -> PodSet {
    let amounts = vec![Amount { resource: GPU.into(), value: count.into(), ..Amount::default() }];
    PodSet { name: name.into(), count, amounts, ..PodSet::default() }
}

pub struct Scene {
    pub now: Time,
    pub observations: Vec<Observation>,
    /// Who makes the next write, if not the usual writer of its kind.
    actor: Option<Actor>,
    objects: BTreeMap<String, (OwnerLink, Meta, Detail)>,
    version: u64,
}

impl Scene {
    /// A cluster in which the log has shown every kind with its status, so that absence counts.
    pub fn new() -> Self {
        let mut scene = Self { now: at(0), observations: vec![], actor: None, objects: BTreeMap::new(), version: 0 };
        for kind in [Kind::workload(), Kind::pod()] {
            scene.push(What::Listing { kind: kind.clone() });
            scene.push(What::Listed { kind, namespaces: None, watched: false });
        }
        scene.push(What::Tick);
        scene
    }

    /// Adds an observation, a millisecond after the last.
    pub fn push(&mut self, what: What) -> &mut Self {
        self.now = self.now + Duration::from_millis(1);
        self.observations.push(Observation::new(self.now, what));
        self
    }

    /// Lets time pass while the audit log flows.
    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            self.now = end.min(self.now + Duration::from_secs(10));
            self.observations.push(Observation::new(self.now, What::Tick));
        }
        self
    }

    /// Names the user and the user agent of the next write.
    pub fn by(&mut self, user: &str, agent: &str) -> &mut Self {
        self.actor = Some(Actor::new(user, agent));
        self
    }

    pub fn link(&self, name: &str) -> OwnerLink {
        self.objects[name].0.clone()
    }

    pub fn reference(&self, name: &str) -> ObjectRef {
        let OwnerLink { kind, name, uid, .. } = self.link(name);
        let is_namespaced = matches!(kind.role(), Role::Workload | Role::Pod | Role::Owner | Role::LocalQueue);
        ObjectRef { kind, namespace: if is_namespaced { "team" } else { "" }.into(), name, uid }
    }

    /// Logs a request for the object, with or without its body.
    pub fn request(&mut self, name: &str, verb: Verb, has_body: bool) -> &mut Self {
        self.version += 1;
        let object = self.reference(name);
        let actor = self.actor.take().unwrap_or_else(|| match object.kind.role() {
            Role::Workload => Actor::new("kueue-controller-manager", "kueue/v0.19.2"),
            Role::Pod => Actor::new("system:kube-controller-manager", "kube-controller-manager"),
            _ => Actor::new("dana@example.com", "kubectl"),
        });
        let (_, meta, detail) = self.objects.get_mut(name).unwrap();
        meta.version = Some(self.version);
        let body = has_body.then(|| Body { meta: Some(meta.clone()), detail: detail.clone() });
        let origin = Origin::Audit { id: Some(Id::new(&self.version.to_string())), actor, kueue: None };
        self.push(What::Change(Box::new(Change { object, verb, origin, body, write: None })))
    }

    /// Creates an object of any kind. `controller` is empty if it has none.
    pub fn create(&mut self, kind: Kind, name: &str, controller: &str, detail: Detail) -> &mut Self {
        let uid = Some(Id::new(&format!("{name}-{}", self.version)));
        let is_submitted = controller.is_empty() && kind.role() == Role::Owner;
        let meta = Meta {
            generation: 1,
            created: Some(self.now),
            owners: (!controller.is_empty()).then(|| self.link(controller)).into_iter().collect(),
            queue: if is_submitted { "main" } else { "" }.into(),
            ..Meta::default()
        };
        self.objects.insert(name.into(), (OwnerLink { kind, name: name.into(), uid, controller: true }, meta, detail));
        self.request(name, Verb::Create, true)
    }

    pub fn write(&mut self, name: &str, verb: Verb, edit: impl FnOnce(&mut Meta, &mut Detail)) -> &mut Self {
        let (_, meta, detail) = self.objects.get_mut(name).unwrap();
        edit(meta, detail);
        self.request(name, verb, true)
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.request(name, Verb::Remove, false)
    }

    /// Deletes an object that this finalizer keeps.
    pub fn delete_keeping(&mut self, name: &str, finalizer: &str) -> &mut Self {
        let now = self.now;
        self.write(name, Verb::Delete, |meta, _| {
            (meta.deletion, meta.finalizers) = (Some(now), [finalizer.into()][..].into())
        })
    }

    pub fn owner(&mut self, (group, kind): (&str, &str), name: &str, controller: &str) -> &mut Self {
        let body = OwnerBody { facts: Some(OwnerFacts::default()), ..OwnerBody::default() };
        self.create(Kind::new(group, kind), name, controller, Detail::Owner(body))
    }

    pub fn job(&mut self, name: &str) -> &mut Self {
        self.owner(("batch", "Job"), name, "")
    }

    pub fn edit_owner(&mut self, name: &str, edit: impl FnOnce(&mut OwnerBody)) -> &mut Self {
        self.write(name, Verb::Status, |_, detail| match detail {
            Detail::Owner(body) => edit(body),
            _ => panic!("{name} is no owner"),
        })
    }

    /// Creates a Workload that waits.
    pub fn workload(&mut self, name: &str, owner: &str, pod_sets: &[PodSet]) -> &mut Self {
        let (pod_sets, facts) = (pod_sets.to_vec(), Some(WorkloadFacts::default()));
        let body = WorkloadBody { local_queue: "main".into(), pod_sets, facts, ..WorkloadBody::default() };
        self.create(Kind::workload(), name, owner, Detail::Workload(Box::new(body)))
    }

    pub fn edit_workload(&mut self, name: &str, edit: impl FnOnce(&mut WorkloadBody)) -> &mut Self {
        self.write(name, Verb::Status, |_, detail| match detail {
            Detail::Workload(body) => edit(body),
            _ => panic!("{name} is no Workload"),
        })
    }

    /// Admits a Workload to the ClusterQueue `gpu`, on the flavor `default`.
    pub fn admit(&mut self, name: &str) -> &mut Self {
        self.edit_workload(name, |body| {
            (body.quota_reserved, body.admitted, body.evicted) = (condition(""), condition(""), None);
            body.cluster_queue = "gpu".into();
            for pod_set in &mut body.pod_sets {
                pod_set.assigned = Some(pod_set.count);
                pod_set.amounts.iter_mut().for_each(|amount| amount.flavor = "default".into());
            }
        })
    }

    /// Evicts a Workload, which goes on holding its quota until it is released.
    pub fn evict(&mut self, name: &str, reason: &str) -> &mut Self {
        self.edit_workload(name, |body| body.evicted = condition(reason))
    }

    pub fn release(&mut self, name: &str) -> &mut Self {
        self.edit_workload(name, |body| {
            (body.quota_reserved, body.admitted, body.cluster_queue) = Default::default();
            for pod_set in &mut body.pod_sets {
                pod_set.assigned = None;
                pod_set.amounts.iter_mut().for_each(|amount| amount.flavor = Sym::default());
            }
        })
    }

    /// Creates a Pending pod of the PodSet `main`, as `edit` leaves it.
    pub fn pod(&mut self, name: &str, controller: &str, edit: impl FnOnce(&mut PodBody)) -> &mut Self {
        let mut body = PodBody { pod_set: "main".into(), facts: Some(PodFacts::default()), ..PodBody::default() };
        edit(&mut body);
        self.create(Kind::pod(), name, controller, Detail::Pod(body))
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut PodBody)) -> &mut Self {
        self.write(name, Verb::Status, |_, detail| match detail {
            Detail::Pod(body) => edit(body),
            _ => panic!("{name} is no pod"),
        })
    }

    pub fn set_phase(&mut self, name: &str, phase: Phase) -> &mut Self {
        self.edit_pod(name, |pod| pod.phase = phase)
    }

    pub fn edit_status(&mut self, name: &str, edit: impl FnOnce(&mut PodStatus)) -> &mut Self {
        self.edit_pod(name, |pod| edit(&mut pod.facts.get_or_insert_default().status))
    }

    pub fn set_containers(&mut self, name: &str, fault: Option<ContainerFault>, restarts: u32) -> &mut Self {
        self.edit_status(name, |status| {
            status.containers = Some(Containers { fault, restarts, ..Containers::default() })
        })
    }

    pub fn running_pod(&mut self, name: &str, controller: &str) -> &mut Self {
        self.pod(name, controller, |_| {}).set_phase(name, Phase::Running)
    }

    /// The Job `train` with the admitted Workload `wl`, which is charged for this many pods.
    pub fn admitted_job(pods: u32) -> Self {
        let mut scene = Self::new();
        scene.job("train").workload("wl", "train", &[pod_set("main", pods)]).admit("wl");
        scene
    }

    /// An engine that has read all of it.
    pub fn engine(&self) -> Engine {
        let mut engine = engine(Options { sorted: true, ..Options::default() });
        engine.handle(self.observations.clone());
        engine.finish(None);
        engine
    }

    /// The findings that have fired, oldest first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.engine().report().findings;
        findings.retain(|finding| finding.state != State::Pending);
        findings.sort_by_key(|finding| finding.fired_at);
        findings
    }

    /// Each finding's cause, then its outcome if it has one, and `?` if it is only suspected.
    pub fn gist(&self) -> Vec<String> {
        let gist = |finding: Finding| {
            let outcome = finding.outcome.map(|outcome| format!(" {outcome}")).unwrap_or_default();
            format!("{}{outcome}{}", finding.cause, if finding.confidence == Confidence::Suspected { "?" } else { "" })
        };
        self.findings().into_iter().map(gist).collect()
    }

    #[track_caller]
    pub fn expect(&mut self, gist: &[&str]) -> &mut Self {
        assert_eq!(self.gist(), gist);
        self
    }
}
