//! Runs each remedy that changes something, exactly as printed, with kubectl against a real API server and controller
//! manager. The test makes Kueue's writes itself.

mod cases;
mod objects;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::{Command, Output},
};

use serde_json::{Value, json};

use crate::support::{
    Process,
    control_plane::{ADMIN, ALICE, ControlPlane, KUBERNETES, Options},
    eventually, recordings,
};

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [get, list, watch]}
- {level: None, resources: [{group: apiextensions.k8s.io}]}
- {level: RequestResponse}
";
const CONFIG: &str = "{contexts: {default: test}, detection: {evictionStuck: 5s, ownerFinished: 5s, noPods: 5s, \
    podsNotRunning: 5s, stuckGate: 5s, finalizer: 5s, suspended: 5s, admission: 5s, ownerGone: 5s, \
    admissionCheck: 5s, inadmissible: 5s, starvedRounds: 1, readinessTimeouts: 1, restartRounds: 1}}";
const COLLECTIONS: [(&str, &str); 8] = [
    ("/apis/example.com/v1", "trainings"),
    ("/apis/ray.io/v1", "rayclusters"),
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/batch/v1", "jobs"),
    ("/apis/kueue.x-k8s.io/v1beta2", "workloads"),
    ("/apis/kueue.x-k8s.io/v1beta2", "localqueues"),
    ("/api/v1", "pods"),
];

/// A fault, in a namespace of its own, and what each of its remedy's actions must do.
struct Case {
    namespace: &'static str,
    cause: &'static str,
    /// Makes the fault. Each call makes objects of the same names.
    stage: fn(&Stage),
    actions: &'static [Effect],
}

struct Effect {
    /// The resources of the objects that go, with the word by which the step must own up to each.
    destroys: &'static [(&'static str, &'static str)],
    /// A resource, a JSON pointer into its object, and the JSON that is there afterwards.
    leaves: Option<(&'static str, &'static str, &'static str)>,
}

struct Stage<'a> {
    plane: &'a ControlPlane,
    namespace: &'static str,
}

impl Stage<'_> {
    fn list(&self, resource: &str) -> Vec<Value> {
        let (api, _) = COLLECTIONS.iter().find(|(_, name)| *name == resource).unwrap();
        let (_, list) =
            self.plane.request(ADMIN, "GET", &format!("{api}/namespaces/{}/{resource}", self.namespace), None);
        let typed = |item: &Value| {
            let mut item = item.clone();
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = json!(list["kind"].as_str().unwrap().trim_end_matches("List"));
            item
        };
        list["items"].as_array().unwrap().iter().map(typed).collect()
    }

    /// Each object by its resource and UID, with all that a remedy could change.
    fn inventory(&self) -> BTreeMap<(&'static str, String), Value> {
        let entry = |resource, object: Value| {
            let meta = &object["metadata"];
            let state = json!([object["spec"], meta["finalizers"], meta["deletionTimestamp"]]);
            ((resource, meta["uid"].as_str().unwrap().to_owned()), state)
        };
        COLLECTIONS
            .iter()
            .flat_map(|(_, resource)| self.list(resource).into_iter().map(|object| entry(*resource, object)))
            .collect()
    }

    fn shell(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.env("KUBECONFIG", self.plane.kubeconfig(ALICE)).env("HOME", self.plane.path("home"));
        shell.args(["-ec", script]).output().unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let output = self.shell(script);
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn clear(&self) {
        eventually("the namespace to be empty", || {
            for (api, resource) in COLLECTIONS {
                for object in self.list(resource) {
                    let path = format!(
                        "{api}/namespaces/{}/{resource}/{}",
                        self.namespace,
                        object["metadata"]["name"].as_str().unwrap()
                    );
                    self.plane.request(ADMIN, "DELETE", &format!("{path}?propagationPolicy=Background"), None);
                    self.plane.request(ADMIN, "PATCH", &path, Some(&json!({"metadata": {"finalizers": null}})));
                }
            }
            self.inventory().is_empty().then_some(())
        });
    }

    /// Runs one action, and checks its effect and that nothing else is destroyed.
    fn follow(&self, step: &Value, effect: &Effect) {
        let (command, before) = (step["command"].as_str().unwrap(), self.inventory());
        self.run(command);
        let mut expected: Vec<_> = effect.destroys.iter().map(|(resource, _)| *resource).collect();
        expected.sort_unstable();
        let gone = || {
            let after = self.inventory();
            before.keys().filter(|key| !after.contains_key(key)).map(|(resource, _)| *resource).collect::<Vec<_>>()
        };
        eventually(&format!("{expected:?} to go after {command}"), || (gone().len() >= expected.len()).then_some(()));
        self.wait_for_controllers();
        assert_eq!(gone(), expected, "{command}");
        for (_, word) in effect.destroys {
            assert!(step["destroys"].as_str().unwrap().contains(word), "{step}");
        }
        if let Some((resource, pointer, value)) = effect.leaves {
            let found = self.list(resource)[0].pointer(pointer).cloned().unwrap_or_default();
            assert_eq!(found, serde_json::from_str::<Value>(value).unwrap(), "{command}");
        }
    }

    /// Once a later Job's pod has been made and collected, the controllers have seen all that came before it.
    fn wait_for_controllers(&self) {
        let probe = Stage { plane: self.plane, namespace: "default" };
        let job = probe.plain_job("probe", json!({}), json!({}));
        probe.one("pods");
        self.plane.request(
            ADMIN,
            "DELETE",
            &format!(
                "/apis/batch/v1/namespaces/default/jobs/{}?propagationPolicy=Background",
                job["metadata"]["name"].as_str().unwrap()
            ),
            None,
        );
        eventually("the probe to be collected", || probe.inventory().is_empty().then_some(()));
    }
}

fn actions(finding: &Value) -> Vec<&Value> {
    finding["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["kind"] == "action" && step["command"].is_string())
        .collect()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager and kubectl"]
fn each_action_does_what_it_says_and_nothing_to_a_new_object_of_the_same_name() {
    let plane = ControlPlane::start(Options { policy: Some(POLICY.into()), log: true, ..Options::default() });
    plane.install("example.com/v1", "Training", true);
    plane.install("ray.io/v1", "RayCluster", true);
    plane.install("kueue.x-k8s.io/v1beta2", "AdmissionCheck", false);
    let _controllers = Process::spawn(
        Command::new("kube-controller-manager")
            .arg(format!("--kubeconfig={}", plane.kubeconfig(KUBERNETES).display()))
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                "--controllers=job,garbagecollector,statefulset,deployment,replicaset",
            ])
            .stderr(File::create(plane.path("controllers.err")).unwrap()),
    );
    let staged = cases::ALL.iter().map(|case| (case, Stage { plane: &plane, namespace: case.namespace }));
    let staged: Vec<_> = staged.collect();
    for (case, stage) in &staged {
        plane.create(ADMIN, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": case.namespace}}));
        (case.stage)(stage);
    }

    let (config, log) = (plane.path("config.yaml"), plane.path("copy.log"));
    fs::write(&config, CONFIG).unwrap();
    let fired = || {
        let text = fs::read_to_string(plane.audit_log()).unwrap();
        fs::write(&log, &text[..text.rfind('\n').unwrap()]).unwrap();
        recordings::fired(&recordings::analyze([log.as_os_str(), "--config".as_ref(), config.as_os_str()]))
    };
    let find = |case: &Case| {
        let is_it = |found: &Value| {
            let needs_action = found["state"] == "firing" || found["outcome"] == "deactivated";
            found["namespace"] == case.namespace && found["cause"] == case.cause && needs_action
        };
        eventually(&format!("{} in {}", case.cause, case.namespace), || fired().into_iter().find(is_it))
    };
    let findings: Vec<_> = staged.iter().map(|(case, _)| find(case)).collect();

    for ((case, stage), finding) in staged.iter().zip(&findings) {
        let (remedy, actions, before) = (finding["remedy"].as_str().unwrap(), actions(finding), stage.inventory());
        let shown = stage.run(remedy);
        assert_eq!(stage.inventory(), before, "pasting this changed something:\n{remedy}");
        if remedy.contains(" get pods ") {
            assert!(
                stage.list("pods").iter().all(|pod| shown.contains(pod["metadata"]["name"].as_str().unwrap())),
                "{remedy}\n{shown}"
            );
        }
        assert_eq!(actions.len(), case.actions.len(), "{remedy}");
        if let [_, strip] = actions[..]
            && strip["command"].as_str().unwrap().contains("/metadata/finalizers")
        {
            let output = stage.shell(strip["command"].as_str().unwrap());
            assert!(!output.status.success(), "a Workload that nobody deleted lost its finalizers:\n{remedy}");
        }
        for (step, effect) in actions.iter().zip(case.actions) {
            assert!(remedy.contains(step["command"].as_str().unwrap()));
            stage.follow(step, effect);
        }
        // Kueue makes another Workload for a Job that has lost its own.
        if let (Some(job), []) = (stage.list("jobs").pop(), &stage.list("workloads")[..]) {
            stage.workload(&job, json!({"metadata": {"finalizers": null}}));
        }
    }
    let blamed: Vec<_> = fired().into_iter().filter(|found| found["actor"] == ALICE.name).collect();
    assert!(blamed.is_empty(), "{blamed:#?}");

    for ((case, stage), finding) in staged.iter().zip(&findings) {
        stage.clear();
        (case.stage)(stage);
        stage.wait_for_controllers();
        let before = stage.inventory();
        for command in actions(finding).iter().map(|step| step["command"].as_str().unwrap()) {
            assert!(!stage.shell(command).status.success(), "{command}");
        }
        assert_eq!(stage.inventory(), before, "{}", finding["remedy"]);
    }
}
