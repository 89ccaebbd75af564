//! Membership of the consumer group, and the questions that we ask the brokers.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, mem,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol, base_consumer::PartitionQueue},
    error::{KafkaError, KafkaResult},
    types::RDKafkaRespErr,
};

use super::client::{self, Errors};
use crate::{config::kafka::KafkaConfig, model::{Sym, Time}};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Sym,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

pub type Offsets = BTreeMap<Partition, i64>;
pub type Queue = PartitionQueue<Context>;

pub enum Rebalance {
    /// The group waits for `Member::accept`.
    Offered(Vec<Partition>),
    Revoked(Vec<Partition>),
}

#[derive(Default)]
pub struct Context {
    errors: Errors,
    changes: Mutex<Vec<Rebalance>>,
    unanswered: AtomicBool,
    leaving: AtomicBool,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ConsumerContext for Context {
    /// An offer is answered later, since finding out where to start takes requests that can fail.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = entries(list).into_iter().map(|(partition, _)| partition).collect();
        let offered = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let (change, result) = if !offered {
            let result = if cooperative(consumer) { consumer.incremental_unassign(list) } else { consumer.unassign() };
            (Rebalance::Revoked(partitions), result)
        } else if self.leaving.load(Ordering::Relaxed) {
            (Rebalance::Offered(partitions), assign(consumer, &TopicPartitionList::new()))
        } else {
            self.unanswered.store(true, Ordering::Relaxed);
            (Rebalance::Offered(partitions), Ok(()))
        };
        if let Err(error) = result {
            tracing::warn!("Kafka: cannot give partitions back: {error}");
        }
        self.changes.lock().unwrap_or_else(PoisonError::into_inner).push(change);
    }

    fn commit_callback(&self, result: KafkaResult<()>, _offsets: &TopicPartitionList) {
        if let Err(error) = result {
            self.errors.error(error.clone(), &error.to_string());
        }
    }
}

fn cooperative(consumer: &BaseConsumer<Context>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

fn assign(consumer: &BaseConsumer<Context>, list: &TopicPartitionList) -> KafkaResult<()> {
    if cooperative(consumer) { consumer.incremental_assign(list) } else { consumer.assign(list) }
}

fn entries(list: &TopicPartitionList) -> Vec<(Partition, Offset)> {
    let elements = list.elements().into_iter();
    elements
        .map(|entry| (Partition { topic: entry.topic().into(), number: entry.partition() }, entry.offset()))
        .collect()
}

/// The entries that have a concrete offset.
fn offsets(list: &TopicPartitionList) -> Offsets {
    let concrete = |(partition, offset)| if let Offset::Offset(at) = offset { Some((partition, at)) } else { None };
    entries(list).into_iter().filter_map(concrete).collect()
}

fn list<'a>(entries: impl IntoIterator<Item = (&'a Partition, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        list.add_partition_offset(&partition.topic, partition.number, offset)?;
    }
    Ok(list)
}

fn list_at(offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
    list(offsets.iter().map(|(partition, offset)| (partition, Offset::Offset(*offset))))
}

#[derive(Clone)]
pub struct Member {
    consumer: Arc<BaseConsumer<Context>>,
    topics: Arc<[String]>,
}

impl Member {
    pub fn join(config: &KafkaConfig) -> Result<Self> {
        let consumer: BaseConsumer<_> =
            client::consumer_config(config)?.create_with_context(Context::default()).map_err(client::explain)?;
        client::subscribe(&consumer, config)?;
        Ok(Self { consumer: Arc::new(consumer), topics: client::topics(config).into() })
    }

    pub fn errors(&self) -> &Errors {
        &self.consumer.context().errors
    }

    /// Serves the group's events for up to `wait`. Messages come through each partition's `Queue`.
    pub fn poll(&self, wait: Duration) -> Result<Vec<Rebalance>> {
        if let Some(Err(KafkaError::MessageConsumptionFatal(code))) = self.consumer.poll(wait) {
            bail!("Kafka: {}", self.errors().with_reason(code));
        }
        Ok(mem::take(&mut self.consumer.context().changes.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Takes the offered partitions, and starts to fetch them from these offsets.
    pub fn accept(&self, starts: &Offsets) -> Result<Vec<Queue>> {
        // Split off first, so that no message can arrive on the shared queue.
        let queue = |at: &Partition| self.consumer.split_partition_queue(&at.topic, at.number);
        let queues = starts.keys().map(queue).collect::<Option<_>>().context("a partition has no queue")?;
        assign(&self.consumer, &list_at(starts)?)?;
        self.consumer.context().unanswered.store(false, Ordering::Relaxed);
        Ok(queues)
    }

    /// Must come before the last clone is dropped, which leaves the group and would wait for an open offer's answer.
    pub fn prepare_to_leave(&self) {
        let context = self.consumer.context();
        context.leaving.store(true, Ordering::Relaxed);
        if context.unanswered.swap(false, Ordering::Relaxed) {
            let _ = assign(&self.consumer, &TopicPartitionList::new());
        }
    }

    /// Does not wait for the answer.
    pub fn commit(&self, offsets: &Offsets) -> Result<()> {
        Ok(self.consumer.commit(&list_at(offsets)?, CommitMode::Async)?)
    }

    pub fn committed(&self, partitions: &[Partition]) -> Result<Offsets> {
        let asked = list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        Ok(offsets(&self.consumer.committed_offsets(asked, REQUEST_TIMEOUT)?))
    }

    /// Where the client stands, which is also past the transaction markers that it has skipped.
    pub fn positions(&self) -> Offsets {
        self.consumer.position().map(|list| offsets(&list)).unwrap_or_default()
    }

    /// The `Offset::Beginning` or `Offset::End` of every one of the partitions.
    pub fn watermarks(&self, partitions: &[Partition], which: Offset) -> Result<Offsets> {
        let found = self.look_up(partitions, which)?;
        match partitions.iter().find(|partition| !found.contains_key(partition)) {
            Some(partition) => bail!("no offset for partition {partition}"),
            None => Ok(found),
        }
    }

    /// The first offset at or after `time`, of those partitions for which the broker can name one.
    pub fn offsets_since(&self, partitions: &[Partition], time: Time) -> Offsets {
        self.look_up(partitions, Offset::Offset(time.micros() / 1000)).unwrap_or_default()
    }

    fn look_up(&self, partitions: &[Partition], query: Offset) -> Result<Offsets> {
        let asked = list(partitions.iter().map(|partition| (partition, query)))?;
        Ok(offsets(&self.consumer.offsets_for_times(asked, REQUEST_TIMEOUT)?))
    }

    /// The number of partitions of each topic that is configured by name or is among `held`.
    pub fn topic_sizes(&self, held: &[Partition]) -> Result<BTreeMap<Sym, usize>> {
        let named = self.topics.iter().map(String::as_str).filter(|topic| !topic.starts_with('^'));
        let topics: BTreeSet<_> = named.chain(held.iter().map(|partition| partition.topic.as_str())).collect();
        let mut sizes = BTreeMap::new();
        for topic in topics {
            let metadata = self.consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
            sizes.insert(topic.into(), metadata.topics().iter().map(|found| found.partitions().len()).sum());
        }
        Ok(sizes)
    }

    /// The ends of the partitions. With none, it makes sure that there would be something to read.
    pub fn survey(&self, partitions: &[Partition]) -> Result<Offsets> {
        if !partitions.is_empty() {
            return self.watermarks(partitions, Offset::End);
        }
        for (topic, size) in self.topic_sizes(&[])? {
            ensure!(size > 0, "topic {topic} does not exist, or may not be read");
        }
        Ok(Offsets::new())
    }
}
