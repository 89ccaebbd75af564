//! Queues and cohorts for a [`Scene`]. A job `x` has the Workload `wl-x`, and one pod that asks for all its GPUs.

use super::scene::{GPU, Scene, condition, pod_set};
use crate::{
    engine::cluster::{NameId, quota::Waiting},
    model::*,
};

pub fn kueue_kind(name: &str) -> Kind {
    Kind::new(KUEUE_GROUP, name)
}

pub fn gpus_of(flavor: &str, value: i64) -> Amount {
    Amount { flavor: flavor.into(), resource: GPU.into(), value }
}

/// Nominal quota of GPUs, with no limits.
pub fn quota_of(flavor: &str, nominal: i64) -> FlavorQuota {
    FlavorQuota { flavor: flavor.into(), resource: GPU.into(), nominal, ..FlavorQuota::default() }
}

impl Scene {
    /// A cluster in which the LocalQueue `main` leads to the ClusterQueue `gpu`, with GPUs of the flavor `default`.
    pub fn with_queue(nominal: i64) -> Self {
        let mut scene = Self::new();
        ["ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor"].iter().for_each(|kind| _ = scene.list(kind, &[]));
        scene.flavor("default", FlavorFacts::default()).queue("gpu", "main", nominal);
        scene
    }

    /// Lists one of Kueue's kinds, and finds these objects.
    pub fn list(&mut self, kind: &str, names: &[&str]) -> &mut Self {
        self.push(What::Listing { kind: kueue_kind(kind) });
        names.iter().for_each(|name| _ = self.request(name, Verb::Update, true));
        self.push(What::Listed { kind: kueue_kind(kind), namespaces: None, watched: false })
    }

    pub fn flavor(&mut self, name: &str, facts: FlavorFacts) -> &mut Self {
        let constrained = facts != FlavorFacts::default();
        self.create(
            kueue_kind("ResourceFlavor"),
            name,
            "",
            Detail::Flavor { constrained, facts: Some(Box::new(facts)) },
        )
    }

    pub fn queue(&mut self, name: &str, local_queue: &str, nominal: i64) -> &mut Self {
        let groups = vec![ResourceGroup { quotas: vec![quota_of("default", nominal)] }];
        let facts = Some(QueueFacts { groups, namespace_selector: Some(vec![]), ..QueueFacts::default() });
        let body =
            ClusterQueueBody { nominal: vec![gpus_of("default", nominal)], facts, ..ClusterQueueBody::default() };
        self.create(kueue_kind("ClusterQueue"), name, "", Detail::ClusterQueue(Box::new(body)));
        self.create(
            kueue_kind("LocalQueue"),
            local_queue,
            "",
            Detail::LocalQueue { cluster_queue: name.into(), stopped: false },
        )
    }

    pub fn edit_queue(&mut self, name: &str, edit: impl FnOnce(&mut ClusterQueueBody)) -> &mut Self {
        self.write(name, Verb::Update, |_, detail| match detail {
            Detail::ClusterQueue(body) => edit(body),
            _ => panic!("{name} is no ClusterQueue"),
        })
    }

    pub fn edit_terms(&mut self, queue: &str, edit: impl FnOnce(&mut QueueFacts)) -> &mut Self {
        self.edit_queue(queue, |body| {
            let facts = body.facts.as_mut().unwrap();
            edit(facts);
            let nominal = |quota: &FlavorQuota| Amount {
                resource: quota.resource.clone(),
                ..gpus_of(&quota.flavor, quota.nominal)
            };
            body.nominal = facts.groups.iter().flat_map(|group| &group.quotas).map(nominal).collect();
        })
    }

    pub fn join(&mut self, queue: &str, cohort: &str) -> &mut Self {
        self.edit_queue(queue, |body| body.cohort = cohort.into())
    }

    pub fn cohort(&mut self, name: &str, parent: &str, nominal: i64) -> &mut Self {
        let groups = Some(vec![ResourceGroup { quotas: vec![quota_of("default", nominal)] }]);
        self.create(kueue_kind("Cohort"), name, "", Detail::Cohort { parent: parent.into(), groups })
    }

    /// Submits a job, as `edit` leaves its Workload.
    pub fn submit_as(&mut self, job: &str, gpus: i64, edit: impl FnOnce(&mut WorkloadBody)) -> &mut Self {
        let amounts = vec![gpus_of("", gpus)];
        let needs = Some(Box::new(Needs { written: amounts.clone(), ..Needs::default() }));
        let (pod_sets, facts) = (vec![PodSet { amounts, needs, ..pod_set("main", 1) }], Some(WorkloadFacts::default()));
        let mut body = WorkloadBody { local_queue: "main".into(), pod_sets, facts, ..WorkloadBody::default() };
        edit(&mut body);
        self.job(job).create(Kind::workload(), &format!("wl-{job}"), job, Detail::Workload(Box::new(body)))
    }

    pub fn submit(&mut self, job: &str, local_queue: &str, gpus: i64) -> &mut Self {
        self.submit_as(job, gpus, |body| body.local_queue = local_queue.into())
    }

    /// Submits a job and admits it, but makes no pod.
    pub fn hold(&mut self, job: &str, (queue, local_queue): (&str, &str), gpus: i64) -> &mut Self {
        self.submit(job, local_queue, gpus).edit_workload(&format!("wl-{job}"), |body| {
            (body.quota_reserved, body.admitted, body.cluster_queue) = (condition(""), condition(""), queue.into());
            body.pod_sets =
                vec![PodSet { amounts: vec![gpus_of("default", gpus)], assigned: Some(1), ..pod_set("main", 1) }];
        })
    }

    /// Runs a job in the queue `gpu`.
    pub fn run(&mut self, job: &str, gpus: i64) -> &mut Self {
        self.hold(job, ("gpu", "main"), gpus).running_pod(&format!("pod-{job}"), job)
    }

    pub fn finish_job(&mut self, job: &str) -> &mut Self {
        self.set_phase(&format!("pod-{job}"), Phase::Succeeded).edit_owner(job, |owner| owner.ended = true);
        self.edit_workload(&format!("wl-{job}"), |body| body.finished = condition("Succeeded"))
    }

    /// Writes Kueue's statement about a job, with what it has against the flavor `default`.
    pub fn state(&mut self, job: &str, verdict: Verdict, obstacle: Option<Obstacle>) -> &mut Self {
        let objection =
            |obstacle| Objection { pod_set: "main".into(), flavor: "default".into(), resource: GPU.into(), obstacle };
        let statement = Statement { since: None, verdict, objections: obstacle.map(objection).into_iter().collect() };
        self.edit_workload(&format!("wl-{job}"), |body| {
            body.facts.as_mut().unwrap().statement = Some(Box::new(statement))
        })
    }

    /// Evicts one job for another. The victim keeps its quota until it is released.
    pub fn preempt(&mut self, victim: &str, preemptor: &str) -> &mut Self {
        let (workload, time) = (self.link(&format!("wl-{preemptor}")).uid, Some(self.now));
        let preemption = Preemption { workload, job: None, reason: PreemptionReason::InClusterQueue, time };
        self.edit_workload(&format!("wl-{victim}"), |body| {
            body.evicted = condition("Preempted");
            body.facts.as_mut().unwrap().preemption = Some(Box::new(preemption));
        })
    }

    /// Why a job waits now.
    pub fn wait_of(&self, job: &str) -> Waiting {
        let engine = self.engine();
        let cluster = &engine.layers.cluster;
        let id = cluster.objects().find(NameId::of(&self.reference(&format!("wl-{job}"))), None).unwrap();
        cluster.wait(cluster.objects().workload(id).unwrap()).unwrap()
    }

    /// What the timeline says of a job's Workload.
    pub fn story_of(&self, job: &str) -> Vec<String> {
        let records = self.engine().poll_timeline().into_iter().map(|record| record.entry);
        let told = records.filter(|entry| entry.weight == Weight::Change && *entry.name == format!("wl-{job}"));
        told.map(|entry| entry.what.to_string()).collect()
    }
}
