//! Random observations of every sort, which follow no controller's logic, about a few names that keep coming back.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::scene::{GPU, at, condition, pod_set};
use crate::model::*;

const OWNER: usize = 0;
const WORKLOAD: usize = 2;

struct Chaos<'a> {
    rng: &'a mut Rng,
    kinds: Vec<Kind>,
    /// Each object that exists, by the index of its kind and its name, with its UID and its last body.
    alive: BTreeMap<(usize, String), (u64, Body)>,
    /// Some audit records have no body.
    is_truncated: bool,
    has_watch: bool,
    time: Time,
    version: u64,
    all: Vec<Observation>,
}

/// Everything is deleted in the end.
pub fn chaos(rng: &mut Rng) -> Vec<Observation> {
    let mut kinds = vec![Kind::new("batch", "Job"), Kind::new("example.com", "Run"), Kind::workload(), Kind::pod()];
    kinds.extend(["ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor"].map(|kind| Kind::new(KUEUE_GROUP, kind)));
    let (is_truncated, has_watch) = (rng.u8(..3) == 0, rng.bool());
    let mut chaos =
        Chaos { rng, kinds, alive: BTreeMap::new(), is_truncated, has_watch, time: at(0), version: 0, all: vec![] };
    (0..400).for_each(|_| chaos.step());
    while let Some((key, (uid, _))) = chaos.alive.pop_first() {
        chaos.change(chaos.link(&key, uid), Verb::Remove, Origin::Watch, None);
    }
    chaos.all
}

impl Chaos<'_> {
    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn push(&mut self, what: What) {
        self.time = self.time + Duration::from_millis(self.rng.u64(1..500));
        self.all.push(Observation::new(self.time, what));
    }

    fn step(&mut self) {
        self.version += 1;
        if self.one_in(12) {
            self.time = self.time + Duration::from_millis(self.rng.u64(..200_000));
            // Our own clock bears out a leap, which a lone audit record could not.
            self.push(if self.has_watch { What::WatchTick } else { What::Tick });
        }
        let kind = self.rng.usize(..self.kinds.len());
        match self.rng.u8(..40) {
            0 if self.has_watch => self.list(kind),
            1 if self.has_watch => self.push(What::Lapsed { kind: self.kinds[kind].clone(), why: "forbidden".into() }),
            2..5 if self.has_watch => self.push(What::WatchTick),
            5 => self.push(What::KueueLease(None)),
            6 => self.push(What::KueueUnreachable { webhook: "mjob.kb.io".into() }),
            7 if self.one_in(4) => self.push(What::Gap),
            8..10 => self.event(),
            10..13 => self.refusal(),
            13..17 => self.write(kind),
            _ => self.write(kind % 4),
        }
    }

    fn link(&self, (kind, name): &(usize, String), uid: u64) -> OwnerLink {
        let (kind, uid) = (self.kinds[*kind].clone(), Some(Id::new(&uid.to_string())));
        OwnerLink { kind, name: name.as_str().into(), uid, controller: true }
    }

    fn reference(OwnerLink { kind, name, uid, .. }: OwnerLink) -> ObjectRef {
        let is_namespaced = matches!(kind.role(), Role::Workload | Role::Pod | Role::Owner | Role::LocalQueue);
        ObjectRef { kind, namespace: if is_namespaced { "team" } else { "" }.into(), name, uid }
    }

    fn change(&mut self, link: OwnerLink, verb: Verb, origin: Origin, body: Option<Body>) {
        self.push(What::Change(Box::new(Change { object: Self::reference(link), verb, origin, body, write: None })));
    }

    fn audited(&mut self) -> Origin {
        let actor = self.rng.choice([Actor::new("kueue", "kueue/v0.19.2"), Actor::new("pruner", "gitops")]).unwrap();
        Origin::Audit { id: Some(Id::new(&self.version.to_string())), actor, kueue: None }
    }

    fn of_kind(&self, kind: usize) -> Vec<(OwnerLink, Body)> {
        let objects = self.alive.iter().filter(|(key, _)| key.0 == kind);
        objects.map(|(key, (uid, body))| (self.link(key, *uid), body.clone())).collect()
    }

    /// Lists a kind, from which an object may have gone unseen.
    fn list(&mut self, kind: usize) {
        self.alive.remove(&(kind, "n0".into()));
        self.push(What::Listing { kind: self.kinds[kind].clone() });
        for (link, body) in self.of_kind(kind) {
            self.change(link, Verb::Update, Origin::List, Some(body));
        }
        self.push(What::Listed { kind: self.kinds[kind].clone(), namespaces: None, watched: true });
    }

    fn event(&mut self) {
        let (kind, reason) =
            self.rng.choice([(WORKLOAD, "EvictedDueToPreempted"), (OWNER, "CreatedWorkload")]).unwrap();
        let Some((link, _)) = self.rng.choice(self.of_kind(kind)) else { return };
        let (id, count) = (link.uid.clone(), self.version as u32 / 20 + 1);
        let (regarding, reason, workload) = (Self::reference(link), reason.into(), "n0".into());
        self.push(What::Event(Box::new(Event { id, regarding, reason, count, workload, ..Event::default() })));
    }

    fn refusal(&mut self) {
        let Some((link, _)) = self.of_kind(WORKLOAD).pop() else { return };
        let origin = self.audited();
        self.change(link, Verb::Refused(Box::new(Refusal { code: 403, ..Refusal::default() })), origin, None);
    }

    fn write(&mut self, kind: usize) {
        let key = (kind, format!("n{}", self.rng.u8(..3)));
        let owners: Vec<_> = (0..4).flat_map(|kind| self.of_kind(kind)).map(|(link, _)| link).collect();
        let meta = Meta {
            version: Some(self.version),
            generation: self.version,
            owners: self.rng.choice(owners).filter(|_| !self.one_in(6)).into_iter().collect(),
            queue: "n0".into(),
            ..Meta::default()
        };
        let body = Body { meta: Some(meta), detail: self.detail(self.kinds[kind].role()) };
        let known = self.alive.remove(&key).map(|(uid, _)| uid);
        let (uid, is_removed) = (known.unwrap_or(self.version), known.is_some() && self.one_in(6));
        let verb = match known {
            None => Verb::Create,
            Some(_) if is_removed => Verb::Remove,
            Some(_) => self.rng.choice([Verb::Update, Verb::Status]).unwrap(),
        };
        if !is_removed {
            self.alive.insert(key.clone(), (uid, body.clone()));
        }
        let body = Some(body).filter(|_| !is_removed);
        // A deletion that a watch misses shows only in the next list, which `list` stands for.
        if self.has_watch && (is_removed || !self.one_in(8)) {
            self.change(self.link(&key, uid), verb.clone(), Origin::Watch, body.clone());
        }
        let (origin, has_body) = (self.audited(), !self.is_truncated || !self.one_in(8));
        self.change(self.link(&key, uid), verb, origin, body.filter(|_| has_body));
    }

    fn groups(&mut self) -> Vec<ResourceGroup> {
        let mut limit = || self.rng.bool().then(|| self.rng.i64(0..3));
        let (borrowing_limit, lending_limit) = (limit(), limit());
        let quota =
            FlavorQuota { flavor: "n0".into(), resource: GPU.into(), nominal: 2, borrowing_limit, lending_limit };
        vec![ResourceGroup { quotas: vec![quota] }]
    }

    fn workload(&mut self) -> WorkloadBody {
        let mut maybe = |chances, reason| condition(reason).filter(|_| self.one_in(chances));
        let (reserved, evicted, finished) = (maybe(2, ""), maybe(5, "PodsReadyTimeout"), maybe(6, "Succeeded"));
        let mut main = pod_set("main", self.rng.u32(1..3));
        if reserved.is_some() {
            (main.assigned, main.amounts[0].flavor) = (Some(main.count), "n0".into());
        }
        WorkloadBody {
            local_queue: "n0".into(),
            cluster_queue: if reserved.is_some() { "n0" } else { "" }.into(),
            pod_sets: vec![main],
            admitted: reserved.clone(),
            quota_reserved: reserved,
            evicted,
            finished,
            group: self.one_in(5),
            facts: Some(WorkloadFacts::default()),
            ..WorkloadBody::default()
        }
    }

    fn pod(&mut self) -> PodBody {
        let fault = self.rng.choice([None, None, Some(ContainerFault::CrashLoop), Some(ContainerFault::ImagePull)]);
        let containers = Some(Containers { fault: fault.flatten(), ..Containers::default() });
        PodBody {
            phase: self.rng.choice([Phase::Pending, Phase::Running, Phase::Failed]).unwrap(),
            gates: Gates::from_bits_truncate(self.rng.u8(..16) * self.rng.u8(..2)),
            managed: self.one_in(3),
            group: self.rng.choice(["", "", "n1"]).unwrap().into(),
            workload: self.rng.choice(["", "n0"]).unwrap().into(),
            facts: Some(PodFacts { status: PodStatus { containers, ..PodStatus::default() }, ..PodFacts::default() }),
            ..PodBody::default()
        }
    }

    fn detail(&mut self, role: Role) -> Detail {
        let other: Sym = self.rng.choice(["", "n0", "n1"]).unwrap().into();
        match role {
            Role::Workload => Detail::Workload(Box::new(self.workload())),
            Role::Pod => Detail::Pod(self.pod()),
            Role::ClusterQueue => {
                let facts =
                    QueueFacts { groups: self.groups(), namespace_selector: Some(vec![]), ..Default::default() };
                let nominal = vec![Amount { flavor: "n0".into(), resource: GPU.into(), value: 2 }];
                let body = ClusterQueueBody { cohort: other, nominal, facts: Some(facts), ..Default::default() };
                Detail::ClusterQueue(Box::new(body))
            }
            Role::LocalQueue => Detail::LocalQueue { cluster_queue: "n0".into(), stopped: self.one_in(5) },
            Role::Cohort => Detail::Cohort { parent: other, groups: Some(self.groups()) },
            Role::Flavor => Detail::Flavor { constrained: false, facts: Some(Box::default()) },
            _ => Detail::Owner(OwnerBody { ended: self.one_in(4), suspended: self.rng.bool(), ..OwnerBody::default() }),
        }
    }
}
