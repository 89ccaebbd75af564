//! What is kept of objects, and what a snapshot covers.

use super::*;

fn now() -> Time {
    "2026-01-31T08:00:00Z".parse().unwrap()
}

pub(super) fn body(group: &str, kind: &str, mut object: Value) -> Body {
    object["metadata"]["name"] = json!("x");
    let read = Decoder::default().object(
        &Kind::new(group, kind),
        object.to_string().as_bytes(),
        Verb::Update,
        Origin::List,
        now(),
    );
    let What::Change(change) = read.unwrap().unwrap().what else { panic!("not a change") };
    change.body.unwrap()
}

pub(super) fn workload(object: Value) -> WorkloadBody {
    let Detail::Workload(workload) = body(KUEUE_GROUP, "Workload", object).detail else { panic!("not a Workload") };
    *workload
}

pub(super) fn owner(group: &str, kind: &str, object: Value) -> OwnerBody {
    let Detail::Owner(owner) = body(group, kind, object).detail else { panic!("not an owner") };
    owner
}

fn amounts(pod_set: &PodSet) -> Vec<(&str, &str, i64)> {
    pod_set.amounts.iter().map(|amount| (amount.flavor.as_str(), amount.resource.as_str(), amount.value)).collect()
}

#[test]
fn an_assignment_gives_the_amounts_and_flavors() {
    let assignment = json!({"name": "main", "count": 2, "flavors": {"cpu": "spot", "memory": "spot"}, "resourceUsage": {"memory": "1G", "cpu": "1500m"}});
    let workload = workload(json!({
        "spec": {"podSets": [{"name": "main", "count": 3}]},
        "status": {"admission": {"clusterQueue": "gpu", "podSetAssignments": [assignment]}, "reclaimablePods": [{"name": "main", "count": 1}]},
    }));
    let pod_set = &workload.pod_sets[0];
    assert_eq!((pod_set.count, pod_set.assigned, pod_set.reclaimable), (3, Some(2), 1));
    assert_eq!(amounts(pod_set), [("spot", "cpu", 1500), ("spot", "memory", 1_000_000_000)]);
}

#[test]
fn a_template_is_summed_as_kubernetes_does() {
    let cpu = |cores: u32| json!({"requests": {"cpu": cores.to_string()}});
    let spec = json!({
        "initContainers": [{"resources": cpu(1), "restartPolicy": "Always"}, {"resources": cpu(4)}],
        "containers": [{"resources": cpu(2)}, {"resources": {"limits": {"nvidia.com/gpu": 1}}}],
        "overhead": {"cpu": "100m"},
    });
    let workload = workload(json!({"spec": {"podSets": [{"count": 2, "template": {"spec": spec}}]}}));
    assert_eq!(amounts(&workload.pod_sets[0]), [("", "cpu", 2 * 5100), ("", "nvidia.com/gpu", 2)]);
}

#[test]
fn only_a_plain_shortage_counts_as_waiting_for_quota() {
    let short = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor a, 2 more needed";
    let evicted = json!({"type": "Evicted", "status": "True", "reason": "Preempted", "message": "Preempted"});
    for (reason, message, wait) in [
        ("Pending", format!("{short}; {short}"), Wait::Quota),
        ("Pending", format!("{short}, untolerated taint {{a}} in flavor b"), Wait::Other),
        ("Pending", format!("{short}. Pending the preemption of 1 workload(s)"), Wait::Other),
        ("Pending", "Preempted".into(), Wait::Unexplained),
        ("Waiting", String::new(), Wait::PodsReady),
        ("Inadmissible", String::new(), Wait::Held),
    ] {
        let unreserved = json!({"type": "QuotaReserved", "status": "False", "reason": reason, "message": message});
        assert_eq!(workload(json!({"status": {"conditions": [unreserved, evicted]}})).wait, wait, "{message}");
    }
}

#[test]
fn owners_end_by_their_row_or_by_the_general_rule() {
    let holds = |name: &str| json!([{"type": name, "status": "True"}]);
    assert_eq!(owner("batch", "Job", json!({"status": {"conditions": holds("Complete")}})).state, "Complete");
    assert!(!owner("ray.io", "RayCluster", json!({"status": {"conditions": holds("Failed")}})).ended);
    assert!(owner("example.com", "Sweep", json!({"status": {"phase": "Succeeded"}})).ended);
    assert!(owner("ray.io", "RayJob", json!({"status": {"jobDeploymentStatus": "Retrying"}})).attempt_ended);
    assert!(owner("kubeflow.org", "TFJob", json!({"spec": {"runPolicy": {"suspend": true}}})).suspended);
    let failed = |conditions| {
        owner("workload.codeflare.dev", "AppWrapper", json!({"status": {"phase": "Failed", "conditions": conditions}}))
    };
    assert!(failed(json!([])).ended && !failed(holds("ResourcesDeployed")).ended);
}

#[test]
fn the_digest_follows_spec_and_status_alone() {
    let digest = |object| body("batch", "Job", object).meta.unwrap().digest;
    let plain = digest(json!({"spec": {"a": [1, 2], "b": "x"}}));
    assert_eq!(plain, digest(json!({"spec": {"a": [1.0, 2], "b": "x"}, "metadata": {"labels": {"k": "v"}}})));
    assert_ne!(plain, digest(json!({"spec": {"a": [2, 1], "b": "x"}})));
    assert_ne!(plain, digest(json!({"spec": {"b": [1, 2], "a": "x"}})));
    assert_ne!(plain, digest(json!({"status": {"a": [1, 2], "b": "x"}})));
}

#[test]
fn a_listed_object_names_its_latest_past_time() {
    let named = |object| body("", "Pod", object).meta.unwrap().last_named.unwrap().to_string();
    let deleting = json!({"deletionTimestamp": "2026-01-31T08:05:00Z", "deletionGracePeriodSeconds": 600});
    assert_eq!(named(json!({"metadata": deleting})), "2026-01-31T07:55:00.000000Z");
    let ended = json!({"containerStatuses": [{"state": {"terminated": {"finishedAt": "2026-01-31T07:58:00Z"}}}]});
    assert_eq!(named(json!({"metadata": deleting, "status": ended})), "2026-01-31T07:58:00.000000Z");
}

/// The kinds that a file covers, with their namespaces, and how many objects it holds.
fn coverage(text: &str) -> (Vec<String>, usize) {
    let decoder = Decoder::default();
    let piece = if crate::decode::is_yaml(text.as_bytes()) {
        decoder.yaml(text.as_bytes())
    } else {
        decoder.text(text.as_bytes())
    };
    let (mut covered, mut objects) = (vec![], 0);
    for observation in piece.snapshot.into_observations(now()) {
        match observation.what {
            What::Listed { kind, namespaces, .. } => covered.push(format!("{} {namespaces:?}", kind.name())),
            What::Change(_) => objects += 1,
            _ => {}
        }
    }
    (covered, objects)
}

#[test]
fn only_a_whole_list_covers_its_kinds() {
    let object =
        |kind, namespace| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "x", "namespace": namespace}});
    let (pod, other) = (object("Pod", "a"), object("Service", "b"));
    let list = json!({"kind": "List", "items": [pod, other]}).to_string();
    let pods = vec![r#"Pod Some(["a", "b"])"#.to_owned()];
    assert_eq!(coverage(&list), (pods, 1));

    let header = json!({"kind": "KueuewatchSnapshot", "time": now(), "kinds": ["workloads.kueue.x-k8s.io", "pods"]});
    let all = vec!["Workload None".to_owned(), "Pod None".to_owned()];
    assert_eq!(coverage(&format!("{header}\n{list}")), (all.clone(), 1));
    assert_eq!(coverage(&format!("{list}\n{header}")), (all, 1));

    let page = json!({"kind": "List", "metadata": {"continue": "token"}, "items": [pod]}).to_string();
    let cut = &list[..list.find("Service").unwrap()];
    for incomplete in [
        &format!("{pod:#}\n"),
        &json!({"type": "ADDED", "object": pod}).to_string(),
        &page,
        cut,
        &format!("{header}\n{cut}"),
    ] {
        assert_eq!(coverage(incomplete), (vec![], 1), "{incomplete}");
    }
}

#[test]
fn yaml_without_its_last_lines_covers_nothing() {
    let item = |name: &str| format!("- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: {name}\n    namespace: a\n");
    let items = format!("apiVersion: v1\nitems:\n{}{}", item("x"), item("y"));
    let whole = format!("{items}kind: List\n");
    assert_eq!(coverage(&whole), (vec![r#"Pod Some(["a"])"#.to_owned()], 2));
    assert_eq!(coverage(&format!("{whole}{whole}---\n{whole}")).1, 6);
    assert_eq!(coverage(&items), (vec![], 1));
}

#[test]
fn a_broken_yaml_document_is_named_by_its_line_and_the_others_are_used() {
    let pod = |note: &str| format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: x\n  namespace: a\nnote: {note}\n");
    let text = [pod("|\n  ---\n  kind: List"), pod(&format!("{CANARY}: a")), pod("fine")].join("---\n");
    let problems = Decoder::default().yaml(text.as_bytes()).batch.problems;
    assert_eq!(problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [15]);
    assert!(!problems[0].cause.contains(CANARY));
    assert_eq!(coverage(&text), (vec![], 2));
}
