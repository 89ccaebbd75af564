//! `quota-leak/pods-not-running` and `partly-running`: a PodSet holds quota for pods that do not work.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    CauseInfo, Claim, Context, Description, Evidence, Explain, JobView, Need, Reporter, Rule, Witnesses, Words,
    counted, is_disproved, leak_outcome, leak_summary, reason,
};
use crate::{
    engine::{
        cluster::{
            Act, Hindrance, JobId, Line, ObjectId, PodChange, RAY_SUBMITTER, Shape, Transition,
            quota::{Amounts, add_share},
        },
        undo::{Table, tables},
    },
    model::{Cause, FindingKind, ObjectRef, Outcome, Phase, Reason, Sym, Time, Trait},
    stored::record,
};

const KIND: FindingKind = FindingKind::QuotaLeak;
/// After an admission, pods with nothing wrong get this long to start, however long earlier ones did not.
const FRESH_START: Duration = Duration::from_secs(120);
/// No more than this many of a job's idle pods are looked at, oldest first.
const SEARCHED: usize = 64;

const fn info(cause: Cause) -> CauseInfo {
    CauseInfo { kind: KIND, cause, needs: &[Need::Workloads, Need::Pods], kueues_work: false }
}

#[derive(Default)]
pub struct IdlePods {
    /// A clock for each PodSet that has lacked a working pod since all of its pods last worked.
    clocks: Table<JobId, Vec<Clock>>,
}

tables!(IdlePods { stored { "idle-clocks" clocks } });

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
    pub pod_sets: Vec<Sym>,
    /// How many of the job's pods work, and how many charged pods do not.
    pub working: u32,
    pub idle: u32,
    /// The pods that work are charged to a newer Workload as well.
    pub is_duplicate: bool,
    pub hindrance: Option<Hindrance>,
}

record!(Detail as IdlePodsDetailForm {
    "workload" workload: ObjectRef,
    "podSets" pod_sets: Vec<Sym>,
    "working" working: u32,
    "idle" idle: u32,
    "isDuplicate" is_duplicate: bool,
    "hindrance" hindrance: Option<Hindrance>,
});

/// Time that adds up over several stretches.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stopwatch {
    earlier: Duration,
    running_since: Option<Time>,
}

record!(Stopwatch as StopwatchForm { "earlier" earlier: Duration, "runningSince" running_since: Option<Time> });

impl Stopwatch {
    fn set(&mut self, runs: bool, at: Time) {
        self.earlier = if runs { self.earlier } else { self.total(at) };
        self.running_since = self.running_since.or(Some(at)).filter(|_| runs);
    }

    fn total(&self, now: Time) -> Duration {
        self.earlier + self.running_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    fn reaches(&self, limit: Duration) -> Option<Time> {
        Some(self.running_since? + limit.saturating_sub(self.earlier))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Clock {
    pod_set: Sym,
    is_duplicate: bool,
    /// Runs while no pod works, or some cannot.
    idle: Stopwatch,
    failing: Stopwatch,
    /// Since when some pod has not worked, without a break.
    lacking_since: Option<Time>,
}

record!(Clock as IdleClockForm {
    "podSet" pod_set: Sym,
    "isDuplicate" is_duplicate: bool,
    "idle" idle: Stopwatch,
    "failing" failing: Stopwatch,
    "lackingSince" lacking_since: Option<Time>,
});

impl Clock {
    pub fn idle_since(pod_set: &Sym, since: Time) -> Self {
        let idle = Stopwatch { running_since: Some(since), ..Stopwatch::default() };
        Self { pod_set: pod_set.clone(), idle, lacking_since: Some(since), ..Self::default() }
    }

    fn is_of(&self, line: &Line<'_>) -> bool {
        (&self.pod_set, self.is_duplicate) == (&line.pod_set.name, line.is_duplicate)
    }
}

/// How a PodSet falls short of its quota.
#[derive(Clone, Copy, PartialEq)]
enum Lack {
    /// All the pods that it should have work.
    Nothing,
    /// It cannot be told, or the PodSet may rightly be idle. Its clock stands still.
    Excused,
    /// Some of its pods work, and the others have yet to start. Only one that takes too long counts.
    Starting,
    /// Some of its pods work, and this many cannot.
    Part(u32),
    Whole,
}

/// Whether a PodSet without pods should have some. One whose pods ran and went has done its work, and one that never had
/// any may be meant to wait. A list cannot tell those apart, except for kinds whose PodSets all run from the start.
fn should_have_pods(job: &JobView<'_>, line: &Line<'_>) -> bool {
    let subject = job.subject;
    // A RayJob's submitter comes once its cluster is up, and may go before it.
    let is_like_the_rest = |wanted| job.has_trait(subject, wanted) && line.pod_set.name != RAY_SUBMITTER;
    let has_run = job.tracked.pod_set(&line.pod_set.name).is_some_and(|pods| pods.ran);
    let others_have_started = job.pods.staying() == job.pods.running;
    let must_start = subject.is_current()
        && !subject.is_owner_that(|owner| owner.body.scales_to_zero)
        && job.is_in_owner_table(subject)
        && !job.has_trait(subject, Trait::StagesPodSets)
        && (is_like_the_rest(Trait::StartsAllPodSets) || job.history().creation_witnessed && others_have_started);
    must_start && (!has_run || is_like_the_rest(Trait::KeepsAllPodSets))
}

/// How many of the pods that a PodSet lacks are sure not to have done their work.
fn missing_pods(job: &JobView<'_>, line: &Line<'_>) -> u32 {
    let missing = line.charged - line.pods.live();
    let refusal = job.cluster.reported_hindrance(job.subject, job.history().newest_pod + Duration::from_secs(1));
    if matches!(refusal, Some(Hindrance::CreateFailed(_))) {
        return missing;
    }
    // Kueue keeps a pod group's quota for its replacements on purpose, and a job that scales itself may want none.
    let wants_replacements =
        job.shape() == Shape::Owner && !job.subject.is_owner_that(|owner| owner.body.scales_to_zero);
    let failed = job.tracked.pod_set(&line.pod_set.name).filter(|_| wants_replacements);
    failed.map_or(0, |pods| pods.unreplaced.min(missing))
}

/// `is_certain` says that the line has the right pods.
fn lack(job: &JobView<'_>, line: &Line<'_>, is_certain: bool) -> Lack {
    let (pods, workload) = (&line.pods, line.workload);
    if pods.running == line.charged || line.pod_set.amounts.is_empty() {
        return Lack::Nothing;
    }
    let is_admitted = workload.admitted.is_some() && workload.evicted.is_none();
    if !is_admitted || !job.history().had_pod || !job.sees_pods_of(workload) {
        return Lack::Excused;
    }
    if pods.foreign_gated > 0 {
        return if pods.stuck() > 0 { Lack::Part(pods.stuck()) } else { Lack::Excused };
    }
    let nothing_works = job.pods.perhaps_running() + job.pods.foreign_gated == 0;
    let is_due_pods = || pods.live() > 0 || line.is_duplicate || should_have_pods(job, line);
    if nothing_works || is_certain && pods.perhaps_running() == 0 && is_due_pods() {
        return Lack::Whole;
    }
    match pods.stuck() + missing_pods(job, line) {
        0 if pods.pending > 0 => Lack::Starting,
        0 if pods.running > 0 => Lack::Nothing,
        // The rest of the job works, and its turn has not come or is over.
        0 if is_certain && pods.live() == 0 && job.pods.running > 0 => Lack::Nothing,
        0 => Lack::Excused,
        stuck => Lack::Part(stuck),
    }
}

fn lacks<'a>(job: &JobView<'a>) -> SmallVec<[(Line<'a>, Lack); 2]> {
    let account = job.account();
    account.lines.iter().map(|line| (*line, lack(job, line, account.is_certain))).collect()
}

/// The PodSet's pods that do not work, with the time since when. The longest idle come first.
fn idle_pods(job: &JobView<'_>, line: &Line<'_>) -> impl Iterator<Item = (Time, ObjectId)> {
    let is_anothers =
        |name: &Sym| *name != line.pod_set.name && line.workload.pod_sets.iter().any(|it| it.name == *name);
    job.cluster.jobs().idle_pods(job.id).take(SEARCHED).filter(move |(_, id)| {
        let pod = job.cluster.objects().get(*id).and_then(|object| object.pod());
        pod.is_some_and(|pod| !is_anothers(&pod.pod_set))
    })
}

/// A PodSet that lacks working pods now.
struct Shortfall<'a> {
    line: Line<'a>,
    lack: Lack,
    since: Time,
    due: Time,
    /// It has lacked them for long enough before, although it may not be due again yet.
    is_proven: bool,
    /// If it is only starting, the pod that has taken longest.
    slowest: Option<ObjectId>,
}

impl IdlePods {
    /// The job's shortfalls. The first names the finding.
    fn shortfalls<'a>(&self, job: &JobView<'a>) -> Vec<Shortfall<'a>> {
        // With no pod at all, the cause is another.
        let Some(clocks) = self.clocks.get(&job.id).filter(|_| job.pods.live() > 0) else { return vec![] };
        let (limits, now) = (job.limits, job.cluster.now());
        let shortfall = |(line, lack): (Line<'a>, Lack)| {
            let clock = clocks.iter().find(|clock| clock.is_of(&line))?;
            let lacking = clock.lacking_since.filter(|_| !is_disproved(job, line.workload))?;
            let slowest = idle_pods(job, &line).next().map(|(since, id)| (since.max(lacking), id));
            let slow = slowest.map(|(since, _)| since + limits.pods_not_running);
            if lack == Lack::Starting {
                let ((since, id), due) = slowest.zip(slow)?;
                return Some(Shortfall { line, lack, since, due, is_proven: due <= now, slowest: Some(id) });
            }
            let limit = [clock.idle.reaches(limits.pods_not_running), clock.failing.reaches(limits.pods_failing), slow];
            let mut due = limit.into_iter().flatten().min()?;
            let is_proven = due <= now || clock.failing.total(now) >= limits.pods_failing;
            if line.pods.stuck() == 0 {
                due = due.max(line.workload.admitted? + FRESH_START.min(limits.pods_not_running));
            }
            Some(Shortfall { line, lack, since: clock.idle.running_since?, due, is_proven, slowest: None })
        };
        let mut shortfalls: Vec<_> = lacks(job).into_iter().filter_map(shortfall).collect();
        shortfalls.sort_by_key(|it| (it.due.max(now), it.lack != Lack::Whole));
        shortfalls
    }
}

impl Rule for IdlePods {
    type Detail = Detail;
    const CAUSES: &'static [CauseInfo] = &[info(Cause::PodsNotRunning), info(Cause::PartlyRunning)];

    /// A job that gets work done is not stuck, so a success wipes out the earlier stretches.
    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, _: &mut dyn Reporter) {
        if let Transition::Pod { id, job, change: PodChange::Phase } = transition
            && let Some(pod) = cx.cluster.objects().get(*id).and_then(|pod| pod.pod())
            && pod.phase == Phase::Succeeded
        {
            for clock in self.clocks.get_mut(job).into_iter().flatten() {
                (clock.idle.earlier, clock.failing.earlier) = Default::default();
                if pod.pod_set.is_empty() || pod.pod_set == clock.pod_set {
                    clock.idle.running_since = clock.idle.running_since.map(|since| since.max(act.time));
                }
            }
        }
    }

    /// Runs the clocks. They stand still while the job is evicted, and are cleared only when all of its pods work.
    fn follow(&mut self, job: &JobView<'_>) {
        let (lacks, now) = (lacks(job), job.cluster.now());
        let old = self.clocks.get(&job.id).map_or(&[][..], Vec::as_slice);
        let mut clocks = if job.has_unfinished_workload() { old.to_vec() } else { vec![] };
        let known = clocks.len();
        // Pods that name no PodSet move between the lines as others come and go, so a lack is the whole job's.
        let shared_lack =
            old.iter().filter_map(|clock| clock.lacking_since).min().filter(|_| !job.account().is_certain);
        for (line, _) in lacks.iter().filter(|(_, lack)| !matches!(lack, Lack::Nothing | Lack::Excused)) {
            if !clocks.iter().any(|clock| clock.is_of(line)) {
                clocks.push(Clock {
                    pod_set: line.pod_set.name.clone(),
                    is_duplicate: line.is_duplicate,
                    ..Clock::default()
                });
            }
        }
        // What a list shows has lasted since the latest time that its objects name.
        let changed = Some(job.tracked.changed).filter(|changed| *changed != Time::MIN).map_or(now, |it| it.min(now));
        let mut index = 0;
        clocks.retain_mut(|clock| {
            let found = lacks.iter().find(|(line, _)| clock.is_of(line));
            let (lack, failing) = found.map_or((Lack::Excused, 0), |(line, lack)| (*lack, line.pods.failing));
            let (at, is_idle) =
                (if index < known { now } else { changed }, matches!(lack, Lack::Whole | Lack::Part(_)));
            index += 1;
            clock.idle.set(is_idle, at);
            clock.failing.set(is_idle && failing > 0, at);
            clock.lacking_since = shared_lack.or(clock.lacking_since).or(Some(at)).filter(|_| lack != Lack::Excused);
            lack != Lack::Nothing && (found.is_some() || !clock.is_duplicate)
        });
        if clocks != old {
            if clocks.is_empty() { drop(self.clocks.remove(&job.id)) } else { self.clocks.insert(job.id, clocks) }
        }
    }

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let Shortfall { line, lack, since, due, is_proven, slowest } = self.shortfalls(job).into_iter().next()?;
        let cause = if lack == Lack::Whole { Cause::PodsNotRunning } else { Cause::PartlyRunning };
        Some(Claim {
            variant: slowest.map_or(0, ObjectId::number),
            needs_records_since: job.pods_matter_since(line.workload),
            onset_not_before: since,
            fire_not_before: due,
            carries_on: is_proven,
            ..Claim::new(KIND, cause, Duration::ZERO).heard_by(Witnesses::OfIdlePods)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let shortfalls = self.shortfalls(job);
        let (first, now) = (shortfalls.first()?, job.cluster.now());
        let (mut held, mut pod_sets, mut idle) = (Amounts::new(), vec![], 0);
        let as_bad =
            |it: &&Shortfall<'_>| it.due <= now.max(first.due) || it.lack == Lack::Whole && first.lack == Lack::Whole;
        for Shortfall { line, lack, .. } in shortfalls.iter().filter(as_bad) {
            let is_slow = |(since, _): &(Time, ObjectId)| now.since(*since) >= job.limits.pods_not_running;
            let pods = match lack {
                Lack::Whole => line.charged,
                Lack::Part(pods) => *pods,
                Lack::Starting => (idle_pods(job, line).filter(is_slow).count() as u32).clamp(1, line.pods.pending),
                Lack::Nothing | Lack::Excused => continue,
            };
            add_share(&mut held, line.pod_set, pods);
            pod_sets.push(line.pod_set.name.clone());
            idle += pods;
        }
        let (workload, hindrance) = (first.line.workload.object, job.cluster.hindrance(job.id));
        let why = hindrance.as_ref().map(|hindrance| format!(": {}", reason(hindrance).text)).unwrap_or_default();
        let state = Some(Evidence::state(workload, format!("holds quota for pods that do not work{why}")));
        let detail = Detail {
            workload: workload.reference(),
            pod_sets,
            working: job.pods.running,
            idle,
            is_duplicate: first.line.is_duplicate && first.line.pods.live() == 0,
            hindrance,
        };
        let workloads = job.holding().map(|workload| workload.object.name.clone()).collect();
        Some(Description { detail, held, workloads, state, culprit: None })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        leak_outcome(job)
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_workloads();
        words.show_pods();
        if self.is_duplicate {
            words.show_kueue_log();
            words.advise("No safe command is known while its pods run. The quota is freed when the job ends.");
        } else if self.hindrance.is_none()
            && (words.is_related_to(Cause::NotRemoved) || words.is_related_to(Cause::Inherited))
        {
            words.advise("Its pods wait behind a gate of Kueue. Do not delete them, and follow the related finding.");
        } else {
            words.mend(self.hindrance.as_ref());
            words.withdraw_job();
        }
        let (owner, age, amount, queue) = (words.owner(), words.age(), words.amount(), words.queue());
        let (holds, pod_sets) = (words.tense("still holds", "held"), self.pod_sets.join(", "));
        let why = self.reason().map(|reason| format!(": {}", reason.text)).unwrap_or_default();
        if self.is_duplicate {
            leak_summary(words, &format!("{owner} {holds} {amount}{queue} twice over for {age}{why}"))
        } else if words.finding.cause == Cause::PodsNotRunning {
            let lead = format!("{owner} had no working pod in PodSet {pod_sets} for {age} but {holds} {amount} for it");
            leak_summary(words, &format!("{lead}{queue}{why}"))
        } else {
            let (idle, all) = (self.idle, counted(self.idle + self.working, "pod"));
            let lead =
                format!("{idle} of the {all} of {owner} did not work for {age}, but it {holds} {amount} for them");
            let gang = words.tense(" If its pods depend on each other, the whole gang may be idle.", "");
            leak_summary(words, &format!("{lead}{queue}{why}")) + gang
        }
    }

    fn reason(&self) -> Option<Reason> {
        let text = "an older Workload is still admitted for the same pods".into();
        let duplicate = self.is_duplicate.then(|| Reason { r#type: "duplicate-workload".into(), text });
        duplicate.or_else(|| self.hindrance.as_ref().map(reason))
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    fn gpus_held(scene: &Scene) -> f64 {
        gpus(&scene.findings()[0].held)
    }

    fn reason(scene: &Scene) -> String {
        scene.findings()[0].reason.clone().unwrap().r#type
    }

    #[test]
    fn a_crash_loop_fails_between_its_back_offs_until_it_has_run_for_two_minutes() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train");
        for restarts in 1..=6 {
            scene.expect(&[]).set_containers("pod", Some(ContainerFault::CrashLoop), restarts).wait(40);
            scene.set_containers("pod", None, restarts + 1).wait(15);
        }
        assert_eq!(reason(scene.expect(&["pods-not-running"])), "crash-loop");
        scene.wait(100).expect(&["pods-not-running"]).wait(10).expect(&["pods-not-running recovered"]);
    }

    #[test]
    fn time_adds_up_across_evictions_until_the_pods_work() {
        for (works_between, gist) in [(false, &["pods-not-running"][..]), (true, &[])] {
            let mut scene = Scene::admitted_job(1);
            scene.pod("first", "train", |_| {}).wait(15 * 60);
            if works_between {
                scene.set_phase("first", Phase::Running);
            }
            scene.evict("wl", "Preempted").remove("first").release("wl").wait(3600);
            scene.admit("wl").pod("second", "train", |_| {}).wait(4 * 60).expect(&[]).wait(70).expect(gist);
        }
    }

    #[test]
    fn a_job_that_was_mended_while_it_was_evicted_gets_time_to_start() {
        let mut scene = Scene::admitted_job(1);
        scene.pod("first", "train", |_| {}).set_containers("first", Some(ContainerFault::ImagePull), 0).wait(1800);
        assert_eq!(reason(scene.expect(&["pods-not-running"])), "image-pull");
        scene.evict("wl", "PodsReadyTimeout").remove("first").release("wl").wait(60).admit("wl");
        scene.pod("second", "train", |_| {}).wait(60).expect(&["pods-not-running recovered"]);
        scene.set_containers("second", Some(ContainerFault::ImagePull), 0).expect(&["pods-not-running"]);
    }

    #[test]
    fn only_the_share_of_the_pods_that_cannot_work_is_waste() {
        let mut scene = Scene::admitted_job(4);
        scene.running_pod("a", "train").running_pod("b", "train").running_pod("c", "train").pod("d", "train", |_| {});
        scene.edit_status("d", |status| status.scheduling = Some(Scheduling::Unschedulable(Box::default())));
        scene.wait(19 * 60).expect(&[]).wait(70).expect(&["partly-running"]);
        assert_eq!((gpus_held(&scene), reason(&scene)), (1.0, "unschedulable".into()));
        assert!(scene.findings()[0].summary.contains("the whole gang may be idle"));
    }

    #[test]
    fn a_stream_of_starting_pods_is_healthy_and_one_that_never_starts_is_not() {
        for (is_stuck, gist) in [(false, &[][..]), (true, &["partly-running"])] {
            let mut scene = Scene::admitted_job(4);
            scene.running_pod("long", "train").pod("pod-0", "train", |_| {});
            if is_stuck {
                scene.pod("stuck", "train", |_| {});
            }
            for index in 0..25 {
                scene.wait(60).pod(&format!("pod-{}", index + 1), "train", |_| {});
                scene.set_phase(&format!("pod-{index}"), Phase::Succeeded);
            }
            scene.expect(gist);
        }
    }

    #[test]
    fn tasks_that_are_too_short_to_be_seen_running_are_healthy() {
        let mut scene = Scene::admitted_job(2);
        scene.pod("pod-0", "train", |_| {});
        for index in 0..50 {
            scene.wait(30).pod(&format!("pod-{}", index + 1), "train", |_| {});
            scene.set_phase(&format!("pod-{index}"), Phase::Succeeded);
        }
        scene.expect(&[]);
    }

    #[test]
    fn failed_pods_count_unless_they_are_replaced() {
        for (is_replaced, gist) in [(false, &["partly-running"][..]), (true, &[])] {
            let mut scene = Scene::admitted_job(3);
            scene.running_pod("a", "train").running_pod("b", "train").set_phase("b", Phase::Failed).wait(600);
            if is_replaced {
                scene.running_pod("c", "train");
            }
            assert!(scene.wait(620).expect(gist).findings().iter().all(|finding| gpus(&finding.held) == 1.0));
        }
    }

    #[test]
    fn a_pod_set_that_starts_after_others_gets_its_own_time() {
        let mut scene = Scene::new();
        let pod_sets = [pod_set("main", 2), pod_set("submitter", 1)];
        scene.owner(("ray.io", "RayJob"), "ray", "").workload("wl", "ray", &pod_sets).admit("wl");
        scene.pod("a", "ray", |_| {}).pod("b", "ray", |_| {}).wait(9 * 60).set_phase("a", Phase::Running).wait(8 * 60);
        scene.set_phase("b", Phase::Running).pod("c", "ray", |pod| pod.pod_set = "submitter".into());
        scene.wait(19 * 60).expect(&[]).wait(70).expect(&["pods-not-running"]);
    }

    #[test]
    fn a_ray_cluster_that_has_lost_its_workers_leaks_their_quota() {
        let mut scene = Scene::new();
        let pod_sets = [pod_set("main", 1), pod_set("workers", 1)];
        scene.owner(("ray.io", "RayCluster"), "ray", "").workload("wl", "ray", &pod_sets).admit("wl");
        scene.running_pod("head", "ray").pod("a", "ray", |pod| pod.pod_set = "workers".into());
        scene.set_phase("a", Phase::Running).wait(60).remove("a").wait(21 * 60).expect(&["pods-not-running"]);
    }

    #[test]
    fn anothers_gate_excuses_only_the_pods_behind_it() {
        let mut scene = Scene::admitted_job(2);
        scene.pod("gated", "train", |pod| pod.gates = Gates::FOREIGN).running_pod("a", "train");
        scene.set_containers("a", Some(ContainerFault::CrashLoop), 1).wait(310).expect(&["partly-running"]);
    }

    #[test]
    fn a_lost_node_gets_the_longer_time() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").edit_status("pod", |status| status.disruption = Some(Disruption::NodeLost));
        scene.wait(19 * 60).expect(&[]).wait(70).expect(&["pods-not-running"]);
        assert_eq!(reason(&scene), "node-lost");
    }

    #[test]
    fn quota_that_is_held_twice_for_the_same_pods_leaks() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("a", "train").workload("slice", "train", &[pod_set("main", 2)]).admit("slice");
        scene.running_pod("b", "train").wait(21 * 60).expect(&["pods-not-running"]);
        assert_eq!((gpus_held(&scene), reason(&scene)), (1.0, "duplicate-workload".into()));
    }

    #[test]
    fn a_pod_set_that_has_done_its_work_or_waits_behind_anothers_gate_is_healthy() {
        let mut scene = Scene::new();
        let pod_sets = [pod_set("main", 1), pod_set("setup", 1), pod_set("later", 1)];
        scene.job("train").workload("wl", "train", &pod_sets).admit("wl").running_pod("a", "train");
        scene.pod("b", "train", |pod| pod.pod_set = "setup".into()).set_phase("b", Phase::Succeeded);
        scene.pod("c", "train", |pod| (pod.pod_set, pod.gates) = ("later".into(), Gates::FOREIGN));
        scene.wait(3600).expect(&[]);
    }
}
