//! The backlog of each Kafka partition that this analyzer holds.

use std::{collections::BTreeMap, sync::Mutex};

#[derive(Default)]
pub struct KafkaLag(Mutex<BTreeMap<(String, i32), u64>>);

impl KafkaLag {
    /// Sets the number of messages that are still to be read. `None` forgets the partition.
    pub fn set(&self, topic: &str, partition: i32, messages: Option<u64>) {
        let mut lag = self.0.lock().unwrap();
        match messages {
            Some(messages) => lag.insert((topic.into(), partition), messages),
            None => lag.remove(&(topic.into(), partition)),
        };
    }

    /// By topic and partition.
    pub fn all(&self) -> BTreeMap<(String, i32), u64> {
        self.0.lock().unwrap().clone()
    }
}
