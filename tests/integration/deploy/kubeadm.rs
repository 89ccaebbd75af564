//! The sidecar patches, as kubeadm itself applies them.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use super::{container::Container, documents, items, of_kind, output_of, read, repository, text};
use crate::{
    fleet::sidecar::Sidecar,
    support::{
        control_plane::{ADMIN, ControlPlane, Options},
        kueuewatch,
        receiver::Receiver,
        recordings,
    },
};

const FOLDER: &str = "/etc/kubernetes/kueuewatch";

/// The API server's static pod. kubeadm only writes it, into a temporary folder.
fn static_pod(mut configuration: Vec<Value>, patches: &Path) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let [init, cluster] = &mut configuration[..] else { panic!("expected two documents") };
    assert_eq!(init["patches"]["directory"], FOLDER);
    init["patches"]["directory"] = json!(patches);
    // What is left out here, kubeadm would look for on the machine or the network.
    init["localAPIEndpoint"] = json!({"advertiseAddress": "192.0.2.1"});
    init["nodeRegistration"] = json!({"name": "node", "criSocket": format!("unix://{}/cri", folder.path().display())});
    cluster["kubernetesVersion"] = json!(output_of(Command::new("kubeadm").args(["version", "-o", "short"])).trim());
    cluster["certificatesDir"] = json!(folder.path());
    let file = folder.path().join("kubeadm.yaml");
    fs::write(&file, format!("{init}\n---\n{cluster}\n")).unwrap();
    let mut kubeadm = Command::new("kubeadm");
    kubeadm.args(["init", "phase", "control-plane", "apiserver", "--dry-run", "--config"]).arg(file);
    output_of(kubeadm.env("KUBEADM_INIT_DRYRUN_DIR", folder.path()));
    let pod = fs::read_to_string(folder.path().join("kube-apiserver.yaml")).unwrap();
    documents(&pod.replace(folder.path().to_str().unwrap(), "/etc/kubernetes/pki")).remove(0)
}

/// kind fills in the version of kubeadm's API, which is v1beta3 for its node image.
fn configuration_of_kind() -> Vec<Value> {
    let kind = documents(&read("deploy/kubeadm/kind.yaml"));
    let node = &of_kind(&kind, "Cluster")["nodes"][0];
    assert_eq!(node["extraMounts"][0]["containerPath"], FOLDER);
    let complete = |patch| documents(&format!("apiVersion: kubeadm.k8s.io/v1beta3\n{}", text(patch)));
    items(&node["kubeadmConfigPatches"]).iter().flat_map(complete).collect()
}

/// The sidecar's container, once an API server has accepted the pod.
fn accepted_sidecar(plane: &ControlPlane, mode: &str) -> (Container, Value) {
    let patches = repository(&format!("deploy/kubeadm/{mode}"));
    let pod = static_pod(documents(&read("deploy/kubeadm/kubeadm.yaml")), &patches);
    assert_eq!(pod, static_pod(configuration_of_kind(), &patches));
    let path = "/api/v1/namespaces/kube-system/pods?dryRun=All&fieldValidation=Strict";
    let (status, answer) = plane.request(ADMIN, "POST", path, Some(&pod));
    assert_eq!(status, 201, "{answer:#}");

    let [server, sidecar] = items(&pod["spec"]["containers"]) else { panic!("expected two containers") };
    assert!(server["command"].to_string().contains(&format!("--audit-webhook-config-file={FOLDER}/")));
    assert_eq!(sidecar["image"], concat!("kueuewatch:", env!("CARGO_PKG_VERSION")));
    let probe = &sidecar["livenessProbe"]["httpGet"];
    let address = format!("{}:{}", text(&probe["host"]), probe["port"]);
    assert_eq!(documents(&read(&format!("deploy/kubeadm/{mode}/config.yaml")))[0]["listen"], address);
    assert!(output_of(kueuewatch().args(["setup", "webhook-config"])).contains(&format!("http://{address}/audit")));
    let mut container = Container::new(&sidecar["args"]);
    for mount in items(&sidecar["volumeMounts"]).iter().map(|mount| &mount["mountPath"]) {
        if mount == FOLDER { container.mount(mount, &patches) } else { container.mount_files(mount, &[]) }
    }
    (container, probe["path"].clone())
}

#[test]
#[ignore = "needs kubeadm, etcd and kube-apiserver"]
fn an_api_server_accepts_the_patched_pods_and_each_sidecar_starts() {
    let plane = ControlPlane::start(Options { without_kueue: true, ..Options::default() });
    let lines = recordings::lines("kueue-0.14-race");

    let (container, probe) = accepted_sidecar(&plane, "serve");
    let daemon = container.daemon().start();
    daemon.text(text(&probe));
    daemon.post_lines("/audit", &lines[..400]);
    assert_eq!(daemon.json("/api/v1/status")["store"]["durable"], true);

    let (mut container, probe) = accepted_sidecar(&plane, "forward");
    let analyzer = Receiver::start();
    container.replace("https://kueuewatch.example:9797", &analyzer.url());
    let sidecar = Sidecar::start(&container.args("forward").iter().map(String::as_str).collect::<Vec<_>>());
    assert!(sidecar.client.get(format!("{}{}", sidecar.url, text(&probe))).send().unwrap().status().is_success());
    sidecar.post_lines(&[&lines[0]]);
    assert_eq!(analyzer.requests().len(), 1);
}
