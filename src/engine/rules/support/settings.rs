//! The thresholds of the rules, and how the configuration changes them per namespace or ClusterQueue.

use std::{collections::BTreeMap, time::Duration};

use wildmatch::WildMatch;

use crate::{
    engine::rules::{DetectionConfig, Thresholds},
    model::{OwnerTable, Quantities, is_gpu},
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
        }

        impl Default for Thresholds {
            fn default() -> Self {
                Self { $($time: $time_default,)+ $($count: $count_default,)+ }
            }
        }

        /// The configuration's `detection` section, or one of its `overrides`.
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct DetectionConfig {
            $(#[serde(with = "humantime_serde")] $time: Option<Duration>,)+
            $($count: Option<std::num::NonZeroU32>,)+
            namespace: Option<String>,
            cluster_queue: Option<String>,
            overrides: Vec<DetectionConfig>,
        }

        impl DetectionConfig {
            fn apply(&self, thresholds: &mut Thresholds) {
                $(thresholds.$time = self.$time.unwrap_or(thresholds.$time);)+
                $(thresholds.$count = self.$count.map_or(thresholds.$count, Into::into);)+
            }
        }
    };
}
pub(in crate::engine::rules) use thresholds;

impl DetectionConfig {
    /// Says what is wrong where the types cannot.
    pub fn validate(&self) -> Result<(), String> {
        if self.namespace.is_some() || self.cluster_queue.is_some() {
            return Err("detection: `namespace` and `clusterQueue` belong in an entry of `overrides`".into());
        }
        for (index, entry) in self.overrides.iter().enumerate() {
            if entry.namespace.is_none() && entry.cluster_queue.is_none() {
                return Err(format!("detection.overrides[{index}]: needs a `namespace` or a `clusterQueue`"));
            }
            if !entry.overrides.is_empty() {
                return Err(format!("detection.overrides[{index}]: overrides cannot be nested"));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Override {
    namespace: Option<WildMatch>,
    queue: Option<WildMatch>,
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
                let pattern = |text: &Option<String>| text.as_deref().map(WildMatch::new);
                Override { namespace: pattern(&entry.namespace), queue: pattern(&entry.cluster_queue), thresholds }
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
    pub fn thresholds(&self, namespace: &str, queue: &str) -> &Thresholds {
        let fits = |pattern: &Option<WildMatch>, text: &str| {
            pattern.as_ref().is_none_or(|pattern| !text.is_empty() && pattern.matches(text))
        };
        let found = self.overrides.iter().find(|entry| fits(&entry.namespace, namespace) && fits(&entry.queue, queue));
        found.map_or(&self.base, |entry| &entry.thresholds)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(&DetectionConfig::default(), OwnerTable::default())
    }
}
