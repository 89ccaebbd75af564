//! Reaching a real API server as kubectl does, also while Kueue is down.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::{Value, json};

use super::setup;
use crate::support::{
    control_plane::{ADMIN, ControlPlane, Options},
    eventually, free_port, kueuewatch, recordings,
};

/// Writes `NAME.crt` and `NAME.key`: a certificate for the host that is its own authority, as `openssl req -x509` makes.
fn self_signed(folder: &Path, name: &str, last_year: i32) -> String {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(last_year, 1, 1));
    let (key, path) = (KeyPair::generate().unwrap(), folder.join(name).display().to_string());
    fs::write(format!("{path}.crt"), params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(format!("{path}.key"), key.serialize_pem()).unwrap();
    path
}

/// An HTTP proxy that connects every client to this one server. Gives its port, and the lines of the requests' heads.
fn proxy_to(server: String) -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(vec![])));
    let (port, seen) = (listener.local_addr().unwrap().port(), heads.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            seen.lock().unwrap().extend(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (port, heads)
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and openssl"]
fn a_kubeconfig_works_exactly_if_kubectl_accepts_it() {
    let folder = tempfile::tempdir().unwrap();
    let own = self_signed(folder.path(), "own.test", 2100);
    let expired = self_signed(folder.path(), "expired.test", 2001);
    let misnamed = self_signed(folder.path(), "misnamed.test", 2100);
    // Without extensions, OpenSSL before 3.2 makes a certificate of version 1. Later ones need to be told.
    let sign = "openssl req -newkey rsa:2048 -nodes -keyout client.key -subj /O=system:masters/CN=old -out client.csr &&
        sign() { openssl x509 -req -in client.csr -CA own.test.crt -CAkey own.test.key -set_serial 1 -out client.crt $1; } &&
        { sign -x509v1 || sign; } &&
        make() { name=$1; shift; openssl req -x509 -nodes -keyout $name.key -out $name.crt -subj /O=system:masters/CN=$name \
            -addext subjectAltName=DNS:$name -newkey \"$@\"; } &&
        curve='ec -pkeyopt ec_paramgen_curve:secp521r1' && make wide.test $curve &&
        make below.test rsa:2048 -CA wide.test.crt -CAkey wide.test.key &&
        cat own.test.crt wide.test.crt > clients.crt";
    let signed = Command::new("sh").args(["-c", sign]).current_dir(&folder).output().unwrap();
    assert!(signed.status.success(), "{signed:?}");
    let [wide, below, clients] =
        ["wide.test", "below.test", "clients"].map(|name| folder.path().join(name).display().to_string());
    let flags = vec![
        format!("--tls-sni-cert-key={own}.crt,{own}.key:own.test"),
        format!("--tls-sni-cert-key={expired}.crt,{expired}.key:expired.test"),
        format!("--tls-sni-cert-key={misnamed}.crt,{misnamed}.key:other.test"),
        format!("--tls-sni-cert-key={wide}.crt,{wide}.key:wide.test"),
        format!("--tls-sni-cert-key={below}.crt,{below}.key:below.test"),
        format!("--client-ca-file={clients}.crt"),
    ];
    let plane = ControlPlane::start(Options { flags, ..Options::default() });
    let usual: Value = serde_json::from_slice(&fs::read(plane.kubeconfig(ADMIN)).unwrap()).unwrap();
    let address = plane.url.strip_prefix("https://").unwrap();
    let (proxy, proxied) = proxy_to(address.to_owned());

    let trusting =
        |path: &str, name: &str| json!({"certificate-authority": format!("{path}.crt"), "tls-server-name": name});
    let authority = BASE64_STANDARD.encode(fs::read(plane.path("ca.crt")).unwrap());
    let wrapped = format!("{}\n{}\n", &authority[..64], &authority[64..]);
    let none = json!({});
    for (form, cluster, user, works) in [
        ("its own authority", trusting(&own, "own.test"), &none, true),
        ("another's authority", trusting(&misnamed, "own.test"), &none, false),
        ("its own authority, expired", trusting(&expired, "expired.test"), &none, false),
        ("its own authority, for another name", trusting(&misnamed, "other.test"), &none, false),
        ("an authority under another", trusting(&wide, "below.test"), &none, true),
        ("an authority under one that is not trusted", trusting(&own, "below.test"), &none, false),
        (
            "keys on the curve P-521",
            trusting(&wide, "wide.test"),
            &json!({"token": "", "client-certificate": "wide.test.crt", "client-key": "wide.test.key"}),
            true,
        ),
        ("a pinned certificate", json!({"certificate-authority": plane.path("tls.crt")}), &none, true),
        ("base64 in lines", json!({"certificate-authority": "", "certificate-authority-data": wrapped}), &none, true),
        ("empty values", json!({"certificate-authority-data": ""}), &json!({"client-key": "", "tokenFile": ""}), true),
        ("a proxy", json!({"proxy-url": format!("http://me:pass@127.0.0.1:{proxy}")}), &none, true),
        (
            "a client certificate of version 1",
            none.clone(),
            &json!({"token": "", "client-certificate": "client.crt", "client-key": "client.key"}),
            true,
        ),
    ] {
        let mut config = usual.clone();
        for (place, changes) in [("/clusters/0/cluster", &cluster), ("/users/0/user", user)] {
            config.pointer_mut(place).unwrap().as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        }
        let path = folder.path().join("kubeconfig");
        fs::write(&path, config.to_string()).unwrap();
        let listed = format!("{}:{}", folder.path().join("missing").display(), path.display());
        // The environment's proxy is not for a server on this machine.
        let variables = [("KUBECONFIG", listed), ("HTTPS_PROXY", format!("http://me:pass@127.0.0.1:{proxy}"))];
        let kubectl = Command::new("kubectl").args(["get", "--raw=/apis"]).envs(variables.clone()).output().unwrap();
        assert_eq!(kubectl.status.success(), works, "{form}: {kubectl:?}");
        proxied.lock().unwrap().clear();
        let ours = kueuewatch().args(["analyze", "--live"]).envs(variables).output().unwrap();
        let errors = String::from_utf8_lossy(&ours.stderr);
        assert!(if works { ours.status.success() } else { errors.contains("certificate") }, "{form}: {errors}");
        let credentials = BASE64_STANDARD.encode("me:pass");
        assert_eq!(proxied.lock().unwrap().iter().any(|line| line.ends_with(&credentials)), form == "a proxy");
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn workloads_are_read_in_their_stored_version_while_the_conversion_webhook_is_down() {
    let plane = ControlPlane::start(Options { without_kueue: true, ..Options::default() });
    plane.install("kueue.x-k8s.io/v1beta1", "Workload", true);
    let metadata = json!({"name": "held", "namespace": "default"});
    let spec = json!({"podSets": [{"name": "main", "count": 1}]});
    let workload =
        json!({"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload", "metadata": metadata, "spec": spec});
    let assignment = json!({"name": "main", "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "3"}});
    let reserved = json!({"type": "QuotaReserved", "status": "True"});
    let admission = json!({"clusterQueue": "main", "podSetAssignments": [assignment]});
    plane.set_status(ADMIN, &plane.create(ADMIN, &workload), json!({"admission": admission, "conditions": [reserved]}));

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/workloads.kueue.x-k8s.io";
    let stored = plane.request(ADMIN, "GET", crd, None).1["spec"]["versions"][0].take();
    let preferred = json!({"name": "v1beta2", "served": true, "storage": false, "schema": stored["schema"]});
    let url = format!("https://127.0.0.1:{}/convert", free_port());
    let webhook = json!({"clientConfig": {"url": url}, "conversionReviewVersions": ["v1"]});
    let spec = json!({"versions": [stored, preferred], "conversion": {"strategy": "Webhook", "webhook": webhook}});
    assert_eq!(plane.request(ADMIN, "PATCH", crd, Some(&json!({"spec": spec}))).0, 200);
    eventually("the preferred version to fail", || {
        (plane.request(ADMIN, "GET", "/apis/kueue.x-k8s.io/v1beta2/workloads?limit=500", None).0 == 500).then_some(())
    });

    let (kubeconfig, snapshot) = (plane.kubeconfig(ADMIN), plane.path("snapshot.json"));
    let mut shell = Command::new("sh");
    shell.args(["-c", &setup(&["snapshot"])]).env("KUBECONFIG", &kubeconfig).env("KUBECACHEDIR", plane.path("cache"));
    fs::write(&snapshot, shell.output().unwrap().stdout).unwrap();
    for args in [&["--live", "--kubeconfig", kubeconfig.to_str().unwrap()][..], &[snapshot.to_str().unwrap()]] {
        assert_eq!(recordings::analyze(args)["queues"][0]["held"]["cpu"], 3.0, "{args:?}");
    }
}
