//! Kafka: the daemon's source, and the producer behind `forward`.

mod absent;
mod config;

pub use absent::{Producer, check, run};
pub use config::{KafkaArgs, KafkaConfig};
