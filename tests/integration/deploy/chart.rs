//! The Helm chart.

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};

use super::{container::Container, documents, items, of_kind, output_of, read, repository, text};
use crate::support::{
    control_plane::{ADMIN, ControlPlane, Options, WATCHER},
    eventually, free_port, kueuewatch,
};

const CHART: &str = "deploy/helm/kueuewatch";
const EVERY_OPTION: [&str; 2] = [
    "--set-json",
    r#"{"replicas": 2, "config": {"watch": {"enabled": false}, "kafka": {"brokers": ["kafka:9092"]}},
        "secrets": ["slack"], "extraArgs": ["--cluster=east"], "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}}, "dashboards": {"enabled": true},
        "prometheusRule": {"enabled": true, "labels": {"release": "prometheus"}},
        "persistence": {"enabled": false}, "imagePullSecrets": [{"name": "registry"}], "podLabels": {"team": "ml"},
        "nodeSelector": {"pool": "system"}, "tolerations": [{"operator": "Exists"}]}"#,
];

const EXEMPT_NAMESPACE: [&str; 2] = ["--namespace=kueuewatch", "--set=namespacesWithoutKueueWebhooks={kueuewatch}"];

fn template(release: &str, args: &[&str]) -> Command {
    let mut helm = Command::new("helm");
    helm.args(["template", release]).arg(repository(CHART)).args(EXEMPT_NAMESPACE).args(args);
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
        output_of(
            helm.args(["lint", "--strict"])
                .arg(repository(CHART))
                .args(EXEMPT_NAMESPACE)
                .args(args)
                .env("KUBECONFIG", "/dev/null"),
        );
    }
    let refused = template("kueuewatch", &["--set", "replicas=2"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("only through Kafka"));

    let rendered = documents(&output_of(&mut template("kueuewatch", &EVERY_OPTION)));
    assert_eq!(of_kind(&rendered, "ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"], true);
    for name in ["overview", "quota", "queue", "health"] {
        let shipped = rendered.iter().find_map(|object| object["data"][format!("kueuewatch-{name}.json")].as_str());
        assert_eq!(shipped.map(str::trim), Some(read(&format!("dashboards/{name}.json")).trim()));
    }
}

#[test]
#[ignore = "needs helm and promtool"]
fn it_installs_the_alert_rules_with_links_to_the_page() {
    let rules = |findings: bool| {
        let alerts = json!({"externalUrl": "https://ops.example/kw/"});
        let values = json!({"prometheusRule": {"enabled": true, "findings": findings}, "config": {"alerts": alerts}});
        let objects = documents(&output_of(&mut template("kueuewatch", &["--set-json", &values.to_string()])));
        of_kind(&objects, "PrometheusRule")["spec"].clone()
    };
    let shipped = read("dashboards/alerts.yml").replace("http://127.0.0.1:9797", "https://ops.example/kw");
    let shipped = documents(&shipped).remove(0);
    assert_eq!(rules(true), shipped);
    assert_eq!(rules(false)["groups"], json!([shipped["groups"][0]]));
    let all = items(&shipped["groups"]).iter().flat_map(|group| items(&group["rules"]));
    all.for_each(|rule| assert!(text(&rule["annotations"]["link"]).starts_with("https://ops.example/kw/#/"), "{rule}"));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules(true).to_string()).unwrap();
    output_of(Command::new("promtool").args(["check", "rules"]).arg(file.path()));
}

#[test]
#[ignore = "needs helm"]
fn anonymous_reads_end_as_soon_as_anything_is_secured() {
    let access = |values: Value| {
        let output = template("kueuewatch", &["--set-json", &values.to_string()]).output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let objects = documents(&String::from_utf8(output.stdout).unwrap());
        Ok(documents(text(&of_kind(&objects, "ConfigMap")["data"]["config.yaml"]))[0]["access"].clone())
    };
    let with = |access: &Value| json!({"config": {"access": access}});
    let open = json!({"allowInsecure": true, "readers": [{"anonymous": true}]});
    assert_eq!(access(json!({})), Ok(open.clone()));

    let (tls, writers) = (json!({"certFile": "c", "keyFile": "k"}), json!([{"cluster": "a", "tokenFile": "t"}]));
    for given in [json!({"tls": tls, "writers": writers}), json!({"allowInsecure": true, "writers": writers})] {
        assert_eq!(access(with(&given)), Ok(given));
    }
    let variable = json!({"name": "KUEUEWATCH_READ_TOKEN_FILE", "value": "t"});
    for values in [json!({"extraArgs": ["--write-token-file=t"]}), json!({"extraEnv": [variable]})] {
        assert_eq!(access(values), Ok(json!({})));
    }
    assert!(access(with(&json!({"tls": tls}))).unwrap_err().contains("no credentials"));
    assert!(access(with(&json!({"writers": writers}))).unwrap_err().contains("needs `tls`"));

    // This is what `helm upgrade --reuse-values` makes of an earlier chart's defaults.
    let mut reused = with(&open);
    reused["config"]["access"]["writers"] = writers;
    assert!(access(reused.clone()).unwrap_err().contains("would publish"));
    reused["allowAnonymousReaders"] = true.into();
    assert_eq!(access(reused).unwrap()["readers"], open["readers"]);
}

#[test]
#[ignore = "needs helm, etcd and kube-apiserver"]
fn it_installs_only_where_its_pod_can_be_created_while_kueue_is_down() {
    let plane = ControlPlane::start(Options::default());
    let names = ["kueue-system", "monitoring"];
    for name in names {
        plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
    // Kueue's webhook for pods, with nothing behind it.
    let exempt =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "kueue-system"]});
    let webhook = json!({
        "name": "mpod.kb.io", "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())},
        "namespaceSelector": {"matchExpressions": [exempt]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    plane.create(
        ADMIN,
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "kueue"}, "webhooks": [webhook]}),
    );
    let takes_pods = |namespace: &str| {
        let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        plane.request(ADMIN, "POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), Some(&pod)).0 == 201
    };
    eventually("the webhook to be called", || (!takes_pods("monitoring")).then_some(()));
    for name in names {
        let mut helm = Command::new("helm");
        helm.args(["template", "kueuewatch", "--namespace", name])
            .arg(repository(CHART))
            .env("KUBECONFIG", "/dev/null");
        assert_eq!(helm.output().unwrap().status.success(), takes_pods(name), "{name}");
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
    plane.install("monitoring.coreos.com/v1", "PrometheusRule", true);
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
