//! The thresholds of the rules, and how the configuration changes them for some jobs.

use std::{collections::BTreeMap, time::Duration};

use wildmatch::WildMatch;

use crate::{
    engine::{
        cluster::{Cluster, ObjectId},
        rules::{Context, Culprit, DetectionConfig, Thresholds},
    },
    model::{OwnerTable, Quantities, Sym, is_gpu},
};

/// Defines `Thresholds`, and the `DetectionConfig` that has a key for each.
macro_rules! thresholds {
    (
        times { $($time:ident = $time_default:expr),+ $(,)? }
        counts { $($count:ident = $count_default:expr),+ $(,)? }
    ) => {
        /// `docs/findings.md` describes each.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Thresholds {
            $(pub $time: Duration,)+
            $(pub $count: u32,)+
            /// The causes that are turned off.
            pub disabled: Vec<$crate::model::Cause>,
        }

        impl Default for Thresholds {
            fn default() -> Self {
                Self { $($time: $time_default,)+ $($count: $count_default,)+ disabled: vec![] }
            }
        }

        /// The configuration's `detection` section, or one of its `overrides`.
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct DetectionConfig {
            $(#[serde(with = "humantime_serde")] $time: Option<Duration>,)+
            $($count: Option<std::num::NonZeroU32>,)+
            disabled: Option<Vec<$crate::model::Cause>>,
            namespace: Option<String>,
            cluster_queue: Option<String>,
            owner_kind: Option<String>,
            priority_class: Option<String>,
            overrides: Vec<DetectionConfig>,
        }

        impl DetectionConfig {
            fn apply(&self, thresholds: &mut Thresholds) {
                $(thresholds.$time = self.$time.unwrap_or(thresholds.$time);)+
                $(thresholds.$count = self.$count.map_or(thresholds.$count, Into::into);)+
                if let Some(disabled) = &self.disabled {
                    thresholds.disabled = disabled.clone();
                }
            }
        }
    };
}
pub(in crate::engine::rules) use thresholds;

impl DetectionConfig {
    /// What an override applies to, in the order of a [`Scope`].
    fn conditions(&self) -> [Option<&str>; 4] {
        [&self.namespace, &self.cluster_queue, &self.owner_kind, &self.priority_class].map(Option::as_deref)
    }

    /// Says what is wrong where the types cannot.
    pub fn validate(&self) -> Result<(), String> {
        if self.conditions().iter().any(Option::is_some) {
            return Err("detection: `namespace`, `clusterQueue`, `ownerKind` and `priorityClass` belong in an entry of `overrides`".into());
        }
        for (index, entry) in self.overrides.iter().enumerate() {
            if entry.conditions().iter().all(Option::is_none) {
                return Err(format!(
                    "detection.overrides[{index}]: needs a `namespace`, a `clusterQueue`, an `ownerKind` or a `priorityClass`"
                ));
            }
            if !entry.overrides.is_empty() {
                return Err(format!("detection.overrides[{index}]: overrides cannot be nested"));
            }
        }
        Ok(())
    }
}

/// A job's namespace, ClusterQueue, owner kind and priority class. What is unknown is empty, and matches no pattern.
type Scope<'a> = [&'a str; 4];

#[derive(Clone, Debug)]
struct Override {
    conditions: [Option<WildMatch>; 4],
    thresholds: Thresholds,
}

/// All that the configuration tells the engine.
#[derive(Clone, Debug)]
pub struct Settings {
    pub owners: OwnerTable,
    /// The resources that count as GPUs, beside the built-in ones.
    pub accelerators: Vec<WildMatch>,
    /// The kubectl context that remedies name, by cluster.
    pub contexts: BTreeMap<String, String>,
    /// How long a resolved finding is kept. `None` keeps all.
    pub retention: Option<Duration>,
    /// Objects per cluster. Past this, new ones are dropped and counted.
    pub max_objects: usize,
    /// Observations per cluster that stay open to reordering.
    pub reorder_records: usize,
    base: Thresholds,
    overrides: Vec<Override>,
}

impl Settings {
    pub fn new(detection: &DetectionConfig, owners: OwnerTable) -> Self {
        let mut base = Thresholds::default();
        detection.apply(&mut base);
        let overrides = detection
            .overrides
            .iter()
            .map(|entry| {
                let mut thresholds = base.clone();
                entry.apply(&mut thresholds);
                Override { conditions: entry.conditions().map(|text| text.map(WildMatch::new)), thresholds }
            })
            .collect();
        let contexts = BTreeMap::new();
        Self {
            owners,
            accelerators: vec![],
            contexts,
            retention: None,
            max_objects: 2_000_000,
            reorder_records: 20_000,
            base,
            overrides,
        }
    }

    pub fn is_gpu(&self, resource: &str) -> bool {
        is_gpu(resource) || self.accelerators.iter().any(|pattern| pattern.matches(resource))
    }

    pub fn gpus(&self, quantities: &Quantities) -> f64 {
        quantities.iter().filter(|(resource, _)| self.is_gpu(resource)).fold(0.0, |sum, (_, amount)| sum + amount)
    }

    /// The thresholds of the first override that matches, else the general ones.
    fn thresholds(&self, scope: Scope<'_>) -> &Thresholds {
        let fits = |(pattern, text): (&Option<WildMatch>, &str)| {
            pattern.as_ref().is_none_or(|pattern| !text.is_empty() && pattern.matches(text))
        };
        let found = self.overrides.iter().find(|entry| entry.conditions.iter().zip(scope).all(fits));
        found.map_or(&self.base, |entry| &entry.thresholds)
    }
}

/// The class of the Workload itself, or else of one of its owner's, or else the one that the owner asks for.
fn priority_class(cluster: &Cluster, id: ObjectId, owner: ObjectId) -> Option<Sym> {
    let of_jobs = cluster.jobs().under(owner).into_iter().flat_map(|job| cluster.workloads_of(job));
    let mut workloads = cluster.objects().workload(id).into_iter().chain(of_jobs);
    let asked = || cluster.objects().get(owner)?.owner()?.body.facts.as_ref()?.priority_class.non_empty();
    workloads.next().and_then(|workload| workload.queueing.priority_class.non_empty()).or_else(asked)
}

impl<'a> Context<'a> {
    /// The thresholds for an owner in this ClusterQueue. `id` is the owner, or any object that belongs to it.
    pub fn limits(self, id: ObjectId, queue: &str) -> &'a Thresholds {
        let Self { cluster, settings } = self;
        if settings.overrides.is_empty() {
            return &settings.base;
        }
        let of_job = cluster.objects().workload(id).and_then(|_| cluster.owner_of_job(cluster.job_of(id)?));
        let owner_id = of_job.unwrap_or_else(|| cluster.objects().owner_of(id));
        let (namespace, kind) = cluster
            .objects()
            .get(owner_id)
            .map_or(("", ""), |owner| (owner.namespace.as_str(), owner.kind.name().as_str()));
        let asks_for_class = settings.overrides.iter().any(|Override { conditions: [.., class], .. }| class.is_some());
        let class = asks_for_class.then(|| priority_class(cluster, id, owner_id)).flatten().unwrap_or_default();
        settings.thresholds([namespace, queue, kind, &class])
    }

    pub fn limits_of(self, culprit: &Culprit, queue: &str) -> &'a Thresholds {
        match culprit {
            Culprit::Owner(id) => self.limits(*id, queue),
            Culprit::Kueue | Culprit::Queue(_) => self.settings.thresholds(["", queue, "", ""]),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(&DetectionConfig::default(), OwnerTable::default())
    }
}
