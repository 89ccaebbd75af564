//! What the daemon does when an engine is stuck or has lost a finding. No input causes that, so these tests reach inside.

use std::sync::Mutex;

use axum::{Json, Router, routing::post};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::*;
use crate::model::{Confidence, Finding, State, Time};

struct Rig {
    started: Started,
    url: String,
    client: reqwest::Client,
    /// The status, cause and cluster of each alert that was delivered.
    alerts: Arc<Mutex<Vec<String>>>,
    state: tempfile::TempDir,
}

impl Rig {
    async fn start(config: &str) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), config).await
    }

    async fn start_in(state: tempfile::TempDir, config: &str) -> Self {
        crate::access::crypto::install();
        let alerts = Arc::<Mutex<Vec<String>>>::default();
        let record = {
            let alerts = alerts.clone();
            async move |Json(body): Json<Value>| {
                let words = [&body["status"], &body["commonLabels"]["cause"], &body["commonLabels"]["cluster"]];
                alerts.lock().unwrap().push(words.map(|word| word.as_str().unwrap_or_default()).join(" "));
            }
        };
        let hook = listen(Router::new().route("/", post(record)), &Config::default()).await;
        let yaml = format!("{config}\nalerts: {{receivers: [{{name: hook, webhook: {{url: '{hook}'}}}}]}}");
        let config =
            Arc::new(Config { state_dir: Some(state.path().into()), ..serde_saphyr::from_str(&yaml).unwrap() });
        let plan = Plan::new(&config.alerts, &AlertArgs::default()).unwrap();
        let started = daemon::start(config.clone(), plan, mpsc::channel(1).0, &[]).unwrap();
        let url = listen(server::router(&started.daemon, access(&config), ReasonCounts::default()), &config).await;
        Self { started, url, client: reqwest::Client::builder().no_proxy().build().unwrap(), alerts, state }
    }

    async fn get(&self, path: &str) -> (StatusCode, String) {
        let response = self.client.get(format!("{}{path}", self.url)).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    }

    async fn post(&self, cluster: &str, batch: usize) -> StatusCode {
        self.client.post(format!("{}/audit/{cluster}", self.url)).json(&jobs(batch)).send().await.unwrap().status()
    }

    /// Runs the daemon's checks until the condition holds. The limit only ends a hung test.
    async fn until(&self, holds: impl AsyncFn() -> bool) {
        let start = Instant::now();
        while !holds().await {
            assert!(start.elapsed() < Duration::from_secs(180), "gave up; the alerts are {:?}", self.alerts);
            self.started.daemon.check_health();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn until_alert(&self, alert: &str) {
        self.until(async || self.alerts.lock().unwrap().iter().any(|sent| sent == alert)).await;
    }
}

/// The creations of 1,000 Jobs, numbered from a thousand times `batch`.
fn jobs(batch: usize) -> Value {
    let record = |number| {
        let (name, time) = (format!("job-{number}"), Time::wall());
        json!({
            "level": "Metadata", "auditID": name, "stage": "ResponseComplete", "verb": "create",
            "requestURI": "/apis", "user": {"username": "jo"}, "responseStatus": {"code": 201},
            "objectRef": {"apiGroup": "batch", "resource": "jobs", "namespace": "data", "name": name},
            "requestReceivedTimestamp": time, "stageTimestamp": time,
        })
    };
    let items: Vec<_> = (batch * 1000..(batch + 1) * 1000).map(record).collect();
    json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": items})
}

fn access(config: &Config) -> Access {
    Access::new(&config.access, &AccessArgs::default(), config.listen).unwrap()
}

async fn listen(router: Router, config: &Config) -> String {
    let listener = server::listen::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
    let (url, access, limits) =
        (format!("http://{}", listener.local_addr().unwrap()), access(config), config.limits.clone());
    let (refused, stop) = Default::default();
    tokio::spawn(async move { server::listen::serve(listener, router, access, &limits, refused, stop).await });
    url
}

#[tokio::test]
async fn a_cluster_that_is_behind_slows_no_other_and_is_reported() {
    let rig = Rig::start("monitor: {clusterBehindAfter: 3s}").await;
    let stalled = rig.started.daemon.stall("slow");
    let mut batch = 0;
    while rig.post("slow", batch).await == 200 {
        batch += 1;
    }
    assert_eq!((batch, rig.post("slow", batch).await.as_u16()), (9, 429));
    // More than both the engines' room and what may wait for a checkpoint, which the slow cluster holds up.
    for batch in 0..25 {
        rig.until(async || rig.post("quick", batch).await == 200).await;
    }

    rig.until_alert("firing cluster-behind slow").await;
    assert!(rig.get("/metrics").await.1.contains("kueuewatch_cluster_behind{cluster=\"slow\"} 1"));
    let status: Value = serde_json::from_str(&rig.get("/api/v1/status").await.1).unwrap();
    let slow = &status["clusters"][1];
    assert!(slow["behind"] == true && slow["backlogSeconds"].as_f64() >= Some(3.0), "{status}");
    let report = rig.get("/api/v1/findings").await.1;
    assert!(report.contains("has not kept up") && report.contains(r#""used":25000"#), "{report}");
    assert_eq!(rig.get("/api/v1/waste").await.0, 503);
    assert_eq!(rig.get("/api/v1/timeline?namespace=data&kind=Job&name=none&cluster=quick").await.0, 404);
    assert_eq!([rig.get("/healthz").await.0, rig.get("/readyz").await.0], [200, 200]);

    drop(stalled);
    rig.until_alert("resolved cluster-behind slow").await;
    assert!(rig.get("/api/v1/findings?cluster=slow").await.1.contains(r#""used":9000"#));
}

#[cfg(feature = "kafka")]
#[tokio::test]
async fn a_cluster_that_is_behind_slows_none_in_its_own_kafka_partition_or_in_another() {
    for partition in [0, 1] {
        read_on_beside_a_slow_cluster(partition).await;
    }
}

#[cfg(feature = "kafka")]
async fn read_on_beside_a_slow_cluster(quick_partition: i32) {
    use rdkafka::producer::{FutureProducer, FutureRecord};

    let broker = rdkafka::mocking::MockCluster::new(1).unwrap();
    broker.create_topic("kueuewatch", 2, 1).unwrap();
    let address = broker.bootstrap_servers();
    let producer: FutureProducer = rdkafka::ClientConfig::new()
        .set("bootstrap.servers", &address)
        .set("compression.type", "zstd")
        .create()
        .unwrap();
    let send = async |cluster: &str, partition, batch| {
        let payload = jobs(batch).to_string();
        let message = FutureRecord::to("kueuewatch").partition(partition).key(cluster).payload(&payload);
        producer.send(message, Duration::from_secs(120)).await.unwrap();
    };
    let rig = Rig::start(&format!("kafka: {{brokers: ['{address}']}}")).await;
    let stalled = rig.started.daemon.stall("slow");
    let intake = Intake::new(&rig.started.daemon, SourceKind::Kafka);
    let reading = tokio::spawn(kafka::run(intake.clone()));
    send("quick", quick_partition, 0).await;
    for batch in 0..14 {
        send("slow", 0, batch).await;
    }
    rig.until(async || intake.is_full_for(&"slow".into())).await;
    send("quick", quick_partition, 1).await;
    rig.until(async || rig.get("/api/v1/findings?cluster=quick").await.1.contains(r#""used":2000,"#)).await;

    drop(stalled);
    rig.until(async || rig.get("/api/v1/findings?cluster=slow").await.1.contains(r#""used":14000,"#)).await;
    intake.shutdown().cancel();
    reading.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_writer_that_makes_no_progress_fails_the_liveness_probe_and_does_not_prevent_stopping() {
    let rig = Rig::start("monitor: {stuckAfter: 1s}").await;
    let stalled = rig.started.daemon.stall("slow");
    rig.until(async || rig.get("/healthz").await.1.contains("the engine of cluster slow has made no progress")).await;
    assert_eq!(rig.get("/healthz").await.0, 503);
    drop(stalled);
    rig.until(async || rig.get("/healthz").await.0 == 200).await;

    let _stalled = rig.started.daemon.stall("slow");
    assert_eq!(rig.post("slow", 0).await, 200);
    stop(&rig.started.daemon, Tasks::new(), rig.started.finish).await.unwrap();
}

#[tokio::test]
async fn an_alert_is_resolved_when_its_engine_lacks_the_finding_or_a_restart_lacks_the_cluster() {
    let rig = Rig::start("").await;
    assert_eq!(rig.post("known", 0).await, 200);
    for name in ["known", "gone"] {
        let (state, confidence) = (State::Firing, Confidence::Confirmed);
        let finding = Finding { id: "1".into(), cluster: name.into(), state, confidence, ..Finding::default() };
        rig.started.daemon.notifier.submit(&name.into(), Some(Time::wall()), notify::Timeliness::Live, vec![finding]);
    }
    rig.until_alert("firing recreated gone").await;
    rig.until_alert("resolved recreated known").await;
    stop(&rig.started.daemon, Tasks::new(), rig.started.finish).await.unwrap();

    // This process keeps the first folder locked.
    let copy = tempfile::tempdir().unwrap();
    let copied = std::process::Command::new("cp").arg("-R").arg(rig.state.path().join(".")).arg(copy.path()).status();
    assert!(copied.unwrap().success());
    Rig::start_in(copy, "").await.until_alert("resolved recreated gone").await;
}
