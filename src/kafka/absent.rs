//! What stands in for Kafka in a build without the `kafka` feature: every use is an error that says so.

use anyhow::{Result, bail};

use crate::{config::kafka::KafkaConfig, daemon::Intake};

pub fn check(_config: &KafkaConfig) -> Result<()> {
    refuse()
}

pub async fn run(_intake: Intake) -> Result<()> {
    refuse()
}

pub enum Producer {}

impl Producer {
    pub fn new(_config: &KafkaConfig) -> Result<Self> {
        refuse()
    }

    pub async fn send(&self, _cluster: &str, _message: &[u8]) -> Result<()> {
        match *self {}
    }
}

fn refuse<T>() -> Result<T> {
    bail!("Kafka is configured, but this kueuewatch was built without it: build it with the Cargo feature `kafka`")
}
