//! Whom a leak keeps waiting, and when that or its size makes it critical.
//!
//! A tree's leaks are weighed together, against one survey of who waits in it. Leaks that free quota in the same places
//! share the answer, so the cost is not the product of leaks and queues.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use super::{FindingId, FindingRecord, Findings};
use crate::{
    engine::{
        cluster::{
            Cluster, SILENCE, Workload,
            quota::{
                Amounts, Freed, LineId, Node, Path, REVIEWED_LINES, Use, Waiting, asked_for, quantities, value_of,
            },
        },
        rules::Context,
    },
    model::{Amount, Quantities, Severity, Sym, Time, WaitReason},
};

const BLOCKED_NAMES: usize = 20;
const KEPT_ANSWERS: usize = 32;
/// With more ClusterQueues than this, the leaks that fire within [`GATHERING`] share one survey of their cohort.
const MANY_QUEUES: usize = 32;
const GATHERING: Duration = Duration::from_secs(1);

/// Makes a firing leak critical if it is large enough. Gives when its size alone will make it so.
pub(super) fn weigh_size(cx: Context<'_>, leak: &mut FindingRecord) -> Option<Time> {
    let limit = f64::from(cx.limits_of(&leak.culprit, &leak.queue).critical_gpu_hours) * 3600.0;
    let gpus = |quantities: &Quantities| cx.settings.gpus(quantities);
    if gpus(&leak.wasted(cx.cluster)) >= limit {
        leak.severity = Severity::Critical;
    }
    // This is counted from the last accrual, so that the deadline stays put between changes.
    let left = limit - gpus(&leak.spending.totals);
    let wait = Duration::try_from_secs_f64(left / gpus(&quantities(&leak.wasting)) + 0.001).ok()?;
    // Unseen time wastes nothing, so the limit would stay the same moment away throughout it.
    let wait = if cx.cluster.coverage().is_unseen() { wait.max(SILENCE) } else { wait };
    (leak.severity != Severity::Critical).then(|| leak.spending.until + wait)
}

/// A line of Workloads that more quota could help.
struct Contender<'a> {
    line: LineId,
    first: Workload<'a>,
    since: Time,
    wait: Waiting,
    /// It lacks only quota, and no other Workload must go before it.
    is_next: bool,
    path: Path<'a>,
    measure: Use,
    /// Whether it would fit, for each change along its path. Leaks in distant queues all make the same change.
    answers: RefCell<Vec<(Freed<'a>, bool)>>,
}

/// A node of the tree, a flavor and a resource. The flavor is empty where any would do.
type Source = (Node, Sym, Sym);

/// The contenders that draw on some sources, the longest waiting first, and how many Workloads they stand for.
#[derive(Default)]
struct Reached {
    contenders: Vec<usize>,
    count: u32,
}

/// Who waits in one tree.
struct Survey<'a> {
    cluster: &'a Cluster,
    /// The longest waiting first.
    contenders: Vec<Contender<'a>>,
    by_source: BTreeMap<Source, Vec<usize>>,
    reached: BTreeMap<Vec<Source>, Rc<Reached>>,
}

struct Blocked {
    names: Vec<String>,
    count: u32,
    /// Since when the longest waiting of those that would fit has waited.
    would_fit: Option<Time>,
}

fn contender<'a>(cluster: &'a Cluster, queue: &Sym, line: LineId) -> Option<Contender<'a>> {
    let (lines, known) = (cluster.quota().lines(), cluster.quota().queue(queue));
    let (id, noted) = lines.first(line)?;
    let first = cluster.objects().workload(id)?;
    let wait = cluster.wait(first)?;
    let lacks_quota = match wait.reason {
        WaitReason::Quota | WaitReason::Preempting => true,
        // With neither its queue nor a word from Kueue, a wait is taken to be for quota.
        WaitReason::Unknown if wait.demand.is_none() => true,
        WaitReason::Order => false,
        _ => return None,
    };
    let is_strict = known.and_then(|queue| queue.facts()).is_some_and(|facts| facts.strict_fifo);
    let is_first =
        || lines.in_order(queue).next().and_then(|head| lines.get(head)).is_some_and(|head| head.line == line);
    Some(Contender {
        line,
        first,
        since: noted.since,
        wait,
        is_next: lacks_quota && (!is_strict || is_first()),
        path: cluster.quota().path(queue),
        measure: if cluster.knows_use_of(queue) { Use::Held } else { Use::Claimed },
        answers: RefCell::default(),
    })
}

impl<'a> Contender<'a> {
    /// What it is short of or, if that is nothing, what it may use.
    fn wants(&self) -> Amounts {
        match &self.wait.demand {
            _ if !self.wait.short.is_empty() => self.wait.short.clone(),
            Some(demand) => demand.options().collect(),
            None => asked_for(&self.first.pod_sets),
        }
    }

    /// `freed` is what releasing `held` would change, by each measure of use.
    fn would_fit(&self, held: &[Amount], freed: &[Freed<'a>; 2]) -> bool {
        // Some flavor must get all that it lacks, which rules most leaks out cheaply.
        let short = &self.wait.short;
        let is_enough =
            |flavor: &Sym| short.iter().all(|lack| lack.flavor != *flavor || lack.value <= value_of(held, lack));
        if !self.is_next || !short.is_empty() && !short.iter().any(|lack| is_enough(&lack.flavor)) {
            return false;
        }
        let Some(demand) = &self.wait.demand else {
            let is_held =
                |want: &Amount| held.iter().any(|held| held.resource == want.resource && held.value >= want.value);
            return asked_for(&self.first.pod_sets).iter().all(is_held);
        };
        let (freed, mut answers) = (&freed[self.measure as usize], self.answers.borrow_mut());
        if let Some((_, answer)) = answers.iter().find(|(known, _)| known.falls().iter().eq(freed.along(&self.path))) {
            return *answer;
        }
        let fits = |freed: &Freed<'_>| demand.fit(|of| self.path.available(of, self.measure, freed)).short.is_empty();
        let answer = fits(freed) && !fits(&Freed::default());
        answers.truncate(KEPT_ANSWERS - 1);
        answers.push((freed.along(&self.path).cloned().collect(), answer));
        answer
    }
}

impl<'a> Survey<'a> {
    fn new(cluster: &'a Cluster, root: &Node) -> Self {
        let (quota, mut contenders) = (cluster.quota(), vec![]);
        for queue in quota.queues_under(root) {
            let lines = quota.lines().contending(&queue).take(REVIEWED_LINES);
            contenders.extend(lines.filter_map(|line| contender(cluster, &queue, line)));
        }
        contenders.sort_by_key(|contender| (contender.since, contender.line));
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        for (index, contender) in contenders.iter().enumerate() {
            for want in contender.wants() {
                for node in contender.path.sources(&want) {
                    by_source
                        .entry((node.clone(), want.flavor.clone(), want.resource.clone()))
                        .or_default()
                        .push(index);
                }
            }
        }
        Self { cluster, contenders, by_source, reached: BTreeMap::new() }
    }

    fn reach(&mut self, sources: Vec<Source>) -> Rc<Reached> {
        let reached = self.reached.entry(sources).or_insert_with_key(|sources| {
            let mut contenders: Vec<_> =
                sources.iter().filter_map(|source| self.by_source.get(source)).flatten().copied().collect();
            contenders.sort_unstable();
            contenders.dedup();
            let count =
                contenders.iter().map(|index| self.cluster.quota().lines().length(self.contenders[*index].line)).sum();
            Rc::new(Reached { contenders, count })
        });
        reached.clone()
    }

    fn blocked_by(&mut self, queue: &Sym, held: &[Amount]) -> Blocked {
        let (cluster, lines) = (self.cluster, self.cluster.quota().lines());
        let freed = [Use::Held, Use::Claimed].map(|measure| cluster.quota().path(queue).freeing(held, measure));
        let sources = freed[Use::Held as usize].falls().iter().flat_map(|(node, fall)| {
            [fall.flavor.clone(), Sym::default()].map(|flavor| ((*node).clone(), flavor, fall.resource.clone()))
        });
        let (own, shared) = sources.partition(|(node, ..)| matches!(node, Node::Queue(_)));
        let (own, shared) = (self.reach(own), self.reach(shared));
        let only_own = || own.contenders.iter().filter(|index| shared.contenders.binary_search(index).is_err());
        let count = shared.count + only_own().map(|index| lines.length(self.contenders[*index].line)).sum::<u32>();

        // Those that would fit come first, and among them those of the leak's own queue.
        let others = shared.contenders.iter().filter(|index| own.contenders.binary_search(index).is_err());
        let (mut fitting, mut rest, mut named) = (vec![], vec![], 0);
        for contender in own.contenders.iter().chain(others).map(|index| &self.contenders[*index]) {
            if named >= BLOCKED_NAMES {
                break;
            } else if contender.would_fit(held, &freed) {
                named += lines.length(contender.line) as usize;
                fitting.push(contender);
            } else if rest.len() < BLOCKED_NAMES {
                rest.push(contender);
            }
        }
        let members = fitting.iter().chain(&rest).flat_map(|contender| lines.members(contender.line));
        let names =
            members.filter_map(|(_, id)| cluster.objects().workload(id)).take(BLOCKED_NAMES).map(|it| it.label());
        Blocked { names: names.collect(), count, would_fit: fitting.iter().map(|contender| contender.since).min() }
    }
}

impl Findings {
    /// Brings a tree's leaks up to date with who waits in it. Gives when to do that again, if nothing changes before.
    pub fn weigh_leaks(&mut self, cx: Context<'_>, root: &Node) -> Option<Time> {
        let jobs = cx.cluster.quota().queues_under(root).flat_map(|queue| self.leaks.under(&queue));
        let mut ids: Vec<_> = jobs.filter_map(|job| Some(self.claims.get(job)?.leak()?.finding)).collect();
        ids.sort_unstable();
        ids.dedup();
        self.weigh(cx, root, &ids)
    }

    /// Weighs the leaks that have just fired. Gives the trees that are to be weighed again, and when.
    pub fn weigh_new_leaks(&mut self, cx: Context<'_>) -> Vec<(Node, Time)> {
        let mut by_root = BTreeMap::<_, Vec<_>>::new();
        for id in std::mem::take(&mut self.unweighed) {
            if let Some(leak) = self.records.get(&id) {
                by_root.entry(cx.cluster.quota().root(&leak.queue)).or_default().push(id);
            }
        }
        let weigh = |(root, ids): (Node, Vec<FindingId>)| {
            let is_large = matches!(root, Node::Cohort(_)) && cx.cluster.quota().queue_count() > MANY_QUEUES;
            let again = if is_large { cx.cluster.now() + GATHERING } else { self.weigh(cx, &root, &ids)? };
            Some((root, again))
        };
        by_root.into_iter().filter_map(weigh).collect()
    }

    /// Takes the ClusterQueues whose leaks have changed their size. That can happen with every record about a pod, so
    /// they wait for their tree's next review.
    pub fn take_resized(&mut self) -> Vec<Sym> {
        std::mem::take(&mut self.resized)
    }

    fn weigh(&mut self, cx: Context<'_>, root: &Node, ids: &[FindingId]) -> Option<Time> {
        if ids.is_empty() || cx.cluster.coverage().is_listing() {
            return None;
        }
        let (mut survey, changed, now) =
            (Survey::new(cx.cluster, root), cx.cluster.quota().last_change(root), cx.cluster.now());
        let mut again = None::<Time>;
        for id in ids {
            let Some(leak) = self.records.get(id).filter(|leak| leak.is_firing_leak()) else { continue };
            let blocked = survey.blocked_by(&leak.queue, &leak.held);
            // What would fit now would have since the last change.
            let since = blocked
                .would_fit
                .map(|waits| leak.blocking_since.unwrap_or(waits.max(leak.since).max(changed).min(now)));
            let patience = cx.limits_of(&leak.culprit, &leak.queue).critical_blocking;
            let due = since.map(|since| since + patience).filter(|_| leak.severity != Severity::Critical);
            again = again.into_iter().chain(due.filter(|due| *due > now)).min();
            let severity = if due.is_some_and(|due| due <= now) { Severity::Critical } else { leak.severity };
            if (&blocked.names, blocked.count, since, severity)
                != (&leak.blocked, leak.blocked_count, leak.blocking_since, leak.severity)
            {
                let (blocked_count, blocked) = (blocked.count, blocked.names);
                self.store(
                    cx,
                    *id,
                    FindingRecord { blocked, blocked_count, blocking_since: since, severity, ..leak.clone() },
                );
            }
        }
        again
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

    /// The job `done` has ended in the queue `gpu`, and keeps its quota.
    fn leak(scene: &mut Scene, gpus: i64) -> &mut Scene {
        scene.hold("done", ("gpu", "main"), gpus).edit_owner("done", |owner| owner.ended = true)
    }

    #[track_caller]
    fn check(scene: &Scene, severity: Severity, blocked: &[&str]) {
        let leak = scene.findings().into_iter().find(|finding| finding.kind == FindingKind::QuotaLeak).unwrap();
        let names: Vec<_> = leak.blocked.iter().map(|name| name.trim_start_matches("team/wl-")).collect();
        assert_eq!((leak.severity, &names[..], leak.blocked_count as usize), (severity, blocked, blocked.len()));
    }

    #[test]
    fn quota_of_the_cohort_itself_counts() {
        let mut scene = Scene::with_queue(0);
        leak(scene.cohort("all", "", 8).join("gpu", "all"), 8).submit("next", "main", 8).wait(121);
        check(&scene, Severity::Critical, &["next"]);
    }

    #[test]
    fn those_that_would_fit_come_first_and_must_have_waited_half_a_minute() {
        let mut scene = Scene::with_queue(8);
        leak(scene.run("busy", 6), 2).submit("large", "main", 4).submit("hopeless", "main", 9).wait(130);
        check(&scene, Severity::Warning, &["large"]);
        check(scene.submit("brief", "main", 2).wait(20), Severity::Warning, &["brief", "large"]);
        check(
            scene.remove("wl-brief").wait(10).submit("small", "main", 1).wait(25),
            Severity::Warning,
            &["small", "large"],
        );
        check(scene.wait(10), Severity::Critical, &["small", "large"]);
    }

    #[test]
    fn a_leak_blocks_only_those_that_could_reach_its_quota() {
        let mut scene = Scene::with_queue(4);
        scene.flavor("t4", FlavorFacts::default());
        for queue in ["open", "capped", "other-flavor", "outside"] {
            let local = format!("to-{queue}");
            scene
                .queue(queue, &local, 1)
                .hold(&format!("in-{queue}"), (queue, &local), 1)
                .running_pod(&format!("pod-{queue}"), &format!("in-{queue}"));
            scene.submit(&format!("for-{queue}"), &local, 1);
        }
        ["gpu", "open", "capped", "other-flavor"].iter().for_each(|queue| _ = scene.join(queue, "all"));
        scene.edit_terms("capped", |terms| terms.groups[0].quotas[0].borrowing_limit = Some(0));
        scene.edit_terms("other-flavor", |terms| terms.groups[0].quotas = vec![quota_of("t4", 1)]);
        scene.edit_workload("wl-in-other-flavor", |body| body.pod_sets[0].amounts = vec![gpus_of("t4", 1)]);
        check(leak(&mut scene, 4).wait(130), Severity::Critical, &["for-open"]);
        check(
            scene.edit_terms("gpu", |terms| terms.groups[0].quotas[0].lending_limit = Some(0)).wait(10),
            Severity::Critical,
            &[],
        );
    }

    #[test]
    fn among_many_queues_a_leak_is_weighed_a_second_after_it_fires() {
        let mut scene = Scene::with_queue(8);
        (0..40).for_each(|index| _ = scene.queue(&format!("queue-{index}"), &format!("to-{index}"), 0));
        leak(scene.join("gpu", "all"), 8).submit("next", "main", 8).wait(122);
        check(&scene, Severity::Critical, &["next"]);
    }

    #[test]
    fn tpus_count_as_gpus() {
        let mut scene = Scene::with_queue(0);
        let tpus = Amount { resource: "google.com/tpu".into(), ..gpus_of("default", 256) };
        leak(&mut scene, 0).edit_workload("wl-done", |body| body.pod_sets[0].amounts = vec![tpus]).wait(121);
        check(&scene, Severity::Critical, &[]);
    }
}
