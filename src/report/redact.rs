//! Stable pseudonyms for users, namespaces and names.

mod documents;
mod key;
mod names;
mod prose;

pub use documents::{answers, top, usage, workloads};
use names::Names;
use prose::Prose;

use crate::model::{CohortReport, Entry, Finding, Id, QueueReport, Report, Sym, Timeline, WasteRow};

pub fn redact(report: &mut Report, timelines: &mut [Timeline], waste: &mut [WasteRow]) {
    redact_with(&key::load(), report, timelines, waste);
}

/// The fields come first, since the sentences are searched for the names that the fields held.
fn redact_with(key: &str, report: &mut Report, timelines: &mut [Timeline], waste: &mut [WasteRow]) {
    let mut names = Names::new(key);
    report.redacted = true;
    for queue in &mut report.queues {
        hide_queue(&mut names, queue);
        queue.namespaces.iter_mut().for_each(|namespace| *namespace = names.name(namespace));
        queue.namespaces.sort();
    }
    for CohortReport { cluster, name, parent, quota, .. } in &mut report.cohorts {
        for name in parent.iter_mut().chain([cluster, name]).chain(quota.iter_mut().map(|row| &mut row.flavor)) {
            *name = names.name(name);
        }
        quota.sort_by(|a, b| a.flavor.cmp(&b.flavor));
    }
    for spot in &mut report.blind_spots {
        spot.cluster = names.name(&spot.cluster);
    }
    for kueue in &mut report.kueue {
        for name in kueue.namespace.iter_mut().chain(&mut kueue.deployment).chain([&mut kueue.cluster]) {
            *name = names.name(name);
        }
    }
    for snapshot in &mut report.input.snapshots {
        snapshot.path = names.pseudonym(&snapshot.path);
    }
    for timeline in timelines.iter_mut() {
        for name in [&mut timeline.cluster, &mut timeline.namespace, &mut timeline.owner.name] {
            *name = names.name(name);
        }
        hide_id(&names, &mut timeline.owner.uid);
        timeline.answer.iter_mut().for_each(|answer| documents::hide_answer(key, answer));
        for Entry { name, actor, audit_id, .. } in &mut timeline.entries {
            *name = names.name(name);
            *actor = actor.as_ref().map(|actor| names.actor(actor));
            hide_id(&names, audit_id);
        }
    }
    for WasteRow { cluster, namespace, queue, flavor, .. } in waste.iter_mut() {
        for name in [cluster, namespace, queue, flavor] {
            *name = names.name(name);
        }
    }
    for finding in findings(report, timelines) {
        hide_finding(&mut names, finding);
    }

    let prose = Prose::new(&names);
    for finding in findings(report, timelines) {
        finding.summary = prose.sentence(&finding.summary);
        if let Some(reason) = &mut finding.reason {
            reason.text = prose.sentence(&reason.text);
        }
        finding.remedy = prose.remedy(&finding.remedy);
        for command in finding.steps.iter_mut().filter_map(|step| step.command.as_mut()) {
            *command = prose.command(command);
        }
        for evidence in &mut finding.evidence {
            evidence.what = prose.sentence(&evidence.what).into();
        }
    }
    for entry in timelines.iter_mut().flat_map(|timeline| &mut timeline.entries) {
        entry.what = prose.sentence(&entry.what).into();
    }
    for spot in &mut report.blind_spots {
        let why = spot.error.take().map(|error| spot.why.replace(&error, "the reason is left out"));
        spot.why = why.unwrap_or_else(|| prose.sentence(&spot.why));
    }
    // The order of the real names would be a hint at them.
    report.cohorts.sort_by(|a, b| (&a.cluster, &a.name).cmp(&(&b.cluster, &b.name)));
    report.queues.sort_by(|a, b| (&a.cluster, &a.name).cmp(&(&b.cluster, &b.name)));
    waste.sort_by_cached_key(|row| (row.day, row.cluster.clone(), row.namespace.clone(), row.queue.clone()));
}

fn findings<'a>(report: &'a mut Report, timelines: &'a mut [Timeline]) -> impl Iterator<Item = &'a mut Finding> {
    report.findings.iter_mut().chain(timelines.iter_mut().flat_map(|timeline| &mut timeline.findings))
}

fn hide_finding(names: &mut Names, finding: &mut Finding) {
    let Finding { id, related, explained_by, cluster, namespace, cluster_queue, owner, workloads, .. } = finding;
    for id in related.iter_mut().chain(explained_by).chain([id]) {
        *id = names.id(id);
    }
    for name in workloads.iter_mut().chain(namespace).chain(cluster_queue).chain([cluster, &mut owner.name]) {
        *name = names.name(name);
    }
    hide_id(names, &mut owner.uid);
    hide_workloads(names, &mut finding.blocked);
    finding.actor = finding.actor.as_ref().map(|actor| names.actor(actor));
    finding.submitter = finding.submitter.as_ref().map(|submitter| names.actor(submitter));
    for flavor in &mut finding.flavors {
        *flavor = names.name(flavor);
    }
    for preemptor in &mut finding.preemptors {
        let mut name = preemptor.split_off(preemptor.find(' ').map_or(0, |space| space + 1));
        hide_workloads(names, std::slice::from_mut(&mut name));
        *preemptor += &name;
    }
    names.resources.extend(finding.held.keys().cloned());
    for evidence in &mut finding.evidence {
        let (kind, name) = evidence.object.split_once('/').unwrap_or(("", &evidence.object));
        evidence.object = format!("{kind}/{}", names.name(name));
        evidence.actor = evidence.actor.as_ref().map(|actor| names.actor(actor));
        hide_id(names, &mut evidence.audit_id);
    }
}

fn hide_queue(names: &mut Names, QueueReport { cluster, name, cohort, flavors, waiting, quota, .. }: &mut QueueReport) {
    for name in cohort.iter_mut().chain([cluster, name]).chain(quota.iter_mut().map(|row| &mut row.flavor)) {
        *name = names.name(name);
    }
    quota.sort_by(|a, b| a.flavor.cmp(&b.flavor));
    *flavors = std::mem::take(flavors).into_iter().map(|(flavor, held)| (names.name(&flavor), held)).collect();
    hide_workloads(names, waiting);
}

/// Each is `namespace/name`.
fn hide_workloads(names: &mut Names, workloads: &mut [String]) {
    for workload in workloads {
        *workload = workload.splitn(2, '/').map(|part| names.name(part).to_string()).collect::<Vec<_>>().join("/");
    }
}

/// A UUID is random, but a client may choose any text for its audit ID.
fn hide_id(names: &Names, id: &mut Option<Id>) {
    if let Some(Id::Text(text)) = id {
        *text = Sym::from(names.id(text));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BlindSpot, Evidence, Owner, Reason};

    /// Redacts a finding on `Job queue/waiting`, and spells each pseudonym as `<name>` again.
    fn redacted(summary: &str, remedy: &str, hidden: &[&str]) -> (String, String) {
        let finding = Finding {
            namespace: Some("queue".into()),
            cluster_queue: Some("gpu".into()),
            owner: Owner { name: "waiting".into(), ..Owner::default() },
            workloads: vec!["job-x-1a2b3".into(), "it's <b>".into()],
            actor: Some("Jo Doe".into()),
            held: [("acme.example/gpu".into(), 1.0)].into(),
            evidence: vec![Evidence { actor: Some("jo".into()), ..Evidence::default() }],
            summary: summary.into(),
            remedy: remedy.into(),
            ..Finding::default()
        };
        let mut report = Report { findings: vec![finding], ..Report::default() };
        redact_with("key", &mut report, &mut [], &mut []);
        let names = Names::new("key");
        let spell = |text: &str| {
            hidden.iter().fold(text.to_owned(), |text, name| text.replace(&names.pseudonym(name), &format!("<{name}>")))
        };
        (spell(&report.findings[0].summary), spell(&report.findings[0].remedy))
    }

    /// `expected` has each name that must go in angle brackets.
    #[track_caller]
    fn check(expected: &str) {
        let hidden: Vec<_> = expected.split(['<', '>']).skip(1).step_by(2).collect();
        assert_eq!(redacted(&expected.replace(['<', '>'], ""), "", &hidden).0, expected);
    }

    #[test]
    fn names_go_and_the_same_words_in_prose_stay() {
        check("Job <queue>/<waiting> still holds 1 acme.example/gpu in queue <gpu>; 1 Workload is waiting for that.");
        check("deleted by <Jo Doe> 4.2s after its admission, the last from <jo>.");
        check("something new about <job-x-1a2b3>.");
        check("created behind kueue.x-k8s.io/admission");
    }

    #[test]
    fn names_that_no_field_holds_go_too() {
        check("queue label changed from <night> to <day.shift>");
        check("moved from queue <night> to <day>");
        check("evicted: Preempted by Job <nlp>/<eval> (InClusterQueue)");
        check("no running pod in PodSet <alpha>, <beta> for 30m00s");
        check("Pod/<db-0> waited for AdmissionCheck/<budget>, because only the vanished pod <db> owned it");
        check("kept by the finalizer <acme.example>/<backup> and kueue.x-k8s.io/resource-in-use and <keep>.");
        check("write refused (403): <policy.acme.example>: spec.podSets[0].count: field is immutable");
        check("write refused (403): <quota.acme.svc-fail>: field is immutable");
        check("write refused (403): <Check.Acme.k8s> in v0.14.6");
    }

    #[test]
    fn commands_lose_their_names_however_they_are_quoted() {
        let remedy = "# Check the waiting pods:\n\
            kubectl --context='prod eu' --namespace=queue delete \"pods/it's <b>\" --wait=false --as='Jo Doe'\n\
            kubectl patch jobs.batch/x --patch='[{\"path\":\"/metadata/finalizers\",\"value\":[\"acme.example/a\"]}]'";
        let hidden = ["prod eu", "queue", "it's <b>", "Jo Doe", "x", "acme.example", "a"];
        insta::assert_snapshot!(redacted("", remedy, &hidden).1, @r#"
        # Check the waiting pods:
        kubectl --context=<prod eu> --namespace=<queue> delete pods/<it's <b>> --wait=false --as=<Jo Doe>
        kubectl patch jobs.batch/<x> --patch='[{"path":"/metadata/finalizers","value":["<acme.example>/<a>"]}]'
        "#);
    }

    #[test]
    fn paths_selectors_and_actions_that_are_commented_out_lose_their_names() {
        let remedy = "kubectl get pods --selector=ray.io/cluster=waiting\n\
            kubectl get pods --output='jsonpath={range .items[?(@.metadata.name==\"waiting\")]}{end}'\n\
            #     kubectl delete --raw='/apis/batch/v1/namespaces/queue/jobs/waiting?uid=1' && kubectl get jobs.batch/x";
        let redacted = redacted("", remedy, &["queue", "waiting", "x"]).1;
        assert_eq!(redacted.matches("<waiting>").count(), 3, "{redacted}");
        assert!(redacted.contains("/namespaces/<queue>/jobs/") && redacted.ends_with(" && kubectl get jobs.batch/<x>"));
    }

    #[test]
    fn a_finalizer_without_a_domain_goes_from_a_patch() {
        let patch = |names: &str| format!(r#"kubectl --patch='[{{"path":"/metadata/finalizers","value":[{names}]}}]'"#);
        assert_eq!(
            redacted("", &patch(r#""acmeguard","orphan""#), &["acmeguard"]).1,
            patch(r#""<acmeguard>","orphan""#)
        );
    }

    #[test]
    fn only_the_accounts_that_every_cluster_has_stay_readable() {
        let mut names = Names::new("key");
        let collector = "system:serviceaccount:kube-system:generic-garbage-collector";
        assert_eq!(names.actor(collector), collector);
        let (bot, node) = (names.pseudonym("acme-controller"), names.pseudonym("ip-10-0-0-1"));
        assert_eq!(
            *names.actor("system:serviceaccount:kube-system:acme-controller"),
            format!("system:serviceaccount:kube-system:{bot}")
        );
        assert_eq!(*names.actor("system:node:ip-10-0-0-1"), format!("system:node:{node}"));
        assert!(!names.actor("arn:aws:iam::123456789012:user/jo").contains(':'));
    }

    #[test]
    fn the_submitter_the_flavors_the_preemptors_and_the_reason_lose_their_names() {
        let finding = Finding {
            submitter: Some("jo@acme.example".into()),
            flavors: vec!["h100-spot".into()],
            preemptors: vec!["Job nlp/eval".into()],
            reason: Some(Reason { r#type: "preempted".into(), text: "Job nlp/eval needed h100-spot".into() }),
            ..Finding::default()
        };
        let mut report = Report { findings: vec![finding], ..Report::default() };
        redact_with("key", &mut report, &mut [], &mut []);
        let [jo, flavor, nlp, eval] =
            ["jo@acme.example", "h100-spot", "nlp", "eval"].map(|name| Names::new("key").pseudonym(name));
        let Finding { submitter, flavors, preemptors, reason, .. } = report.findings.remove(0);
        assert_eq!((submitter.unwrap().as_str(), flavors[0].as_str()), (jo.as_str(), flavor.as_str()));
        assert_eq!(preemptors, [format!("Job {nlp}/{eval}")]);
        assert_eq!(reason.unwrap().text, format!("Job {nlp}/{eval} needed {flavor}"));
    }

    #[test]
    fn a_servers_error_is_left_out() {
        let error = "dial https://10.1.2.3: User \"jo\" cannot list pods";
        let (why, error) = (format!("pods cannot be read: {error}."), Some(error.into()));
        let spot = BlindSpot { why, error, ..BlindSpot::default() };
        let mut report = Report { blind_spots: vec![spot], ..Report::default() };
        redact_with("key", &mut report, &mut [], &mut []);
        assert_eq!(report.blind_spots[0].why, "pods cannot be read: the reason is left out.");
    }
}
