//! Writes and reads `fixtures/state`, whose README says what it holds.

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::*;
use crate::support::isolated;

/// Documents by the route that gives them.
pub type Answers = BTreeMap<String, Value>;

/// An alert's ID and status.
pub type Notice = (String, String);

/// What is kept beside a state folder.
#[derive(Default, Deserialize, Serialize)]
pub struct Companion {
    /// The log that `--tail` had read to its end.
    pub tailed: String,
    pub delivered: BTreeSet<Notice>,
    pub undelivered: BTreeSet<Notice>,
    /// What the program that wrote the folder answers when it is started on it.
    pub at_start: Answers,
    /// Routes and the bodies to post to them next, and what the program answers after that.
    pub later: Vec<(String, String)>,
    pub in_the_end: Answers,
}

const COMPANION: &str = "companion.json.zst";

fn place_of(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/state/v{version}"))
}

pub fn version_of(folder: &Path) -> u32 {
    fs::read_to_string(folder.join("version")).unwrap().trim().parse().unwrap()
}

pub fn companion(version: u32) -> Companion {
    serde_json::from_slice(&unpacked(&place_of(version).join(COMPANION))).unwrap()
}

fn unpacked(path: &Path) -> Vec<u8> {
    zstd::decode_all(fs::File::open(path).unwrap()).unwrap()
}

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// A fresh copy of the version's state folder.
pub fn unpack(version: u32) -> TempDir {
    let (packed, folder) = (place_of(version).join("folder"), TempDir::new().unwrap());
    for path in files(&packed) {
        write(&folder.path().join(path.strip_prefix(&packed).unwrap()).with_extension(""), &unpacked(&path));
    }
    folder
}

pub fn notices(requests: impl IntoIterator<Item = crate::support::receiver::Request>) -> BTreeSet<Notice> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let alerts = requests.into_iter().flat_map(|request| request.json()["alerts"].as_array().unwrap().clone());
    alerts.map(|alert| (text(&alert["labels"]["id"]), text(&alert["status"]))).collect()
}

/// The log and the receivers with which a fixture is written and read.
pub struct Surroundings {
    pub webhook: Receiver,
    slack: Receiver,
    log: tempfile::NamedTempFile,
}

impl Surroundings {
    pub fn new(tailed: &str, webhook: Receiver) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        fs::write(&log, tailed).unwrap();
        Self { webhook, slack: Receiver::start(), log }
    }

    pub fn launch(&self, folder: &Path) -> Launch {
        let receivers = json!([
            {"name": "hook", "webhook": {"url": self.webhook.url()}},
            {"name": "chat", "slack": {"url": self.slack.url()}},
        ]);
        let config = json!({
            "cluster": "tailed", "tail": self.log.path(), "retention": {"age": "100y"},
            "usage": {"teamLabel": "tier"},
            "monitor": {"behindAfter": "100y", "silentAfter": "100y"},
            "alerts": {"receivers": receivers, "summarizeAbove": 1}});
        on(folder).config(&config.to_string())
    }
}

/// Gets the documents, or `None` if a cluster's clock had begun to run on by itself, as it does in a silence.
fn answers(daemon: &Daemon) -> Option<Answers> {
    let mut routes = ["findings", "queues", "waste"].map(String::from).to_vec();
    routes.extend(["ended", "open", "pruned", "preempted", "busy", "pending"].map(|job| timeline("saved", job)));
    routes.extend([timeline("tailed", "open"), timeline("logged", "pending")]);
    let documents = routes.into_iter().map(|route| (route.clone(), daemon.json(&format!("/api/v1/{route}"))));
    let documents = documents.collect();
    let stands = |cluster: &Value| {
        let name = cluster["name"].as_str().unwrap();
        cluster["clock"] == daemon.json(&format!("/api/v1/findings?cluster={name}"))["input"]["to"]
    };
    daemon.json("/api/v1/status")["clusters"].as_array().unwrap().iter().all(stands).then_some(documents)
}

fn timeline(cluster: &str, job: &str) -> String {
    format!("timeline?cluster={cluster}&namespace=team&kind=Job&name={job}")
}

/// The daemon's answers when it has started on a folder from `prepare`, and has been sent `posts`.
pub fn answers_after(
    program: &Path,
    companion: &Companion,
    posts: &[(String, String)],
    prepare: impl Fn() -> TempDir,
) -> Answers {
    eventually("answers before a clock runs on", || {
        let (folder, surroundings) = (prepare(), Surroundings::new(&companion.tailed, Receiver::start()));
        let daemon = surroundings.launch(folder.path()).program(program).start();
        posts.iter().for_each(|(route, body)| assert_eq!(daemon.post(route, body.clone()).status(), 200, "{route}"));
        let answers = answers(&daemon);
        assert!(!daemon.logs().contains("ERROR"), "{}", daemon.logs());
        answers
    })
}

/// The messages that the program's forwarder makes of a log.
fn forwarded(program: &Path, lines: &[String]) -> Vec<(String, String)> {
    let (analyzer, log) = (Receiver::start(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&log, lines.join("\n") + "\n").unwrap();
    let mut forward = isolated(program);
    forward.args(["forward", "--cluster", "forwarded", "--replay-speed", "max", "--to", &analyzer.url(), "--replay"]);
    assert!(forward.arg(log.path()).output().unwrap().status.success());
    let text = |body: &[u8]| String::from_utf8(zstd::decode_all(body).unwrap()).unwrap();
    analyzer.requests().iter().map(|request| ("/audit/forwarded".into(), text(&request.body))).collect()
}

/// Has `program` write the fixture of the version that it stores.
pub fn write_with(program: &Path) {
    let (saved, logged) = (script::everything(), script::pending_leak());
    let mut companion = Companion { tailed: script::two_leaks().join("\n") + "\n", ..Companion::default() };
    let only_tailed = Receiver::answering(|request| match &request.json()["alerts"][0]["labels"]["cluster"] {
        cluster if cluster == "tailed" => http::StatusCode::OK,
        _ => http::StatusCode::SERVICE_UNAVAILABLE,
    });
    let (folder, surroundings) = (TempDir::new().unwrap(), Surroundings::new(&companion.tailed, only_tailed));
    let mut daemon = surroundings.launch(folder.path()).program(program).start();
    surroundings.webhook.wait_for("firing", &[("owner", "open")]);
    surroundings.webhook.wait_for("resolved", &[("owner", "ended")]);
    daemon.post_lines("/audit/saved", &saved.stored);
    daemon.post_lines("/audit/down", &script::outage());
    daemon.post_lines("/audit/burst", &script::burst());
    let watch = |daemon: &Daemon, minutes: i64| {
        let message = script::watch_message(time_of(&saved.stored[0]) + chrono::Duration::minutes(minutes));
        assert_eq!(daemon.post("/audit/watched", message).status(), 200);
    };
    (0..30).for_each(|minute| watch(&daemon, minute));
    eventually("a summary", || {
        surroundings.slack.accepted().iter().find(|body| body.to_string().contains("Summary")).map(drop)
    });
    let findings = recordings::fired(&daemon.json("/api/v1/findings?cluster=saved"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    companion.undelivered = findings.iter().map(|found| (text(&found["id"]), text(&found["state"]))).collect();
    assert!(daemon.stop().success());
    companion.delivered = notices(surroundings.webhook.requests().into_iter().filter(|request| request.status == 200));

    daemon.restart();
    daemon.post_lines("/audit/logged", &logged.stored);
    watch(&daemon, 30);
    daemon.kill();
    assert!(files(&folder.path().join("log")).iter().any(|segment| segment.metadata().unwrap().len() > 1000));

    let version = version_of(folder.path());
    let pack = |path: PathBuf, bytes: &[u8]| write(&path, &zstd::encode_all(bytes, 19).unwrap());
    let packed = place_of(version).join("folder");
    let _ = fs::remove_dir_all(&packed);
    for path in files(folder.path()).iter().filter(|path| !path.ends_with("lock")) {
        let name = path.strip_prefix(folder.path()).unwrap().with_added_extension("zst");
        pack(packed.join(name), &fs::read(path).unwrap());
    }
    companion.later = forwarded(program, &[&saved.stored[..], &saved.later].concat());
    companion.later.push(("/audit/saved".into(), event_list(&saved.later)));
    companion.later.push(("/audit/logged".into(), event_list(&logged.later)));
    companion.at_start = answers_after(program, &companion, &[], || unpack(version));
    companion.in_the_end = answers_after(program, &companion, &companion.later, || unpack(version));
    pack(place_of(version).join(COMPANION), &serde_json::to_vec(&companion).unwrap());
}
