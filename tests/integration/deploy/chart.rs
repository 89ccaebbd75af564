//! The Helm chart.

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};

use super::{container::Container, documents, items, of_kind, output_of, read, repository, text};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, Options, WATCHER},
    eventually, kueuewatch,
};

const CHART: &str = "deploy/helm/kueuewatch";
const EVERY_OPTION: [&str; 2] = [
    "--set-json",
    r#"{"replicas": 2, "config": {"watch": {"enabled": false}, "kafka": {"brokers": ["kafka:9092"]}},
        "secrets": ["slack"], "extraArgs": ["--cluster=east"], "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}}, "dashboards": {"enabled": true},
        "persistence": {"enabled": false}, "imagePullSecrets": [{"name": "registry"}], "podLabels": {"team": "ml"},
        "nodeSelector": {"pool": "system"}, "tolerations": [{"operator": "Exists"}]}"#,
];

fn template(release: &str, args: &[&str]) -> Command {
    let mut helm = Command::new("helm");
    helm.args(["template", release]).arg(repository(CHART)).args(["--namespace", "kueuewatch"]).args(args);
    helm.env("KUBECONFIG", "/dev/null");
    helm
}

/// Each rule's API group with each of its resources.
fn resources(rules: &Value) -> BTreeSet<(&str, &str)> {
    let rules = items(rules).iter().flat_map(|rule| items(&rule["apiGroups"]).iter().map(move |group| (group, rule)));
    rules.flat_map(|(group, rule)| items(&rule["resources"]).iter().map(|name| (text(group), text(name)))).collect()
}

fn role_of_setup() -> Value {
    of_kind(&documents(&output_of(kueuewatch().args(["setup", "rbac"]))), "ClusterRole").clone()
}

#[test]
fn it_has_the_programs_version_and_the_resources_of_setup_rbac() {
    let listed = serde_saphyr::from_str(&read(&format!("{CHART}/resources.yaml"))).unwrap();
    assert_eq!(resources(&listed), resources(&role_of_setup()["rules"]));
    assert_eq!(documents(&read(&format!("{CHART}/Chart.yaml")))[0]["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "needs helm"]
fn it_passes_lint_and_refuses_replicas_that_could_not_share_the_work() {
    for args in [&[][..], &EVERY_OPTION] {
        let mut helm = Command::new("helm");
        output_of(helm.args(["lint", "--strict"]).arg(repository(CHART)).args(args).env("KUBECONFIG", "/dev/null"));
    }
    let refused = template("kueuewatch", &["--set", "replicas=2"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("only through Kafka"));

    let rendered = documents(&output_of(&mut template("kueuewatch", &EVERY_OPTION)));
    assert_eq!(of_kind(&rendered, "ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"], true);
    for name in ["overview", "queue", "health"] {
        let shipped = rendered.iter().find_map(|object| object["data"][format!("kueuewatch-{name}.json")].as_str());
        assert_eq!(shipped.map(str::trim), Some(read(&format!("dashboards/{name}.json")).trim()));
    }
}

/// Creates the objects, and the pod that the StatefulSet would. The API server refuses any field that it does not know.
fn install(plane: &ControlPlane, objects: &[Value]) {
    let create = |object: &Value| {
        let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if kind.starts_with("cluster") { "" } else { "namespaces/kueuewatch/" };
        let path = format!("/{root}/{version}/{scope}{kind}s?fieldValidation=Strict");
        let (status, answer) = plane.request(ADMIN, "POST", &path, Some(object));
        assert_eq!(status, 201, "{answer:#}");
    };
    objects.iter().for_each(create);
    let set = of_kind(objects, "StatefulSet");
    let mut spec = set["spec"]["template"]["spec"].clone();
    for claim in set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let volume = json!({"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "state-0"}});
        spec["volumes"].as_array_mut().unwrap().push(volume);
    }
    create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": set["metadata"]["name"]}, "spec": spec}));
}

#[test]
#[ignore = "needs helm, etcd and kube-apiserver"]
fn an_api_server_accepts_it_and_the_daemon_watches_with_its_configuration_and_role() {
    let plane = ControlPlane::start(Options::default());
    plane.install("monitoring.coreos.com/v1", "ServiceMonitor", true);
    let metadata = json!({"name": "kueuewatch", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    install(&plane, &documents(&output_of(&mut template("fleet", &EVERY_OPTION))));
    let objects = documents(&output_of(&mut template("kueuewatch", &[])));
    install(&plane, &objects);
    assert_eq!(of_kind(&objects, "ClusterRole")["rules"], role_of_setup()["rules"]);

    let spec = &of_kind(&objects, "StatefulSet")["spec"]["template"]["spec"]["containers"][0];
    let config = text(&of_kind(&objects, "ConfigMap")["data"]["config.yaml"]);
    assert_eq!(documents(config)[0]["listen"], format!("0.0.0.0:{}", spec["ports"][0]["containerPort"]));
    let mut container = Container::new(&spec["args"]);
    container.mount_files(&spec["volumeMounts"][0]["mountPath"], &[("config.yaml", config)]);
    container.mount_files(&spec["volumeMounts"][1]["mountPath"], &[]);
    let daemon = container.daemon().env("KUBECONFIG", plane.kubeconfig(WATCHER)).start();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        eventually(probe, || daemon.get(text(&spec[probe]["httpGet"]["path"])).status().is_success().then_some(()));
    }
    let queue = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": {"name": "gpu"}, "spec": {}});
    plane.create(ADMIN, &queue);
    eventually("the watch to see a queue", || (daemon.report()["queues"][0]["name"] == "gpu").then_some(()));
    assert_eq!(daemon.json("/api/v1/status")["store"]["durable"], true);
    assert!(!daemon.logs().to_lowercase().contains("forbid"));
    assert_eq!(daemon.post("/audit", "{}").status(), 401, "by default no pod may post records");
}
