//! The configuration file.

use std::path::Path;

use serde::Deserialize;

use crate::{
    engine,
    model::{OwnerKind, OwnerTable},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub detection: engine::DetectionConfig,
    pub owner_kinds: Vec<OwnerKind>,
    pub alerts: crate::notify::AlertsConfig,
    pub watch: crate::source::watch::WatchConfig,
    #[cfg(feature = "kafka")]
    pub kafka: Option<crate::kafka::KafkaConfig>,
    pub forward: crate::forward::ForwardConfig,
}

impl Config {
    /// Reads and validates the file, or gives the defaults without one.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let config: Self = serde_saphyr::from_str(&std::fs::read_to_string(path)?)?;
        config.detection.validate().map_err(anyhow::Error::msg)?;
        Ok(config)
    }

    pub fn owner_table(&self) -> OwnerTable {
        OwnerTable::new(&self.owner_kinds)
    }

    pub fn settings(&self) -> engine::Settings {
        engine::Settings::new(&self.detection, self.owner_table())
    }
}
