//! `setup snapshot` with the real kubectl, and `analyze --live`.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use serde_json::{Value, json};

use super::{
    fired, is_blind,
    kueue::{Run, grant_role},
    setup,
};
use crate::support::{
    CANARY,
    control_plane::{ADMIN, ControlPlane, Options, WATCHER},
    eventually, free_port, kueuewatch,
    recordings::analyze,
};

fn take_snapshot(plane: &ControlPlane) -> Output {
    let mut shell = Command::new("sh");
    shell.env("KUBECONFIG", plane.kubeconfig(WATCHER)).env("HOME", plane.path("home"));
    shell.args(["-c", &setup(&["snapshot", "--context", "test"])]).output().unwrap()
}

fn live(kubeconfig: &Path, args: &[&str]) -> (Option<i32>, Value, String) {
    let mut command = kueuewatch();
    let output =
        command.args(["analyze", "--live", "--format", "json"]).args(args).env("KUBECONFIG", kubeconfig).output();
    let Output { status, stdout, stderr } = output.unwrap();
    (status.code(), serde_json::from_slice(&stdout).unwrap_or_default(), String::from_utf8(stderr).unwrap())
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn a_snapshot_and_a_live_list_find_a_leak_though_kinds_are_missing_or_forbidden() {
    let plane = ControlPlane::start(Options { without_kueue: true, ..Options::default() });
    grant_role(&plane, &[]);
    let kubeconfig = plane.kubeconfig(WATCHER);
    assert_eq!(take_snapshot(&plane).status.code(), Some(1));
    let (code, _, errors) = live(&kubeconfig, &[]);
    assert!(code == Some(2) && errors.contains("not installed"), "{errors}");

    plane.install_kueue();
    plane.install("ray.io/v1", "RayCluster", true);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kueuewatch";
    let mut rules = plane.request(ADMIN, "GET", role, None).1["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["apiGroups"][0] != "ray.io");
    assert_eq!(plane.request(ADMIN, "PATCH", role, Some(&json!({"rules": rules}))).0, 200);
    // Its owner cannot be seen, which is not the same as gone.
    let hidden = Run::start(&plane, "ray.io/v1", "RayCluster", "hidden");
    plane.delete(ADMIN, &hidden.pod);
    // More than a page comes before the leak.
    for number in 0..501 {
        let workload = json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "spec": {"active": false},
            "metadata": {"namespace": "default", "name": format!("deactivated-{number}")},
        });
        plane.create(ADMIN, &workload);
    }
    Run::job(&plane, "healthy");
    Run::job(&plane, "leaking").complete(&plane);

    let (config, file) = (plane.path("kueuewatch.yaml"), plane.path("snapshot.json"));
    fs::write(&config, "detection: {ownerFinished: 1s, ownerGone: 1s}").unwrap();
    let config = ["--config", config.to_str().unwrap()];
    let expected = ["owner-finished leaking firing confirmed"];
    let (_, report, _) = eventually("the leak", || Some(live(&kubeconfig, &config)).filter(|run| run.0 != Some(0)));
    assert_eq!(fired(&report), expected);
    assert!(is_blind(&report, "403"), "{}", report["blindSpots"]);

    let snapshot =
        eventually("kubectl to see the CRDs", || Some(take_snapshot(&plane)).filter(|run| run.status.success()));
    let documents = serde_json::Deserializer::from_slice(&snapshot.stdout).into_iter::<Value>();
    let kinds = documents.last().unwrap().unwrap()["kinds"].to_string();
    assert!(kinds.contains("jobs.batch") && !kinds.contains("ray.io") && !kinds.contains("jobset"), "{kinds}");
    assert!(String::from_utf8_lossy(&snapshot.stdout).contains("managedFields"));
    fs::write(&file, snapshot.stdout).unwrap();
    let from_file = analyze([&config[..], &[file.to_str().unwrap()]].concat());
    assert_eq!(fired(&from_file), expected);
    assert_eq!(from_file["queues"], report["queues"]);

    // With the role in one namespace only.
    let mut binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "kueuewatch"},
        "roleRef": {"kind": "ClusterRole", "name": "kueuewatch"}, "subjects": [{"kind": "User", "name": WATCHER.name}],
    });
    plane.delete(ADMIN, &binding);
    (binding["kind"], binding["metadata"]["namespace"]) = (json!("RoleBinding"), json!("default"));
    plane.create(ADMIN, &binding);
    let is_narrow = |run: &(_, _, String)| run.2.contains("only namespace default");
    assert_eq!(
        fired(&eventually("the narrower role", || Some(live(&kubeconfig, &config)).filter(is_narrow)).1),
        expected
    );
}

#[test]
fn a_cluster_that_cannot_be_reached_is_an_error_that_shows_no_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kubeconfig");
    let kubeconfig = |user: &str| {
        format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:{}', insecure-skip-tls-verify: true}}}}]\n\
             users: [{{name: a, user: {user}}}]\n",
            free_port()
        )
    };
    let plugin = format!(
        "{{exec: {{apiVersion: client.authentication.k8s.io/v1, command: 'false', env: [{{name: KEY, value: {CANARY}}}]}}}}"
    );
    let cases = [
        (String::new(), "", "set KUBECONFIG"),
        (kubeconfig(&format!("{{token: {CANARY}}}")), "", "cannot reach the API server at 127.0.0.1:"),
        (kubeconfig("{}"), "--context=other", "no context \"other\""),
        (kubeconfig(&format!("{{token: {CANARY}")), "", "the kubeconfig is not valid"),
        (kubeconfig(&plugin), "", "gave no credentials"),
    ];
    for (text, flag, message) in cases {
        fs::write(&path, text).unwrap();
        let (code, _, errors) = live(&path, &flag.split_terminator(' ').collect::<Vec<_>>());
        assert!(code == Some(2) && errors.contains(message) && !errors.contains(CANARY), "{message}: {errors}");
    }
}
