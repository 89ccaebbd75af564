//! Wait reasons, the versions of queues, and the report's rows.

use crate::{
    engine::tests::{
        queues::{gpus_of, kueue_kind, quota_of},
        scene::{GPU, Scene, condition},
    },
    model::*,
};

fn needs(body: &mut WorkloadBody) -> &mut Needs {
    body.pod_sets[0].needs.as_mut().unwrap()
}

fn is_in(key: &str, value: &str) -> Requirement {
    Requirement { key: Digest::of(key), operator: Operator::In, values: vec![Digest::of(value)] }
}

#[test]
fn a_shortage_is_reckoned_from_the_tree_as_it_is_now() {
    let mut scene = Scene::with_queue(8);
    scene.run("a", 3).run("b", 4).submit("next", "main", 6).state("next", Verdict::NoFit, Some(Obstacle::Short(5)));
    let wait = scene.finish_job("a").wait_of("next");
    assert_eq!((wait.reason, &*wait.short), (WaitReason::Quota, &[gpus_of("default", 2)][..]));
    let wait = scene.edit_terms("gpu", |terms| terms.groups[0].quotas[0].nominal = 5).wait_of("next");
    assert_eq!((wait.reason, &*wait.maximum), (WaitReason::TooBig, &[gpus_of("default", 5)][..]));
}

#[test]
fn each_change_of_reason_is_told_once_and_a_prompt_admission_not_at_all() {
    let mut scene = Scene::with_queue(8);
    scene.run("a", 8).submit("next", "main", 6).state("next", Verdict::NoFit, Some(Obstacle::Short(6))).wait(10);
    scene
        .edit_terms("gpu", |terms| terms.stopped = true)
        .wait(10)
        .edit_terms("gpu", |terms| terms.stopped = false)
        .wait(10);
    scene.preempt("a", "next").wait(10).release("wl-a").admit("wl-next").wait(60);
    let story = [
        "created",
        "waits for quota",
        "waits: its queue is stopped or inactive",
        "waits for quota",
        "preempted Job team/a",
        "waits for its victims to release their quota",
        "admitted to gpu",
    ];
    assert_eq!(scene.story_of("next"), story);
    assert_eq!(
        scene.story_of("a")[..3],
        ["created", "admitted to gpu", "evicted: Preempted by Job team/next (InClusterQueue)"]
    );
}

#[test]
fn a_flavor_must_be_tolerated_and_agree_with_the_selector() {
    let mut scene = Scene::with_queue(0);
    let taint = Taint { key: "gpu".into(), value: "yes".into(), effect: TaintEffect::NoSchedule };
    scene.flavor(
        "h100",
        FlavorFacts { labels: vec![("model".into(), "h100".into())], taints: vec![taint], ..Default::default() },
    );
    scene.edit_terms("gpu", |terms| terms.groups[0].quotas = vec![quota_of("h100", 8)]);
    let tolerant = |body: &mut WorkloadBody| {
        needs(body).tolerations = vec![Toleration { key: Digest::of("gpu"), ..Default::default() }]
    };
    let mut reason = |job: &str, edit: &dyn Fn(&mut Needs)| {
        let wait = scene.submit_as(job, 1, |body| (tolerant(body), edit(needs(body))).1).wait_of(job);
        (wait.reason, wait.fits, wait.certain)
    };
    let (fits, no_flavor) = ((WaitReason::Unknown, true, true), (WaitReason::NoFlavor, false, true));
    assert_eq!(reason("plain", &|_| {}), fits);
    assert_eq!(reason("intolerant", &|needs| needs.tolerations.clear()), no_flavor);
    assert_eq!(reason("other-key", &|needs| needs.node_selector = vec![Label::new("zone", "a")]), fits);
    assert_eq!(reason("other-model", &|needs| needs.node_selector = vec![Label::new("model", "t4")]), no_flavor);
    assert_eq!(
        reason("either", &|needs| needs.affinity = vec![vec![is_in("model", "t4")], vec![is_in("model", "h100")]]),
        fits
    );
    assert_eq!(
        reason("both", &|needs| needs.affinity = vec![vec![is_in("model", "t4"), is_in("model", "h100")]]),
        no_flavor
    );
    assert_eq!(reason("topology", &|needs| needs.topology = true), (WaitReason::Unknown, true, false));
}

#[test]
fn the_resources_of_a_group_come_from_one_flavor() {
    let mut scene = Scene::with_queue(0);
    let cpu = |flavor: &str, nominal| FlavorQuota { resource: "cpu".into(), ..quota_of(flavor, nominal) };
    scene.flavor("spot", FlavorFacts::default());
    let quotas = vec![quota_of("default", 8), cpu("default", 1000), quota_of("spot", 1), cpu("spot", 8000)];
    scene.edit_terms("gpu", |terms| terms.groups[0].quotas = quotas);
    scene.submit_as("x", 2, |body| {
        body.pod_sets[0].amounts.insert(0, Amount { resource: "cpu".into(), ..gpus_of("", 2000) })
    });
    assert_eq!(scene.wait_of("x").reason, WaitReason::TooBig);
    let apart =
        vec![ResourceGroup { quotas: vec![quota_of("default", 8)] }, ResourceGroup { quotas: vec![cpu("spot", 8000)] }];
    assert!(scene.edit_terms("gpu", |terms| terms.groups = apart).wait_of("x").fits);
}

#[test]
fn partial_admission_and_a_slice_need_less_than_they_ask_for() {
    let mut scene = Scene::with_queue(8);
    scene
        .run("old", 6)
        .submit_as("partial", 10, |body| (body.pod_sets[0].count, needs(body).min_count) = (10, Some(3)));
    assert_eq!(*scene.wait_of("partial").short, [gpus_of("default", 1)]);
    assert!(
        scene
            .submit_as("slice", 8, |body| body.facts.as_mut().unwrap().replaces = "wl-old".into())
            .wait_of("slice")
            .fits
    );
}

#[test]
fn strict_fifo_puts_the_higher_priority_and_then_the_older_first() {
    let mut scene = Scene::with_queue(8);
    scene
        .edit_terms("gpu", |terms| terms.strict_fifo = true)
        .submit("huge", "main", 9)
        .wait(5)
        .submit("small", "main", 1);
    assert_eq!(scene.wait_of("small").reason, WaitReason::Order);
    assert!(scene.submit_as("urgent", 1, |body| body.facts.as_mut().unwrap().priority = 10).wait_of("urgent").fits);
    assert!(scene.remove("wl-huge").remove("wl-urgent").wait_of("small").fits);
}

#[test]
fn a_namespace_is_selected_by_its_labels_or_by_kueues_word() {
    let mut scene = Scene::with_queue(8);
    scene
        .edit_terms("gpu", |terms| terms.namespace_selector = Some(vec![is_in("tier", "gold")]))
        .submit("x", "main", 1);
    assert!(!scene.wait_of("x").certain);
    let spots = scene.engine().report().blind_spots;
    assert!(
        spots.iter().any(|spot| spot.why.contains("holds no Namespace") && spot.causes.contains(&Cause::Admission))
    );
    assert_eq!(scene.state("x", Verdict::NamespaceMismatch, None).wait_of("x").reason, WaitReason::Namespace);
    let labels = vec![Label::new("tier", "gold")];
    let wait = scene.wait(100).create(Kind::namespace(), "team", "", Detail::Namespace { labels }).wait_of("x");
    assert!(wait.fits && wait.certain);
}

#[test]
fn what_holds_a_workload_back_comes_before_quota() {
    let reason =
        |edit: fn(&mut WorkloadBody)| Scene::with_queue(1).run("a", 1).submit_as("x", 1, edit).wait_of("x").reason;
    assert_eq!(reason(|body| body.inactive = true), WaitReason::Deactivated);
    assert_eq!(reason(|body| body.facts.as_mut().unwrap().admission_gated = true), WaitReason::Gated);
    assert_eq!(reason(|body| body.facts.as_mut().unwrap().not_requeued = condition("")), WaitReason::BackOff);
    assert_eq!(
        reason(|body| body.facts.as_mut().unwrap().awaits_replacements = condition("")),
        WaitReason::PodsMissing
    );
    assert_eq!(reason(|body| body.wait = Wait::PodsReady), WaitReason::Blocked);
}

#[test]
fn a_workload_that_kueue_refuses_is_not_backing_off() {
    let mut scene = Scene::with_queue(8);
    scene.submit_as("x", 1, |body| body.facts.as_mut().unwrap().not_requeued = condition("Inadmissible"));
    assert_eq!(scene.state("x", Verdict::InvalidClaims, None).wait_of("x").reason, WaitReason::Invalid);
}

#[test]
fn a_preemptor_is_still_named_once_it_is_gone() {
    let mut scene = Scene::with_queue(8);
    scene.run("low", 8).submit("high", "main", 8).preempt("low", "high").release("wl-low");
    let engine = scene.remove("wl-high").remove("high").wait(3600).engine();
    let cluster = &engine.layers.cluster;
    let victim = cluster.quota().lines().in_order(&"gpu".into()).next().and_then(|id| cluster.objects().workload(id));
    let by = cluster.preemptor(victim.unwrap()).unwrap();
    assert_eq!((by.workload.unwrap().as_str(), by.owner.unwrap().name.as_str()), ("team/wl-high", "high"));
}

#[test]
fn a_queues_largest_holders_come_first() {
    let mut scene = Scene::with_queue(8);
    scene.queue("other", "to-other", 8).run("small", 1).run("large", 4).hold("a", ("other", "to-other"), 7);
    let engine = scene.engine();
    let holders = engine.layers.cluster.holders(&"gpu".into(), &gpus_of("default", 0));
    let holders: Vec<_> = holders.iter().map(|(workload, value)| (workload.object.name.as_str(), *value)).collect();
    assert_eq!(holders, [("wl-large", 4), ("wl-small", 1)]);
}

#[test]
fn an_old_version_replaces_neither_a_newer_one_nor_a_deletion() {
    let mut scene = Scene::with_queue(8);
    let What::Change(mut created) = scene.observations.last().unwrap().what.clone() else { panic!() };
    created.origin = Origin::Watch;
    let stop =
        |_: &mut Meta, detail: &mut Detail| *detail = Detail::LocalQueue { cluster_queue: "gpu".into(), stopped: true };
    scene.write("main", Verb::Update, stop).submit("x", "main", 1).wait(1200).push(What::Change(created.clone()));
    assert_eq!(scene.wait_of("x").obstacle, Some(QueueObstacle::LocalQueueStopped));
    scene.remove("main").wait(1200).push(What::Change(created));
    assert_eq!(scene.wait_of("x").obstacle, Some(QueueObstacle::LocalQueueMissing));
    let again = Detail::LocalQueue { cluster_queue: "gpu".into(), stopped: false };
    assert!(scene.create(kueue_kind("LocalQueue"), "main", "", again).wait_of("x").fits);
}

#[test]
fn what_a_list_lacks_is_gone_whatever_its_kind() {
    let mut scene = Scene::with_queue(0);
    scene.cohort("all", "", 8).join("gpu", "all").submit("x", "main", 1);
    assert!(scene.wait_of("x").certain);
    assert!(!scene.list("ResourceFlavor", &[]).wait_of("x").certain);
    assert!(scene.list("Cohort", &["all"]).wait_of("x").fits);
    assert_eq!(scene.list("Cohort", &[]).wait_of("x").reason, WaitReason::TooBig);
    assert_eq!(scene.list("ClusterQueue", &[]).wait_of("x").obstacle, Some(QueueObstacle::ClusterQueueMissing));
    assert_eq!(scene.list("LocalQueue", &[]).wait_of("x").obstacle, Some(QueueObstacle::LocalQueueMissing));
}

#[test]
fn the_report_has_each_queues_and_cohorts_rows() {
    let mut scene = Scene::with_queue(8);
    scene.queue("other", "to-other", 8).join("gpu", "all").join("other", "all");
    let report = scene
        .run("a", 4)
        .hold("b", ("other", "to-other"), 10)
        .submit("c", "main", 3)
        .submit("d", "main", 3)
        .engine()
        .report();
    let figures = |row: &QuotaRow| (row.nominal, row.held, row.borrowed, row.lent, row.available, row.maximum);
    let [gpu, other, all] =
        [&report.queues[0].quota, &report.queues[1].quota, &report.cohorts[0].quota].map(|rows| figures(&rows[0]));
    assert_eq!(gpu, (Some(8.0), 4.0, Some(0.0), Some(2.0), Some(2.0), Some(16.0)));
    assert_eq!(other, (Some(8.0), 10.0, Some(2.0), Some(0.0), Some(2.0), Some(16.0)));
    assert_eq!(all, (Some(0.0), 14.0, Some(0.0), Some(0.0), Some(2.0), Some(16.0)));
    let waits = &report.queues[0].waits;
    assert_eq!((waits[0].reason, waits[0].count, waits[0].requests[GPU]), (WaitReason::Quota, 2, 6.0));
    assert_eq!(report.queues[0].waiting, ["team/wl-c", "team/wl-d"]);
}
