//! How to mend what keeps a job's pods from working.

use crate::{
    engine::{cluster::Hindrance, rules::Words},
    model::{ContainerFault, CreateFailure, Trouble},
};

impl Words<'_> {
    /// Adds the checks and the fix for one reason. Freeing the quota in the meantime is up to the caller.
    pub fn mend(&mut self, hindrance: Option<&Hindrance>) {
        match hindrance {
            Some(Hindrance::Pod { trouble, .. }) => self.mend_pod(trouble),
            Some(Hindrance::CreateFailed(why)) => self.mend_creation(why),
            Some(Hindrance::VolumeFailed) => {
                self.check("Check the volume claims:", &["get", "persistentvolumeclaims"]);
                self.by_hand("Create or release the volume, Secret or ConfigMap that the pods mount. They then start by themselves.");
            }
            Some(Hindrance::WorkloadPriorityClassMissing(_)) => self.mend_priority_class(),
            None => self.show_subject(),
        }
    }

    pub fn mend_priority_class(&mut self) {
        self.check_cluster("See which priority classes exist:", &["get", "workloadpriorityclasses.kueue.x-k8s.io"]);
        self.by_hand("If its class is missing, create it or correct the label kueue.x-k8s.io/priority-class. Kueue then makes the Workload.");
    }

    pub fn show_nodes(&mut self) {
        self.check_cluster("Check the nodes:", &["get", "nodes", "--output=wide"]);
    }

    fn mend_pod(&mut self, trouble: &Trouble) {
        self.show_idle_pod();
        let fix = match trouble {
            Trouble::Unschedulable(_) => {
                self.show_nodes();
                "Add nodes that suit the pods, or submit the job again with requests and selectors that the nodes can meet."
            }
            Trouble::NodeLost => {
                self.show_nodes();
                "Bring the node back. If its machine is gone for good, delete the Node, and Kubernetes removes its pods."
            }
            Trouble::Rejected => {
                self.show_nodes();
                "Cordon the node that rejects the pods, and look at its device plugin."
            }
            Trouble::Container { fault: ContainerFault::ImagePull, .. } => {
                "Push the image or fix the pull secret, and the pods start by themselves. If the name is wrong, submit the job again."
            }
            Trouble::Container { fault: ContainerFault::Configuration, .. } => {
                "Create the Secret, ConfigMap or key that the pods refer to, and they start by themselves."
            }
            Trouble::Container { fault: ContainerFault::Start | ContainerFault::CrashLoop, .. } => {
                if let Some(pod) = self.idle_pod() {
                    let arguments = ["logs", &Self::target(&pod), "--all-containers", "--tail=50"];
                    self.check("Read what the pod last wrote:", &arguments);
                }
                "Fix the program or its command, and submit the job again. A new pod would fail in the same way."
            }
        };
        self.by_hand(fix);
    }

    fn mend_creation(&mut self, why: &CreateFailure) {
        self.show_subject();
        let fix = match why {
            CreateFailure::ResourceQuota(_) => {
                self.check("Compare the ResourceQuota with what is used:", &["describe", "resourcequotas"]);
                "Raise the ResourceQuota, or lower the quota of the ClusterQueue to match it. Kueue does not read ResourceQuotas."
            }
            CreateFailure::LimitRange => {
                self.check("Compare the LimitRange with the requests:", &["describe", "limitranges"]);
                "Change the LimitRange, or submit the job again with requests that are within it."
            }
            CreateFailure::PriorityClassMissing(_)
            | CreateFailure::ServiceAccountMissing(_)
            | CreateFailure::RuntimeClassMissing(_) => {
                "Create the object that is missing, or submit the job again with the right name."
            }
            CreateFailure::WebhookUnreachable(_) => "Bring the webhook back. The pods are then made at the next try.",
            CreateFailure::WebhookDenied(_) | CreateFailure::PolicyDenied(_) | CreateFailure::PodSecurity => {
                "Submit the job again with pods that the policy allows, or have the policy changed."
            }
            CreateFailure::NamespaceTerminating => "The namespace is being deleted. Find the finalizer that keeps it.",
            CreateFailure::Invalid | CreateFailure::Other => {
                "Correct what the Events object to, and submit the job again."
            }
        };
        self.by_hand(fix);
    }
}
