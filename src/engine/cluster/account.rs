//! Quota against pods: which of a job's pods stand for each PodSet that holds quota, and which run beyond it.
//!
//! The leaks, `beyond-quota` and usage all read this one account.

use smallvec::SmallVec;

use super::{PodCounts, TrackedJob, Workload, quota::pods_charged};
use crate::model::{PodSet, Sym};

/// Stands in for the PodSet of pods that no PodSet is meant for. Kueue allows no such name.
pub const HELPERS: &str = "(helpers)";
/// A RayJob's submitter has a PodSet of this name in some modes, and is a helper in the others.
pub const RAY_SUBMITTER: &str = "submitter";

/// One PodSet of a Workload that holds quota.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub workload: Workload<'a>,
    pub pod_set: &'a PodSet,
    /// How many pods its quota is for.
    pub charged: u32,
    /// The live pods that stand for it, which are no more than `charged`.
    pub pods: PodCounts,
    /// The pods of this PodSet that started although there is no quota left for them.
    pub beyond: u32,
    /// A newer Workload of the job holds quota for the same pods.
    pub is_duplicate: bool,
}

pub struct Account<'a> {
    pub lines: SmallVec<[Line<'a>; 2]>,
    /// False if some pods do not say which PodSet they are of, and were shared out by their numbers alone.
    pub is_certain: bool,
}

impl<'a> Account<'a> {
    /// `holding` are the job's Workloads that hold quota, newest first.
    pub fn new(job: &TrackedJob, holding: impl Iterator<Item = Workload<'a>>) -> Self {
        let mut lines = SmallVec::<[Line<'a>; 2]>::new();
        for workload in holding {
            for pod_set in workload.facts.pod_sets.iter() {
                let is_duplicate = lines.iter().any(|newer| newer.pod_set.name == pod_set.name);
                let (charged, pods) = (pods_charged(pod_set), PodCounts::default());
                lines.push(Line { workload, pod_set, charged, pods, beyond: 0, is_duplicate });
            }
        }
        let mut account = Self { lines, is_certain: true };
        let mut unnamed = PodCounts::default();
        for pods in &job.pod_sets {
            if account.lines.iter().any(|line| line.pod_set.name == pods.name) {
                account.share_out(pods.counts, Some(&pods.name));
            } else if pods.name != HELPERS && pods.name != RAY_SUBMITTER {
                unnamed = unnamed + pods.counts;
            }
        }
        if unnamed.live() > 0 {
            account.share_out_unnamed(unnamed);
        }
        account
    }

    /// Gives the pods to the lines of that name, or to any, as far as they have room. The rest are beyond the quota.
    fn share_out(&mut self, mut pods: PodCounts, name: Option<&Sym>) {
        let suits = |line: &&mut Line<'a>| name.is_none_or(|name| line.pod_set.name == *name);
        for line in self.lines.iter_mut().filter(suits) {
            line.pods = line.pods + pods.take(line.charged - line.pods.live());
        }
        if let Some(line) = self.lines.iter_mut().find(suits) {
            line.beyond += pods.running;
        }
    }

    fn share_out_unnamed(&mut self, mut pods: PodCounts) {
        let idle = pods.staying() - pods.running;
        if let [a, b] = &mut self.lines[..]
            && a.charged != b.charged
            && a.pods.live() + b.pods.live() == 0
            && pods.live() == pods.staying()
        {
            // As many pods work as one PodSet has, and as many do not as the other has.
            let (working, other) = if a.charged == pods.running { (a, b) } else { (b, a) };
            if (working.charged, other.charged) == (pods.running, idle) {
                (working.pods, other.pods) = (pods.take(working.charged), pods);
                return;
            }
        }
        self.is_certain = self.lines.iter().filter(|line| !line.is_duplicate).count() <= 1;
        self.share_out(pods, None);
    }

    pub fn beyond(&self) -> u32 {
        self.lines.iter().map(|line| line.beyond).sum()
    }
}

/// What a PodSet's charged pods are doing. The counts add up to the pods that it is charged for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Charged {
    pub running: u32,
    pub checks: u32,
    pub no_pod: u32,
    pub pending: u32,
    pub failing: u32,
    pub stopping: u32,
    pub unknown: u32,
}

impl Line<'_> {
    /// `sees_pods` says that every pod is known with its state. Otherwise only those that were seen to run count.
    pub fn states(&self, sees_pods: bool) -> Charged {
        let (pods, workload) = (&self.pods, self.workload);
        let rest = self.charged - pods.running;
        let mut states = Charged { running: pods.running, ..Charged::default() };
        if workload.admitted.is_none() && workload.evicted.is_none() && !workload.remote {
            states.checks = rest;
        } else if !sees_pods {
            states.unknown = rest;
        } else {
            (states.pending, states.failing) = (pods.pending + pods.unschedulable, pods.failing + pods.lost);
            (states.stopping, states.unknown) = (pods.stopping, pods.unknown);
            states.no_pod = self.charged - pods.in_use();
        }
        states
    }
}
