//! `why` and `workloads` against a real API server: as a kubectl plugin, and for those who may see only one namespace.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use super::kueue::Run;
use crate::support::{
    PROGRAM,
    control_plane::{ADMIN, ALICE, ControlPlane, KUEUE, Options, WATCHER},
    daemon::Daemon,
    eventually,
};

/// A Job in the namespace `nlp` whose Workload Kueue has not admitted, for this reason.
fn submit(plane: &ControlPlane, name: &str, queue: &str, reason: &str, message: &str) {
    let resources = json!({"requests": {"nvidia.com/gpu": "8"}, "limits": {"nvidia.com/gpu": "8"}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "trainer", "resources": resources}]}});
    let metadata = json!({"namespace": "nlp", "name": name, "labels": {"kueue.x-k8s.io/queue-name": queue}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": true, "template": template}});
    let uid = plane.create(ALICE, &job)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": true});
    let workload = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": {"namespace": "nlp", "name": format!("job-{name}-1a2b3"), "ownerReferences": [owner]},
        "spec": {"active": true, "queueName": queue, "podSets": [{"name": "main", "count": 1, "template": template}]},
    });
    let workload = plane.create(KUEUE, &workload);
    let since = &workload["metadata"]["creationTimestamp"];
    let condition = json!({"type": "QuotaReserved", "status": "False", "reason": reason, "message": message, "lastTransitionTime": since});
    plane.set_status(KUEUE, &workload, json!({"conditions": [condition]}));
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn a_user_with_rights_in_one_namespace_learns_why_from_the_plugin() {
    let plane = ControlPlane::start(Options::default());
    let create = |api: &str, kind: &str, name: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"], rest["metadata"]) =
            (api.into(), kind.into(), json!({"name": name, "namespace": "nlp"}));
        plane.create(ADMIN, &rest)
    };
    plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nlp"}}));
    create("kueue.x-k8s.io/v1beta2", "LocalQueue", "main", json!({"spec": {"clusterQueue": "gpu"}}));
    let rule = json!({"apiGroups": ["", "batch", "kueue.x-k8s.io"], "resources": ["*"], "verbs": ["get", "list"]});
    create("rbac.authorization.k8s.io/v1", "Role", "user", json!({"rules": [rule]}));
    let binding =
        json!({"roleRef": {"kind": "Role", "name": "user"}, "subjects": [{"kind": "User", "name": WATCHER.name}]});
    create("rbac.authorization.k8s.io/v1", "RoleBinding", "user", binding);
    Run::job(&plane, "other-teams-job");
    let short = "couldn't assign flavors to pod set main: insufficient unused quota for nvidia.com/gpu in flavor h100, 4 more needed";
    submit(&plane, "finetune", "main", "Pending", short);
    submit(&plane, "typo", "mian", "Inadmissible", "LocalQueue mian doesn't exist");

    std::fs::create_dir(plane.path("plugins")).unwrap();
    symlink(PROGRAM, plane.path("plugins/kubectl-kueuewatch")).unwrap();
    let ask = |user, args: &[&str]| {
        let path = format!("{}:{}", plane.path("plugins").display(), std::env::var("PATH").unwrap());
        let mut kubectl = Command::new("kubectl");
        kubectl.env("PATH", path).env("KUBECONFIG", plane.kubeconfig(user)).env("HOME", plane.path("home"));
        let output = kubectl.arg("kueuewatch").args(args).output().expect("kubectl is on PATH");
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    let answer = eventually("the role to take effect", || ask(WATCHER, &["why", "finetune", "-n", "nlp"]));
    for part in [
        "Job nlp/finetune has been waiting",
        "short of 4 GPUs of flavor h100",
        "could not see ClusterQueues or the Workloads of other namespaces",
    ] {
        assert!(answer.contains(part), "{answer}");
    }
    assert!(!answer.contains("No other Workload") && !answer.contains("other-teams-job"), "{answer}");
    let answer = ask(WATCHER, &["why", "typo", "--live", "-n", "nlp"]).unwrap();
    assert!(answer.contains("LocalQueue mian does not exist") && answer.contains("queue-name to main"), "{answer}");
    assert!(ask(ADMIN, &["workloads", "-A"]).unwrap().contains("Job/other-teams-job"));
    check_a_limited_reader(&plane);
}

/// A daemon watches the whole cluster, in which the other team's Job holds one of the 8 GPUs that `finetune` needs.
fn check_a_limited_reader(plane: &ControlPlane) {
    let quota = json!({"name": "nvidia.com/gpu", "nominalQuota": "8"});
    let group = json!({"coveredResources": ["nvidia.com/gpu"], "flavors": [{"name": "default", "resources": [quota]}]});
    let spec = json!({"namespaceSelector": {}, "resourceGroups": [group]});
    for (kind, name, spec) in [("ResourceFlavor", "default", json!({})), ("ClusterQueue", "gpu", spec)] {
        let object =
            json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec});
        plane.create(ADMIN, &object);
    }
    let config = json!({"access": {"readers": [{"anonymous": true, "namespaces": ["nlp"]}]}});
    let launch = Daemon::launch().config(&config.to_string()).args(["--watch"]);
    let daemon = launch.env("KUBECONFIG", plane.kubeconfig(ADMIN)).start();
    eventually("the holder to be known", || {
        daemon.text("/api/v1/why?name=finetune").contains("held by a job in another namespace (1 GPU)").then_some(())
    });
    for route in [
        "findings",
        "queues",
        "workloads",
        "why?name=finetune",
        "why?name=other-teams-job",
        "search?q=job",
        "timeline?namespace=nlp&kind=Job&name=finetune",
        "top",
        "usage?by=owner",
        "waste",
        "status",
    ] {
        let body = daemon.text(&format!("/api/v1/{route}"));
        assert!(!body.contains("other-teams-job") && !body.contains(r#""namespace":"default""#), "{route}: {body}");
    }
    assert_eq!(daemon.get("/metrics").status(), 403);
}
