//! The read-only steps that several remedies share.

use crate::{
    engine::{
        cluster::{Hindrance, Object, Shape},
        rules::Words,
    },
    model::{Kind, Layout, ObjectRef, Role, Trait},
};

const CONTROLLER: &str = "ownerReferences[0].uid";
const SEARCHED: usize = 32;

/// Prints the pods that have this value in a field, for owners whose pods share no label.
fn pods_with(field: &str, value: &str) -> String {
    let row = r#"{.metadata.name} {.status.phase} {.spec.nodeName}{"\n"}"#;
    format!("--output=jsonpath={{range .items[?(@.metadata.{field}=={})]}}{row}{{end}}", serde_json::json!(value))
}

impl Words<'_> {
    pub fn show(&mut self, object: &ObjectRef) {
        let purpose = match object.kind.role() {
            Role::Workload => "Check the Workload and its Events:",
            Role::Pod => "Check the pod and its Events:",
            _ => "Check the job and its Events:",
        };
        self.check_in(&object.namespace, purpose, &["describe", &Self::target(object)]);
    }

    /// Shows the finding's latest Workload.
    pub fn show_workloads(&mut self) {
        if let Some(name) = self.finding.workloads.last() {
            let (namespace, name) = (self.finding.namespace.clone(), name.clone());
            self.show(&ObjectRef { kind: Kind::workload(), namespace, name, uid: None });
        }
    }

    /// Shows the object that the Workloads are for, if it has one that still exists.
    pub fn show_subject(&mut self) {
        let subject = self.finding.subject;
        if !subject.is_pod_group && !subject.is_deleted {
            self.show(&subject.object);
        }
    }

    pub fn show_queue(&mut self, name: &str) {
        if !name.is_empty() {
            self.check_cluster(
                "Check the ClusterQueue:",
                &["describe", &format!("clusterqueues.kueue.x-k8s.io/{name}")],
            );
        }
    }

    pub fn show_writers(&mut self, object: &ObjectRef) {
        let arguments = ["get", &Self::target(object), "--output=yaml", "--show-managed-fields"];
        self.check("Check the object, and who writes its fields:", &arguments);
    }

    /// The oldest of the job's pods that the cluster gives a reason for.
    pub(super) fn idle_pod(&self) -> Option<ObjectRef> {
        let (cluster, job) = (self.cluster(), self.job()?);
        let mut pods = cluster.jobs().idle_pods(job.id).take(SEARCHED).filter_map(|(_, id)| cluster.objects().get(id));
        pods.find(|pod| Hindrance::of_pod(pod).is_some()).map(Object::reference)
    }

    pub(super) fn show_idle_pod(&mut self) {
        match self.idle_pod() {
            Some(pod) => self.show(&pod),
            None => self.show_subject(),
        }
    }

    /// Where each pod has its own Workload and the finding is not about one live pod, the UID of the pods' controller.
    fn replacer(&self) -> Option<String> {
        let job = self.job().filter(|job| job.shape() == Shape::Pod)?;
        let is_about_many =
            job.subject.is_deleted() || self.finding.jobs > 1 || self.finding.subject.object.kind.role() != Role::Pod;
        Some(job.controller_of(job.subject).filter(|_| is_about_many)?.uid.as_ref()?.to_string())
    }

    /// Lists the pods of the finding's job, and no others.
    pub fn show_pods(&mut self) {
        let (subject, purpose) = (self.finding.subject, "Check which of its pods run:");
        let ObjectRef { kind, name, uid, .. } = &subject.object;
        let labelled = |label: &str, value: &str| vec![format!("--selector={label}={value}"), "--output=wide".into()];
        let row = self.cluster().objects().kinds().rule(kind);
        let (label, has_ray_cluster) = (row.pod_label.clone(), row.layout == Some(Layout::RayJob));
        let is_job = row.layout == Some(Layout::Job) && row.has(Trait::BatchJob);
        let workload =
            self.finding.workloads.last().filter(|_| has_ray_cluster || subject.is_pod_group || uid.is_none());
        let selection = match (label, uid, workload) {
            (Some(label), ..) => labelled(&label, name),
            _ if let Some(uid) = self.replacer() => vec![pods_with(CONTROLLER, &uid)],
            (_, Some(uid), _) if is_job => labelled("batch.kubernetes.io/controller-uid", &uid.to_string()),
            _ if is_job => labelled("batch.kubernetes.io/job-name", name),
            _ if kind.role() == Role::Pod && !subject.is_pod_group => {
                vec![format!("--field-selector=metadata.name={name}"), "--output=wide".into()]
            }
            // Kueue stamps each pod with its Workload when it starts it. A group names it in a label or an annotation.
            (.., Some(workload)) => vec![pods_with(r"annotations.kueue\.x-k8s\.io/workload", workload)],
            (_, Some(uid), None) => vec![pods_with(CONTROLLER, &uid.to_string())],
            (_, None, None) => {
                return self.advise("Check which of its pods run. Nothing that was seen tells them from other pods.");
            }
        };
        self.check(
            purpose,
            &["get", "pods"].into_iter().chain(selection.iter().map(String::as_str)).collect::<Vec<_>>(),
        );
    }

    pub fn show_kueue_pods(&mut self) {
        let (purpose, namespace) = ("Check the pods of Kueue:", &self.cx.cluster.kueue().namespace);
        match namespace.is_empty() {
            true => self.check_cluster(
                purpose,
                &["get", "deployments,pods", "--all-namespaces", "--selector=app.kubernetes.io/name=kueue"],
            ),
            false => self.check_in(namespace, purpose, &["get", "deployments,pods", "--output=wide"]),
        }
    }

    pub fn show_kueue_log(&mut self) {
        let kueue = self.cx.cluster.kueue();
        match kueue.deployment() {
            Some(name) => self.check_in(
                &kueue.namespace,
                "Read the log of Kueue:",
                &["logs", &format!("deployment/{name}"), "--tail=200"],
            ),
            None => self.show_kueue_pods(),
        }
    }
}
