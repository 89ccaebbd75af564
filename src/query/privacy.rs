//! Hides other teams' names from a reader who is limited to namespaces.
//!
//! A filter has already left out what belongs to other namespaces. What is left may still refer to them: a preemptor,
//! a holder of quota, a blocked Workload. Those fields are emptied here. As a last step, every text in the document is
//! searched for such names, so that a sentence or a new field cannot give one away.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{ACTION_PREFIX, Answer, Finding, Reach, Report, Sym, Timeline, WorkloadRow};

const HIDDEN: &str = "(hidden)";

/// The fields that hold the reader's own names or one of the API's fixed words. They stay as they are even if another
/// team's namespace or queue is called the same, as `batch` or `cpu` may well be.
const KEPT: &str = "name workloads localQueue localQueues flavor flavors cluster pendingCheck obstacleNames team \
    apiGroup kind ownerKind resource cause causes state outcome severity confidence reason type waitsFor standing \
    obstacle unseen role weight actorClass by source";

pub struct Screen {
    reach: Reach,
    /// The namespaces of Kubernetes and Kueue, which are no team's.
    public: BTreeSet<Sym>,
    /// The other teams' namespaces, and the ClusterQueues and cohorts that only they use.
    foreign: BTreeSet<Sym>,
}

impl Screen {
    /// The reports must be whole.
    pub fn new<'a>(reach: Reach, reports: impl IntoIterator<Item = &'a Report>) -> Self {
        let (mut foreign, mut own) = (BTreeSet::new(), BTreeSet::new());
        let mut public = BTreeSet::from(["kube-system", "kueue-system"].map(Sym::from));
        for report in reports.into_iter().filter(|_| reach.is_limited()) {
            public.extend(report.kueue.iter().filter_map(|kueue| kueue.namespace.clone()));
            let used = || report.queues.iter().filter(|queue| queue.namespaces.iter().any(|it| reach.includes(it)));
            own.extend(used().map(|queue| queue.name.clone()));
            own.extend(report.cohorts_above(used()).into_iter().map(|(_, cohort)| cohort));
            foreign.extend(report.queues.iter().map(|queue| queue.name.clone()));
            foreign.extend(report.cohorts.iter().map(|cohort| cohort.name.clone()));
            let of_findings = report.findings.iter().flat_map(|finding| &finding.namespace);
            for namespace in report.queues.iter().flat_map(|queue| &queue.namespaces).chain(of_findings) {
                (if reach.includes(namespace) { &mut own } else { &mut foreign }).insert(namespace.clone());
            }
        }
        // Flavors and clusters are often called so too, and it is nobody's own name.
        own.insert("default".into());
        Self { reach, public, foreign: &foreign - &own }
    }

    /// For `namespace/name`, or `Kind namespace/name`.
    fn shows(&self, label: &str) -> bool {
        let qualified = label.rsplit(' ').next().unwrap_or(label);
        self.reach.includes(qualified.split_once('/').map_or("", |(namespace, _)| namespace))
    }

    pub fn report(&self, report: &mut Report) {
        report.findings.iter_mut().for_each(|finding| self.finding(finding));
        for queue in &mut report.queues {
            queue.waiting.retain(|label| self.shows(label));
            queue.namespaces.retain(|namespace| self.reach.includes(namespace));
        }
    }

    fn finding(&self, finding: &mut Finding) {
        finding.blocked.retain(|label| self.shows(label));
        finding.preemptors.retain(|label| self.shows(label));
        // These do not say which namespace an object is in.
        if finding.namespace.is_none() && self.reach.is_limited() {
            (finding.workloads, finding.evidence, finding.submitter) = Default::default();
        }
    }

    pub fn workload(&self, workload: &mut WorkloadRow) {
        if let Some(preemption) = &mut workload.preempted_by
            && !self.shows(preemption.workload.as_deref().unwrap_or_default())
        {
            (preemption.workload, preemption.owner) = (None, None);
        }
        if let Some(wait) = &mut workload.wait {
            wait.held_by.retain(|label| self.shows(label));
        }
    }

    /// Call this before the answer is put into words.
    pub fn answer(&self, answer: &mut Answer) {
        answer.workload.iter_mut().for_each(|workload| self.workload(workload));
        answer.findings.iter_mut().for_each(|finding| self.finding(finding));
        let around = answer.queue.iter_mut().flat_map(|queue| queue.ahead.iter_mut().chain(&mut queue.holders));
        for rival in around.chain(&mut answer.preempted) {
            if !self.reach.includes(rival.namespace.as_deref().unwrap_or_default()) {
                (rival.namespace, rival.owner, rival.cluster_queue) = (None, None, None);
            }
        }
    }

    pub fn timeline(&self, timeline: &mut Timeline) {
        timeline.findings.iter_mut().for_each(|finding| self.finding(finding));
    }

    /// Replaces other teams' names in every text of a document.
    pub fn scrub(&self, document: &mut Value) {
        match document {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    let is_name = |value: &Value| value.as_str().is_some_and(|text| !text.contains(':'));
                    let are_names = is_name(value) || value.as_array().is_some_and(|items| items.iter().all(is_name));
                    let is_reachable = key == "namespace" && value.as_str().is_some_and(|it| self.reach.includes(it));
                    if !(is_reachable || are_names && KEPT.split(' ').any(|kept| kept == key)) {
                        self.scrub(value);
                    }
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn text(&self, text: &str) -> String {
        let line = |line: &str| {
            let is_command = line.trim_start_matches(ACTION_PREFIX).starts_with("kubectl ");
            let mut namespaces = line.split(' ').filter_map(|word| word.strip_prefix("--namespace="));
            if is_command && namespaces.any(|name| !self.reach.includes(name) && !self.public.contains(name)) {
                return "# A command for another namespace was left out.".to_owned();
            }
            let words: Vec<_> = line.split(' ').collect();
            let word =
                |(index, word): (usize, &&str)| self.word(word, index.checked_sub(1).map(|at| words[at]), is_command);
            words.iter().enumerate().map(word).collect::<Vec<_>>().join(" ")
        };
        text.split('\n').map(line).collect::<Vec<_>>().join("\n")
    }

    fn word(&self, word: &str, before: Option<&str>, in_command: bool) -> String {
        let core = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_foreign = if let Some(account) = core.strip_prefix("system:serviceaccount:") {
            let namespace = account.split(':').next().unwrap_or_default();
            !self.reach.includes(namespace) && !self.public.contains(namespace)
        } else if let Some((first, second)) = core.split_once('/') {
            // After a kind, it is a namespace even if that has since been deleted.
            let is_kind = |word: &str| word == "group" || word.trim_start_matches('(').starts_with(char::is_uppercase);
            let follows_kind = !in_command && word.starts_with(core) && before.is_some_and(is_kind);
            let is_label = first.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
            let is_queue = ["clusterqueue", "cohort"].iter().any(|kind| first.to_ascii_lowercase().starts_with(kind));
            let is_namespace = self.foreign.contains(first) || follows_kind && is_label || first == "default";
            is_namespace && !self.reach.includes(first) || is_queue && self.foreign.contains(second)
        } else {
            // A name may be a plain word, such as `data`. That is left alone where no name is expected.
            let is_expected = before.is_none_or(|word| {
                let word = word.to_ascii_lowercase();
                word.ends_with(',')
                    || ["queue", "queues", "namespace", "namespaces", "cohort", "and"]
                        .iter()
                        .any(|end| word.ends_with(end))
            });
            self.foreign.contains(core) && (is_expected || !core.chars().all(char::is_alphabetic))
        };
        if is_foreign { word.replacen(core, HIDDEN, 1) } else { word.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::QueueReport;

    #[test]
    fn other_teams_names_go_from_every_text_and_the_rest_stays() {
        let queue = |name: &str, namespace: &str| QueueReport {
            name: name.into(),
            namespaces: vec![namespace.into()],
            ..QueueReport::default()
        };
        let report = Report { queues: vec![queue("nlp-cq", "nlp"), queue("data-cq", "data")], ..Report::default() };
        let screen = Screen::new(Reach::only(["nlp"]), [&report]);
        // What must go is in angle brackets.
        for expected in [
            "Job nlp/sweep in queue nlp-cq was preempted by Job <data/etl>, then by Job <deleted-team/etl>.",
            "It loses data, and borrows 1 nvidia.com/gpu from <data-cq> in namespace <data>.",
            "deleted by <system:serviceaccount:data:pruner>, not system:serviceaccount:kueue-system:kueue",
            "deleted by <system:serviceaccount:without-a-queue:janitor>",
            "Finding (quota-leak/no-pods): it lost its quota (Job <deleted-team/etl> took it).",
            "kubectl --namespace=kueue-system logs deployments.apps/kueue",
            "kubectl --namespace=nlp delete pods/sweep-0",
            "kubectl get <clusterqueues.kueue.x-k8s.io/data-cq>",
        ] {
            let parts = expected.split(['<', '>']).enumerate();
            let hidden: String = parts.map(|(index, part)| if index % 2 == 0 { part } else { HIDDEN }).collect();
            assert_eq!(screen.text(&expected.replace(['<', '>'], "")), hidden);
        }
        for namespace in ["data", "default", "deleted-team"] {
            assert!(!screen.text(&format!("kubectl --namespace={namespace} get jobs.batch/etl")).contains("etl"));
        }
    }

    #[test]
    fn fixed_words_stay_although_another_teams_queue_is_called_the_same() {
        let queue = |name: &str| QueueReport { name: name.into(), ..QueueReport::default() };
        let report = Report { queues: ["batch", "cpu", "quota", "nlp"].map(queue).into(), ..Report::default() };
        let row = |queue: &str| {
            let wait = serde_json::json!({"reason": "quota", "short": [{"resource": "cpu"}]});
            serde_json::json!({"namespace": "nlp", "owner": {"apiGroup": "batch"}, "wait": wait, "clusterQueue": queue})
        };
        let mut document = row("batch");
        Screen::new(Reach::only(["nlp"]), [&report]).scrub(&mut document);
        assert_eq!(document, row(HIDDEN));
    }
}
