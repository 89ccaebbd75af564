//! The watch against a scripted API server, for the faults that a real one does not show on demand.

use std::{convert::Infallible, sync::Mutex};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::*;
use crate::model::{Id, Kind, ObjectRef, Time};

const WORKLOADS: &str = "/apis/kueue.x-k8s.io/v1beta2/workloads?";

enum Reply {
    Json(u16, Value),
    /// These lines in small pieces, and then silence.
    Watch(Vec<Value>),
    /// An answer whose body never comes.
    Stall,
}

fn workload(name: &str, version: u32) -> Value {
    json!({"metadata": {"namespace": "ml", "name": name, "uid": name, "resourceVersion": version.to_string()}, "spec": {}})
}

fn page(items: &[Value], next: &str) -> Reply {
    Reply::Json(200, json!({"metadata": {"resourceVersion": "10", "continue": next}, "items": items}))
}

fn error(code: u16) -> Value {
    json!({"type": "ERROR", "object": {"kind": "Status", "code": code}})
}

/// A cluster with pods, Secrets, Workloads and Argo's Workflows, and no objects.
fn ordinary(path: &str) -> Reply {
    let serves = |kinds: &[&str]| {
        let resource = |kind: &&str| json!({"name": kind.to_lowercase() + "s", "kind": kind, "namespaced": true});
        Reply::Json(200, json!({"resources": kinds.iter().map(resource).collect::<Vec<_>>()}))
    };
    match path {
        "/apis" => Reply::Json(
            200,
            json!({"groups": [
                {"name": "kueue.x-k8s.io", "versions": [{"version": "v1beta2"}]},
                {"name": "argoproj.io", "versions": [{"version": "v1"}, {"version": "v1alpha1"}]},
            ]}),
        ),
        "/api/v1" => serves(&["Pod", "Secret"]),
        "/apis/kueue.x-k8s.io/v1beta2" => serves(&["Workload"]),
        "/apis/argoproj.io/v1" => serves(&["Rollout"]),
        "/apis/argoproj.io/v1alpha1" => serves(&["Workflow"]),
        _ if path.contains("watch=true") => Reply::Watch(vec![]),
        _ => page(&[], ""),
    }
}

struct Harness {
    out: mpsc::Receiver<Vec<Observation>>,
    reads: mpsc::Sender<ReadRequest>,
    health: watch::Receiver<Health>,
    requests: Arc<Mutex<Vec<String>>>,
    /// One line for each observation so far.
    seen: Vec<String>,
    time: Time,
}

impl Harness {
    /// The script answers a path, or leaves it to `ordinary`.
    fn start(mut script: impl FnMut(&str) -> Option<Reply> + Send + 'static) -> Self {
        let requests = Arc::new(Mutex::new(vec![]));
        let log = requests.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            assert_eq!(request.method(), "GET");
            let path = request.uri().to_string();
            let (code, body) = match script(&path).unwrap_or_else(|| ordinary(&path)) {
                Reply::Json(code, value) => (code, Body::from(value.to_string())),
                Reply::Stall => (200, Body::from_stream(stream::pending::<Result<Vec<u8>, Infallible>>())),
                Reply::Watch(lines) => {
                    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
                    let pieces: Vec<_> =
                        text.as_bytes().chunks(50).map(|piece| Ok::<_, Infallible>(piece.to_vec())).collect();
                    (200, Body::from_stream(stream::iter(pieces).chain(stream::pending())))
                }
            };
            log.lock().unwrap().push(path);
            std::future::ready(http::Response::builder().status(code).body(body))
        });
        let mut api = Api::new(kube::Client::new(service, "default"), "scripted".into());
        (api.patience, api.watch_seconds) = (Duration::from_secs(2), 1);
        // Reconnecting must not find the kubeconfig of whoever runs the tests.
        let config = WatchConfig { kubeconfig: Some("/dev/null".into()), ..WatchConfig::default() };
        let watch = Watch::new(&config, api, &OwnerTable::default());
        let ((sender, out), (reads, receiver), health) = (mpsc::channel(4), mpsc::channel(4), watch.health());
        tokio::spawn(watch.run(sender, receiver));
        Self { out, reads, health, requests, seen: vec![], time: Time::MIN }
    }

    /// Receives until this line has come, and gives all lines up to it that no earlier call gave.
    async fn until(&mut self, wanted: &str) -> Vec<String> {
        let receive = async {
            loop {
                if let Some(index) = self.seen.iter().position(|line| line == wanted) {
                    return self.seen.drain(..=index).collect();
                }
                for observation in self.out.recv().await.unwrap() {
                    assert!(std::mem::replace(&mut self.time, observation.time) < observation.time);
                    self.seen.push(describe(&observation.what));
                }
            }
        };
        let received = tokio::time::timeout(Duration::from_secs(120), receive).await;
        received.unwrap_or_else(|_| panic!("no {wanted:?} after {:?}", self.seen))
    }

    fn count(&self, piece: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|path| path.contains(piece)).count()
    }
}

fn describe(what: &What) -> String {
    match what {
        What::Listing { kind } => format!("listing {}", kind.name()),
        What::Listed { kind, .. } => format!("listed {}", kind.name()),
        What::Lapsed { kind, why } => format!("lapsed {}: {why}", kind.name()),
        What::Change(change) => {
            format!("{:?} {:?} {}", change.origin, change.verb, change.object.uid.as_ref().unwrap())
        }
        other => format!("{other:?}"),
    }
}

fn is_workload_watch(path: &str) -> bool {
    path.starts_with(WORKLOADS) && path.contains("watch=true")
}

#[tokio::test]
async fn a_round_announces_all_kinds_then_lists_in_pages_and_watches() {
    let mut harness = Harness::start(|path| match path.strip_prefix(WORKLOADS)? {
        "limit=500" => Some(page(&[workload("a", 1)], "x+y=")),
        "limit=500&continue=x%2By%3D" => Some(page(&[workload("b", 2)], "")),
        query if query.ends_with("resourceVersion=10") => Some(Reply::Watch(vec![
            json!({"type": "ADDED", "object": workload("c", 11)}),
            json!({"type": "DELETED", "object": workload("a", 12)}),
        ])),
        _ => None,
    });
    let mut seen = harness.until("Watch Remove a").await;
    seen.retain(|line| line != "listed Pod" && line != "WatchTick");
    let expected = ["listing Pod", "listing Workload", "List Update a", "List Update b", "listed Workload"];
    assert_eq!(seen, [&expected[..], &["Watch Create c", "Watch Remove a"]].concat());
    harness.until("WatchTick").await;
}

#[tokio::test]
async fn a_dead_connection_and_a_lagging_cache_are_resumed_without_a_list() {
    let mut lagging = true;
    let mut harness = Harness::start(move |path| {
        let lines = match path.rsplit_once("resourceVersion=").filter(|_| is_workload_watch(path))?.1 {
            "10" if std::mem::take(&mut lagging) => vec![error(504)],
            "10" => vec![json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "20"}}})],
            "20" => vec![json!({"type": "MODIFIED", "object": workload("a", 21)})],
            _ => vec![],
        };
        Some(Reply::Watch(lines))
    });
    let seen = harness.until("Watch Update a").await;
    assert!(!seen.iter().any(|line| line.starts_with("lapsed Workload")), "{seen:?}");
    assert_eq!(harness.count("workloads?limit=500"), 1);
}

#[tokio::test]
async fn an_expired_watch_lapses_until_it_is_listed_again() {
    let mut expired = true;
    let mut harness = Harness::start(move |path| {
        (is_workload_watch(path) && std::mem::take(&mut expired)).then(|| Reply::Watch(vec![error(410)]))
    });
    harness.until("lapsed Workload: the watch fell too far behind (410)").await;
    assert!(harness.until("listed Workload").await.contains(&"listing Workload".into()));
    harness.health.wait_for(Result::is_ok).await.unwrap();
}

#[tokio::test]
async fn a_kind_that_may_be_listed_but_not_watched_lapses_once() {
    let mut harness =
        Harness::start(|path| path.starts_with("/api/v1/pods?watch").then(|| Reply::Json(403, json!({}))));
    assert!(!harness.until("lapsed Pod: RBAC forbids it (403)").await.contains(&"listed Pod".into()));
    while harness.count("pods?watch") < 3 {
        assert!(!harness.until("WatchTick").await.iter().any(|line| line.contains("Pod")));
    }
    assert_eq!((harness.count("pods?limit=500"), harness.health.borrow().clone()), (1, Ok(())));
}

#[tokio::test]
async fn a_server_that_is_down_gives_no_ticks() {
    let mut refusals = 0..2;
    let mut harness = Harness::start(move |_| refusals.next().map(|_| Reply::Json(500, json!({}))));
    harness.until("lapsed Workload: the API server answered 500").await;
    assert!(harness.health.borrow().is_err());
    assert_eq!(harness.until("listing Workload").await, ["listing Pod", "listing Workload"]);
}

#[tokio::test]
async fn the_controllers_of_workloads_are_watched_too_unless_they_hold_secrets() {
    let mut harness = Harness::start(|path| {
        let owned = [("v1", "Secret"), ("argoproj.io/v1alpha1", "Workflow")].map(|(api_version, kind)| {
            let mut owned = workload(kind, 1);
            owned["metadata"]["ownerReferences"] =
                json!([{"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "controller": true}]);
            owned
        });
        (path.strip_prefix(WORKLOADS)? == "limit=500").then(|| page(&owned, ""))
    });
    harness.until("listed Workflow").await;
    assert_eq!((harness.count("/apis/argoproj.io/v1alpha1/workflows?limit"), harness.count("secrets")), (1, 0));
}

#[tokio::test]
async fn a_read_request_is_answered_only_with_what_is_certain() {
    let mut harness = Harness::start(|path| match path.split_once("/namespaces/ml/")?.1 {
        "workloads/there" => Some(Reply::Json(200, workload("there", 5))),
        "workloads/replaced" => Some(Reply::Json(200, workload("successor", 6))),
        "workloads/gone" => Some(Reply::Json(404, json!({"details": {"name": "gone"}}))),
        "pods/forbidden" => Some(Reply::Json(403, json!({}))),
        _ => Some(Reply::Json(404, json!("404 page not found"))),
    });
    harness.until("WatchTick").await;
    let object =
        |kind, name: &str| ObjectRef { kind, namespace: "ml".into(), name: name.into(), uid: Some(Id::new(name)) };
    let workloads = |names: &[&str]| names.iter().map(|name| object(Kind::workload(), name)).collect::<Vec<_>>();
    let certain = [workloads(&["there", "replaced", "gone"]), vec![object(Kind::pod(), "forbidden")]].concat();
    harness.reads.send(ReadRequest { token: 1, objects: workloads(&["there", "unserved"]) }).await.unwrap();
    harness.reads.send(ReadRequest { token: 2, objects: certain }).await.unwrap();
    let mut seen = harness.until("Verified { token: 2 }").await;
    seen.retain(|line| line.starts_with(['L', 'V']));
    let found = ["List Update there", "List Remove replaced", "List Update successor", "List Remove gone"];
    assert_eq!(seen, [&found[..], &["Verified { token: 2 }"]].concat());
}

/// Adds Events to the ordinary cluster.
fn with_events(path: &str) -> Option<Reply> {
    let resource = |name: &str, kind: &str| json!({"name": name, "kind": kind, "namespaced": true});
    let resources = json!({"resources": [resource("pods", "Pod"), resource("events", "Event")]});
    (path == "/api/v1").then_some(Reply::Json(200, resources))
}

#[tokio::test]
async fn a_list_of_events_that_never_ends_holds_nothing_back() {
    let mut expired = true;
    let mut harness = Harness::start(move |path| match path {
        _ if path.starts_with("/api/v1/events") => Some(Reply::Stall),
        _ if is_workload_watch(path) && std::mem::take(&mut expired) => Some(Reply::Watch(vec![error(410)])),
        _ => with_events(path),
    });
    let mut seen = harness.until("listed Workload").await;
    seen.extend(harness.until("listed Workload").await);
    seen.extend(harness.until("WatchTick").await);
    assert!(harness.count("/api/v1/events") > 0 && !seen.iter().any(|line| line.contains("Event")), "{seen:?}");
}

#[tokio::test]
async fn an_expired_watch_of_events_is_routine_unless_it_never_works() {
    for (expiries, lapses) in [(1, false), (100, true)] {
        let mut left = 0..expiries;
        let mut harness = Harness::start(move |path| {
            let expires = path.starts_with("/api/v1/events?watch") && left.next().is_some();
            if expires { Some(Reply::Watch(vec![error(410)])) } else { with_events(path) }
        });
        harness.until("listed Event").await;
        if lapses {
            harness.until("lapsed Event: the watch fell too far behind (410)").await;
            continue;
        }
        while harness.count("events?watch") < 3 {
            assert!(!harness.until("WatchTick").await.iter().any(|line| line.contains("Event")));
        }
        assert_eq!(harness.count("events?limit=500"), 2);
    }
}
