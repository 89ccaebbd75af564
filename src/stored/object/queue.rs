//! The forms of queues, flavors, labels and selectors.

use crate::{
    model::*,
    stored::{Stored, choice, record},
};

record!(ClusterQueueBody as ClusterQueueBodyForm {
    "cohort" cohort: Sym,
    "nominal" nominal: Vec<Amount>,
    "reserved" reserved: Option<Vec<Amount>>,
    "restricted" restricted: bool,
    "facts" facts: Option<QueueFacts>,
});

record!(QueueFacts as QueueFactsForm {
    "groups" groups: Vec<ResourceGroup>,
    "strictFifo" strict_fifo: bool,
    "stopped" stopped: bool,
    "activity" activity: Option<Activity>,
    "namespaceSelector" namespace_selector: Option<Vec<Requirement>>,
    "preemptsWithin" preempts_within: bool,
    "reclaims" reclaims: bool,
    "fairSharing" fair_sharing: bool,
    "usageOrdered" usage_ordered: bool,
    "concurrentAdmission" concurrent_admission: bool,
    "checks" checks: Vec<Sym>,
});

record!(ResourceGroup as ResourceGroupForm { "quotas" quotas: Vec<FlavorQuota> });

record!(FlavorQuota as FlavorQuotaForm {
    "flavor" flavor: Sym,
    "resource" resource: Sym,
    "nominal" nominal: i64,
    "borrowingLimit" borrowing_limit: Option<i64>,
    "lendingLimit" lending_limit: Option<i64>,
});

record!(Activity as ActivityForm {
    "active" active: bool,
    "reason" reason: Sym,
    "since" since: Option<Time>,
    "names" names: Vec<Sym>,
});

record!(FlavorFacts as FlavorFactsForm {
    "labels" labels: Vec<(Sym, Sym)>,
    "taints" taints: Vec<Taint>,
    "tolerations" tolerations: Vec<Toleration>,
    "topology" topology: Sym,
});

record!(Taint as TaintForm { "key" key: Sym, "value" value: Sym, "effect" effect: TaintEffect });

record!(Label as LabelForm { "key" key: Digest, "value" value: Digest });

record!(Requirement as RequirementForm {
    "key" key: Digest,
    "operator" operator: Operator,
    "values" values: Vec<Digest>,
});

choice!(Operator as OperatorForm {
    "in" In,
    "notIn" NotIn,
    "exists" Exists,
    "doesNotExist" DoesNotExist,
    "other" Other,
});

record!(Toleration as TolerationForm {
    "key" key: Digest,
    "value" value: Option<Digest>,
    "effect" effect: Option<TaintEffect>,
});

choice!(TaintEffect as TaintEffectForm {
    "noSchedule" NoSchedule,
    "preferNoSchedule" PreferNoSchedule,
    "noExecute" NoExecute,
});

impl Stored for Digest {
    type Form = u64;

    fn store(&self) -> u64 {
        self.0
    }

    fn load(form: u64) -> Self {
        Self(form)
    }

    #[cfg(test)]
    fn describe(_: &mut crate::stored::Schema) -> String {
        "digest".into()
    }
}
