//! A real etcd and kube-apiserver on loopback, with small stand-ins for Kueue's CRDs.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::{Process, eventually, free_port, http_client};

#[derive(Default)]
pub struct Options {
    /// The audit policy's text.
    pub policy: Option<String>,
    /// The text of the audit webhook's kubeconfig. Batches wait one second.
    pub webhook: Option<String>,
    /// Write the audit log to `audit_log()`.
    pub log: bool,
    /// More flags for kube-apiserver.
    pub flags: Vec<String>,
    /// Leave out Kueue's CRDs.
    pub without_kueue: bool,
}

/// Someone who makes requests. All but `WATCHER` may do anything.
#[derive(Clone, Copy)]
pub struct User {
    pub name: &'static str,
    agent: &'static str,
}

pub const ADMIN: User = User { name: "admin", agent: "kubectl/v1.34.3 (linux/amd64) kubernetes/0000000" };
pub const ALICE: User = User { name: "alice@example.com", ..ADMIN };
pub const KUEUE: User = User {
    name: "system:serviceaccount:kueue-system:kueue-controller-manager",
    agent: "kueue/v0.19.2 (linux/amd64) 0000000",
};
pub const KUBERNETES: User = User {
    name: "system:serviceaccount:kube-system:job-controller",
    agent: "kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/0000000",
};
/// The service account of `setup rbac`, which has no rights until a test gives it some.
pub const WATCHER: User = User { name: "system:serviceaccount:kueuewatch:kueuewatch", agent: "test" };

impl User {
    fn token(&self) -> String {
        format!("token-{}", self.name.replace([':', '@'], "-"))
    }
}

pub struct ControlPlane {
    // Fields are dropped in order: the API server before etcd, and both before their files.
    apiserver: Option<Process>,
    _etcd: Process,
    folder: tempfile::TempDir,
    flags: Vec<String>,
    client: reqwest::blocking::Client,
    pub url: String,
}

impl ControlPlane {
    pub fn start(options: Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();

        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test control plane");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        write("ca.crt", &authority.pem());
        write("tls.crt", &leaf.pem());
        write("tls.key", &key.serialize_pem());
        let row = |user: User, group| format!("{},{name},{name},{group}\n", user.token(), name = user.name);
        let masters = [ADMIN, ALICE, KUEUE, KUBERNETES].map(|user| row(user, "system:masters"));
        write("tokens.csv", &(masters.concat() + &row(WATCHER, "system:serviceaccounts")));

        let (etcd_url, port) = (format!("http://127.0.0.1:{}", free_port()), free_port());
        let etcd = Process::spawn(
            Command::new("etcd")
                .current_dir(&folder)
                .args(["--data-dir=etcd", "--unsafe-no-fsync", "--listen-peer-urls=http://127.0.0.1:0"])
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
                .stderr(File::create(folder.path().join("etcd.err")).unwrap()),
        );

        let mut flags = vec![format!("--etcd-servers={etcd_url}"), format!("--secure-port={port}")];
        if let Some(policy) = &options.policy {
            write("policy.yaml", policy);
            flags.push("--audit-policy-file=policy.yaml".into());
        }
        if let Some(webhook) = &options.webhook {
            write("webhook.yaml", webhook);
            flags.push("--audit-webhook-config-file=webhook.yaml".into());
            flags.push("--audit-webhook-batch-max-wait=1s".into());
        }
        flags.extend(options.log.then(|| "--audit-log-path=log/audit.log".into()));
        flags.extend(options.flags);

        let root = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let client = http_client().tls_certs_only([root]).build().unwrap();
        let url = format!("https://127.0.0.1:{port}");
        let mut plane = Self { apiserver: None, _etcd: etcd, folder, flags, client, url };
        plane.resume();
        if !options.without_kueue {
            plane.install_kueue();
        }
        plane
    }

    /// Kills the API server. etcd keeps running.
    pub fn stop(&mut self) {
        self.apiserver = None;
    }

    /// Starts the API server, and waits until it is ready.
    pub fn resume(&mut self) {
        let errors = self.path("apiserver.err");
        let mut process = Process::spawn(
            Command::new("kube-apiserver")
                .current_dir(&self.folder)
                .args([
                    "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none",
                    "--tls-cert-file=tls.crt",
                    "--tls-private-key-file=tls.key",
                    "--token-auth-file=tokens.csv",
                    "--authorization-mode=RBAC",
                    "--service-cluster-ip-range=10.96.0.0/16",
                    "--service-account-issuer=https://kubernetes.default.svc",
                    "--service-account-key-file=tls.crt",
                    "--service-account-signing-key-file=tls.key",
                    "--disable-admission-plugins=ServiceAccount",
                ])
                .args(&self.flags)
                .stderr(File::create(&errors).unwrap()),
        );
        eventually("kube-apiserver to be ready", || {
            let ended = process.0.try_wait().unwrap();
            assert!(ended.is_none(), "kube-apiserver ended:\n{}", fs::read_to_string(&errors).unwrap());
            let ready = self.client.get(format!("{}/readyz", self.url)).bearer_auth(ADMIN.token()).send();
            ready.ok().filter(|response| response.status().is_success())
        });
        self.apiserver = Some(process);
    }

    /// A path in the control plane's temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.path("log/audit.log")
    }

    /// Writes a kubeconfig for the user, and gives its path.
    pub fn kubeconfig(&self, user: User) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.path("ca.crt")}}],
            "users": [{"name": "test", "user": {"token": user.token()}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.path(&format!("{}.kubeconfig", user.token()));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// The status code and the body. `PATCH` is a merge patch.
    pub fn request(&self, user: User, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        request = request.bearer_auth(user.token()).header("user-agent", user.agent);
        if let Some(body) = body {
            request = request.header("content-type", media).body(body.to_string());
        }
        let response = request.send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    #[track_caller]
    fn succeed(&self, user: User, method: &str, path: &str, body: Option<&Value>) -> Value {
        let (code, answer) = self.request(user, method, path, body);
        assert!(code < 300, "{method} {path}: {code} {answer}");
        answer
    }

    /// Creates the object, and gives it as it was stored. So do `patch` and `set_status`.
    #[track_caller]
    pub fn create(&self, user: User, object: &Value) -> Value {
        self.succeed(user, "POST", &collection(object), Some(object))
    }

    #[track_caller]
    pub fn patch(&self, user: User, object: &Value, patch: &Value) -> Value {
        self.succeed(user, "PATCH", &address(object), Some(patch))
    }

    #[track_caller]
    pub fn set_status(&self, user: User, object: &Value, status: Value) -> Value {
        self.succeed(user, "PATCH", &format!("{}/status", address(object)), Some(&json!({"status": status})))
    }

    #[track_caller]
    pub fn delete(&self, user: User, object: &Value) {
        self.succeed(user, "DELETE", &address(object), None);
    }

    pub fn install_kueue(&self) {
        let kinds = [("Workload", true), ("LocalQueue", true), ("ClusterQueue", false), ("ResourceFlavor", false)];
        for (kind, namespaced) in kinds {
            self.install("kueue.x-k8s.io/v1beta2", kind, namespaced);
        }
    }

    /// Installs a CRD that takes any fields, and waits until it is served.
    pub fn install(&self, api_version: &str, kind: &str, namespaced: bool) {
        let (group, version) = api_version.split_once('/').unwrap();
        let plural = plural(kind);
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "names": {"kind": kind, "plural": plural},
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                }],
            },
        });
        self.create(ADMIN, &crd);
        eventually("the CRD to be served", || {
            let (_, served) = self.request(ADMIN, "GET", &format!("/apis/{api_version}"), None);
            served["resources"].as_array()?.iter().any(|resource| resource["name"] == plural).then_some(())
        });
    }
}

fn plural(kind: &str) -> String {
    kind.to_lowercase() + "s"
}

fn collection(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map_or(String::new(), |name| format!("/namespaces/{name}"));
    format!("/{root}/{api_version}{scope}/{}", plural(object["kind"].as_str().unwrap()))
}

fn address(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}
