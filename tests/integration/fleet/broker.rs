//! A topic of its own for each test, on the mock cluster or on the brokers in `KAFKA_BROKERS`.

use std::time::Duration;

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    consumer::{BaseConsumer, Consumer},
    message::{Header, OwnedHeaders},
    mocking::MockCluster,
    producer::{DefaultProducerContext, FutureProducer, FutureRecord},
};

use crate::support::daemon::{Daemon, Launch};

const TIMEOUT: Duration = Duration::from_secs(120);
/// The mock's broker that leads a partition only after `Topic::slow_down`.
const SLOW_BROKER: i32 = 2;

/// Where a message goes, and what it is marked with.
#[derive(Clone, Copy, Default)]
pub struct Mark<'a> {
    pub partition: i32,
    pub key: Option<&'a str>,
    pub header: Option<&'a str>,
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
}

pub struct Topic {
    /// Also the name of its consumer group.
    pub name: String,
    pub brokers: String,
    partitions: i32,
    producer: FutureProducer,
    runtime: tokio::runtime::Runtime,
    mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::on(std::env::var("KAFKA_BROKERS").ok().filter(|brokers| !brokers.is_empty()), partitions)
    }

    /// For a test that stops the broker.
    pub fn mocked(partitions: i32) -> Self {
        Self::on(None, partitions)
    }

    fn on(brokers: Option<String>, partitions: i32) -> Self {
        let name = format!("kueuewatch-test-{:016x}", fastrand::u64(..));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mock = brokers.is_none().then(|| MockCluster::new(2).unwrap());
        let brokers = brokers.unwrap_or_else(|| mock.as_ref().unwrap().bootstrap_servers());
        if let Some(mock) = &mock {
            mock.create_topic(&name, partitions, 1).unwrap();
            (0..partitions).for_each(|partition| mock.partition_leader(&name, partition, Some(1)).unwrap());
            mock.coordinator(rdkafka::mocking::MockCoordinator::Group(name.clone()), 1).unwrap();
        } else {
            let admin: AdminClient<_> = client(&brokers).create().unwrap();
            let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
            runtime.block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        }
        // The mock keeps only 5 MiB of each partition.
        let mut producer = client(&brokers);
        producer.set("compression.type", "zstd").set("linger.ms", "100").set("enable.idempotence", "true");
        Self { name, brokers, partitions, producer: producer.create().unwrap(), runtime, mock }
    }

    /// Returns once the broker has them all.
    pub fn send(&self, mark: Mark, payloads: &[impl AsRef<[u8]>]) {
        let send = |payload: &[u8]| {
            let mut record = FutureRecord::<str, _>::to(&self.name).partition(mark.partition).payload(payload);
            (record.key, record.timestamp) = (mark.key, mark.timestamp);
            record.headers =
                mark.header.map(|_| OwnedHeaders::new().insert(Header { key: "cluster", value: mark.header }));
            self.producer.send_result(record).map_err(|(error, _)| error).unwrap()
        };
        for delivery in payloads.iter().map(|payload| send(payload.as_ref())).collect::<Vec<_>>() {
            self.runtime.block_on(delivery).unwrap().map_err(|(error, _)| error).unwrap();
        }
    }

    /// On the mock, gives the partition a leader that is slow to answer. A real broker keeps its pace.
    pub fn slow_down(&self, partition: i32) {
        if let Some(mock) = &self.mock {
            mock.partition_leader(&self.name, partition, Some(SLOW_BROKER)).unwrap();
            mock.broker_round_trip_time(SLOW_BROKER, Duration::from_millis(300)).unwrap();
        }
    }

    pub fn set_broker_up(&self, up: bool) {
        let mock = self.mock.as_ref().unwrap();
        for broker in [1, SLOW_BROKER] {
            if up { mock.broker_up(broker) } else { mock.broker_down(broker) }.unwrap();
        }
    }

    /// The sum of the group's offsets.
    pub fn committed(&self) -> i64 {
        let consumer: BaseConsumer = client(&self.brokers).set("group.id", &self.name).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.partitions - 1);
        let list = consumer.committed_offsets(list, TIMEOUT).unwrap();
        list.elements().iter().map(|entry| if let Offset::Offset(offset) = entry.offset() { offset } else { 0 }).sum()
    }

    /// A daemon that reads the topic. `settings` are more lines of its `kafka` section.
    pub fn analyzer(&self, settings: &str) -> Launch {
        let properties = "properties: {session.timeout.ms: 6000, heartbeat.interval.ms: 500}";
        self.analyzer_with(&format!("{properties}\n  {settings}"))
    }

    /// Like `analyzer`, with no properties but those in `settings`.
    pub fn analyzer_with(&self, settings: &str) -> Launch {
        let args = ["--kafka-brokers", &self.brokers, "--kafka-topic", &self.name, "--kafka-group", &self.name];
        Daemon::launch().config(&format!("kafka:\n  {settings}")).args(args)
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        if self.mock.is_none() {
            let admin: AdminClient<_> = client(&self.brokers).create().unwrap();
            let _ = self.runtime.block_on(admin.delete_topics(&[&self.name], &AdminOptions::new()));
        }
    }
}

fn client(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers);
    config
}
